"""Programs that fill the cores still multiply rightly: see `lp_jax/graph/cores.py`."""

import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src import compiler
from reference import long

import lp_jax as lp
from lp_jax import registry
from lp_jax.assurance import Recheck
from lp_jax.graph.cores import SIDE_BY_SIDE, cores, jit_side_by_side
from lp_jax.sweeps import stages
from lp_jax.sweeps.runners import Threads
from lp_jax.sweeps.work import Attacking, AttackJob
from lp_jax.victims.preparation import Preparation

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it is about the CPU's threads")


def wrong_products(key):
    """How many of a loop's large products are wrong. Between two of them are kernels that XLA would cut into parts."""
    left = jax.random.bernoulli(key, 0.5, (600, 8000)).astype(float)

    def step(busy, _):
        busy = jax.lax.fori_loop(0, 40, lambda _, busy: jnp.tanh(busy + 1), busy)
        product = left.T @ (busy[0, :8] > 0).astype(float)[None].repeat(600, 0)
        return busy, (product != left.sum(0)[:, None]).any()

    return jax.lax.scan(step, jnp.ones((384, 384)), length=50)[1].sum()


def side_by_side(function):
    function(0)  # it is compiled now, so that all start together
    with ThreadPoolExecutor(cores()) as threads:
        return list(threads.map(function, range(cores())))


def test_a_jitted_function(optimised):
    compiled = jit_side_by_side(wrong_products)
    assert not any(side_by_side(lambda seed: int(compiled(jax.random.key(seed)))))


def test_a_jitted_function_also_runs_inside_transformations():
    square, three = jit_side_by_side(jnp.square), jnp.float32(3)
    assert [square(three), jax.jit(lambda: square(three))(), jax.grad(square)(three)] == [9, 9, 6]


def test_attacks(data, task, optimised):
    work, runner = Attacking(lambda key, *_: wrong_products(key)), Threads()
    jobs = [AttackJob(jax.random.key(seed), task, np.zeros(1, int)) for seed in range(cores())]
    assert not np.any(side_by_side(lambda index: runner(work, data.graph, [jobs[index]], 1)[0]))


def test_fits(data, optimised):
    ridge = dataclasses.replace(registry.as_victim("ridge"), whole_pool=False)
    victim = dataclasses.replace(
        ridge, fit=lambda key, *rest: ridge.fit(key, *rest).replace(epochs=wrong_products(key))
    )
    found = lp.evaluate(data, (), victims={"own": victim}, protocol=lp.Protocol("one", 1, 1, 2 * cores()), pool_size=30)
    assert found["epochs"].tolist() == [0]


@pytest.mark.parametrize("work", ["threads", long("batches"), long("certify")])
def test_every_loop_of_products_in_a_worker_thread_is_compiled_for_it(work, monkeypatch):
    seen, compile = [], compiler.compile_or_get_cached

    def noting(backend, module, options, *rest, **keywords):
        if threading.current_thread() is not threading.main_thread() and ".while" in (text := str(module)):
            seen.extend([dict(options.env_option_overrides).items() >= SIDE_BY_SIDE.items()] * ("dot_general" in text))
        return compile(backend, module, options, *rest, **keywords)

    monkeypatch.setattr(compiler, "compile_or_get_cached", noting)
    data = lp.synthetic(89, 3, 40, words=6)  # of a size that no other test has, so that its programs are new
    if work == "certify":
        lp.certify(data, "robust", 2, splits=1, pool_size=20, steps=2)
    else:
        lp.evaluate(data, (), victims="mlp:epochs=1", splits=1, pool_size=20, batched=work == "batches")
    assert seen and all(seen)


@pytest.mark.parametrize("kind", ["attack", long("aimed attack"), "strategy", "prepare", "host victim"])
def test_other_code_waits_for_the_work_under_way(kind, data, monkeypatch):
    running, overlaps, run = set(), [], Threads.__call__

    def slowly(self, work, graph, jobs, size):
        running.add(mark := (work.traceable, object()))
        try:
            time.sleep(0.5 if work.traceable and work.fits else 0)
            return run(self, work, graph, jobs, size)
        finally:
            running.remove(mark)

    def watching(function, thread=None):
        def watched(*arguments):
            if thread in (None, threading.current_thread()):
                overlaps.append(any(traceable for traceable, _ in list(running)))
            return function(*arguments)

        return watched

    monkeypatch.setattr(Threads, "__call__", slowly)
    settings = {"attacks": "rnd", "victims": "ridge"}
    if kind == "attack":
        settings["attacks"] = {"own": watching(registry.as_attack("rnd"))}
    elif kind == "aimed attack":
        monkeypatch.setattr(stages, "made_for", lambda *_: watching(registry.as_attack("rnd")))
        settings = {"attacks": "adaptive", "victims": {"own": dataclasses.replace(registry.as_victim("mlp:epochs=1"))}}
    elif kind == "strategy":
        monkeypatch.setattr(Recheck, "__call__", watching(Recheck.__call__))
        settings["recheck"] = 2
    elif kind == "prepare":
        monkeypatch.setattr(Preparation, "__call__", watching(Preparation.__call__, threading.main_thread()))
        settings["victims"] = ["ridge", "vote"]
    else:
        own = lp.victims.from_function(watching(lambda fold, config: np.ones((160, 3))))
        settings["victims"] = {"ridge": "ridge", "own": own}
    lp.evaluate(data, budgets=2, splits=1, pool_size=30, **settings)
    assert overlaps and not any(overlaps)
