"""`lp-jax attack`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import lp_jax as lp
from lp_jax.cli.options import (
    ATTACK,
    BUDGET,
    DATASET,
    Aim,
    Checks,
    Knowledge,
    PoolSize,
    Seed,
    SplitKind,
    Strategy,
    reads_a_graph,
)
from lp_jax.cli.terminal import progress_bar, say


@reads_a_graph
def attack(
    dataset: Annotated[str, typer.Option(help=DATASET)],
    attack: Annotated[str, typer.Option(help=ATTACK)],
    budget: Annotated[str, typer.Option(help=BUDGET)],
    out: Annotated[Path, typer.Option(help="The poison file to write (JSON).")],
    victim: Annotated[str, typer.Option(help="The victim that an adaptive attack is made for.")] = "gcn",
    splits: Annotated[int, typer.Option(help="How many pools to poison.")] = 10,
    split: SplitKind = "random",
    pool_size: PoolSize = None,
    knowledge: Knowledge = None,
    targets: Aim = "all",
    recheck: Checks = None,
    strategy: Strategy = "regions",
    seed: Seed = 0,
    *,
    options: dict[str, Any],
) -> None:
    """Write an attack's poisoned labels to a file."""
    from lp_jax.datasets.layouts import files_of
    from lp_jax.files import require_writable

    require_writable(
        out, sources=[*files_of(dataset), targets, *(name.rpartition(":")[0] for name in (attack, victim, strategy))]
    )
    threat = lp.Threat(knowledge or "true-labels", split, pool_size, targets, recheck=recheck, strategy=strategy)
    data = lp.load(dataset, **options)
    with progress_bar(attack) as progress:
        poison = lp.make_poison(
            data, attack, budget, victim=victim, splits=splits, threat=threat, seed=seed, progress=progress
        )
    lp.write_poison(out, data, poison)
    flips = (poison.labels != data.labels[poison.pools]).sum(1).mean()
    say(f"Wrote {out}: on average {flips:g} of {poison.pools.shape[1]} labels flipped.")
