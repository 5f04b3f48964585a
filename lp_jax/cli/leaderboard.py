"""`lp-jax leaderboard`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import lp_jax as lp
from lp_jax.cli.options import Many
from lp_jax.cli.terminal import plain, progress_bar, say, show, status_of
from lp_jax.errors import InputError, require_name

YOURS = "as file.py:name, or a built-in with other settings. May be repeated."


def leaderboard(
    victim: Annotated[Many, typer.Option(help=f"Your victim, {YOURS}")] = None,
    attack: Annotated[Many, typer.Option(help=f"Your attack, {YOURS}")] = None,
    dataset: Annotated[Many, typer.Option(help="A published graph. [default: cora_ml, citeseer, pubmed]")] = None,
    budget: Annotated[Many, typer.Option(help="A published budget. [default: 10%, 20%]")] = None,
    splits: Annotated[int, typer.Option(help="Use only the first so many splits, for a quick look.")] = 10,
    against: Annotated[
        str | None, typer.Option(help="The victim or attack to take differences from. [default: yours]")
    ] = None,
    kind: Annotated[str | None, typer.Option("--format", help="md or tex. [default: plain text]")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for your rows. A repeated run resumes.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address, to run the work there.")] = None,
) -> None:
    """Rank the published victims and attacks, and place yours among them. Only yours are run."""
    from lp_jax.results.formats import document

    require_name("format", kind or "md", ("md", "tex"))
    if out is not None and out.suffix in (".tex", ".md", ".csv"):
        raise InputError(f"--out is a folder for your rows. For a table in a file, add: --format tex > {out}")
    chosen: dict[str, Any] = {name: own for name, own in {"datasets": dataset, "budgets": budget}.items() if own}
    chosen |= {"splits": splits, "against": against, "out": out, "scheduler": scheduler}
    try:
        with progress_bar("leaderboard") as progress:
            board = lp.leaderboard(victim, attack, **chosen, progress=progress)
    except lp.SweepError as error:
        say(error)
        raise typer.Exit(status_of(error.failures)) from None
    if kind:
        print(plain(document(board.tables(), kind)), end="")
    for table in () if kind else board.tables():
        show(table)
