"""What may be compared with what."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
from reference import KEY, TINY

import lp_jax as lp

SMALL = {"protocol": TINY, "pool_size": 30}


@pytest.fixture(scope="module")
def rows(data):
    return lp.evaluate(data, ["rnd", "deg"], 9, {"a": "ridge", "b": "ridge"}, splits=10, **SMALL)


def worst(rows, victim="a"):
    table = lp.report(rows).split("worst case")[1]
    return next(line for line in table.splitlines() if line.startswith(f"| {victim} ")).split(" | ")[-1]


@pytest.mark.parametrize(("short", "by"), [("deg", -30), ("deg", 20), ("rnd", -30)])
def test_a_worst_case_is_never_above_an_attacks_own_mean(rows, short, by):
    rows = rows[(rows["attack"] != short) | (rows["split"] < 2)]
    rows = rows.assign(accuracy=rows["accuracy"] + by * (rows["attack"] == short) + 10 * (rows["split"] < 2))
    means = rows.query("victim == 'a' and k > 0").groupby("attack")["accuracy"].mean()
    assert float(worst(rows).split()[0]) <= means.min() + 0.05
    assert ("on 2 of 10 splits" in worst(rows)) == (by < 0)


def test_victims_that_met_other_attacks_are_not_shown_as_comparable(rows):
    rows = rows.assign(accuracy=rows["accuracy"] - 30 * (rows["attack"] == "deg"))
    fewer = rows.query("not (victim == 'b' and attack == 'deg')")
    assert "‡" in worst(fewer, "b") and "‡" not in worst(fewer, "a") and "‡" not in lp.report(rows)
    tested = fewer.assign(attack_kind=fewer["attack_kind"].replace("general", "adaptive"))
    assert "**" not in worst(tested, "b") + worst(tested, "a")


@pytest.mark.long
def test_the_dagger_stays_on_a_victim_without_a_linearisation(data):
    ridge = lp.victims.ridge()
    victims = {"a": ridge, "b": dataclasses.replace(ridge, linearise=None, linear=False)}
    rows = lp.evaluate(data, "adaptive", 3, victims, splits=1, **SMALL)
    assert "†" not in worst(rows, "a") and "†" in worst(rows, "b")
    cells = lp.plan(data, {"mine": lp.attacks.adaptive(ridge)}, 3, ["ridge", "robust"]).cells
    assert [cell.columns["attack_kind"] for cell in cells[2:]] == ["adaptive", "general"]


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"graph_hash": "other"}, {"pool_size": 9}, {"pools": "own 1"}, {"pitfalls": "equal-classes"}],
)
def test_rows_of_other_nodes_are_not_paired(rows, change):
    first, second = (rows.query(f"victim == 'a' and attack == '{name}'") for name in ("rnd", "deg"))
    with pytest.raises(lp.InputError, match="cannot be paired"):
        lp.paired(first, second.assign(**change))


def test_several_seeds_are_paired_each_within_itself_and_several_cells_are_refused(rows):
    first, second = (rows.query(f"victim == 'a' and attack == '{name}'") for name in ("rnd", "deg"))
    more = [pd.concat([own, own.assign(seed=1, accuracy=own["accuracy"] - 9)]) for own in (first, second)]
    assert lp.paired(*more).mean == pytest.approx(first["accuracy"].mean() - second["accuracy"].mean())
    assert lp.paired(first, second.assign(knowledge="no-graph", pitfalls="no-tuning")) == lp.paired(first, second)
    with pytest.raises(lp.InputError, match="one cell.*victim"):
        lp.paired(rows.query("attack == 'rnd'"), second)


def test_a_repeated_row_counts_once_everywhere(rows):
    twice = pd.concat([rows, rows.query("split < 3")])
    pd.testing.assert_frame_equal(lp.summarise(twice), lp.summarise(rows))
    assert sorted(re.split(r"[|\n]", lp.report(twice))) == sorted(re.split(r"[|\n]", lp.report(rows)))
    with pytest.raises(lp.InputError, match="twice, with different accuracies"):
        lp.summarise(pd.concat([rows, rows[:1].assign(accuracy=1)]))


def test_two_poisons_of_one_name_and_budget_stay_two(data, tmp_path):
    poisons = [lp.make_poison(data, {"mine": a}, 9, splits=2, pool_size=30) for a in (lp.attacks.random(), "deg")]
    rows = lp.evaluate(data, victims="ridge", poisons=[*poisons, poisons[0]], protocol=TINY, out=tmp_path)
    assert len(rows) == len(lp.read_results(tmp_path)) == 6 and len(lp.summarise(rows)) == 3
    assert len(set(re.findall(r"\| (mine \(in memory\).*?) \|", lp.report(rows)))) == 2


def test_strongest_gives_each_attack_its_own_key(data, task):

    seen = []
    attack = lp.attacks.strongest(*[lp.attacks.random()] * 3, score=lambda *a: seen.append(a[-1]) or np.zeros(3))
    attack(KEY, data.graph, task, 5)
    assert len(np.unique(seen[0], axis=0)) == 3


def test_one_computation_repeated_gives_no_interval_and_a_small_metric_keeps_its_digits(rows):
    same = rows.assign(accuracy=np.where(rows["attack"] == "deg", 60.1, 61.4))
    assert "| deg | -1.3 |" in lp.report(same) and "Marked" not in lp.report(same)
    assert "| deg | -0.013 |" in lp.report(same.assign(share=same["accuracy"] / 100), metric="share")
