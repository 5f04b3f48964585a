"""Label poisoning of graph neural networks. Names load on first use, so importing this starts no JAX.

Bad input raises `InputError`. The examples in all docstrings start from these names:

    >>> import jax
    >>> import jax.numpy as jnp
    >>> import numpy as np
    >>> import lp_jax as lp
    >>> key, data = jax.random.key(0), lp.synthetic(160, 3, 60, words=6, signal=0.4, seed=1)
    >>> graph, task = data.graph, lp.take(lp.draw_tasks(key, data, 3, pool_size=30), 0)
    >>> poison = lp.make_poison(data, "rnd", 6, splits=2, pool_size=30)
    >>> rows = lp.evaluate(data, "rnd", 6, "ridge", splits=2, pool_size=30, out="example")
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
