"""Versions never mix under one name, and no finished row leaves a folder."""

import contextlib
import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from reference import TINY

import lp_jax as lp

SMALL = {"protocol": TINY, "pool_size": 30, "victims": "ridge"}
ATTACK = """
import numpy as np
import helper

def attack(key, graph, task, budget):
    labels = np.array(task.labels)
    labels[:budget] = (labels[:budget] + helper.shift(budget)) % 3
    return labels
"""


@pytest.fixture
def run(data, tmp_path, monkeypatch):
    """Write the user's two files, and run the attack as a new process would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def run(budgets, shift="1", source=ATTACK, **settings):
        (tmp_path / "mine.py").write_text(source)
        (tmp_path / "helper.py").write_text(f"import os\ndef shift(budget):\n    return {shift}\n")
        sys.modules.pop("helper", None)
        with contextlib.suppress(lp.SweepError):
            lp.evaluate(
                data, {"mine": f"{tmp_path}/mine.py:attack"}, budgets, out=tmp_path / "out", **SMALL, **settings
            )
        rows = lp.read_results(tmp_path / "out")
        assert len(pd.read_csv(tmp_path / "out/results.csv")) == len(rows)
        return rows

    yield run
    sys.modules.pop("helper", None)


def lines(rows, name="mine"):
    """The names in the report that start with this one."""
    first_cells = (line.split(" | ")[0][2:] for line in lp.report(rows).splitlines() if line.startswith(f"| {name}"))
    return set(first_cells)


def budgets(rows):
    return sorted(set(rows["k"][rows["attack"] == "mine"]))


@pytest.mark.parametrize(
    "source",
    [ATTACK, ATTACK.replace("import helper\n", "").replace("    labels = np", "    import helper\n    labels = np")],
)
def test_an_edited_helper_module_is_a_new_version_and_both_stay(run, caplog, source):
    run(3, source=source)
    rows = run(6, "2", source)
    assert budgets(rows) == [3, 6] and len(lines(rows)) == 2
    assert "attack mine has changed" in caplog.text
    assert len(lines(run(9, "1", source))) == 2


def test_comments_docstrings_and_unrelated_code_are_no_new_version(run):
    run(3)
    edited = "# A comment.\n" + ATTACK.replace("budget):\n", 'budget):\n    """Mine."""\n\n') + "\ndef other(): pass\n"
    rows = run(6, source=edited)
    assert budgets(rows) == [3, 6] and lines(rows) == {"mine"}


def test_the_same_code_that_reads_something_else_is_a_new_version(run, monkeypatch):
    for shift, budget, seed, versions in (1, 3, 0, 1), (1, 4, 1, 1), (2, 5, 2, 2), (1, 6, 0, 2), (2, 7, 0, 2):
        monkeypatch.setenv("SHIFT", str(shift))
        assert len(lines(run(budget, "int(os.environ['SHIFT'])", seed=seed))) == versions


def test_a_near_tie_that_falls_the_other_way_is_no_new_version(run, monkeypatch, caplog, tmp_path):
    shift = "[1] * (budget - 1) + [int(os.environ['LAST'])]"
    monkeypatch.setenv("LAST", "1")
    before = run([8, 9], shift)
    monkeypatch.setenv("LAST", "2")
    rows = run(8, shift, splits=1)
    assert len(rows) == len(before) and lines(rows) == {"mine"}
    (kept,) = tmp_path.glob("out/superseded/*.csv")
    assert kept.name in caplog.text
    pd.testing.assert_frame_equal(lp.read_results(kept), before)


def test_a_budget_that_fails_costs_only_itself(run, monkeypatch):
    shift = "1 if str(budget) != os.environ.get('FAILS') else exec('raise RuntimeError(\"RESOURCE_EXHAUSTED\")')"
    run([3, 4, 5], shift)
    for failing in "3", "4":
        monkeypatch.setenv("FAILS", failing)
        rows = run([3, 4, 6], shift)
        assert budgets(rows) == [3, 4, 5, 6] and lines(rows) == {"mine"}


def constant(table):
    fit = lp.victims.Fit(np.float32(0), np.int32(0), np.int32(1))
    return lp.Victim(lambda *_: fit, lambda *_: jnp.asarray(table() if callable(table) else table), ({"n": 0},))


@pytest.mark.parametrize("hidden", [False, True])
def test_an_edited_victim_on_one_of_two_seeds_is_told_apart(data, tmp_path, hidden):
    def run(seed, sign):
        table = sign * np.eye(3)[np.arange(160) % 3]
        np.save(tmp_path / "table.npy", table)
        victim = constant((lambda: np.load(tmp_path / "table.npy")) if hidden else table)
        lp.evaluate(data, "rnd", 2, **SMALL | {"victims": {"own": victim}}, seed=seed, out=tmp_path / "out")
        return lp.read_results(tmp_path / "out")

    run(0, 1)
    assert lines(run(1, 1), "own") == {"own"}
    rows = run(1, -1)
    assert len(lines(rows, "own")) == 2 and len(rows) == 12 and (lp.summarise(rows)["splits"] == 2).all()


def test_a_function_that_fills_its_own_cache_is_still_one_version(data):
    calls = []
    attack = {"mine": lambda key, graph, task, budget: calls.append(budget) or task.labels}
    assert lines(pd.concat([lp.evaluate(data, attack, budget, **SMALL) for budget in (1, 2)])) == {"mine"}


def test_a_new_revision_of_the_harness_reuses_and_mixes_nothing(data, tmp_path, monkeypatch):
    from lp_jax.sweeps import plan, stages

    lp.evaluate(data, "rnd", 2, out=tmp_path, **SMALL)
    for module in plan, stages:
        monkeypatch.setattr(module, "REVISION", 99)
    lp.evaluate(data, "rnd", 2, out=tmp_path, **SMALL)
    assert [len(list(tmp_path.glob(f"{kind}/*"))) for kind in ("poisons", "victims")] == [4, 8]
    assert lp.summarise(lp.read_results(tmp_path))["splits"].tolist() == [2] * 4


@pytest.mark.parametrize("kind", ["poisons", "victims", "cells", "tests"])
@pytest.mark.parametrize("content", ["{", '{"format": 1}', '{"format": 1, "labels": [0], "rows": [3]}'])
def test_a_damaged_file_is_named_and_costs_only_its_own_work(data, tmp_path, caplog, kind, content):
    lp.evaluate(data, "rnd", [2, 3], out=tmp_path, **SMALL)
    before = lp.read_results(tmp_path)
    (path := next(tmp_path.glob(f"{kind}/*.json"))).write_text(content)
    lp.evaluate(data, "rnd", [2, 3], out=tmp_path, **SMALL)
    assert f"{path.name} is damaged" in caplog.text
    for place in tmp_path, tmp_path / "results.csv":
        pd.testing.assert_frame_equal(lp.read_results(place), before)


def test_a_file_of_a_later_format_asks_for_an_upgrade(data, tmp_path):
    lp.evaluate(data, [], out=tmp_path, **SMALL)
    next(tmp_path.glob("victims/*.json")).write_text('{"format": 99}')
    with pytest.raises(lp.SweepError, match="format 99.*Upgrade"):
        lp.evaluate(data, [], out=tmp_path, **SMALL)


def test_the_cells_and_not_the_table_are_the_results(cli, data, tmp_path):
    lp.evaluate(data, ["rnd", "deg"], [2, 3], out=tmp_path / "a", **SMALL, splits=3)
    lp.evaluate(data, "noise", 2, out=tmp_path / "b", **SMALL)
    folder = shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    expected = [3, 3, 3, 2, 3, 3]
    assert lp.summarise(lp.read_results(folder))["splits"].tolist() == expected
    cell = next(folder.glob("cells/*.json"))
    shutil.copy(cell, cell.with_name(f"{cell.stem} (1).json"))
    cell.with_name(f"._{cell.name}").write_bytes(b"\0\5\26\7")
    cell.with_name("empty.json").write_text('{"format": 1}')
    (folder / "results.csv").unlink()
    status, out, err = cli("report", folder)
    assert status == 0 and "noise" in out and "deg" in out and "empty.json is damaged" in err and "._" not in err
    lp.evaluate(data, [], out=folder, **SMALL)
    assert lp.summarise(lp.read_results(folder / "results.csv"))["splits"].tolist() == expected


def test_adding_to_a_large_folder_reads_no_other_cell(data, tmp_path, monkeypatch):
    from lp_jax.results import cells

    lp.evaluate(data, [], out=tmp_path, **SMALL)
    record = json.loads(next(tmp_path.glob("cells/*.json")).read_text())
    for seed in range(1, cells.SORTED + 2):
        rows = [row | {"seed": seed} for row in record["rows"]]
        (tmp_path / "cells" / f"{seed:032x}-1.json").write_text(json.dumps(record | {"rows": rows}))
    lp.evaluate(data, [], out=tmp_path, **SMALL)
    before, read, original = (tmp_path / "results.csv").read_bytes(), [], cells.read_record
    monkeypatch.setattr(cells, "read_record", lambda path, parse: read.append(path) or original(path, parse))
    lp.evaluate(data, "rnd", [2, 3], out=tmp_path, **SMALL)
    assert len(read) == 1 and (tmp_path / "results.csv").read_bytes().startswith(before)
    assert len(pd.read_csv(tmp_path / "results.csv")) == len(lp.read_results(tmp_path)) == 2 * (cells.SORTED + 4)


def test_a_changed_global_is_not_hidden_by_an_earlier_compilation(data):
    setting = {"class": 0}
    fit = lp.victims.Fit(np.float32(0), np.int32(0), np.int32(1))
    victim = lp.Victim(lambda *_: fit, lambda *_: jnp.eye(3)[jnp.full(160, setting["class"])], ({},))
    first = lp.evaluate(data, [], **SMALL | {"victims": {"v": victim}})
    setting["class"] = 2
    second = lp.evaluate(data, [], **SMALL | {"victims": {"v": victim}})
    assert (first["accuracy"] > second["accuracy"] + 10).all()


def test_an_attack_may_be_any_callable_object(data):
    class Settings:
        def __getattr__(self, name):
            return {"shift": 1}[name]

    @dataclasses.dataclass
    class Shift:
        settings: Settings

        def __call__(self, key, graph, task, budget):
            return task.labels.at[0].set((task.labels[0] + self.settings.shift) % 3)

    assert lp.evaluate(data, {"mine": Shift(Settings())}, 1, **SMALL)["flips"].tolist() == [0, 0, 1, 1]


def test_a_reweighted_graph_is_another_graph(data):
    adjacency = data.graph.adjacency.map_values(lambda row, column, value: value * (1 + (row == column)))
    assert dataclasses.replace(data, graph=data.graph.replace(adjacency=adjacency)).graph_hash != data.graph_hash


def test_two_files_each_get_their_own_neighbour(data, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    top = "import neighbour\ndef fit(fold, config):\n    return [neighbour.CLASS] * 160\n"
    late = "def late(fold, config):\n    import neighbour\n    return [neighbour.CLASS] * 160\n"
    for name in "0", "2":
        (tmp_path / name).mkdir()
        (tmp_path / name / "v.py").write_text(top + late + "def broken(fold, config):\n    return config['absent']\n")
        (tmp_path / name / "neighbour.py").write_text(f"CLASS = {name}\n")

    def run(function):
        return lp.evaluate(data, [], **SMALL | {"victims": [f"{tmp_path}/{name}/v.py:{function}" for name in "02"]})

    most, least = run("fit")["accuracy"].to_numpy().reshape(2, 2)
    assert (most > least + 10).all()
    with pytest.raises(lp.InputError, match="imports neighbour inside a function"):
        run("late")
    with pytest.raises(lp.SweepError, match=r"KeyError: 'absent' \(.*v.py, line 8\)"):
        run("broken")
    del sys.modules["neighbour"]


def test_a_function_is_reused_only_while_what_it_reads_is_unchanged(data, tmp_path, monkeypatch):
    def victim(fold, config):
        with (tmp_path / "log").open("a") as log:
            log.write("x")
        return np.full(160, int((tmp_path / "class").read_text()) + int(os.environ.get("MORE", "0")))

    def run(content, more):
        (tmp_path / "class").write_text(content)
        monkeypatch.setenv("MORE", more)
        rows = lp.evaluate(data, [], **SMALL | {"victims": {"v": victim}}, out=tmp_path / "out")
        return len((tmp_path / "log").read_text()), rows["accuracy"][0], rows["victim_version"][0]

    first, again, edited, other, back = (run(*own) for own in ["00", "00", "20", "02", "00"])
    assert (
        first == again and first[1:] == back[1:] and [own[0] for own in (first, edited, other, back)] == [4, 8, 12, 12]
    )
    assert edited[1] == other[1] < first[1] and len({first[2], edited[2], other[2]}) == 3


def test_jaxs_compiled_programs_are_no_input_of_a_function(data, tmp_path):
    (kept := Path(jax.config.jax_compilation_cache_dir) / f"{tmp_path.name}-{os.getpid()}-atime").write_text("1")

    def victim(fold, config):
        kept.read_text()  # as JAX does when the function first uses a program
        return data.labels

    try:
        first = lp.evaluate(data, [], victims={"v": victim}, splits=1, out=tmp_path)
        kept.write_text("2")
        again = lp.evaluate(data, [], victims={"v": victim}, splits=1, out=tmp_path)
    finally:
        kept.unlink()
    assert again["victim_version"].tolist() == first["victim_version"].tolist()
