"""Each pitfall changes what it says, and nothing else. The victim is a spy that records what it is given."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import lp_jax as lp
from lp_jax import registry

DATA = lp.synthetic(900, 3, 20)
SEEN = []


def spy(knows):
    def fit(key, graph, view, labels, mask, config):
        jax.debug.callback(
            lambda *values: SEEN.append([np.array(v) for v in values]), view.pool, labels, mask, config["n"]
        )
        return lp.victims.Fit(jnp.float32(0), jnp.int32(0), jnp.int32(1))

    return lp.Victim(fit, lambda *_: knows * jnp.eye(3)[DATA.labels], tuple({"n": n} for n in range(5)))


VICTIMS = {"defender": [spy(0), spy(1)]}
PLAIN = spy(0)


def observe(monkeypatch, *pitfalls):
    lookup = registry.lookup
    monkeypatch.setattr(
        registry, "lookup", lambda kind, name: registry.Method(name, PLAIN) if name == "gcn" else lookup(kind, name)
    )
    SEEN.clear()
    rows = lp.evaluate(DATA, "rnd", "10%", VICTIMS, protocol=lp.Protocol("p", 2, 3, 2), pitfalls=pitfalls)
    assert set(rows["pitfalls"]) == {"+".join(pitfalls)} and ("PITFALLS" in lp.report(rows)) == bool(pitfalls)
    flipped = [(labels != DATA.labels[pool], mask) for pool, labels, mask, _ in SEEN]
    return {
        "splits": len({tuple(pool) for pool, *_ in SEEN}),
        "division": {(mask.sum(), (~mask).sum()) for _, mask in flipped},
        "k": max(flips.sum() for flips, _ in flipped),
        "victim": set(rows["victim"] + " " + rows["chosen"]),
        "equal classes": all(len(set(np.bincount(DATA.labels[pool]))) == 1 for pool, *_ in SEEN),
        "tuned": any(config != 0 for *_, config in SEEN),
        "validation poisoned": any(flips[~mask].any() for flips, mask in flipped),
        "one division": len({(*pool, *mask) for pool, _, mask, _ in SEEN}) == rows["split"].nunique(),
    }


FAIR = {
    "splits": 2, "division": {(60, 60)}, "k": 12, "victim": {"defender defender[1] n=0"}, "equal classes": False,
    "tuned": True, "validation poisoned": True, "one division": False,
}  # fmt: skip
CHANGES = {
    "large-validation": {"division": {(60, 500)}, "k": 56},
    "single-split": {"splits": 1},
    "undefended": {"victim": {"gcn n=0"}},
    "equal-classes": {"equal classes": True},
    "no-tuning": {"tuned": False},
    "clean-validation": {"validation poisoned": False, "one division": True, "k": 6},
}


def test_the_fair_protocol(monkeypatch):
    assert observe(monkeypatch) == FAIR


@pytest.mark.parametrize("pitfall", CHANGES)
def test_one_pitfall(monkeypatch, pitfall):
    assert observe(monkeypatch, pitfall) == FAIR | CHANGES[pitfall]


def test_all_six_at_once(monkeypatch):
    expected = {key: value for change in CHANGES.values() for key, value in change.items()}
    assert observe(monkeypatch, *CHANGES) == expected | {"equal classes": False}  # only the training nodes are
