"""`lp-jax inspect`."""

import json
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import lp_jax as lp
from lp_jax.cli.options import reads_a_graph
from lp_jax.cli.terminal import plain, print_list, say
from lp_jax.errors import InputError, TidyWarning, require_name


def _poison(path: str, dataset: str | None, out: Path | None, victim: str, options: dict[str, Any]) -> dict[str, Any]:
    from lp_jax.datasets.layouts import files_of
    from lp_jax.datasets.poison_file import read_poisons
    from lp_jax.files import require_writable, write_atomically
    from lp_jax.results.poison_facts import describe_poison

    ((data, (poison,)),) = read_poisons([path], [dataset] if dataset else [], options).items()
    if out is not None:
        require_name("format", kind := out.suffix[1:].lower(), ("png", "pdf"))
        require_writable(out, sources=[path, *files_of(data.name)])
        say(f"Tuning {victim} on the first split, with and without the poison.")
        write_atomically(out, lp.plot_poison(data, poison, kind, victim=victim))
        say(f"Wrote {out}.")
    return describe_poison(data, poison)


@reads_a_graph
def inspect(
    source: Annotated[str, typer.Argument(help="A name from `lp-jax list`, your own graph, or a poison file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    out: Annotated[Path | None, typer.Option(help="For a poison: a picture to write, as .png or .pdf.")] = None,
    victim: Annotated[
        str | None, typer.Option(help="For that picture: whose turned test nodes it shows. [default: gcn]")
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="For a poison: its graph, if not the one that it names.")] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Show a graph's sizes and what was tidied, or what a poison file flips."""
    if victim and not out:
        raise InputError("--victim is for the picture of a poison. Add --out poison.png, or leave it out.")
    name = Path(source).name.lower()
    if name.endswith(".json") and not name.endswith("features.json"):  # that is a part of a graph
        facts = _poison(source, dataset, out, victim or "gcn", options)
    elif out or dataset:
        raise InputError(f"--out and --dataset go with a poison file (.json), which {source} is not. Leave them out.")
    else:
        with warnings.catch_warnings(action="ignore", category=TidyWarning):
            facts = lp.load(source, **options).describe()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        if isinstance(value, dict):
            print_list(name.replace("_", " "), value or {"nothing": ""})
        elif value is not None:
            print(plain(f"{name.replace('_', ' ')}: {value}"))
