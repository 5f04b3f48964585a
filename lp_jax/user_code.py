"""Loading `file.py:function`."""

import contextlib
import importlib.machinery
import operator
import os
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lp_jax.errors import InputError

_folders: list[str] = []
# The user's code may have the lazy imports of Python 3.15.
_LAZY: Any = getattr(types, "LazyImportType", ())


def _has(folder: Path | str, name: str) -> bool:
    return importlib.machinery.PathFinder.find_spec(name, [str(folder)]) is not None


def _neighbours(folders: Iterable[str]) -> Iterator[tuple[str, types.ModuleType]]:
    """The modules that have been imported from these folders."""
    for name, module in list(sys.modules.items()):
        if isinstance(module, types.ModuleType) and (file := vars(module).get("__file__")):
            starts = (os.path.join(own, name.partition(".")[0] + end) for own in folders for end in (".py", os.sep))
            if file.startswith(tuple(starts)):
                yield name, module


def _import_submodules(package: types.ModuleType) -> None:
    """Those that anyone has imported lazily, as in `lazy import package.module`."""
    for name in sorted(getattr(sys, "lazy_modules", ())):
        if name.startswith(inside := f"{package.__name__}."):
            with contextlib.suppress(Exception):
                operator.attrgetter(name.removeprefix(inside))(package)


def import_now(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Carry out the lazy imports of these names, as their first use would. One that fails stays as it is."""
    for name in list(names):
        if isinstance(value := namespace.get(name), _LAZY):
            with contextlib.suppress(Exception):
                namespace[name] = value = value.resolve()
            if isinstance(value, types.ModuleType):
                _import_submodules(value)


def complete(module: types.ModuleType) -> None:
    """Carry out a module's lazy imports, and those of its submodules."""
    import_now(vars(module), vars(module))
    _import_submodules(module)


def _complete_beside(module: types.ModuleType, folder: Path) -> None:
    """Later, a lazy import could find the neighbour of another file."""
    done, waiting = set(), [module]
    while waiting:
        for own in waiting:
            complete(own)
        done.update(waiting)
        beside = (own for name, own in _neighbours([str(folder)]) if name.partition(".")[0] != __package__)
        waiting = [own for own in beside if own not in done]


def _enter(folder: Path) -> None:
    """Let a file import its neighbours, as a script can, and not those of the same name beside an earlier file."""
    importlib.invalidate_caches()
    others = [own for own in _folders if own != str(folder)]
    for name, _ in _neighbours(others):
        if _has(folder, name.partition(".")[0]):
            del sys.modules[name]
    place = next((place for place, own in enumerate(sys.path) if own in others), len(sys.path))
    if str(folder) not in sys.path[:place]:
        sys.path.insert(place, str(folder))
    _folders[:] = [str(folder), *others]


def require_own_neighbour(file: str | None, name: str) -> None:
    """Refuse an import in a function's body that would, when it runs, find another file's neighbour."""
    if file and (folder := str(Path(file).resolve().parent)) in _folders and _has(folder, name):
        found = next(own for own in _folders if _has(own, name))
        if found != folder:
            raise InputError(
                f"{file} imports {name} inside a function, and {found} has a module of that name too. "
                "Import it at the top of the file, or rename one of them."
            )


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
    _enter(folder := path.resolve().parent)
    sys.modules[module.__name__] = module  # dataclasses, and so flax modules, look their module up
    try:
        exec(compile(source, path, "exec"), vars(module))
        _complete_beside(module, folder)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed while it was loaded: {type(error).__name__}: {error}") from error
    finally:
        del sys.modules[module.__name__]
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{path} does not define {name!r}. It has: {', '.join(own) or 'no functions'}.")
    return getattr(module, name)
