"""Telling the versions of an attack or a victim apart.

A built-in's version is its revision and settings, and that of the user's own is the digest of its code. Code may also
read a file or the environment, which no digest sees. So a folder remembers how each version behaved on one probe, and
the same code that behaves otherwise becomes a version of its own. Differences of rounding do not count.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from lp_jax.catalogue import ENTRIES, Method
from lp_jax.graph import Graph, View
from lp_jax.graph.programs import inner_programs
from lp_jax.identity import digest
from lp_jax.results.store import Store, log
from lp_jax.victims import Victim

# Raise this when a change to the splits, the tuning or the scoring changes any result.
REVISION = 2
# What a function has become by running, such as by filling a cache, and the version that it was before.
_after_running: dict[str, str] = {}


def _code(method: Method) -> str:
    # The user's code may be made of built-ins.
    return digest(method.value, {name: e.revision for name, e in ENTRIES.items() if e.revision > 1})[:8]


def code_version(method: Method) -> str:
    """The version, as far as it can be known without running anything."""
    if method.version is not None:
        return method.version
    return _after_running.get(code := _code(method), code)


def has_run(method: Method, version: str) -> None:
    """Note that whatever has changed in the method since `code_version` is its own doing."""
    if method.version is None:
        _after_running[_code(method)] = version


def variant(store: Store, probe: str, behaviour: Any, alike: Callable[[Any, Any], bool]) -> str:
    """What to add to a version for this behaviour on that probe: nothing for the first that the folder has seen."""
    number = 0
    while True:
        key = digest(probe, number)
        seen = store.get("versions", key, lambda record: (alike(record["behaviour"], behaviour), record["tag"]))
        if seen is None:
            seen = True, f"+{digest(behaviour)[:4]}" * (number > 0)
            store.put("versions", key, {"behaviour": behaviour, "tag": seen[1]})
        if seen[0]:
            return seen[1]
        number += 1


def announce(store: Store, kind: str, name: str, version: str) -> None:
    """Say so if the name had another version when it was last run in this folder."""
    last = store.get("versions", key := digest(kind, name), lambda record: record["version"])
    if last != version:
        if last is not None:
            log.warning(
                "The %s %s has changed. Its new rows are version [%s]; those of [%s] stay.", kind, name, version, last
            )
        store.put("versions", key, {"name": name, "version": version})


def similar_flips(first: list[list[int]], second: list[list[int]]) -> bool:
    """Whether two poisons, as (place, class) pairs, are the same but for near-ties that rounding may have turned."""
    return 2 * len({*map(tuple, first)} & {*map(tuple, second)}) >= max(len(first), len(second))


def similar_programs(first: list[Any], second: list[Any]) -> bool:
    """Whether two results of `program` are the same but for rounding in `prepare`."""
    return first[0] == second[0] and np.allclose(first[1], second[1], rtol=1e-3, equal_nan=True)


def _constants(jaxpr: Any) -> Iterator[Any]:
    """The arrays that a program closes over, which newer versions of JAX leave out of its text."""
    yield from getattr(jaxpr, "consts", ())
    body = getattr(jaxpr, "jaxpr", jaxpr)
    yield from (atom.val for atom in body.outvars if isinstance(atom, Literal))
    for equation in body.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for inner in inner_programs(equation):
            yield from _constants(inner)


def _plain(value: Any) -> np.ndarray:
    is_key = jnp.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value)


def program(victim: Victim, graph: Graph, view: View) -> list[Any] | None:
    """A digest of the victim's traced program, and the size of each array of its prepared graph.

    It is None if the program calls the host, which may do anything.
    """

    def run(key: jax.Array, graph: Graph, view: View, labels: jax.Array, config: Any) -> object:
        fit = victim.fit(key, graph, view.replace(validation=labels == 0), labels, labels > 0, config)
        return fit, victim.predict(graph, view, fit.params, config)

    code = ""
    if victim.traceable:
        config = jax.tree.map(jnp.float32, dict(victim.grid[0]))
        traced = jax.jit(run).trace(jax.random.key(0), graph, view, view.pool, config)
        text = traced.lower(lowering_platforms=("cpu",)).as_text()  # the same text on any device
        if "callback" in text:
            return None
        code = digest(text, list(map(_plain, _constants(traced.jaxpr))))
    leaves = (abs(_plain(leaf).astype(float)).ravel() for leaf in jax.tree.leaves(graph.replace(stamp=None)))
    return [code, [float(leaf @ np.linspace(1, 2, leaf.size)) for leaf in leaves]]
