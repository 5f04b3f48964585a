"""`lp-jax inspect`."""

import json
import warnings
from typing import Annotated

import typer

from lp_jax.cli.options import (
    DATASET,
    Binarise,
    Drop,
    LargestComponent,
    OwnPool,
    RawFeatures,
    loader,
)
from lp_jax.cli.terminal import print_list
from lp_jax.errors import TidyWarning


def inspect(
    dataset: Annotated[str, typer.Argument(help=DATASET)],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    largest_component: LargestComponent = False,
    binarise: Binarise = False,
    own_pool: OwnPool = False,
    drop: Drop = None,
    raw_features: RawFeatures = False,
) -> None:
    """Show a graph's sizes as the attacks will see them, and what was tidied."""
    with warnings.catch_warnings(action="ignore", category=TidyWarning):
        facts = loader(largest_component, binarise, own_pool, drop, raw_features)(dataset).describe()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        if isinstance(value, dict):
            print_list(name.replace("_", " "), value or {"nothing": ""})
        elif value is not None:
            print(f"{name.replace('_', ' ')}: {value}")
