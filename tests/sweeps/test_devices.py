"""Accelerators (by lowering), several devices, and a Dask cluster."""

import json
import os
import pickle
import re
import subprocess
import sys
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from reference import KEY, TINY, default_config, long_but

import lp_jax as lp
from lp_jax import registry
from lp_jax.results import store
from lp_jax.sweeps import runners
from lp_jax.sweeps.bench import Bench
from lp_jax.sweeps.cluster import Cluster
from lp_jax.sweeps.work import Attacking, AttackJob, Tuning, TuningJob
from lp_jax.victims.cpgcn import Clustered


def are_exact(text):
    """For each dense product of a program, whether it asks for full precision."""
    return ["precision = [HIGHEST, HIGHEST]" in line for line in re.findall(r"stablehlo.dot_general .*", text)]


def lowers(function, *arguments):
    """Lower it for both platforms, and let nothing there leave the device or lose precision."""
    with jax.default_matmul_precision(None):
        text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda", "tpu")).as_text()
    assert not re.findall(r"@(\w*(?:callback|lapack)\w*)|(is_host_transfer = true)", text)
    assert "optimization_barrier" not in text
    assert all(are_exact(text))


@pytest.mark.parametrize("name", long_but(registry.ATTACKS, "deg-bin", "ntk-bin", "lp", "meta-bin", "margin"))
def test_attacks_lower_for_cuda_and_tpu(name, data, tasks):
    attack = registry.as_attack(name, "gcn" if name.startswith("meta") else "robust")
    lowers(lambda *a: jax.vmap(attack, (0, None, 0, None))(*a).labels, jax.random.split(KEY, 3), data.graph, tasks, 3)


@pytest.mark.parametrize("name", long_but(registry.VICTIMS, "gcn", "appnp", "robust", "vote"))
def test_victims_lower_for_cuda_and_tpu(name, data, task):
    victim = registry.as_victim(name)
    graph = Clustered.of(data.graph, communities=jnp.zeros(160, int)) if name == "cpgcn" else victim.prepare(data.graph)

    def parts(key, graph, task):
        view, mask, config = task.view, task.labels > 0, default_config(victim)
        fit = victim.fit(key, graph, view, task.labels, mask, config)
        found = [fit.correct, victim.predict(graph, view, fit.params, config)]
        if victim.objective:
            problem = victim.objective(key, graph, view, task.one_hot(task.labels), mask, config)
            found.append(jax.grad(problem.loss)(problem.params, key))
        return found, victim.linearise(key, graph, view, mask, config)

    lowers(jax.vmap(parts, (0, None, None)), jax.random.split(KEY, 2), graph, task)


def test_a_large_layers_derivatives_keep_their_precision():
    lowers(jax.grad(lambda pair: lp.graph.sparse.multiply(*pair).sum()), (jnp.ones((99, 99)),) * 2)


DRIVEN_BY_THE_HOST = {
    "audit": lambda data: lp.audit(data, checked={0: data.class_names[0]}),
    "prepare": lambda data: [registry.as_victim(name).prepare(data.graph) for name in registry.VICTIMS],
    "certify": lambda data: lp.certify(data, "vote", [2], splits=1, pool_size=20, steps=2),
}


@pytest.mark.parametrize("name", long_but(DRIVEN_BY_THE_HOST, "audit", "prepare"))
def test_work_that_the_host_drives_keeps_its_precision(name, tmp_path):
    data = lp.synthetic(83, 3, 40, words=6)  # of a size that no other test has, so that its programs are new
    jax.config.update("jax_dump_ir_to", str(tmp_path))
    jax.config.update("jax_default_matmul_precision", None)  # for every thread
    try:
        DRIVEN_BY_THE_HOST[name](data)
    finally:
        jax.config.update("jax_dump_ir_to", "")
        jax.config.update("jax_default_matmul_precision", "highest")
    assert {*are_exact("".join(file.read_text() for file in tmp_path.glob("*.mlir")))} == {True}


@pytest.mark.parametrize("stage", ["attack", "tuning"])
def test_the_batched_programs_lower_for_cuda_and_tpu(stage, data, tasks):
    keys, mesh = jax.random.split(KEY, 3), runners.Batches().mesh
    if stage == "attack":
        work, jobs = Attacking(registry.as_attack("margin")), AttackJob(keys, tasks, jnp.tile(jnp.arange(2), (3, 1)))
    else:
        work, jobs = Tuning(registry.as_victim("gcn"), 4, 2), TuningJob(keys, tasks.view, tasks.labels)
    lowers(lambda graph, jobs: runners.run_batch(work, 4, mesh, graph, jobs), data.graph, jobs)


