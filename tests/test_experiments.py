"""The published rows, and the tables and verdicts that the scripts make of them."""

import argparse
import importlib
import re
from pathlib import Path

import pandas as pd
import pytest

import lp_jax as lp
from lp_jax.graph.cores import SIDE_BY_SIDE
from lp_jax.sweeps.versions import REVISION

ROOT = Path(__file__).parent.parent
BOTH_HOLD = "^holds with clean validation labels, poisoned"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    return importlib.import_module


def test_the_pages_hold_what_the_scripts_make_of_the_published_rows(script):
    for page, text in script("publish").pages().items():
        assert text == page.read_text("utf-8")


@pytest.mark.parametrize("name", re.findall(r"`(\w+)\.py`[ ,]", (ROOT / "docs/results.md").read_text("utf-8")))
def test_an_experiments_published_tables_hold_only_its_own_cells(name, script):
    rows, *floors = script("common").published(script(name))
    tables = list(script(name).tables(rows, *floors))
    assert tables and all(table.rows and any(row[1:]) for table in tables for row in table.rows)
    one_attack = rows.query("k > 0").drop_duplicates(["dataset", "victim", "pitfalls", "strategy", "k", "split"])
    others = [one_attack.assign(attack="other"), rows.assign(victim="other"), rows.assign(dataset="other")]
    assert list(script(name).tables(pd.concat([rows, pd.concat(others).assign(accuracy=0.0)]), *floors)) == tables


def test_the_remedy_that_is_measured_is_the_librarys(script):
    assert script("side_by_side").REMEDY == SIDE_BY_SIDE


def test_the_timing_scripts_refuse_what_they_cannot_time(script, tmp_path):
    scale = script("scale")
    assert scale.checkout(str(ROOT)) == str(ROOT) and scale.checked_job("arxiv,margin") == "arxiv,margin"
    assert scale.checked_job("arxiv,meta:steps=3") == "arxiv,meta:steps=3"  # not one of the default jobs
    with pytest.raises(argparse.ArgumentTypeError, match="no checkout"):
        scale.checkout(str(tmp_path))
    for job, cause in ("arxiv", "GRAPH,JOB"), ("arxiv,nope", "GRAPH,JOB"), ("nowhere,margin", "nowhere"):
        with pytest.raises(argparse.ArgumentTypeError, match=cause):
            scale.checked_job(job)


def test_no_published_row_is_under_its_published_floor():
    rows = lp.read_results(ROOT / "docs/results.csv").query("recheck == 0")
    both = rows.merge(pd.read_csv(ROOT / "docs/certified.csv"), on=["graph_hash", "seed", "victim", "split", "k"])
    assert len(both) > 300 and (both["accuracy_x"] >= both["certified"]).all()


def test_published_rechecking_changes_nothing_where_it_corrects_nothing():
    rows = lp.published().query("attack == 'clean' and wrong == 0 and protocol == 'standard' and pitfalls == ''")
    both = rows.query("recheck > 0").merge(rows.query("recheck == 0"), on=["dataset", "victim", "split"])
    assert len(both) >= 100 and (both["accuracy_x"] == both["accuracy_y"]).all()


@pytest.mark.parametrize(
    ("claim", "changed", "points", "verdict"),
    [
        ("mended", "pitfalls == 'clean-validation'", 20, "^not reproduced with clean"),
        ("mended", "pitfalls == ''", 6.5, "^holds with poisoned"),
        ("mended", "5 * (pitfalls == '') + (pitfalls == 'clean-validation')", 1.35, BOTH_HOLD),
        ("mended", "pitfalls == 'clean-validation'", 1.5, "^holds with clean"),
        ("mended", "pitfalls == 'clean-validation'", 3.3, "^undecided with clean"),
        ("baselines", "attack == 'deg'", -40, "not reproduced for lafak, lp"),
        ("baselines", "attack == 'rnd'", 20, "not reproduced for .*mg"),
        ("largest", "attack == 'ntk-bin'", -8, "^holds$"),
        ("largest", "attack == 'lafak'", -40, "^not reproduced$"),
        ("largest", "attack == 'ntk-bin' and split == 0", -30, "^undecided$"),
        ("baselines", "attack == 'mg' and split < 2", -30, "undecided for .*mg"),
        ("linear", "attack == 'meta-bin'", -20, "not reproduced for binary"),
        ("linear", "attack.str.contains('meta')", 20, "^holds for binary, fixed, free, [^;]*$"),
        ("binary", "attack == 'ntk-bin'", 20, "not reproduced for ntk"),
        ("transfers", "attack == 'ntk-bin' and victim == 'cpgcn'", 50, "not reproduced for cpgcn"),
    ],
)
def test_each_verdict_follows_the_rows(claim, changed, points, verdict, script):
    rows = lp.published()
    assert rows.eval(changed).any()
    rows["accuracy"] += points * rows.eval(changed)
    assert re.search(verdict, getattr(script("claims"), claim)(rows)[2])


