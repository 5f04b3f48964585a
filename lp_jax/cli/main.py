"""The `lp-jax` command."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import lp_jax as lp
from lp_jax.cli.terminal import plain, progress_bar, say, show, tell_warnings
from lp_jax.datasets import named
from lp_jax.errors import InputError
from lp_jax.evaluation.protocol import KNOWLEDGE, PITFALLS, PRESETS
from lp_jax.study import catalog

app = typer.Typer(
    help="Label poisoning of graph neural networks: attacks, defences and a fair evaluation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DATASET = "A name from `lp-jax list`, or the path of your own graph."
ATTACK = "A name from `lp-jax list`, or file.py:function."
BUDGET = "A share of the pool such as 10%, or a count such as 28."
PoolSize = Annotated[int | None, typer.Option(help="Labels that the defender holds. [default: 40 per class]")]
Knowledge = Annotated[str, typer.Option(help=f"What the attacker knows: {', '.join(KNOWLEDGE)}.")]
Seed = Annotated[int, typer.Option(help="The same seed draws the same splits in every command.")]
LargestComponent = Annotated[bool, typer.Option("--largest-component", help="Keep only the largest component.")]
Binarise = Annotated[bool, typer.Option("--binarise", help="Make every feature that is not zero 1.")]
OwnPool = Annotated[bool, typer.Option("--own-pool", help="The pool is the source's training and validation nodes.")]
Many = list[str] | None


def _tell_tidied(data: "lp.Dataset") -> None:
    if data.tidied and data.name not in named.NAMES:
        say(f"{data.name} was tidied: " + "; ".join(f"{k.replace('_', ' ')}: {v}" for k, v in data.tidied.items()))


@app.command()
def run(
    dataset: Annotated[Many, typer.Option(help=f"{DATASET} [default: synthetic]")] = None,
    attack: Annotated[Many, typer.Option(help=f"{ATTACK} [default: {', '.join(catalog.DEFAULT_ATTACKS)}]")] = None,
    budget: Annotated[Many, typer.Option(help=f"{BUDGET} [default: {catalog.DEFAULT_BUDGET}]")] = None,
    victim: Annotated[Many, typer.Option(help=f"{ATTACK} [default: gcn]")] = None,
    poison: Annotated[Many, typer.Option(help="A poison file to evaluate, on its own pools.")] = None,
    protocol: Annotated[str, typer.Option(help=f"One of {', '.join(PRESETS)}.")] = "standard",
    splits: Annotated[int | None, typer.Option(help="Another number of splits than the protocol's.")] = None,
    pool_size: PoolSize = None,
    knowledge: Knowledge = "true-labels",
    pitfall: Annotated[Many, typer.Option(help="A flaw of earlier evaluations to put back.")] = None,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(help="A folder for results.csv. A repeated run resumes.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address, to tune victims there.")] = None,
    largest_component: LargestComponent = False,
    binarise: Binarise = False,
    own_pool: OwnPool = False,
) -> None:
    """Score attacks against tuned victims. Options that name things may be repeated."""
    from lp_jax.study.poison_file import read_poisons, require_agreement
    from lp_jax.study.tables import accuracy_tables, worst_case_tables

    if not dataset and not poison:
        say("No --dataset given: using the built-in synthetic graph.")
    names = dataset or ([] if poison else ["synthetic"])
    graphs = read_poisons(
        poison or [], names, largest_component=largest_component, binarise=binarise, own_pool=own_pool
    )
    for data, given in graphs.items():
        _tell_tidied(data)
        for file in [] if attack else given:
            require_agreement(file, budget or [], pool_size, None if knowledge == "true-labels" else knowledge)
    sweeps = [
        lp.plan(
            data,
            attack,
            budget or catalog.DEFAULT_BUDGET,
            victim or "gcn",
            protocol=protocol,
            splits=splits,
            pool_size=pool_size,
            knowledge=knowledge,
            seed=seed,
            pitfalls=pitfall or (),
            poisons=poisons,
            out=out,
            scheduler=scheduler,
        )
        for data, poisons in graphs.items()
    ]
    failures: dict[str, BaseException] = {}
    for data, sweep in zip(graphs, sweeps, strict=True):
        try:
            with progress_bar(data.name) as progress:
                results = sweep.run(progress)
        except lp.SweepError as error:
            say(error)
            results = error.results
            failures |= error.failures
        defended = (results["victim"] != "gcn").any()
        for table in [*accuracy_tables(results), *(worst_case_tables(results) if defended else [])]:
            show(table)
    if failures:
        raise typer.Exit(2 if all(isinstance(error, InputError) for error in failures.values()) else 1)
    if out is not None:
        say(f"Wrote {out / 'results.csv'}.")


@app.command("attack")
def poison_pools(
    dataset: Annotated[str, typer.Option(help=DATASET)],
    attack: Annotated[str, typer.Option(help=ATTACK)],
    budget: Annotated[str, typer.Option(help=BUDGET)],
    out: Annotated[Path, typer.Option(help="The poison file to write (JSON).")],
    victim: Annotated[str, typer.Option(help="The victim that `adaptive` is made for.")] = "gcn",
    splits: Annotated[int, typer.Option(help="How many pools to poison.")] = 10,
    pool_size: PoolSize = None,
    knowledge: Knowledge = "true-labels",
    seed: Seed = 0,
    largest_component: LargestComponent = False,
    binarise: Binarise = False,
    own_pool: OwnPool = False,
) -> None:
    """Write an attack's poisoned labels to a file."""
    from lp_jax.study.files import require_writable

    require_writable(out, sources=[dataset, attack.rpartition(":")[0], victim.rpartition(":")[0]])
    data = lp.load(dataset, largest_component=largest_component, binarise=binarise, own_pool=own_pool)
    _tell_tidied(data)
    with progress_bar(attack) as progress:
        poison = lp.make_poison(
            data,
            attack,
            budget,
            victim=victim,
            splits=splits,
            pool_size=pool_size,
            knowledge=knowledge,
            seed=seed,
            progress=progress,
        )
    lp.write_poison(out, data, poison)
    flips = (poison.labels != data.labels[poison.pools]).sum(1).mean()
    say(f"Wrote {out}: on average {flips:g} of {poison.pools.shape[1]} labels flipped.")


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A folder written by `lp-jax run --out`, or its results.csv.")],
    kind: Annotated[
        str | None, typer.Option("--format", help="md, csv, tex, png or pdf. [default: by --out, else md]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="[default: standard output; for a plot, accuracy.* in the folder]")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="The attack to take differences from. [default: rnd, else clean]")
    ] = None,
) -> None:
    """Turn results into tables with paired differences, or into a plot."""
    from lp_jax.study.files import require_writable, write_atomically

    kind = kind or (out and out.suffix[1:].lower()) or "md"
    content = lp.report(lp.read_results(folder), kind, against)
    if out is None and isinstance(content, str):
        print(plain(content), end="")
        return
    out = out or (folder if folder.is_dir() else folder.parent) / f"accuracy.{kind}"
    require_writable(out, sources=[folder, folder / "results.csv"])
    write_atomically(out, content)
    say(f"Wrote {out}.")