@pytest.mark.long
def test_the_certificate_and_rechecking_lower_for_cuda_and_tpu(data, tasks):
    def floor(task):
        return lp.assurance.certified_floor(jnp.ones((160, 30)), task.labels, task.belief, 3, 3)

    lowers(jax.vmap(floor), tasks)
    tasks = tasks.replace(recheck=lp.assurance.Recheck(lp.assurance.regions(), 3))
    attack = jax.vmap(registry.as_attack("adaptive", "vote"), (None, None, 0, None))
    lowers(lambda *arguments: attack(*arguments).labels, KEY, data.graph, tasks, 3)


def test_only_a_cpu_gets_the_scatter_that_adds_nothing(data):
    traced = jax.jit(jax.grad(lambda x, matrix: (matrix @ x).sum())).trace(jnp.ones((160, 8)), data.graph.adjacency)
    texts = (traced.lower(lowering_platforms=(platform,)).as_text() for platform in ("cpu", "cuda", "tpu"))
    assert [text.count('"stablehlo.scatter"') for text in texts] == [2, 1, 1]


def test_an_accelerator_gets_dense_views_sooner(monkeypatch):
    graph = lp.synthetic(300, 3, 200, words=6).graph
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    assert lp.graph.ViewMaker(graph, 30).factored
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert not lp.graph.ViewMaker(graph, 30).factored


def test_room_goes_by_the_graph_and_is_one_where_the_compiler_gives_no_account(monkeypatch):
    def room(ask, nodes):
        data = lp.synthetic(nodes)
        return ask(
            work, data.graph, AttackJob(KEY, lp.take(lp.draw_tasks(KEY, data, 1, pool_size=20), 0), np.array([3]))
        )

    work, ask = Attacking(lambda key, graph, task, budget: jnp.ones((graph.nodes, 100)) * budget), runners._Room(2**30)
    assert room(ask, 100) == pytest.approx(4 * room(ask, 400), rel=0.05)
    monkeypatch.setattr(jax.stages.Compiled, "memory_analysis", lambda self: None)
    assert room(runners._Room(2**30), 100) == 1


def test_a_batch_that_fits_unfused_is_sized_without_compiling(data, task, compilations):
    def outer(key, graph, task, budget):
        return jnp.outer(task.view.squares * budget, task.view.squares).max()

    arguments, ask = (Attacking(outer), data.graph, AttackJob(KEY, task, np.array([3]))), runners._Room(2**24, True)
    assert 50 <= (unfused := ask(*arguments, 50)) <= 2**24 / (3 * 4 * 160**2)
    assert not compilations
    assert ask(*arguments, unfused + 1) >= unfused
    assert compilations


@pytest.mark.parametrize(("room", "sizes"), [(99, (6, 10)), (24, (6, 2)), (5, (3, 1))])
def test_a_batch_is_divided_evenly(room, sizes, data, task, monkeypatch):
    runner, work, seen = runners.Batches(), Tuning(registry.as_victim("gcn"), 2, 3), []
    runner.room = lambda work, graph, job, wanted: min(room, wanted)
    monkeypatch.setattr(runners, "run_batch", lambda *a: seen.append((a[1], len(a[-1].labels))) or a[-1].labels)
    job = TuningJob(KEY, task.view, task.labels)
    runner(work, data.graph, [job], runner.group_size(work, data.graph, job, 10))
    assert seen == [sizes]


@pytest.mark.long
@pytest.mark.parametrize("batched", [False, True])
def test_budgets_are_one_job_and_give_what_each_gives_alone(batched, data, monkeypatch):
    jobs, submit = [], Bench.submit

    def watch(self, work, graph, orders, splits):
        jobs.extend(order.job.budgets.tolist() for order in orders if isinstance(work, Attacking))
        submit(self, work, graph, orders, splits)

    monkeypatch.setattr(Bench, "submit", watch)
    settings = {"victims": "ridge", "protocol": TINY, "pool_size": 30, "batched": batched}
    together = lp.evaluate(data, "ntk-bin", [3, 8], **settings)
    assert jobs == [[3, 8], [3, 8]]
    alone = pd.concat([lp.evaluate(data, "ntk-bin", k, **settings).query("k > 0") for k in (3, 8)])
    pd.testing.assert_frame_equal(together.query("k > 0").reset_index(drop=True), alone.reset_index(drop=True))


