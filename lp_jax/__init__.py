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

lazy from . import assurance as assurance
lazy from . import attacks as attacks
lazy from . import graph as graph
lazy from . import models as models
lazy from . import registry as registry
lazy from . import results as results
lazy from . import surrogates as surrogates
lazy from . import victims as victims
lazy from .assurance.audit import audit as audit
lazy from .assurance.audit import detection as detection
lazy from .attacks import Poison as Poison
lazy from .attacks import Task as Task
lazy from .budgets import flips_allowed as flips_allowed
lazy from .cli.terminal import progress_bar as progress_bar
lazy from .datasets.dataset import Dataset as Dataset
lazy from .datasets.loading import load as load
lazy from .datasets.poison_file import PoisonSet as PoisonSet
lazy from .datasets.poison_file import read_poison as read_poison
lazy from .datasets.poison_file import write_poison as write_poison
lazy from .datasets.readers.objects import from_arrays as from_arrays
lazy from .datasets.readers.objects import from_jraph as from_jraph
lazy from .datasets.readers.objects import from_networkx as from_networkx
lazy from .datasets.readers.objects import from_pyg as from_pyg
lazy from .datasets.readers.objects import to_jraph as to_jraph
lazy from .datasets.synthetic import synthetic as synthetic
lazy from .errors import InputError as InputError
lazy from .errors import TidyWarning as TidyWarning
lazy from .graph import Graph as Graph
lazy from .graph import View as View
lazy from .graph import make_views as make_views
lazy from .graph import take as take
lazy from .reasons import Reason as Reason
lazy from .results.cells import read_results as read_results
lazy from .results.outcomes import read_outcome as read_outcome
lazy from .results.outcomes import rescore as rescore
lazy from .results.published import published as published
lazy from .results.ranking import Leaderboard as Leaderboard
lazy from .results.reports import report as report
lazy from .results.statistics import paired as paired
lazy from .results.statistics import summarise as summarise
lazy from .sweeps.anatomy import plot_poison as plot_poison
lazy from .sweeps.certify import certify as certify
lazy from .sweeps.leaderboard import leaderboard as leaderboard
lazy from .sweeps.plan import evaluate as evaluate
lazy from .sweeps.plan import make_poison as make_poison
lazy from .sweeps.plan import plan as plan
lazy from .sweeps.run import SweepError as SweepError
lazy from .threats.budget import check_poison as check_poison
lazy from .threats.metrics import Outcome as Outcome
lazy from .threats.metrics import accuracy as accuracy
lazy from .threats.protocol import PRESETS as PRESETS
lazy from .threats.protocol import Protocol as Protocol
lazy from .threats.tasks import attacker_graph as attacker_graph
lazy from .threats.tasks import draw_tasks as draw_tasks
lazy from .threats.threat import KNOWLEDGE as KNOWLEDGE
lazy from .threats.threat import PITFALLS as PITFALLS
lazy from .threats.threat import Threat as Threat
lazy from .victims import Victim as Victim
lazy from .victims import tune as tune

__all__ = [name for name in dir() if not name.startswith("_")]
