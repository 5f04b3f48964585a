import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, long

import lp_jax as lp
from lp_jax.graph import batching, loop_on_cpu
from lp_jax.graph.loops import while_going
from lp_jax.graph.programs import peak_bytes, without_repeats


@pytest.fixture
def accelerator(monkeypatch):
    """Take the accelerators' way on this CPU, with that much memory."""
    monkeypatch.setattr(batching, "platform_dependent", lambda cpu, default: default())
    return lambda memory: monkeypatch.setattr(batching, "device_memory", lambda: memory)


@pytest.mark.parametrize("memory", [None, 1, 200, 2**30])
def test_loop_on_cpu_equals_vmap_when_nested(memory, request):
    if memory:
        request.getfixturevalue("accelerator")(memory)

    def function(a, b):
        return {"sum": a["x"].sum() + b, "same": b, "fixed": 2.0}

    def nest(f):
        return jax.vmap(jax.vmap(f, (0, None)), (None, 0))({"x": jnp.arange(15.0).reshape(5, 3)}, jnp.arange(7.0))

    jax.tree.map(np.testing.assert_array_equal, nest(loop_on_cpu(function)), nest(function))


def calls(function, *arguments):
    """How often running it computes `counted`."""
    seen = []

    def counted(x):
        return jax.pure_callback(note, x, x, vmap_method="sequential")

    def note(x):
        seen.append(x)
        return x

    jax.block_until_ready(jax.jit(lambda *a: function(counted, *a))(*arguments))
    return len(seen)


def test_what_a_batch_shares_is_computed_once():
    def batch(counted, shared, own):
        return jax.vmap(loop_on_cpu(lambda a, b: counted(counted(a) + b)), (None, 0))(shared, own)

    assert calls(batch, 1.0, jnp.arange(5.0)) == 1 + 5


def test_only_equal_steps_are_merged(data):
    def function(weights, adjacency):
        return [adjacency @ (weights * scale) for scale in (2.0, 2.0, 3.0, -0.0, 0.0)]

    arguments = jnp.ones(160), data.graph.adjacency
    assert str(jax.make_jaxpr(lambda *a: without_repeats(function, *a))(*arguments)).count("sparse_product") == 4
    np.testing.assert_array_equal(without_repeats(function, *arguments), function(*arguments))


def test_the_estimate_counts_what_is_held_at_once():
    def function(x):
        return jax.lax.fori_loop(0, 3, lambda _, total: total + jnp.sin(jnp.outer(x, x)).sum(), jnp.cos(x).sum())

    assert peak_bytes(jax.make_jaxpr(function)(jnp.ones(100))) == pytest.approx(2 * 4 * 100**2, rel=0.02)


@pytest.mark.parametrize("name", ["mg", long("margin"), long("meta-bin")])
def test_a_true_batch_of_100_seeds_fits_in_memory(name, accelerator):
    data = lp.synthetic(2800, 7, 2900, words=50)  # the size of Cora-ML
    task = lp.take(lp.draw_tasks(KEY, data, 1), 0)
    tasks = jax.tree.map(lambda x: jax.ShapeDtypeStruct((100, *x.shape), x.dtype), task)
    accelerator(4 * 2**30)
    batch = jax.jit(jax.vmap(lp.registry.as_attack(name), (0, None, 0, None)))
    usage = batch.lower(jax.random.split(KEY, 100), data.graph, tasks, 28).compile().memory_analysis()
    assert 2**27 < usage.temp_size_in_bytes < 2**30  # more than a loop would take


def test_take_does_not_clamp(tasks):
    with pytest.raises(IndexError):
        lp.take(tasks, 3)


def collatz(repeat, start, factor, watch=lambda number: None):
    def step(state):
        watch(state[0])
        return jnp.where(state[0] % 2, factor * state[0] + 1, state[0] // 2), state[1] + 1

    return repeat(lambda state: state[0] > 1, step, (start, jnp.int32(0)))


@pytest.mark.parametrize("size", [1, 5, 6, 27])
def test_a_batch_whose_members_stop_at_different_times_equals_plain_loops(size):
    starts, factors = jnp.arange(1, 2 * size + 1).reshape(2, size), jnp.resize(jnp.array([3, 1]), size)

    def nest(repeat):
        return jax.vmap(jax.vmap(functools.partial(collatz, repeat)), (0, None))(starts, factors)

    np.testing.assert_array_equal(nest(while_going), nest(jax.lax.while_loop))


def test_a_straggler_does_not_keep_the_whole_batch_running():
    steps = []
    watch = functools.partial(jax.debug.callback, steps.append)
    taken = jax.vmap(lambda start: collatz(while_going, start, 3, watch)[1])(jnp.array([8] * 11 + [27]))
    jax.effects_barrier()
    assert taken.tolist() == [3] * 11 + [111] and len(steps) == 12 * 3 + 2 * 108


USES = {
    "vmap": jax.vmap,
    "jacfwd": lambda f: jax.vmap(jax.jacfwd(f)),
    "jvp": lambda f: lambda x: jax.jvp(jax.vmap(f), (x,), (x,)),
    "frozen": lambda f: jax.vmap(jax.grad(lambda x: x * jax.lax.stop_gradient(f(x)))),
}


@pytest.mark.parametrize("use", USES)
def test_the_loop_takes_python_numbers_and_has_a_plain_loops_derivatives(use):
    def grown(repeat, rate):
        return repeat(lambda state: state[0] < 9, lambda state: (state[0] * rate, state[1] + 1), (1.0, 0))[0]

    ours, plain = (USES[use](functools.partial(grown, repeat)) for repeat in (while_going, jax.lax.while_loop))
    np.testing.assert_allclose(ours(rates := jnp.linspace(1.1, 3, 7)), plain(rates), rtol=1e-6)