def test_the_check_finds_a_routine_of_the_cpu_and_a_host_callback():
    with pytest.raises(AssertionError, match="lapack"):
        lowers(lambda x: jax.ffi.ffi_call("lapack_spotrf_ffi", x)(x), jnp.ones((2, 2)))
    with pytest.raises((AssertionError, NotImplementedError), match="callback"):
        lowers(lambda x: jax.pure_callback(abs, x, x), jnp.ones(2))
    with pytest.raises(AssertionError):
        lowers(lambda x: x @ x, jnp.ones((2, 2)))


SWEEP = (
    "lp.evaluate(lp.synthetic(160, 3, 60, words=6, signal=0.4, seed=1), ['rnd', 'sgc-bin'], [3, 6], 'gcn:epochs=20', "
    "protocol=lp.Protocol('tiny', 5, 2, 2), pool_size=30, **more)"
)


@pytest.fixture(scope="module")
def plain():
    return eval(SWEEP, {"lp": lp, "more": {}})


@pytest.mark.long
def test_four_devices_give_the_same_results(plain, tmp_path):
    code = f"import sys, jax, lp_jax as lp; assert jax.device_count() == 4; more = dict(out=sys.argv[1]); {SWEEP}"
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", code, tmp_path], env=os.environ | devices, check=True)
    pd.testing.assert_frame_equal(lp.read_results(tmp_path), plain, atol=0.8)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU calls LAPACK")
def test_a_cpu_never_batches_lapack_calls(data, monkeypatch):
    sizes, batch = [], runners.run_batch
    monkeypatch.setattr(runners, "run_batch", lambda *a: sizes.append((a[1], len(a[-1].labels))) or batch(*a))
    lp.evaluate(data, [], victims="ridge", protocol=TINY, pool_size=30, batched=True)
    assert sizes == [(1, 1), (1, 1)]


@pytest.mark.long
def test_little_memory_means_smaller_batches_and_the_same_results(plain, data, monkeypatch):
    sizes, batch = [], runners.run_batch
    monkeypatch.setattr(runners, "device_memory", lambda: 1)
    monkeypatch.setattr(runners, "run_batch", lambda *a: sizes.append((a[1], len(a[-1].labels))) or batch(*a))
    rows = lp.evaluate(data, [], victims="gcn:epochs=20", protocol=TINY, pool_size=30, batched=True)
    assert sizes == [(1, 1), (1, 1)]
    pd.testing.assert_frame_equal(rows, plain[:2], atol=0.8)


@pytest.mark.parametrize(
    ("count", "most", "size"), [(10, 99, 10), (10, 9, 5), (10, 4, 2), (24, 23, 12), (7, 5, 4), (7, 1, 1), (1, 3, 1)]
)
def test_groups_leave_few_places_to_fill(count, most, size):
    assert runners.even_size(count, most) == size


def test_every_built_in_can_be_sent_to_a_worker():
    cloudpickle = pytest.importorskip("cloudpickle", reason="needs the optional group: pip install '.[dask]'")
    attacks = [registry.as_attack(name, "robust" if name == "adaptive" else "gat") for name in registry.ATTACKS]
    assert all(map(callable, pickle.loads(cloudpickle.dumps(attacks))))
    assert all(map(callable, pickle.loads(cloudpickle.dumps(list(map(registry.as_strategy, registry.STRATEGIES))))))
    victims = list(map(registry.as_victim, registry.VICTIMS))
    assert [own.grid for own in pickle.loads(cloudpickle.dumps(victims))] == [own.grid for own in victims]


@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_same_results(plain, tmp_path, caplog, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the optional group: pip install '.[dask]'")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, **local) as cluster, distributed.Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host=127.0.0.1"]
        options = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        monkeypatch.setattr(store, "made_on", lambda device: {"device": "the client's"})
        empty = Cluster(cluster.scheduler_address)
        assert any(time.sleep(0.05) or "has no workers" in caplog.text for _ in range(1200))
        empty.close()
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
    assert killed.is_set() and len(list(tmp_path.glob("victims/*"))) == 25
    devices = {json.loads(file.read_text())["made_by"]["device"] for file in tmp_path.glob("[pv][oi]*/*")}
    assert devices == {jax.devices()[0].device_kind}
    pd.testing.assert_frame_equal(rows, plain, atol=0.8)
    pd.testing.assert_frame_equal(lp.read_results(tmp_path), rows)
