"""`lp-jax audit`."""

from pathlib import Path
from typing import Annotated

import typer

import lp_jax as lp
from lp_jax.cli.options import (
    DATASET,
    Binarise,
    Drop,
    LargestComponent,
    OwnPool,
    RawFeatures,
    loader,
)
from lp_jax.cli.terminal import progress_bar, say, show


def audit(
    dataset: Annotated[str, typer.Argument(help=DATASET)],
    out: Annotated[Path, typer.Option(help="The CSV file to write, most suspect label first.")],
    poison: Annotated[Path | None, typer.Option(help="Audit this file's first pool, and score the audit.")] = None,
    largest_component: LargestComponent = False,
    binarise: Binarise = False,
    own_pool: OwnPool = False,
    drop: Drop = None,
    raw_features: RawFeatures = False,
) -> None:
    """Rank a graph's labels by suspicion, and show which would do most harm if wrong."""
    from lp_jax.files import require_writable, to_csv, write_atomically

    require_writable(out, sources=[dataset, poison])
    data = loader(largest_component, binarise, own_pool, drop, raw_features)(dataset)
    given = lp.read_poison(poison, data) if poison else None
    with progress_bar(data.name, "labels") as progress:
        table = lp.audit(data, given, progress=progress)
    write_atomically(out, to_csv(table))
    for title, column, caption in (
        ("Most suspect labels", "suspicion", "Suspicion above 0: the other labels point to another class."),
        ("Most harmful if wrong", "harm", "Harm: how many predictions one change could turn."),
    ):
        show(lp.results.Table(title, caption, list(table), table.nlargest(10, column).astype(str).to_numpy().tolist()))
    if poison:
        for name, labels, precision, recall in lp.detection(table).itertuples():
            print(
                f"Among {name} ({labels} labels): precision {precision:.0%}, recall {recall:.0%}".replace(
                    "nan%", "undefined"
                )
            )
    say(f"Wrote {out}.")
