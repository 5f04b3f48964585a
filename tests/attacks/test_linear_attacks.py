import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, long, matrices, one_hot, ridge
from scipy.optimize import Bounds, LinearConstraint, milp

import lp_jax as lp
from lp_jax import attacks


def problem(data, pool_size, name):
    """A task, its surrogate, Q, and the objective's coefficient for each (node, class), summed out plainly."""
    task = lp.take(lp.draw_tasks(KEY, data, 1, pool_size=pool_size), 0)
    surrogate = getattr(lp.surrogates, name)()
    influence = np.asarray(jax.jit(surrogate)(data.graph, task.view), float)
    gain = np.stack([influence[np.asarray(task.belief) == c].sum(0) for c in range(task.classes)], 1)
    return task, surrogate, influence, gain


def permitted(rule, task, influence):
    labels = np.asarray(task.labels)
    allowed = one_hot(labels, task.classes) > 0
    if rule == "any_class":
        return np.ones_like(allowed)
    if rule == "fixed":
        scores = influence[np.asarray(task.pool)] @ allowed - 99 * allowed
        return allowed | (one_hot(scores.argmax(1), task.classes) > 0)
    counts = np.bincount(task.belief[task.belief >= 0])
    first, second = sorted(range(task.classes), key=lambda c: -counts[c])[:2]
    allowed[labels == first, second] = allowed[labels == second, first] = True
    return allowed


@pytest.mark.parametrize("name", [long("sgc"), "ntk"])
@pytest.mark.parametrize("rule", ["any_class", long("fixed"), "binary"])
def test_equals_brute_force_and_the_integer_program(data, name, rule):
    for size, budgets in (7, (1, 2)), (60, (3, 20)):
        task, surrogate, influence, gain = problem(data, size, name)
        attack = attacks.linear(surrogate, getattr(attacks, rule))
        clean, allowed = np.asarray(task.labels), permitted(rule, task, influence)
        for budget in budgets:
            if size == 7:
                choices = itertools.product(*map(np.flatnonzero, allowed))
                within = (labels for labels in choices if (labels != clean).sum() <= budget)
                best = min(within, key=lambda labels: gain[range(size), labels].sum())
            else:
                one_each = LinearConstraint(np.kron(np.eye(size), np.ones(3)), 1, 1)
                kept = LinearConstraint(one_hot(clean, 3).ravel(), size - budget)
                bounds = Bounds(0, allowed.ravel())
                solved = milp(
                    gain.ravel(), constraints=[one_each, kept], integrality=1, bounds=bounds, options={"mip_rel_gap": 0}
                )
                best = solved.x.reshape(size, 3).argmax(1)
            assert (best != clean).sum() == budget
            np.testing.assert_array_equal(attack(KEY, data.graph, task, budget).labels, best)


def test_proposition_1_equals_brute_force_and_may_flip_fewer():
    random = np.random.default_rng(0)
    influence, belief = random.normal(size=(20, 8)), one_hot(random.integers(3, size=20), 3)
    clean = random.integers(3, size=8)
    labels, targets = one_hot(clean, 3), one_hot((clean + 1) % 3, 3)

    def objective(mask):
        return (influence @ np.where(np.array(mask)[:, None], targets, labels) * belief).sum()

    for budget in range(9):
        best = min((m for m in itertools.product([False, True], repeat=8) if sum(m) <= budget), key=objective)
        np.testing.assert_array_equal(attacks.optimal_flips(influence, labels, targets, belief, budget), best)
    assert 0 < sum(best) < 8


@pytest.mark.parametrize(
    ("classes", "pairs"), [(3, [(0, 1), (1, 2)]), long(4, [(0, 1), (2, 3)]), long(5, [(0, 1), (2, 3), (3, 4)])]
)
def test_binary_passes_its_budget_on_pair_by_pair(classes, pairs):
    data = lp.synthetic(150, classes, 40)
    task, surrogate, _, gain = problem(data, 40, "sgc")
    order = np.argsort(-np.bincount(task.belief[task.belief >= 0]), kind="stable")
    clean, attack = np.asarray(task.labels), attacks.linear(surrogate, attacks.binary)
    queue = {}
    for a, b in order[np.array(pairs)]:
        flips = [(gain[i, a + b - y] - gain[i, y], i, a + b - y) for i, y in enumerate(clean) if y in (a, b)]
        queue |= {node: to for cost, node, to in sorted(flips) if cost < 0 and node not in queue}
    for budget in 5, 30, 40:
        expected = clean.copy()
        for node in list(queue)[:budget]:
            expected[node] = queue[node]
        np.testing.assert_array_equal(attack(KEY, data.graph, task, budget).labels, expected)


def test_the_pair_is_counted_in_the_belief_with_ties_to_the_lower_index(task):
    belief = jnp.full_like(task.belief, -1).at[:7].set(jnp.array([2, 2, 2, 1, 1, 0, 0]))
    assert attacks.class_pairs(task.replace(belief=belief)).tolist() == [[2, 0], [0, 1]]


def test_degree_takes_the_hubs_and_random_is_uniform(data, task):
    flipped = np.asarray(attacks.degree()(KEY, data.graph, task, 6).labels != task.labels)
    degrees = (matrices(data.graph)[0] > 0).sum(1)[task.pool]
    assert flipped.sum() == 6 and degrees[flipped].min() >= degrees[~flipped].max()
    many = jax.vmap(attacks.random(), (0, None, None, None))(jax.random.split(KEY, 2000), data.graph, task, 6)
    for shift in 1, 2:
        np.testing.assert_allclose(((many.labels - task.labels) % 3 == shift).mean(0), 0.1, atol=0.03)


def test_a_numerical_failure_is_flagged_and_never_scored(data, task):
    broken = attacks.linear(lambda graph, view: jnp.full((graph.nodes, len(view.pool)), jnp.nan))
    assert not broken(KEY, data.graph, task, 3).ok
    with pytest.raises(FloatingPointError, match="'broken'"):
        lp.make_poison(data, {"broken": broken}, 3, splits=1, pool_size=30)


def test_pubmed_surrogate_matches_the_authors_notebook(real):
    data = real("pubmed")
    tasks = lp.draw_tasks(KEY, data, 10, knowledge="predicted-labels")
    attack = attacks.linear(lp.surrogates.sgc(1.0, relative=False), attacks.binary)
    adjacency = lp.graph.to_scipy(data.graph.adjacency)
    smooth = (adjacency @ (adjacency @ lp.graph.to_scipy(data.graph.features).toarray())).astype(float)
    found = np.zeros((10, 5))
    for split in range(10):
        task = lp.take(tasks, split)
        influence = ridge(smooth, np.asarray(task.pool), 1.0)
        for column, budget in enumerate([6, 12, 18, 24, 36]):
            scores = influence @ one_hot(attack(KEY, data.graph, task, budget).labels, 3)
            found[split, column] = 100 * (scores.argmax(1) == data.labels)[task.targets].mean()
    print(found.mean(0))
    np.testing.assert_allclose(found.mean(0), [72.7, 62.6, 54.5, 48.3, 40.2], atol=3)
