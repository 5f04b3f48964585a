"""The one notion of identity: a digest of data, and of code by what it says and what it refers to.

A function is its instructions, its defaults and attributes, and the values and functions that it names. A module of
the user's that it names counts whole. Comments, docstrings and file names do not count. Published libraries count by
name only, along with the settings that their functions close over.
"""

import bisect
import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import importlib.metadata
import importlib.util
import re
import site
import sys
import sysconfig
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, TypeAliasType

import jax
import numpy as np

from lp_jax.user_code import complete, import_now, require_own_neighbour

_LIBRARIES = (
    str(Path(__file__).parent),
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_NO_MEANING = {
    "__module__", "__qualname__", "__doc__", "__dict__", "__weakref__", "__firstlineno__",
    "__annotations__", "__annotate_func__", "__annotations_cache__",
    "__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__slotnames__", "_abc_impl",
}  # fmt: skip
_FLAX_STATE = {"_id", "_parent_ref", "_state", "scope"}
_PLAIN = int | float | complex | str | bytes | enum.Enum | PurePath | None
_GLOBAL_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}


@functools.cache
def _built_here() -> set[Path]:
    """The installed files that came from a folder or a repository, and not from an index: the user's own packages."""
    own = (
        d
        for d in importlib.metadata.distributions()
        if re.search("dir_info|vcs_info", d.read_text("direct_url.json") or "")
    )
    return {Path(str(file.locate())).resolve() for d in own if d.name != "lp-jax" for file in d.files or ()}


@functools.cache
def is_installed(file: str) -> bool:
    """Whether the file belongs to Python or to a published library."""
    path = Path(file).resolve()
    return any(path.is_relative_to(Path(folder).resolve()) for folder in _LIBRARIES) and path not in _built_here()


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether a module's namespace is that of a script, a notebook, or a file that is not installed."""
    if file := namespace.get("__file__"):
        return not is_installed(file)
    name = str(namespace.get("__name__"))
    return name == "__main__" or name not in sys.modules


def _is_users_class(kind: type) -> bool:
    return (module := sys.modules.get(kind.__module__)) is None or is_users(vars(module))


def _is_users_function(value: Any) -> bool:
    return isinstance(value, types.FunctionType) and is_users(value.__globals__)


def _by_name(namespace: Mapping[str, Any], counts: Callable[[str], bool]) -> list[tuple[str, Any]]:
    """Unlike in the user's own mappings, order means nothing in a namespace."""
    return sorted(item for item in namespace.items() if counts(item[0]))


def _added(value: Any) -> list[tuple[str, Any]]:
    """The attributes of a user's dataclass, such as those that `__post_init__` sets."""
    if not (_is_users_class(kind := type(value)) and kind.__dictoffset__):
        return []
    cached = {name for name in vars(value) if isinstance(getattr(kind, name, None), functools.cached_property)}
    return _by_name(vars(value), lambda name: name not in cached | _FLAX_STATE)


def _steps(code: types.CodeType) -> list[dis.Instruction]:
    """The instructions, without the traces that lines and docstrings leave in them."""
    steps: list[dis.Instruction] = []
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME" and step.argval in ("__firstlineno__", "__doc__"):  # in a class's body
            steps.pop()
        elif len(kinds := re.findall("(?:LOAD|STORE)_FAST", step.opname)) == 2:  # two on one line are fused
            steps += (step._replace(opname=kind, argval=name) for kind, name in zip(kinds, step.argval, strict=True))
        elif step.opname not in ("NOP", "EXTENDED_ARG"):
            steps.append(step._replace(opname=step.opname.removesuffix("_BORROW")))
    return steps


def _instructions(code: types.CodeType) -> Iterator[tuple[str, Any]]:
    yield "arguments", code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    steps = _steps(code)
    place = functools.partial(bisect.bisect_left, [step.offset for step in steps])  # which line breaks do not move
    for step in steps:
        if isinstance(step.argval, types.CodeType):
            yield from _instructions(step.argval)
        else:
            yield step.opname, step.argval if step.jump_target is None else place(step.argval)
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    yield "handlers", [(own, place(e.target)) for e in entries for own in range(place(e.start), place(e.end))]


