import os
import tempfile
from pathlib import Path

# The workers already fill the cores, and idle threads of NumPy or PyTorch would spin against them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import jax
import pytest
from hypothesis import settings

import lp_jax as lp
from lp_jax.process import collect_rarely, share_gpus

collect_rarely()
share_gpus()
# For the tests' own references on a GPU. That the library asks for it by itself is checked in test_devices.py.
jax.config.update("jax_default_matmul_precision", "highest")

# Compiling is most of the tests' time, so they ask for quick code generation, and keep what they compile for the other
# workers, for the commands that they start, and for the next run.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
    for name, value in {
        "jax_disable_most_optimizations": True,
        "jax_compilation_cache_dir": str(Path(__file__).parent.parent / ".compiled_cache"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def private_cache():
    """No test reads or writes the user's cache."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LP_JAX_CACHE", folder)
        yield


@pytest.fixture(scope="session")
def data():
    return lp.synthetic(160, 3, 60, words=6, signal=0.4, seed=1)


@pytest.fixture(scope="session")
def tasks(data):
    return lp.draw_tasks(jax.random.key(0), data, 3, pool_size=30)


@pytest.fixture(scope="session")
def task(tasks):
    return lp.take(tasks, 0)


@pytest.fixture
def optimised():
    """For a test that computes more than it compiles."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def steady(monkeypatch):
    """For a test whose own attacks and victims never change: its calls share their programs."""
    monkeypatch.setattr("lp_jax.recompiling.may_change", lambda value: False)


@pytest.fixture
def real(optimised):
    if not os.environ.get("LP_JAX_DATA"):
        pytest.skip("needs the real graphs: set LP_JAX_DATA to their folder")
    return lp.load


@pytest.fixture
def compilations():
    """A list that grows by one whenever XLA compiles something."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run `lp-jax` in this process; returns its status, output and messages."""
    from lp_jax.cli.main import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["lp-jax", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
