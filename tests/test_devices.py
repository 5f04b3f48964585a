"""Accelerators (by lowering), several devices, and a Dask cluster."""

import os
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import pandas as pd
import pytest
from reference import KEY, TINY, default_config

import lp_jax as lp
from lp_jax.study import catalog, runners


def lowers(function, *arguments):
    text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()
    assert "stablehlo" in text and "python_cpu_callback" not in text and "python_gpu_callback" not in text


@pytest.mark.parametrize("name", catalog.ATTACKS)
def test_attacks_lower_for_cuda_and_tpu(name, data, tasks):
    attack = catalog.against(catalog.lookup("attack", name), [catalog.lookup("victim", "robust")]).value
    lowers(lambda *a: jax.vmap(attack, (0, None, 0, None))(*a).labels, jax.random.split(KEY, 3), data.graph, tasks, 3)


@pytest.mark.parametrize("name", catalog.VICTIMS)
def test_fits_lower_for_cuda_and_tpu(name, data, task):
    victim = catalog.lookup("victim", name).value
    graph = data.graph.replace(extras=jnp.zeros(160, int)) if name == "cpgcn" else victim.prepare(data.graph)

    def fit(key, graph, task):
        return victim.fit(key, graph, task.view, task.labels, task.labels > 0, default_config(victim)).correct

    lowers(jax.vmap(fit, (0, None, None)), jax.random.split(KEY, 2), graph, task)


def test_the_check_finds_a_host_callback():
    with pytest.raises((AssertionError, NotImplementedError, ValueError)):
        lowers(lambda x: jax.pure_callback(abs, x, x), jnp.ones(2))


SWEEP = (
    "lp.evaluate(lp.synthetic(160, 3, 60, words=6, signal=0.4, seed=1), 'rnd', 6, "
    "protocol=lp.Protocol('tiny', 5, 2, 2), pool_size=30, **more)"
)


@pytest.fixture(scope="module")
def plain():
    return eval(SWEEP, {"lp": lp, "more": {}})


def test_four_devices_give_the_same_results(plain, tmp_path):
    code = f"import sys, jax, lp_jax as lp; assert jax.device_count() == 4; more = dict(out=sys.argv[1]); {SWEEP}"
    subprocess.run([sys.executable, "-c", code, tmp_path], env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, check=True)
    pd.testing.assert_frame_equal(lp.read_results(tmp_path), plain, atol=0.8)


def test_little_memory_means_smaller_batches_and_the_same_results(plain, data, monkeypatch):
    sizes, batch = [], runners.tune_batch
    monkeypatch.setattr(runners, "device_memory", lambda: 1)
    monkeypatch.setattr(runners, "tune_batch", lambda *a: sizes.append((a[1], len(a[-1].labels))) or batch(*a))
    rows = lp.evaluate(data, [], protocol=TINY, pool_size=30, batched=True)
    assert sizes == [(1, 1), (1, 1)]
    pd.testing.assert_frame_equal(rows, plain[:2], atol=0.8)


def test_a_cluster_that_loses_a_worker_gives_the_same_results(plain, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the optional group: pip install '.[dask]'")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, **local) as cluster, distributed.Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host=127.0.0.1"]
        options = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        workers = [subprocess.Popen(command + options, stderr=subprocess.DEVNULL) for _ in range(2)]
        killed = threading.Event()

        def progress(done, total):
            if 0 < done < total - 2 and not killed.is_set():
                killed.set()
                workers[0].kill()

        try:
            client.wait_for_workers(2, timeout=120)
            rows = eval(
                SWEEP,
                {"lp": lp, "more": {"scheduler": cluster.scheduler_address, "out": tmp_path, "progress": progress}},
            )
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert killed.is_set() and len(list(tmp_path.glob("victims/*"))) == 10
    pd.testing.assert_frame_equal(rows, plain, atol=0.8)
    pd.testing.assert_frame_equal(lp.read_results(tmp_path), rows)
