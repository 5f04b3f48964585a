"""`lp-jax report`."""

from pathlib import Path
from typing import Annotated

import typer

import lp_jax as lp
from lp_jax.cli.options import Many
from lp_jax.cli.terminal import plain, say
from lp_jax.errors import InputError
from lp_jax.user_code import is_reference, load_reference


def report(
    folder: Annotated[
        Path, typer.Argument(help="A folder written by `lp-jax run --out`, or its results.csv; or `published`.")
    ],
    kind: Annotated[
        str | None, typer.Option("--format", help="md, csv, tex, png or pdf. [default: by --out, else md]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="[default: standard output; for a plot, METRIC.* in the folder]")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="The attack or victim to take differences from. [default: rnd or clean; gcn]")
    ] = None,
    by: Annotated[
        str | None, typer.Option(help="attack, or victim for victims × attacks and a curve for each victim.")
    ] = None,
    metric: Annotated[
        str, typer.Option(help="accuracy, macro-f1, success, or file.py:function of (truth, predicted).")
    ] = "accuracy",
    dataset: Annotated[Many, typer.Option(help="Only this dataset. May be repeated.")] = None,
    attack: Annotated[Many, typer.Option(help="Only this attack, and clean. May be repeated.")] = None,
    victim: Annotated[Many, typer.Option(help="Only this victim. May be repeated.")] = None,
    budget: Annotated[Many, typer.Option(help="Only this budget, and clean. May be repeated.")] = None,
    where: Annotated[
        Many, typer.Option(metavar="COLUMN=VALUE", help="Only such rows, as in protocol=standard. May be repeated.")
    ] = None,
) -> None:
    """Turn results into tables with paired differences, or into a plot."""
    from lp_jax.files import require_writable, write_atomically

    kind = kind or (out and out.suffix[1:].lower()) or "md"
    if str(folder) != "published" or folder.exists():
        results = (
            lp.rescore(folder, {metric: load_reference(metric)}) if is_reference(metric) else lp.read_results(folder)
        )
    elif is_reference(metric):
        raise InputError(
            "The published rows come without predictions. Run the cells with --out, and report that folder."
        )
    else:
        results = lp.published()
    chosen = {"datasets": dataset, "attacks": attack, "victims": victim, "budgets": budget}
    values: dict[str, list[str]] = {}
    for column, equals, value in (own.partition("=") for own in where or ()):
        if not equals:
            raise InputError(f"--where {column} has no value. Write COLUMN=VALUE, as in protocol=standard.")
        values.setdefault(column.strip(), []).append(value.strip())
    content = lp.report(results, kind, against, metric, by=by, where=values, **chosen)
    if out is None and isinstance(content, str):
        print(plain(content), end="")
        return
    out = out or (folder if folder.is_dir() else folder.parent) / f"{metric.rpartition(':')[2]}.{kind}"
    require_writable(out, sources=[folder, folder / "results.csv"])
    write_atomically(out, content)
    say(f"Wrote {out}.")
