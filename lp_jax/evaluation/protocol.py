"""How much the defender is simulated."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from lp_jax.errors import InputError, require_name, require_positive

PRESETS = {"quick": (3, 4, 2), "standard": (10, 8, 3), "paper": (10, 20, 10)}
KNOWLEDGE = {
    "true-labels": "the graph and the true test labels (a worst case)",
    "predicted-labels": "the graph, and test labels predicted from the clean pool",
    "no-graph": "no edges, and test labels predicted from the features alone",
}
PITFALLS = {
    "large-validation": "P1: 500 validation nodes beside the training nodes",
    "single-split": "P2: one split, so no spread",
    "undefended": "P3: only the plain GCN, in place of the victims asked for",
    "equal-classes": "P4: the same number of pool nodes from each class",
    "no-tuning": "P5: the default configuration only",
    "clean-validation": "P6: one fixed division, of which only the training part is poisoned",
}
POOL_PITFALLS = frozenset({"large-validation", "equal-classes", "clean-validation"})


def check_pitfalls(pitfalls: str | Iterable[str]) -> frozenset[str]:
    """One name or several, as a set of known pitfalls."""
    names = frozenset([pitfalls] if isinstance(pitfalls, str) else pitfalls)
    for name in names:
        require_name("pitfall", name, PITFALLS)
    return names


@dataclass(frozen=True)
class Protocol:
    """For each of `splits` pools, the defender trains `configurations` on each of `folds`."""

    name: str
    splits: int
    configurations: int
    folds: int

    def __post_init__(self) -> None:
        require_positive(splits=self.splits, configurations=self.configurations, folds=self.folds)

    @staticmethod
    def resolve(protocol: "str | Protocol", splits: int | None, pitfalls: frozenset[str]) -> "Protocol":
        """A preset by its name, or a protocol as it is, with the changes that `splits` and the pitfalls make."""
        if isinstance(protocol, str):
            require_name("protocol", protocol, PRESETS)
            protocol = Protocol(protocol, *PRESETS[protocol])
        if "single-split" in pitfalls:
            if splits not in (None, 1):
                raise InputError(f"The pitfall single-split contradicts asking for {splits} splits. Drop one.")
            splits = 1
        return dataclasses.replace(
            protocol,
            splits=protocol.splits if splits is None else splits,
            configurations=1 if "no-tuning" in pitfalls else protocol.configurations,
        )
