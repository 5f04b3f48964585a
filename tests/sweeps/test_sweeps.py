"""Sweeps resume, share a folder, and survive failures."""

import dataclasses
import errno
import functools
import os
import signal
import subprocess
import sys
import threading
import time

import jax.numpy as jnp
import pandas as pd
import pytest
from reference import CHEAP, TABLE, constant

import lp_jax as lp
from lp_jax import files
from lp_jax.sweeps import runners

# A test run in the background ignores Ctrl-C, and its children would inherit that.
MAIN = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import lp_jax.__main__"
SHORT = "gcn:epochs=8"
COMMAND = [
    sys.executable,
    "-c",
    MAIN,
    "run",
    "--victim",
    SHORT,
    "--protocol",
    "quick",
    "--pool-size",
    "40",
    "--attack",
    "rnd",
]
BUDGETS = ["--budget=4", "--budget=8", "--budget=12"]


def start(folder, *more):
    return subprocess.Popen(
        [*COMMAND, "--out", folder, *more],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def units(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("victims/*.json")}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    lp.evaluate(lp.synthetic(), "rnd", [4, 8, 12], SHORT, protocol="quick", pool_size=40, out=folder)
    return (folder / "results.csv").read_text()


@pytest.mark.long
def test_a_killed_sweep_resumes(tmp_path, unbroken):
    finished = {}
    for stop in signal.SIGKILL, signal.SIGINT:
        process, before = start(tmp_path, *BUDGETS), len(finished)
        while len(units(tmp_path)) < before + 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1] and process.returncode != 0
        finished = units(tmp_path) | finished
    assert 4 <= len(finished) < 12
    lp.evaluate(lp.synthetic(), "rnd", [4, 8, 12], SHORT, protocol="quick", pool_size=40, out=tmp_path)
    assert (tmp_path / "results.csv").read_text() == unbroken
    assert finished.items() <= units(tmp_path).items(), "finished work was done again"


@pytest.mark.long
def test_two_sweeps_share_a_folder(tmp_path, unbroken):
    for process in [start(tmp_path, *BUDGETS[:2]), start(tmp_path, *BUDGETS[1:])]:
        messages = process.communicate()[1]
        assert process.returncode == 0, messages
    assert (tmp_path / "results.csv").read_text() == unbroken


@pytest.fixture
def tunings(monkeypatch):
    seen, call = [], runners.Threads.__call__
    monkeypatch.setattr(
        runners.Threads,
        "__call__",
        lambda own, work, *rest: seen.extend([1] * bool(work.fits)) or call(own, work, *rest),
    )
    return seen


def test_only_what_is_missing_or_changed_is_computed(data, tmp_path, tunings):
    def computed(data=data, **changes):
        tunings.clear()
        lp.evaluate(data, **{"attacks": "rnd", "budgets": 3, "out": tmp_path, **CHEAP, **changes})
        return len(tunings)

    assert [computed(), computed(), computed(splits=3), computed(budgets="10%"), computed(splits=1)] == [4, 0, 2, 0, 0]
    assert len(lp.read_results(tmp_path)) == 3 + 3 + 2
    assert computed(victims={"v": constant(TABLE.copy())}) == 0
    changed = TABLE.copy()
    changed[80] = [9, 0, 0]
    assert computed(victims={"v": constant(changed)}) == 4
    assert computed(seed=1) == computed(protocol=lp.Protocol("tiny", 2, 2, 1)) == 4
    assert computed(lp.synthetic(160, 3, 60, words=6, signal=0.4, seed=2)) == 4
    assert computed(attacks={"rnd": lp.attacks.noise()}) == 2


def test_a_cell_is_recorded_while_a_later_poison_is_awaited(data, tmp_path, monkeypatch):
    asked, seen, call = threading.Event(), [], runners.Threads.__call__

    def run(own, work, *rest):
        if work.fits:
            asked.wait(60)
        else:  # the attack, which ends only when the clean cell is on disk
            asked.set()
            seen.append(any(time.sleep(0.05) or [*tmp_path.glob("cells/*.json")] for _ in range(400)))
        return call(own, work, *rest)

    monkeypatch.setattr(runners.Threads, "__call__", run)
    lp.evaluate(data, "rnd", 3, **{**CHEAP, "splits": 1, "out": tmp_path})
    assert seen == [True]


def test_stored_work_is_one_step_of_progress(data, tmp_path):
    def steps(budgets):
        seen = []
        lp.evaluate(data, "rnd", budgets, **CHEAP, out=tmp_path, progress=lambda done, total: seen.append(done))
        return seen

    assert steps([3])[-1] == 4
    assert steps([3]) == [0, 4]
    resumed = steps([3, 5])
    assert resumed[0] == 0 and resumed[1] >= 4 and resumed[-1] == 6


@pytest.mark.long
def test_a_victims_file_is_reused_only_while_unchanged(data, tmp_path, tunings):
    file = tmp_path / "mine.py"
    source = "import lp_jax as lp\ndef make():\n    return lp.victims.mlp(lp.victims.Stopping(2))\n"
    for text, expected in (source, 2), (source, 2), ("# A comment.\n" + source, 2), (source.replace("(2)", "(3)"), 4):
        file.write_text(text)
        lp.evaluate(data, [], **{**CHEAP, "victims": f"{file}:make", "out": tmp_path / "out"})
        assert len(tunings) == expected


def test_a_poison_is_made_once_for_all_victims(data):
    calls = []
    attack = {"mine": lambda key, graph, task, budget: calls.append(1) or task.labels}
    rows = lp.evaluate(data, attack, **{**CHEAP, "victims": {"a": constant(TABLE), "b": constant(-TABLE)}})
    assert len(calls) == 2 and len(rows) == 8


def test_a_failing_cell_does_not_stop_the_others(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def attack(key, graph, task, budget):\n    return 1 / 0\n")
    status, out, err = cli(
        *COMMAND[3:-2], "--splits", 1, "--attack", f"{tmp_path}/mine.py:attack", "--attack", "rnd", "--out", tmp_path
    )
    assert status == 1 and "mine.py:attack at 10%" in err and "ZeroDivisionError" in err and "rnd" in out
    assert lp.read_results(tmp_path)["attack"].tolist() == ["clean", "rnd"]


def test_a_full_disk_loses_only_the_work_in_flight(data, tmp_path, monkeypatch):
    lp.evaluate(data, [], out=tmp_path, **CHEAP)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(lp.SweepError, match="No space"):
        patch.setattr(files.os, "fsync", full)
        lp.evaluate(data, "rnd", out=tmp_path, **CHEAP)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    rows = lp.evaluate(data, "rnd", out=tmp_path, **CHEAP)
    pd.testing.assert_frame_equal(lp.read_results(tmp_path), rows)


def test_a_decorated_fit_is_not_skipped_in_a_batch(data):
    plain = constant(TABLE)
    looped = lp.graph.loop_on_cpu(lambda *_: lp.victims.Fit(jnp.float32(0), jnp.int32(0), jnp.int32(1)))
    decorated = functools.wraps(looped)(lambda *arguments: looped(*arguments).replace(epochs=jnp.int32(7)))
    rows = lp.evaluate(data, [], **{**CHEAP, "victims": {"v": dataclasses.replace(plain, fit=decorated)}}, batched=True)
    assert rows["epochs"].tolist() == [14, 14]
