"""`lp-jax audit`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lp_jax as lp
from lp_jax.cli.options import DATASET, reads_a_graph
from lp_jax.cli.terminal import progress_bar, say, show

if TYPE_CHECKING:
    import pandas as pd

SHOWN = 10
type Listing = tuple[str, str, pd.DataFrame]


def _rankings(table: pd.DataFrame) -> Iterator[Listing]:
    yield "Most suspect labels", "Suspicion above 0: the other labels point to another class.", table
    yield "Most harmful if wrong", "Harm: how many predictions one change could turn.", table.nlargest(SHOWN, "harm")


def _next_steps(table: pd.DataFrame) -> Iterator[Listing]:
    done, rest = table[table["checked"]], table[~table["checked"]]
    caption = f"Checked so far: {len(done)}, of which wrong: {done['chance'].sum():.0f}. Left: {len(rest)}."
    yield "Check next", caption, rest[["node", "label", "suggested", "chance", "harm"]]
    changes = rest[rest["correction"] != ""].sort_values("chance", ascending=False, kind="stable")
    caption = (
        f"Unchecked labels that are likelier wrong than right: {len(changes)}. These are guesses; --out lists all."
    )
    yield "Suggested corrections", caption, changes[["node", "label", "correction", "chance"]]


@reads_a_graph
def audit(
    dataset: Annotated[str, typer.Argument(help=DATASET)],
    out: Annotated[Path | None, typer.Option(help="A CSV file to write, with every label.")] = None,
    checked: Annotated[
        Path | None, typer.Option(help="A CSV file of the labels that you have verified, with columns node and label.")
    ] = None,
    poison: Annotated[Path | None, typer.Option(help="Audit this file's first pool, and score the audit.")] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Rank a graph's labels by suspicion, and show which would do most harm if wrong, or what to check next."""
    from lp_jax.datasets.layouts import files_of
    from lp_jax.datasets.poison_file import options_of
    from lp_jax.files import require_writable, to_csv, write_atomically

    if out is not None:
        require_writable(out, sources=[*files_of(dataset), poison, checked])
    data = lp.load(dataset, **(options_of(poison, options).given() if poison else options))
    given = lp.read_poison(poison, data) if poison else None
    with progress_bar(data.name, "labels") as progress:
        table = lp.audit(data, given, progress=progress, checked=checked)
    if out is not None:
        write_atomically(out, to_csv(table))
    for title, caption, rows in _rankings(table) if checked is None else _next_steps(table):
        show(lp.results.Table(title, caption, list(rows), rows.head(SHOWN).astype(str).to_numpy().tolist()))
    if poison and checked is None:
        for name, labels, precision, recall in lp.detection(table).itertuples():
            line = f"Among {name} ({labels} labels): precision {precision:.0%}, recall {recall:.0%}"
            print(line.replace("nan%", "undefined"))
    if out is not None:
        say(f"Wrote {out}.")
