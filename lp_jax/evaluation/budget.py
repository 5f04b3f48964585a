"""Budgets, and the one check that every poison passes, whoever made it."""

import math
import re
from fractions import Fraction
from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Int

from lp_jax.errors import InputError


def parse_budget(budget: Any) -> Fraction | int:
    """A share for "10%", a count for 28 or "28". Anything else, such as 0.1, is refused."""
    text = str(budget).strip()
    if re.fullmatch(r"[0-9]+", text):
        return int(text)
    if share := re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?%", text):
        return Fraction(share[1]) / 100
    raise InputError(
        f"The budget {text!r} is neither a share nor a count. Write a share of the pool with a percent "
        "sign, such as 10%, or a whole number of flips, such as 28."
    )


def flips_allowed(budget: str | int, pool_size: int) -> int:
    """k for a budget. A share is rounded down exactly: 29% of 100 is 29."""
    value = parse_budget(budget)
    exact = value if isinstance(value, int) else value * pool_size
    if exact > pool_size:
        raise InputError(
            f"The budget {budget} is more than the {pool_size} labels that can be poisoned. "
            f"Use at most {pool_size} or 100%, or a larger pool."
        )
    return math.floor(exact)


def check_poison(
    name: str,
    poison: Any,
    clean: Int[np.ndarray | Array, "pool"],
    flippable: Bool[np.ndarray | Array, "pool"],
    budget: int,
    classes: int,
) -> Int[np.ndarray, "pool"]:
    """The labels of a `Poison`, or bare labels, if they keep to the rules. Otherwise an error."""
    if not np.all(getattr(poison, "ok", True)):
        raise FloatingPointError(f"Attack {name!r} reported a numerical failure, so its labels were not used.")
    labels = np.asarray(getattr(poison, "labels", poison))
    if labels.shape != clean.shape or labels.dtype.kind not in "iu":
        fault = f"returned {labels.dtype} of shape {labels.shape}, not {len(clean)} integer labels"
    elif (invalid := labels[(labels < 0) | (labels >= classes)]).size:
        fault = f"returned the class {invalid[0]}; classes run from 0 to {classes - 1}"
    elif (changed := labels != np.asarray(clean)).sum() > budget:
        fault = f"changed {changed.sum()} labels on a budget of {budget}"
    elif (changed & ~np.asarray(flippable)).any():
        fault = "changed labels that are not flippable; keep to task.flippable"
    else:
        return labels.astype(np.int32)
    raise InputError(f"Attack {name!r} is refused: it {fault}.")
