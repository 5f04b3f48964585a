"""How much the defender is simulated."""

import dataclasses
from dataclasses import dataclass

from lp_jax.errors import InputError, require_count, require_name
from lp_jax.threats.threat import Threat

PRESETS = {"quick": (3, 4, 2), "standard": (10, 8, 3), "paper": (10, 20, 10)}
"""The splits, configurations and folds of each named protocol."""


@dataclass(frozen=True)
class Protocol:
    """For each of `splits` pools, the defender trains `configurations` on each of `folds`.

    Attributes:
        name: what the rows call it.
        splits: how many pools are drawn.
        configurations: how many the defender tries: the default one, and a sample of the rest.
        folds: the divisions of a pool into training and validation labels.

    Examples:
        >>> lp.Protocol("light", splits=5, configurations=4, folds=1).folds
        1

    References:
        Lingam, Akhondzadeh and Bojchevski, [Rethinking Label Poisoning for GNNs: Pitfalls and
        Attacks](https://openreview.net/forum?id=J7ioefqDPw), ICLR 2024.
    """

    name: str
    splits: int
    configurations: int
    folds: int

    def __post_init__(self) -> None:
        require_count(splits=self.splits, configurations=self.configurations, folds=self.folds)

    @staticmethod
    def resolve(protocol: str | Protocol, splits: int | None, threat: Threat) -> Protocol:
        """A preset by its name, or a protocol as it is, with the changes that `splits` and the pitfalls make."""
        if isinstance(protocol, str):
            require_name("protocol", protocol, PRESETS)
            protocol = Protocol(protocol, *PRESETS[protocol])
        if threat.has("single-split"):
            if splits not in (None, 1):
                raise InputError(f"The pitfall single-split contradicts asking for {splits} splits. Drop one.")
            splits = 1
        return dataclasses.replace(
            protocol,
            splits=protocol.splits if splits is None else splits,
            configurations=1 if threat.has("no-tuning") else protocol.configurations,
        )
