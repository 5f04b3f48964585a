"""Recognising a user's victim by what it computes."""

import hashlib

import jax
import jax.numpy as jnp
import numpy as np

from lp_jax.graph import Graph
from lp_jax.study.runners import Job
from lp_jax.victims import Victim


def fingerprint(victim: Victim, graph: Graph, job: Job) -> str | None:
    """A digest of the victim's program, its grid and its prepared graph; None if the program calls the host.

    A file's text would not do: the victim may depend on other modules, on data files or on the environment.
    """
    config = jax.tree.map(jnp.float32, dict(victim.grid[0]))

    def program(graph: Graph, job: Job, mask: jax.Array, config: dict[str, jax.Array]) -> object:
        fit = victim.fit(job.key, graph, job.view, jnp.asarray(job.labels), mask, config)
        return fit, victim.predict(graph, job.view, fit.params, config)

    text = jax.jit(program).lower(graph, job, job.labels > 0, config).as_text()
    if "callback" in text:
        return None
    digest = hashlib.sha256(f"{text} {[sorted(config.items()) for config in victim.grid]}".encode())
    for leaf in jax.tree.leaves(graph):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()
