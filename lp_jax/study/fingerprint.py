"""Recognising a user's victim by what it computes."""

import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from lp_jax.graph import Graph
from lp_jax.study.runners import Job
from lp_jax.victims import Victim


def _constants(jaxpr: Any) -> Iterator[Any]:
    """The arrays that a program closes over, which newer versions of JAX leave out of its text."""
    yield from getattr(jaxpr, "consts", ())
    body = getattr(jaxpr, "jaxpr", jaxpr)
    yield from (atom.val for atom in body.outvars if isinstance(atom, Literal))
    for equation in body.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if hasattr(inner, "eqns"):
                    yield from _constants(inner)


def fingerprint(victim: Victim, graph: Graph, job: Job) -> str | None:
    """A digest of the victim's program, its grid and its prepared graph; None if the program calls the host.

    A file's text would not do: the victim may depend on other modules, on data files or on the environment.
    """
    config = jax.tree.map(jnp.float32, dict(victim.grid[0]))

    def program(graph: Graph, job: Job, mask: jax.Array, config: dict[str, jax.Array]) -> object:
        fit = victim.fit(job.key, graph, job.view, jnp.asarray(job.labels), mask, config)
        return fit, victim.predict(graph, job.view, fit.params, config)

    traced = jax.jit(program).trace(graph, job, job.labels > 0, config)
    text = traced.lower().as_text()
    if "callback" in text:
        return None
    digest = hashlib.sha256(f"{text} {[sorted(config.items()) for config in victim.grid]}".encode())
    for leaf in [*jax.tree.leaves(graph), *_constants(traced.jaxpr)]:
        is_key = jnp.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(leaf) if is_key else leaf).tobytes())
    return digest.hexdigest()