def _imports(steps: list[tuple[str, Any]], namespace: Mapping[str, Any]) -> Iterator[types.ModuleType]:
    """The user's modules that a function imports in its body. One that fails to import cannot affect a result."""
    for place in (place for place, (kind, _) in enumerate(steps) if kind == "IMPORT_NAME"):
        level, members, name = (value for _, value in steps[place - 2 : place + 1])
        if level == 0:
            require_own_neighbour(namespace.get("__file__"), name.partition(".")[0])
        with contextlib.suppress(Exception):
            name = importlib.util.resolve_name("." * level + name, namespace.get("__package__"))
            spec = importlib.util.find_spec(name.partition(".")[0])
            if spec and (spec.origin is None or (spec.has_location and not is_installed(spec.origin))):
                yield __import__(name, fromlist=members or ())


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[int, tuple[Any, str]] = {}

    def __call__(self, value: Any) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, _PLAIN) and not _is_users_class(type(value)):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, "cycle"  # holding the value keeps its id from being used again
            hashed = hashlib.sha256()
            for part in self.parts(value):
                hashed.update(part.encode() + b"\0" if isinstance(part, str) else part)
            self.seen[id(value)] = value, hashed.hexdigest()
        return self.seen[id(value)][1]

    def parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list | tuple | set | frozenset | Mapping) and _is_users_class(type(value)):
            yield self([type(value), vars(value) if type(value).__dictoffset__ else None])
        if isinstance(value, list | tuple):
            yield from map(self, value)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self, value))
        elif isinstance(value, Mapping):
            yield from (self(key) + self(value[key]) for key in list(value))
        elif isinstance(value, types.ModuleType):
            if is_users(vars(value)):
                complete(value)
                yield self(_by_name(vars(value), lambda name: name[:2] != "__" or name == "__getattr__"))
            else:
                yield value.__name__
        elif isinstance(value, types.FunctionType):
            yield from self.function(value)
        elif isinstance(value, type):
            yield value.__name__
            if _is_users_class(value):
                yield self([value.__bases__, _by_name(vars(value), lambda name: name not in _NO_MEANING)])
            elif bases := list(filter(_is_users_class, value.__mro__)):  # as under flax's `remat`
                yield self(bases)
        elif isinstance(value, jax.core.Tracer):
            yield "traced"
        elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            yield self(jax.random.key_data(value))
        elif isinstance(value, np.ndarray | jax.Array):
            array = np.ascontiguousarray(value)
            yield f"{array.dtype} {value.shape}"
            yield self(array.tolist()) if array.dtype.hasobject else array.ravel().view(np.uint8).data
        else:
            try:
                state = self.state(value)
            except Exception:  # a lock or an open file has no state to give, and an object may refuse to be asked
                state = vars(value) if type(value).__dictoffset__ else None
            yield self([type(value), state])

    def function(self, function: types.FunctionType) -> Iterator[str]:
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a name that is not bound yet
                cells.append(cell.cell_contents)
        if not is_users(function.__globals__):
            yield function.__code__.co_qualname
            # Other libraries keep caches in their closures. What they wrap, and their plain settings, still count.
            ours = Path(function.__code__.co_filename).is_relative_to(_LIBRARIES[0])
            kept = [cell for cell in cells if ours or not isinstance(cell, dict | list | set)]
            if not ours and (wrapped := vars(function).get("__wrapped__")):
                rules = filter(_is_users_function, getattr(function, "registry", {}).values())  # of `singledispatch`
                kept = [
                    wrapped,
                    *rules,
                    *(cell for cell in kept if isinstance(cell, _PLAIN | tuple | types.FunctionType)),
                ]
            yield self(kept)
            return
        steps = list(_instructions(function.__code__))
        used = {name for kind, name in steps if kind in _GLOBAL_READS} - {"__file__", "__name__"}
        import_now(function.__globals__, sorted(used))
        named = _by_name(function.__globals__, used.__contains__)
        imported = list(_imports(steps, function.__globals__))
        yield self([steps, function.__defaults__, function.__kwdefaults__, imported, cells, named, vars(function)])

    def state(self, value: Any) -> Any:
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if dataclasses.is_dataclass(value):
            return [getattr(value, f.name, None) for f in dataclasses.fields(value)] + _added(value)
        if isinstance(value, TypeAliasType):
            return value.__value__
        for wrapped in ("__func__", "fget", "__wrapped__"):  # methods, properties, and what `jit` or a cache holds
            if callable(inner := getattr(value, wrapped, None)):
                # Such as a derivative's rule, or all the settings of a decorator of the user's.
                kinds = object if _is_users_class(type(value)) else (types.FunctionType, functools.partial)
                held = {name: own for name, own in getattr(value, "__dict__", {}).items() if isinstance(own, kinds)}
                return inner, getattr(value, "__self__", None), _by_name(held, lambda name: name[:2] != "__")
        if hasattr(value, "detach") and hasattr(value, "to_dense"):  # a PyTorch tensor pickles its address
            tensor = value.detach().cpu().double()
            if "sparse" not in str(tensor.layout):
                return tensor.numpy()
            tensor = tensor.to_sparse_coo().coalesce()
            return tensor.indices(), tensor.values()
        reduced = value.__reduce_ex__(4)
        return reduced if isinstance(reduced, str) else [list(p) if isinstance(p, Iterator) else p for p in reduced[1:]]


def digest(*parts: Any) -> str:
    """A key for these values: numbers, text, arrays, functions, objects, and containers of them."""
    while True:  # a module that the walk imports may join a package that it has passed
        imported, found = len(sys.modules), _Walk()(parts)
        if len(sys.modules) <= imported:
            return found[:32]


def own_functions(value: Any) -> list[types.FunctionType]:
    """The user's functions that a value refers to."""
    (walk := _Walk())(value)
    return [f for f, _ in walk.seen.values() if _is_users_function(f)]


def named_strings(value: Any) -> set[str]:
    """The names and the texts in the user's functions that a value refers to."""
    return {word for own in own_functions(value) for _, word in _instructions(own.__code__) if isinstance(word, str)}


def own_line(error: BaseException) -> str:
    """Where in the user's own code an error was raised, as " (file, line n)"; nothing if it was not."""
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if is_users(frame.f_globals)]
    return f" ({frames[-1][0].f_code.co_filename}, line {frames[-1][1]})" if frames else ""
