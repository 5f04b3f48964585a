import os
import subprocess
import sys

import pytest


def command(cache, out, **settings):
    own = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    arguments = ["attack", "--dataset", "synthetic", "--attack", "rnd", "--budget", "5", "--splits", "1", "--out", out]
    return subprocess.run(
        [sys.executable, "-m", "lp_jax", *arguments],
        env=own | {"LP_JAX_CACHE": str(cache), **settings},
        check=True,
        capture_output=True,
        text=True,
    ).stderr


@pytest.mark.long
def test_a_second_command_compiles_nothing_but_what_is_damaged(tmp_path):
    command(tmp_path, tmp_path / "a.json")
    folder = tmp_path / "compiled"
    assert folder.stat().st_mode & 0o777 == 0o700 and list(folder.glob("*-atime"))  # JAX keeps times only to evict
    (damaged,) = folder.glob("jit__part-*-cache")
    damaged.write_bytes(damaged.read_bytes()[:100])
    messages = command(tmp_path, tmp_path / "b.json", JAX_EXPLAIN_CACHE_MISSES="1")
    assert messages.count("PERSISTENT COMPILATION CACHE MISS for 'jit__part'") == messages.count("PERSISTENT C") > 0
    assert messages.count("is damaged") == 1 and (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()


def test_a_cache_that_cannot_be_made_costs_one_message(tmp_path):
    (tmp_path / "file").touch()
    assert command(tmp_path / "file", tmp_path / "a.json").count("Compiled programs are not kept") == 1
