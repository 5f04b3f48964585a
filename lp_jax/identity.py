"""The one notion of identity: a digest of data, and of code by what it says and what it refers to.

A function is its instructions, its defaults, and the values and functions that it names, in its own module or in
the user's other ones. Comments, docstrings, file names and unrelated code do not count. Installed libraries count by
name only, along with the settings that their functions close over.
"""

import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import importlib
import importlib.util
import site
import sys
import sysconfig
import types
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import jax
import numpy as np

_LIBRARIES = (
    str(Path(__file__).parent),
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_NO_MEANING = {
    "__module__", "__qualname__", "__doc__", "__dict__", "__weakref__", "__annotations__", "__firstlineno__",
    "__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__slotnames__", "_abc_impl",
}  # fmt: skip


@functools.cache
def _is_installed(file: str) -> bool:
    return any(Path(file).resolve().is_relative_to(Path(folder).resolve()) for folder in _LIBRARIES)


def _is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether a module's namespace is that of a script, a notebook, or a file that is not installed."""
    if file := namespace.get("__file__"):
        return not _is_installed(file)
    name = str(namespace.get("__name__"))
    return name == "__main__" or name not in sys.modules


def _instructions(code: types.CodeType) -> Iterator[tuple[str, Any]]:
    yield "arguments", code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
    offsets = [step.offset for step in steps]
    for step in steps:
        if isinstance(step.argval, types.CodeType):
            yield from _instructions(step.argval)
        else:  # a jump by the step that it reaches, which line breaks do not move
            yield step.opname, int(np.searchsorted(offsets, step.argval)) if step.opcode in dis.hasjrel else step.argval


def _imported(name: str) -> types.ModuleType | None:
    """The user's module that a function imports in its body."""
    spec = importlib.util.find_spec(top) if (top := name.partition(".")[0]) and top != "__main__" else None
    if spec is None or (spec.origin and (not spec.has_location or _is_installed(spec.origin))):
        return None
    return importlib.import_module(name)


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[tuple[int, Any], tuple[Any, str]] = {}
        self.own_code = False

    def __call__(self, value: Any, names: Collection[str] | None = None) -> str:
        """`names` are those that the code in hand uses, which is all that matters of a module."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, int | float | complex | str | bytes | enum.Enum | PurePath):
            return repr(value)
        key = id(value), names if isinstance(value, types.ModuleType) else None
        if key not in self.seen:
            self.seen[key] = value, "cycle"  # holding the value keeps its id from being used again
            hashed = hashlib.sha256()
            for part in self.parts(value, names):
                hashed.update(part.encode() + b"\0" if isinstance(part, str) else part)
            self.seen[key] = value, hashed.hexdigest()
        return self.seen[key][1]

    def parts(self, value: Any, names: Collection[str] | None) -> Iterator[Any]:
        if isinstance(value, list | tuple):
            yield from map(self, value)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self, value))
        elif isinstance(value, Mapping):
            yield from (self(key) + self(value[key], names) for key in sorted(value, key=self))
        elif isinstance(value, types.ModuleType):
            used = vars(value) if names is None else [name for name in names if name in vars(value)]
            own = _is_users(vars(value))
            yield self({n: vars(value)[n] for n in used if n[:2] != "__"}, names) if own else value.__name__
        elif isinstance(value, types.FunctionType):
            yield from self.function(value)
        elif isinstance(value, type):
            module = sys.modules.get(value.__module__)
            yield value.__name__
            if module is None or _is_users(vars(module)):
                yield self([value.__bases__, {k: v for k, v in vars(value).items() if k not in _NO_MEANING}])
        elif isinstance(value, jax.core.Tracer):
            yield "traced"
        elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            yield self(jax.random.key_data(value))
        elif isinstance(value, np.ndarray | jax.Array):
            array = np.ascontiguousarray(value)
            yield f"{array.dtype} {value.shape}"
            yield self(array.tolist()) if array.dtype.hasobject else array.ravel().view(np.uint8).data
        else:
            yield self([type(value), self.state(value)])

    def function(self, function: types.FunctionType) -> Iterator[str]:
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a name that is not bound yet
                cells.append(cell.cell_contents)
        if not _is_users(function.__globals__):
            yield function.__code__.co_qualname
            # Other libraries keep caches in their closures. What they wrap, and their plain settings, still count.
            ours = Path(function.__code__.co_filename).is_relative_to(_LIBRARIES[0])
            kept = [cell for cell in cells if ours or not isinstance(cell, dict | list | set)]
            yield self(kept if ours else vars(function).get("__wrapped__", kept))
            return
        self.own_code = True
        steps = list(_instructions(function.__code__))
        names = tuple(sorted({name for kind, name in steps if isinstance(name, str)}))
        used = {name for kind, name in steps if kind in ("LOAD_GLOBAL", "LOAD_NAME")} & function.__globals__.keys()
        imported = [_imported(name) for kind, name in steps if kind == "IMPORT_NAME"]
        yield self([steps, function.__defaults__, function.__kwdefaults__])
        for value in [
            *cells,
            *(function.__globals__[name] for name in sorted(used - {"__file__", "__name__"})),
            *imported,
        ]:
            yield self(value, names)

    def state(self, value: Any) -> Any:
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if dataclasses.is_dataclass(value):
            return [getattr(value, f.name, None) for f in dataclasses.fields(value)]
        for wrapped in ("__func__", "fget", "__wrapped__"):  # methods, properties, and what `jit` or a cache holds
            if callable(inner := getattr(value, wrapped, None)):
                return inner, getattr(value, "__self__", None)
        if hasattr(value, "detach") and hasattr(value, "to_dense"):  # a PyTorch tensor pickles its address
            tensor = value.detach().cpu().double()
            if "sparse" not in str(tensor.layout):
                return tensor.numpy()
            tensor = tensor.to_sparse_coo().coalesce()
            return tensor.indices(), tensor.values()
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # a lock or an open file has no state that a result could depend on
            return None
        return reduced if isinstance(reduced, str) else [list(p) if isinstance(p, Iterator) else p for p in reduced[1:]]


def digest(*parts: Any) -> str:
    """A key for these values: numbers, text, arrays, functions, objects, and containers of them."""
    return _Walk()(parts)[:32]


def has_own_code(value: Any) -> bool:
    """Whether a value refers to any function of the user's, which might read a file or a random seed."""
    (walk := _Walk())(value)
    return walk.own_code