def test_a_comparison_counts_once_among_the_leads(script):
    rows, largest = lp.published(), script("claims").largest
    fullest = rows.query("protocol == 'standard' and victim == 'gcn'")
    again = fullest.assign(protocol="quick", accuracy=fullest["accuracy"] + 30 * (fullest["attack"] == "lafak"))
    assert largest(pd.concat([fullest.query("not attack.str.endswith('-adaptive')"), again])) == largest(fullest)


def test_a_mean_over_graphs_has_the_leaderboards_interval(script):
    common, board = script("common"), lp.leaderboard().attacks.set_index("attack").loc["margin"].iloc[0]
    rows = common.select(lp.published(), protocol="standard", dataset=common.GRAPHS, budget=["10%", "20%"])
    assert common.gap(rows, ["margin"], ["rnd"]) == pytest.approx((board["difference"], board["difference_margin"]))


def test_publishing_refuses_rows_of_an_earlier_revision(script):
    publish, old = script("publish"), lp.published().query("commit != '' and victim == 'jknet'")
    for cause, change in {"jknet 1": {"victim_version": "jknet 1"}, "revision 1": {"revision": 1}}.items():
        with pytest.raises(SystemExit, match=f"outdated .{cause}"):
            publish.merged(old, old.assign(**change, commit=""), publish.ROW)


def test_no_published_row_is_of_a_revised_built_in(script):
    assert script("common").revised(pd.concat([lp.published(), pd.read_csv(ROOT / "docs/certified.csv")])) == []


def test_the_benchmark_runs_again_what_is_revised_or_of_another_commit(script, tmp_path):
    benchmark, path = script("benchmark"), tmp_path / "rows.csv"
    old = lp.published().query("commit in @benchmark.EARLIER and victim == 'jknet'")[:1]
    assert old["revision"].item() == REVISION, "the protocol has changed, so no earlier row stands"
    changes = {}, {"commit": "now"}, {"commit": "other"}, {"commit": ""}, {"victim_version": "jknet 1"}
    pd.concat(old.assign(dataset=f"g{place}", **change) for place, change in enumerate(changes)).to_csv(path)
    assert {cell[1] for cell in benchmark._done([path], "now")} == {"g0", "g1"}


def test_the_benchmark_does_not_run_a_published_clean_cell_again(script):
    benchmark = script("benchmark")
    job, published = benchmark.Job("standard", "synthetic", "gcn", ["rnd"], ["7%"]), [ROOT / "docs/results.csv"]
    for done, expected in (set(), ["clean", "rnd"]), (benchmark._done(published, "now"), ["rnd"]):
        assert [cell.columns["attack"] for cell in benchmark._plan(job, done).cells] == expected


def test_publishing_replaces_only_the_same_cell(script):
    publish, old = script("publish"), lp.published().query("commit != ''")[:3]
    new = old[:1].assign(accuracy=1.0, commit="")

    def accuracies(rows):
        return sorted(publish.merged(old, rows, publish.ROW)["accuracy"])

    assert accuracies(new) == sorted(old["accuracy"])
    for change in {"commit": "later"}, {"victim_version": "revised"}:
        assert accuracies(new.assign(**change)) == [1, *sorted(old["accuracy"][1:])]
    for column, value in {"targets": "random=5", "pools": "source", "folds": 1, "seed": 1}.items():
        with pytest.raises(SystemExit, match=f"in {column}"):
            accuracies(new.assign(**{column: value}))
