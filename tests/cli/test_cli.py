import json
import re
import subprocess
import sys

import pandas as pd
import pytest

QUICK = ["--protocol=quick", "--victim=gcn:epochs=8", "--splits", 2, "--pool-size", 40]


def test_run_prints_the_table_of_its_csv_and_a_poison_file_gives_the_same(cli, tmp_path):
    status, out, err = cli("run", "--attack", "rnd", "--budget", "20%", "--seed", 3, "--out", tmp_path, *QUICK)
    assert status == 0 and "synthetic graph" in err and "4/4" in err
    rows = pd.read_csv(tmp_path / "results.csv")
    assert {"dataset", "victim", "protocol", "knowledge", "pitfalls", "seed", "pool_size"} <= set(rows)
    assert rows[["attack", "budget", "split", "flips"]].values.tolist() == [
        ["clean", "0", 0, 0], ["clean", "0", 1, 0], ["rnd", "20%", 0, 8], ["rnd", "20%", 1, 8]
    ]  # fmt: skip
    accuracy = rows["accuracy"][2:]
    assert f"{accuracy.mean():.1f} ± {accuracy.std():.1f}" in out and "quick" in out and "true-labels" in out

    file = tmp_path / "p.json"
    made = cli(
        "attack", "--dataset", "synthetic", "--attack", "rnd", "--budget", "20%", "--seed", 3, "--out", file, *QUICK[2:]
    )
    assert made[0] == 0
    assert cli("run", "--poison", file, "--seed", 3, "--out", tmp_path / "again", *QUICK[:2])[0] == 0
    own = ["source", "attack_version"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again/results.csv").drop(columns=own), rows.drop(columns=own))


def test_a_foreign_poison_file_gets_its_own_clean_rows_and_its_name_stays_text(cli, tmp_path):
    file = tmp_path / "p.json"
    splits = [{"nodes": list(range(40)), "poisoned": [0, 1] * 20}]
    file.write_text(json.dumps({"attack": "=[red]1\x1b", "splits": splits}))
    status, out, _ = cli("run", "--dataset", "synthetic", "--poison", file, "--out", tmp_path, *QUICK[:2], *QUICK[4:])
    for clash in ["--splits", 2], ["--pool-size", 41], ["--budget", 1], ["--knowledge", "no-graph"]:
        assert cli("run", "--dataset", "synthetic", "--poison", file, *clash)[0] == 2
    assert status == 0 and "=[red]1\\x1b" in out
    rows = pd.read_csv(tmp_path / "results.csv")
    assert sorted(rows["attack"]) == ["'=[red]1\x1b", "clean"] and rows["pools"].str.startswith("given").all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--attack", "sgc_bin"], "sgc-bin"),
        (["--victim", "cnn"], "gcn"),
        (["--dataset", "coraml"], "cora_ml"),
        (["--protocol", "fast"], "quick, standard, paper"),
        (["--knowledge", "all"], "no-graph"),
        (["--budget", "0.1"], "such as 10%"),
        (["--budget", "161"], "at most 160"),
        (["--splits", "0"], "splits"),
        (["--pool-size", "1000"], "leave a node to test on"),
        (["--seed", "-1"], "seed"),
        (["--poison", "absent.json"], "absent.json"),
        (["--out", __file__], "Cannot write"),
    ],
)
def test_bad_input_gives_status_2_and_a_remedy(cli, arguments, message):
    status, out, err = cli("run", *arguments)
    assert (status, out) == (2, "") and message in err


def test_a_foreign_results_file_is_not_overwritten(cli, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert cli("run", "--out", tmp_path)[0] == 2 and (tmp_path / "results.csv").read_text() == "mine"


def test_inspect(cli):
    facts = json.loads(cli("inspect", "synthetic", "--json")[1])
    assert [facts[key] for key in ("nodes", "features", "classes", "labelled")] == [1000, 300, 4, 1000]
    assert f"edges: {facts['edges']}" in cli("inspect", "synthetic")[1]


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_help_and_list_do_not_start_jax(argument):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lp_jax", argument], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "attack" in done.stdout
    assert "typer" in imported and not imported & {"jax", "numpy", "pandas"}


def test_a_config_file_gives_the_options_and_flags_override_it(cli, tmp_path):
    file = tmp_path / "sweep.toml"
    file.write_text(
        f"\ufeffdataset = ['synthetic']\r\nattack = ['rnd', 'deg']\nbudget = ['10%', 2]\nvictim = 'ridge:penalty=2'\n"
        f"splits = 5\npool-size = '4%'\ntargets = 'random=5'\nown_pool = false\nout = '{tmp_path}/out'\n"
    )
    status, out, _ = cli("run", "--config", file, "--splits", 1, "--attack", "rnd")
    rows = pd.read_csv(tmp_path / "out/results.csv")
    assert status == 0 and "targets misclassified" in out and set(rows["victim"]) == {"ridge:penalty=2"}
    assert rows[["attack", "k", "pool_size"]].values.tolist() == [["clean", 0, 40], ["rnd", 2, 40], ["rnd", 4, 40]]
    for text, message in [
        ("attacks = ['rnd']", "'attacks'.*attack, budget"), ("seed = [1, 2]", "seed once, with one value"),
        ("splits = 2.5", "splits.*integer"), ("budget = 10%", "TOML.*line 1"), ("[run]\nseed = 1", "'run'"),
    ]:  # fmt: skip
        file.write_text(text)
        status, _, err = cli("run", "--config", file)
        assert status == 2 and re.search(message, err)
