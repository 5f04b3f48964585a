"""How much the defender is simulated."""

import dataclasses
from dataclasses import dataclass

from lp_jax.errors import require_name, require_positive

PRESETS = {"quick": (3, 4, 2), "standard": (10, 8, 3), "paper": (10, 20, 10)}
KNOWLEDGE = {
    "true-labels": "the graph and the true test labels (a worst case)",
    "predicted-labels": "the graph, and test labels predicted from the clean pool",
    "no-graph": "no edges, and test labels predicted from the features alone",
}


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
    def resolve(protocol: "str | Protocol", splits: int | None = None) -> "Protocol":
        """A preset by its name, or a protocol as it is; with another number of splits if one is given."""
        if isinstance(protocol, str):
            require_name("protocol", protocol, PRESETS)
            protocol = Protocol(protocol, *PRESETS[protocol])
        return protocol if splits is None else dataclasses.replace(protocol, splits=splits)
