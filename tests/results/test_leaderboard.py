"""Rankings against figures worked out by hand, and a user's place among the published rows."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lp_jax as lp
from lp_jax.registry import SUITE
from lp_jax.results.published import published_floors
from lp_jax.results.ranking import rank_attacks, rank_victims

QUICK = {"datasets": "synthetic", "budgets": "10%", "splits": 2}


def rows(victim, table, kind="adaptive"):
    """`table` gives each attack's accuracies, by graph and then by split."""
    return pd.DataFrame(
        {"victim": victim, "attack": attack, "budget": "0" if attack == "clean" else "10%", "dataset": graph,
         "split": split, "accuracy": accuracy, "attack_kind": kind if attack == "b" else "general"}
        for attack, graphs in table.items()
        for graph, splits in enumerate(graphs)
        for split, accuracy in enumerate(splits)
    )  # fmt: skip


CLEAN = [[80, 82, 84], [70, 70, 70]]
ROWS = pd.concat(
    [
        rows("gcn", {"clean": CLEAN, "a": [[60, 70, 60], [50, 50, 50]], "b": [[65, 55, 58], [40, 45, 49]]}),
        rows("mine", {"clean": CLEAN, "a": [[70, 72, 71], [55, 56, 52]], "b": CLEAN, "c": [[0] * 3] * 2}, "stand-in"),
        rows("partial", {"clean": CLEAN, "a": CLEAN, "b": [CLEAN[0], [70, 70]]}),
    ]
)


def test_victims_are_ranked_by_the_worst_attack_of_each_split():
    floors = ROWS.query("attack == 'a'").assign(certified=lambda own: own["accuracy"] - 20)[1:]
    mine, gcn = rank_victims(ROWS, floors, ["a", "b"], ["10%"], 6, "gcn").itertuples()
    worst = {"gcn": np.array([50, 50, 53.5]), "mine": np.array([62.5, 64, 61.5])}
    assert (mine.rank, mine.victim, mine.attack, mine.share, mine.adaptive) == (1, "mine", "a", 1, False)
    assert (gcn.rank, gcn.attack, gcn.share, gcn.clean, gcn.adaptive) == (2, "b", pytest.approx(5 / 6), 76, True)
    low, high = stats.ttest_1samp(worst["gcn"], 0).confidence_interval()
    assert (gcn.worst - gcn.margin, gcn.worst + gcn.margin) == pytest.approx((low, high))
    low, high = stats.ttest_rel(worst["mine"], worst["gcn"]).confidence_interval()
    assert (mine.difference, mine.difference_margin) == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert (mine.lowest, gcn.lowest) == (0, pytest.approx(gcn.worst))
    tied = rank_victims(rows("v", {"clean": CLEAN, "a": CLEAN, "b": CLEAN}), floors, ["a", "b"], ["10%"], 6, "gcn")
    assert tied[["attack", "share"]].to_numpy().tolist() == [["a = b", 1]]
    assert mine.floor == pytest.approx(worst["mine"].mean() - 20) and np.isnan(gcn.floor)


def test_attacks_are_ranked_by_what_they_leave_and_uncapped_noise_is_not():
    assert rank_attacks(ROWS, "gcn", ["10%"], 6, "a")[["rank", "attack", "accuracy"]].to_numpy().tolist() == [
        [1, "b", 52],
        [2, "a", pytest.approx(340 / 6)],
    ]
    noisy = rank_attacks(ROWS.replace("adaptive", "noise"), "gcn", ["10%"], 6, "a")
    assert noisy["attack"].tolist() == ["a", "b"] and noisy["rank"].isna().tolist() == [False, True]
    assert rank_attacks(ROWS, "partial", ["10%"], 6, "a")["attack"].tolist() == ["a"]