@app.command()
def inspect(
    dataset: Annotated[str, typer.Argument(help=DATASET)],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    largest_component: LargestComponent = False,
    binarise: Binarise = False,
    own_pool: OwnPool = False,
) -> None:
    """Show a graph's sizes as the attacks will see them, and what was tidied."""
    facts = lp.load(dataset, largest_component=largest_component, binarise=binarise, own_pool=own_pool).describe()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        if isinstance(value, dict):
            _print_list(name.replace("_", " "), value or {"nothing": ""})
        elif value is not None:
            print(f"{name.replace('_', ' ')}: {value}")


@app.command()
def audit(
    dataset: Annotated[str, typer.Argument(help=DATASET)],
    out: Annotated[Path, typer.Option(help="The CSV file to write, most suspect label first.")],
    poison: Annotated[Path | None, typer.Option(help="Audit this file's first pool, and score the audit.")] = None,
    largest_component: LargestComponent = False,
    binarise: Binarise = False,
    own_pool: OwnPool = False,
) -> None:
    """Rank a graph's labels by suspicion, and show which would do most harm if wrong."""
    from lp_jax.study.files import require_writable, to_csv, write_atomically
    from lp_jax.study.tables import Table

    require_writable(out, sources=[dataset, poison])
    data = lp.load(dataset, largest_component=largest_component, binarise=binarise, own_pool=own_pool)
    table = lp.audit(data, lp.read_poison(poison, data) if poison else None)
    write_atomically(out, to_csv(table))
    for title, column, caption in (
        ("Most suspect labels", "suspicion", "Suspicion above 0: the other labels point to another class."),
        ("Most harmful if wrong", "harm", "Harm: how many predictions one change could turn."),
    ):
        show(Table(title, caption, list(table), table.nlargest(10, column).astype(str).to_numpy().tolist()))
    if poison:
        for name, labels, precision, recall in lp.detection(table).itertuples():
            print(
                f"Among {name} ({labels} labels): precision {precision:.0%}, recall {recall:.0%}".replace(
                    "nan%", "undefined"
                )
            )
    say(f"Wrote {out}.")


def _print_list(title: str, entries: dict[str, Any]) -> None:
    print(f"{title}:")
    for name, about in entries.items():
        print(plain(f"  {name:<20} {about}").rstrip())


@app.command("list")
def list_names() -> None:
    """Show the names of the datasets, attacks, victims and protocols."""
    _print_list("datasets", {"synthetic": "built in"} | {name: s.credit for name, s in named.SOURCES.items()})
    _print_list("attacks", {name: entry.about for name, entry in catalog.ATTACKS.items()})
    _print_list("victims", {name: entry.about for name, entry in catalog.VICTIMS.items()} | {"best": catalog.BEST})
    _print_list("protocols", {name: "{} splits, {} configurations, {} folds".format(*n) for name, n in PRESETS.items()})
    _print_list("knowledge", KNOWLEDGE)
    _print_list("pitfalls", PITFALLS)


def main() -> None:
    """Run the command. Bad input gives one message and status 2."""
    tell_warnings()
    try:
        app()
    except (InputError, OSError, FloatingPointError) as error:
        say(f"lp-jax: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
