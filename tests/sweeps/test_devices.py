"""Accelerators (by lowering), several devices, and a Dask cluster."""

import os
import re
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import pandas as pd
import pytest
from reference import KEY, TINY, default_config

import lp_jax as lp
from lp_jax import registry
from lp_jax.sweeps import runners
from lp_jax.victims.cpgcn import Clustered


def lowers(function, *arguments):
    """Lower it for each platform by itself, and let nothing in that program leave the device."""
    traced = jax.jit(function).trace(*arguments)
    for platform in "cuda", "tpu":
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert not re.findall(r"@(\w*(?:callback|lapack)\w*)|(is_host_transfer = true)", text)


@pytest.mark.parametrize("name", registry.ATTACKS)
def test_attacks_lower_for_cuda_and_tpu(name, data, tasks):
    attack = registry.as_attack(name, "gcn" if name.startswith("meta") else "robust")
    lowers(lambda *a: jax.vmap(attack, (0, None, 0, None))(*a).labels, jax.random.split(KEY, 3), data.graph, tasks, 3)


@pytest.mark.parametrize("name", registry.VICTIMS)
def test_fits_lower_for_cuda_and_tpu(name, data, task):
    victim = registry.as_victim(name)
    graph = Clustered.of(data.graph, communities=jnp.zeros(160, int)) if name == "cpgcn" else victim.prepare(data.graph)

    def fit(key, graph, task):
        return victim.fit(key, graph, task.view, task.labels, task.labels > 0, default_config(victim)).correct

    lowers(jax.vmap(fit, (0, None, None)), jax.random.split(KEY, 2), graph, task)


def test_the_check_finds_a_routine_of_the_cpu_and_a_host_callback():
    with pytest.raises(AssertionError, match="lapack"):
        lowers(lambda x: jax.ffi.ffi_call("lapack_spotrf_ffi", x)(x), jnp.ones((2, 2)))
    with pytest.raises((AssertionError, ValueError), match="callback|lowering platform"):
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
    sizes, batch = [], runners.run_batch
    monkeypatch.setattr(runners, "device_memory", lambda: 1)
    monkeypatch.setattr(runners, "run_batch", lambda *a: sizes.append((a[1], len(a[-1].labels))) or batch(*a))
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
