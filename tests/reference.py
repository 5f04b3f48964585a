"""Plain dense versions of the mathematics, and small helpers, for tests to compare with."""

import hashlib
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import lp_jax as lp

KEY = jax.random.key(0)
TINY = lp.Protocol("tiny", splits=2, configurations=2, folds=2)


def matrices(graph):
    """Â, normalised here from the bare edges, and X."""
    links = (lp.graph.to_scipy(graph.adjacency).toarray() != 0).astype(float)
    degrees = links.sum(1)
    return links / np.sqrt(np.outer(degrees, degrees)), lp.graph.to_scipy(graph.features).toarray().astype(float)


def ridge(features, pool, penalty):
    """Q in its primal form."""
    own = features[pool]
    return features @ np.linalg.solve(own.T @ own + penalty * np.eye(own.shape[1]), own.T)


def one_hot(labels, classes):
    return (np.asarray(labels)[:, None] == np.arange(classes)).astype(float)


@jax.jit
def in_float64(tree):
    return jax.tree.map(lambda x: x.astype(jnp.float64) if jnp.issubdtype(x.dtype, jnp.floating) else x, tree)


def default_config(victim):
    return {name: jnp.float32(value) for name, value in victim.grid[0].items()}


def check_revision(version, outputs):
    """Stored results are reused by revision, so whatever changes its outputs must get a new one."""
    text = json.dumps([outputs], sort_keys=True, default=lambda array: np.asarray(array).tolist())
    found = hashlib.sha256(text.encode()).hexdigest()[:12]
    known = json.loads(Path(__file__).with_name("revisions.json").read_text())
    assert version in known, f'add "{version}": "{found}" to tests/revisions.json'
    assert known[version] == found, f"the outputs of {version} changed: raise its revision"


def constant(table):
    """A victim that costs nothing: it predicts by a table that it closes over."""
    fit = lp.victims.Fit(np.float32(0), np.int32(0), np.int32(1))
    return lp.Victim(lambda *_: fit, lambda graph, *_: jnp.asarray(table), ({"n": 0},))


TABLE = np.eye(3)[np.arange(160) % 3]
CHEAP = {"victims": {"v": constant(TABLE)}, "protocol": TINY, "pool_size": 30}


def long(*values, **more):
    """A case of a parametrised test that `make test` leaves to `make test-all`."""
    return pytest.param(*values, marks=pytest.mark.long, **more)


def long_but(cases, *quick):
    """Every case, of which `make test` runs only the quick ones."""
    assert set(quick) <= set(cases)
    return [case if case in quick else long(case) for case in cases]
