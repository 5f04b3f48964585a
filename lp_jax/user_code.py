"""Loading `file.py:function`."""

import sys
import types
from pathlib import Path
from typing import Any

from lp_jax.errors import InputError


def is_reference(name: str) -> bool:
    """Whether a name points into a file."""
    return name.rpartition(":")[0].endswith(".py") or name.endswith(".py")


def load_reference(reference: str) -> Any:
    """The object that the file defines under that name. The file is run afresh."""
    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser()
    if not file.endswith(".py") or not path.is_file():
        raise InputError(f"{reference}: there is no such file and function. Write it as path/to/file.py:function.")
    source = path.read_bytes()
    module = types.ModuleType("_lp_jax_user")
    module.__file__ = str(path)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # as for a script, it may import its neighbours
    sys.modules[module.__name__] = module  # dataclasses, and so flax modules, look their module up
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed while it was loaded: {type(error).__name__}: {error}") from error
    finally:
        del sys.modules[module.__name__]
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{path} does not define {name!r}. It has: {', '.join(own) or 'no functions'}.")
    return getattr(module, name)