@pytest.mark.long
def test_published_rows_come_out_again_and_a_copy_ties_with_its_original(optimised):
    board = lp.leaderboard({"copy": "ridge"}, **QUICK)
    victims, own = board.victims.set_index("victim"), board.rows.query("victim == 'copy'")
    assert len(own) == 2 * (1 + len(SUITE)) and board.attacks.empty and "copy (yours)" in str(board)
    accuracy = board.rows.pivot(index=["attack", "split"], columns="victim", values="accuracy")  # one budget only
    np.testing.assert_allclose(*(accuracy.loc[["clean", "ntk-bin"], name] for name in ("copy", "ridge")), atol=0.5)
    assert victims.loc["copy", "floor"] == pytest.approx(victims.loc["ridge", "floor"], abs=0.5)
    # On another processor, rounding may send the search of `adaptive` elsewhere.
    assert set(victims["against"]) == {"copy"} and abs(victims.loc["ridge", "difference"]) < 3


def test_only_what_is_not_published_is_run():
    seen = []

    def nothing(key, graph, task, budget):
        seen.append(int(budget))
        return task.labels

    done = []
    board = lp.leaderboard("ridge", {"nothing": nothing}, **QUICK, progress=lambda *counts: done.append(counts))
    assert done[-1] == (2, 2) and set(seen) == {16}
    last = board.attacks.iloc[-1]
    clean = board.victims.set_index("victim").loc["ridge", "clean"]
    assert (last["attack"], last["rank"]) == ("nothing", 4) and last["accuracy"] == pytest.approx(clean, abs=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"datasets": "cora"}, "published graph.*cora_ml"),
        ({"budgets": "11%"}, "published budget.*10%"),
        ({"splits": 11}, "at most 10"),
        ({"victims": {"gcn": "ridge"}}, "name of a built-in"),
        ({"against": "gnc"}, "Choose from"),
        ({"against": "gat"}, "gat has not been measured"),
    ],
)
def test_what_cannot_be_paired_is_refused(arguments, message, monkeypatch):
    monkeypatch.setattr("lp_jax.sweeps.leaderboard.published", lambda: lp.published().query("victim != 'gat'"))
    with pytest.raises(lp.InputError, match=message):
        lp.leaderboard(**QUICK | arguments)


def test_the_command_says_when_your_attack_goes_lower_or_is_refused(cli, tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "def everything(key, graph, task, budget): return (task.labels + 1) % task.classes\n"
        "def nothing(key, graph, task, budget): return task.labels\n"
    )
    command = "leaderboard", "--dataset", "synthetic", "--budget", "10%", "--splits", 1, "--victim", "ridge"
    status, _, err = cli(*command, "--attack", f"{file}:everything")
    assert status == 2 and "on a budget of 16" in err
    assert cli(*command, "--out", tmp_path / "board.tex")[0] == 2
    board = lp.leaderboard("ridge", f"{file}:nothing", **QUICK | {"splits": 1})
    assert "go lower" not in str(board)
    assert "go lower: ridge 1.0 at 10%" in str(dataclasses.replace(board, victims=board.victims.assign(lowest=1.0)))


def test_rows_of_another_graph_or_an_earlier_revision_are_not_used(monkeypatch):
    stale = lp.published().replace({"victim_version": {"vote 1": "vote 0"}})
    monkeypatch.setattr("lp_jax.sweeps.leaderboard.published", lambda: stale.assign(graph_hash="other"))
    board = lp.leaderboard(**QUICK)
    assert "vote" in board.absent["victim"] and "vote" not in set(board.victims["victim"])
    with pytest.raises(lp.InputError, match="differs here"):
        lp.leaderboard({"copy": "ridge"}, **QUICK)


def test_a_floor_of_an_earlier_revision_is_proved_again(monkeypatch):
    floors = published_floors()
    stale = (floors["victim"] == "ridge") & (floors["budget"] == "10%")
    floors.loc[stale, ["victim_version", "certified"]] = "ridge 0", 99.0
    wanted = QUICK | {"splits": 1}
    expected = lp.leaderboard(**wanted).victims.set_index("victim").loc["ridge", "floor"]
    monkeypatch.setattr("lp_jax.sweeps.leaderboard.published_floors", lambda: floors)
    assert np.isnan(lp.leaderboard(**wanted).victims.set_index("victim").loc["ridge", "floor"])
    again = lp.leaderboard("ridge", **wanted).victims.set_index("victim").loc["ridge", "floor"]
    assert again == pytest.approx(expected, abs=0.5)
