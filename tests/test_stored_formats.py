"""What users stored with a released version still opens. The files in stored/ are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd

import lp_jax as lp

STORED = Path(__file__).with_name("stored")


def test_a_poison_file_of_format_1():
    data = lp.load(STORED / "graph")
    poison = lp.read_poison(STORED / "poison-1.json", data)
    assert (poison.attack, poison.budget) == ("rnd", "2")
    assert (poison.labels != data.labels[poison.pools]).sum(1).tolist() == [2]


def test_a_results_folder_of_format_1_keeps_its_rows_when_added_to(tmp_path):
    folder = shutil.copytree(STORED / "results-1", tmp_path / "results")
    before = lp.read_results(folder)
    lp.evaluate(lp.load(STORED / "graph"), [], victims="ridge", splits=1, seed=1, out=folder)
    assert before["attack"].tolist() == ["clean", "rnd"]
    pd.testing.assert_frame_equal(lp.read_results(folder).query("seed == 0").reset_index(drop=True), before)
