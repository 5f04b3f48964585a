"""Combinators, and users' own attacks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, long

import lp_jax as lp
from lp_jax import attacks


def shift(by, most=99):
    """Plain NumPy: move the first flippable labels on by some classes."""

    def attack(key, graph, task, budget):
        labels = np.array(task.labels)
        chosen = np.flatnonzero(task.flippable)[: min(int(budget), most)]
        labels[chosen] = (labels[chosen] + by) % task.classes
        return labels

    return attack


def test_a_sequence_divides_the_budget_and_passes_on_what_is_left(data, task):
    for first, expected in (shift(1), [1] * 3 + [2] * 7), (shift(1, most=1), [1] + [2] * 9):
        poison = attacks.sequence(first, shift(2), share=0.3)(KEY, data.graph, task, 10)
        assert ((poison.labels - task.labels) % 3).tolist() == expected + [0] * 20 and poison.flips == 10


def test_restricted_keeps_to_its_nodes(data, task):
    even = np.arange(160) % 2 == 0
    poison = attacks.restricted(shift(1), even)(KEY, data.graph, task, 30)
    np.testing.assert_array_equal(poison.labels != task.labels, even[task.pool])
    assert not attacks.restricted(lambda key, graph, task, budget: (task.labels + 1) % 3, even)(
        KEY, data.graph, task, 30
    ).ok
    with pytest.raises(lp.InputError, match="boolean mask of length 160"):
        attacks.restricted(shift(1), np.array([3, 4]))(KEY, data.graph, task, 3)


def test_strongest_takes_the_lowest_score(data, task):
    strong = attacks.linear(lp.surrogates.ntk(), attacks.binary)
    best = attacks.strongest(shift(1, most=0), strong, shift(1, most=1))(KEY, data.graph, task, 8)
    np.testing.assert_array_equal(best.labels, strong(KEY, data.graph, task, 8).labels)


def test_combinators_trace(data, task):
    hubs = attacks.restricted(attacks.random(), lambda graph, task: graph.degrees[task.pool] > 3)
    attack = attacks.strongest(attacks.sequence(hubs, attacks.degree()), attacks.noise())
    budgets = jnp.array([0, 7])
    batch = jax.jit(jax.vmap(attack, (None, None, None, 0)))(KEY, data.graph, task, budgets)
    assert batch.flips.tolist() == [0, 7]
    np.testing.assert_array_equal(batch.labels[1], attack(KEY, data.graph, task, 7).labels)


SOURCE = """
import numpy as np

def fair(key, graph, task, budget):
    labels = np.array(task.labels)
    labels[:budget] = (labels[:budget] + 1) % task.classes
    return labels

def greedy(key, graph, task, budget):
    return fair(key, graph, task, budget + 1)

def inventive(key, graph, task, budget):
    return task.labels.at[0].set(task.classes)

def unrelated(x):
    return x
"""


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("fair", 0, "3 of 160 labels flipped"),
        ("greedy", 2, "mine.py:greedy' is refused: it changed 4 labels on a budget of 3"),
        ("inventive", 2, "mine.py:inventive' is refused: it returned the class 4"),
        ("unrelated", 2, "function of (key, graph, task, budget)"),
        ("absent", 2, "It has: fair, greedy"),
    ],
)
def test_an_attack_from_a_file(cli, tmp_path, name, status, message):
    (tmp_path / "mine.py").write_text(SOURCE)
    out = tmp_path / "poison.json"
    result = cli(
        "attack",
        "--dataset",
        "synthetic",
        "--attack",
        f"{tmp_path}/mine.py:{name}",
        "--budget",
        3,
        "--splits",
        1,
        "--out",
        out,
    )
    assert result[0] == status and message in result[2] and out.exists() == (status == 0)


TRACED = {
    "ridge": (lambda x: attacks.linear(lp.surrogates.ntk(x)), [0.01, 30.0]),
    "temperature": (lambda x: attacks.margin(temperature=x, steps=3), [0.02, 3.0]),
    "steps": (lambda x: attacks.meta(steps=x, learner=attacks.unrolled_training(steps=2)), [1, 9]),
    "share": (lambda x: attacks.sequence("deg", "noise", x), [0.25, 0.75]),
}


@pytest.mark.parametrize("name", [long(name) if name in ("steps", "temperature") else name for name in TRACED])
def test_vmap_sweeps_a_numeric_setting(name, data, task):
    make, values = TRACED[name]
    batch = jax.vmap(lambda value: make(value)(KEY, data.graph, task, 8).labels)(jnp.array(values))
    np.testing.assert_array_equal(batch[1], make(values[1])(KEY, data.graph, task, 8).labels)
    assert (batch[0] != batch[1]).any()


def test_a_setting_that_fixes_a_shape_cannot_be_traced():
    with pytest.raises(lp.InputError, match="steps sets the size"):
        jax.vmap(attacks.lafak)(jnp.array([1, 2]))
