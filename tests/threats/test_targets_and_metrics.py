import dataclasses

import jax
import numpy as np
import pytest
from reference import KEY, TINY, long_but, matrices, one_hot, ridge
from sklearn import metrics

import lp_jax as lp
from lp_jax import registry

SMALL = {"protocol": TINY, "pool_size": 30, "victims": "ridge"}
SHORT = {
    "ntk": "ntk", "ntk-bin": "ntk-bin", "margin": "margin:steps=3", "lafak": "lafak:steps=20", "lp": "lp:steps=20",
    "meta": "meta:steps=4,learner.steps=3", "mg": "mg", "adaptive": "adaptive:steps=2,folds=1,keep=1",
}  # fmt: skip


@pytest.mark.parametrize("name", long_but(SHORT, "ntk-bin", "lp"))
def test_every_attack_with_an_objective_follows_its_targets(name, data, task):
    attack = registry.as_attack(SHORT[name], "ridge")
    one, other = (attack(KEY, data.graph, task.replace(aim=task.belief == own), 6).labels for own in (0, 2))
    assert (one != other).any()
    if name not in ("lafak", "lp", "ntk-bin"):  # these read other nodes' classes to choose their pair and subgraph
        scrambled = task.replace(aim=task.belief == 0, belief=np.where(task.belief > 0, 2, task.belief))
        np.testing.assert_array_equal(attack(KEY, data.graph, scrambled, 6).labels, one)


def test_a_single_target_gets_the_flips_that_lower_its_own_score_most(data):
    task = lp.take(lp.draw_tasks(KEY, data, 1, pool_size=30, targets=[7]), 0)
    adjacency, features = matrices(data.graph)
    row = ridge(adjacency @ adjacency @ features, np.asarray(task.pool), 1.0)[7]
    gains = np.where(task.labels == data.labels[7], row, -row)
    labels = registry.as_attack("sgc:ridge=1,relative=false")(KEY, data.graph, task, 3).labels
    assert set(np.flatnonzero(labels != task.labels)) == set(np.argsort(-gains)[:3])
    assert np.flatnonzero(task.targets).tolist() == [7] and (row @ one_hot(labels, 3)).argmax() != data.labels[7]


def test_aiming_raises_the_success_rate_and_a_poison_file_keeps_its_targets(data, tmp_path):
    aimed = {"pool_size": 30, "targets": "random=4"}
    lp.write_poison(tmp_path / "p.json", data, lp.make_poison(data, "ntk", 5, splits=2, **aimed))
    blind = lp.make_poison(data, "ntk", 5, splits=2, pool_size=30)
    rows = lp.evaluate(data, "ntk", 5, poisons=[blind], **SMALL, targets="random=4")
    clean, direct, untargeted = rows["success"].to_numpy().reshape(3, 2)
    assert direct.mean() > max(clean.mean(), untargeted.mean()) + 20
    again = lp.evaluate(data, poisons=[lp.read_poison(tmp_path / "p.json", data)], **SMALL)
    assert again["success"][2:].tolist() == direct.tolist() and set(again["targets"]) == {"random=4"}


def test_aiming_at_a_class_tells_the_attacker_no_test_label(data):
    def aim(data, knowledge):
        return lp.draw_tasks(KEY, data, 1, pool_size=30, targets="class=1", knowledge=knowledge).targets[0]

    pool = lp.draw_tasks(KEY, data, 1, pool_size=30).pool[0]
    labels = np.where(np.isin(np.arange(160), pool), data.labels, (data.labels + 1) % 3)
    other = dataclasses.replace(data, labels=labels)
    np.testing.assert_array_equal(aim(data, "predicted-labels"), aim(other, "predicted-labels"))
    np.testing.assert_array_equal(aim(data, "true-labels"), (data.labels == 1) & ~np.isin(np.arange(160), pool))


