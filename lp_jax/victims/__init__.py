"""Defenders. A victim is handed a graph, a view and the labels as poisoned, and never a `Task`."""

from lp_jax.victims.modules import from_module, gcn
from lp_jax.victims.training import Stopping
from lp_jax.victims.tuning import Tuned, draw_folds, tune
from lp_jax.victims.victim import DEFAULT, SPACE, Fit, Victim, make_grid

__all__ = [
    "DEFAULT", "Fit", "SPACE", "Stopping", "Tuned", "Victim", "draw_folds", "from_module", "gcn",
    "make_grid", "tune",
]  # fmt: skip
