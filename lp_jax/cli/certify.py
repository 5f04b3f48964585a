"""`lp-jax certify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import lp_jax as lp
from lp_jax import catalogue
from lp_jax.cli.options import BUDGET, DATASET, Many, PoolSize, Seed, SplitKind, reads_a_graph
from lp_jax.cli.terminal import progress_bar, say, show


@reads_a_graph
def certify(
    dataset: Annotated[str, typer.Option(help=DATASET)],
    victim: Annotated[str, typer.Option(help="vote, robust, ridge, or a linear victim as file.py:name.")] = "vote",
    budget: Annotated[
        Many, typer.Option(help=f"{BUDGET} May be repeated. [default: {catalogue.DEFAULT_BUDGET}]")
    ] = None,
    splits: Annotated[int, typer.Option(help="How many of the splits of `run`.")] = 10,
    split: SplitKind = "random",
    pool_size: PoolSize = None,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(help="A CSV file to write, with a row for each split and budget.")] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Prove an accuracy that no poison within the budget can take a victim under."""
    from lp_jax.datasets.layouts import files_of
    from lp_jax.files import require_writable, to_csv, write_atomically

    if out is not None:
        require_writable(out, sources=[*files_of(dataset), victim.rpartition(":")[0]])
    data = lp.load(dataset, **options)
    with progress_bar(data.name) as progress:
        rows = lp.certify(
            data, victim, budget or catalogue.DEFAULT_BUDGET, splits=splits, split=split, pool_size=pool_size,
            seed=seed, progress=progress,
        )  # fmt: skip
    if out is not None:
        write_atomically(out, to_csv(rows))
    cells = {f"{name} (k = {k})": own for (k, name), own in rows.groupby(["k", "budget"])}
    lines = {"clean": "accuracy", "certified": "certified"}.items()
    body = [[line, *(lp.results.spread(own[column]) for own in cells.values())] for line, column in lines]
    title = f"{data.name}, {victim}: test accuracy (%), mean ± standard deviation"
    caption = (
        f"Splits: {splits}; pool of {rows['pool_size'].min()}; seed {seed}. No k flips go under what is certified."
    )
    show(lp.results.Table(title, caption, ["", *cells], body))
    if out is not None:
        say(f"Wrote {out}.")