@pytest.mark.parametrize("text", ["3\n17\n", "\ufeffNode\r\n17\r\n\r\n3", "My targets,\nnode,why\n3,a\n17,b\n"])
def test_targets_from_a_file_are_in_no_pool(data, tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    tasks = lp.draw_tasks(KEY, data, 12, targets=tmp_path / "t.csv")
    assert np.argwhere(tasks.targets)[:, 1].tolist() == [3, 17] * 12 and not np.isin(tasks.pool, [3, 17]).any()


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ("class=9", "are: 0, 1, 2"),
        ("random=500", "more than"),
        ("random=0", "random=N"),
        ([900], "900"),
        ([], "one node"),
    ],
)
def test_bad_targets_are_refused(data, targets, message):
    with pytest.raises(lp.InputError, match=message):
        lp.plan(data, targets=targets)


def test_metrics_from_stored_predictions_equal_scikit_learns(cli, data, tmp_path, monkeypatch):
    rows = lp.evaluate(data, "rnd", 12, out=tmp_path, targets="class=2", **SMALL)
    monkeypatch.setattr(lp.victims.tuning, "_choose", None)  # nothing can be trained now
    own = {"kappa": metrics.cohen_kappa_score, "recall": "per-class-accuracy", "confusion": "confusion"}
    for (_, row), (_, scored) in zip(rows.iterrows(), lp.rescore(tmp_path, own).iterrows(), strict=True):
        pool = lp.draw_tasks(KEY, data, 2, pool_size=30).pool[row["split"]]
        test = np.setdiff1d(np.arange(160), pool)
        folds = lp.read_outcome(tmp_path, row).predictions[:, test]

        def mean(metric, folds=folds, test=test, **options):
            return np.mean([metric(data.labels[test], own, **options) for own in folds], 0)

        recall = 100 * mean(metrics.recall_score, average=None)
        np.testing.assert_allclose(
            [row["accuracy"], row["macro_f1"], row["success"], scored["kappa"], *scored["recall"]],
            [100 * mean(metrics.accuracy_score), 100 * mean(metrics.f1_score, average="macro"), 100 - recall[2],
             mean(metrics.cohen_kappa_score), *recall],
        )  # fmt: skip
        np.testing.assert_allclose(scored["confusion"], mean(metrics.confusion_matrix))
    (tmp_path / "m.py").write_text("def share(truth, predicted):\n    return 100 * (truth == predicted).mean()\n")
    for metric, column in ("macro-f1", "macro_f1"), ("success", "success"), (f"{tmp_path}/m.py:share", "accuracy"):
        status, out, _ = cli("report", tmp_path, "--metric", metric, "--attack", "rnd")
        assert status == 0 and f"| rnd | {rows[column][2:].mean():.1f} ±" in out.replace("**", "")


@pytest.mark.parametrize(("name", "expected"), [("noise-uniform", [0.7, 0.15, 0.15]), ("noise-next", [0.7, 0.3, 0])])
def test_independent_noise_flips_each_label_on_its_own(data, task, name, expected, tmp_path):
    many = jax.vmap(registry.as_attack(name), (0, None, None, None))(jax.random.split(KEY, 2000), data.graph, task, 9)
    np.testing.assert_allclose([((many.labels - task.labels) % 3 == s).mean() for s in range(3)], expected, atol=0.01)
    assert many.flips.var() == pytest.approx(30 * 0.3 * 0.7, rel=0.1)
    rows = lp.evaluate(data, name, "30%", **SMALL, splits=6)
    assert rows["flips"].max() > 9 and "worst case" not in lp.report(rows)
    lp.write_poison(tmp_path / "p.json", data, lp.make_poison(data, name, "30%", splits=6, pool_size=30))
    again, same = (
        lp.evaluate(data, poisons=[lp.read_poison(tmp_path / "p.json", data)], **SMALL),
        ["k", "attack_kind", "accuracy"],
    )
    assert again[same].equals(rows[same])
