"""What it takes to run programs side by side on a CPU, and get right products.

XLA's programs share one pool, with a thread for each core. A kernel that XLA has cut into parts queues tasks for them.
If every thread is busy it does all the parts itself, and the tasks stay queued. So a long loop fills its thread's queue
of 1,024, after which a new task runs at once, inside its caller. Eigen's matrix product does not expect that, and
overwrites a block that it still needs: a large `a.T @ b` then has wrong rows, and nothing fails. JAX 0.12.2
leaves few products to Eigen, but which ones is XLA's choice.

So a program that may run beside others is compiled with `SIDE_BY_SIDE`, and other code waits until they have ended.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax

# No kernel is cut into parts. Products still use several threads: theirs leave no tasks to pile up.
SIDE_BY_SIDE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def jit_side_by_side(function: Callable[..., Any], **static: Any) -> Callable[..., Any]:
    """`jax.jit` with `SIDE_BY_SIDE`, unless it is being traced: JAX refuses such options inside `jit` and `grad`."""
    outermost, inner = jax.jit(function, compiler_options=SIDE_BY_SIDE, **static), jax.jit(function, **static)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        # Under `jit` a new array is a tracer, even if all the arguments are constants.
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((arguments, jax.device_put(0))))
        return (inner if traced else outermost)(*arguments)

    return call
