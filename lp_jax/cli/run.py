"""`lp-jax run`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

import lp_jax as lp
from lp_jax import catalogue
from lp_jax.cli.options import (
    ATTACK,
    BUDGET,
    DATASET,
    Aim,
    Checks,
    Knowledge,
    Many,
    PoolSize,
    Seed,
    SplitKind,
    Strategy,
    reads_a_graph,
)
from lp_jax.cli.terminal import progress_bar, say, show, status_of
from lp_jax.errors import InputError, require_name


def _read_config(context: typer.Context, path: Path | None) -> None:
    """Make the file's values the defaults of the other options, so that flags override them."""
    if path is None:
        return
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be read as TOML ({error}). Write one option on each line: splits = 5."
        ) from error
    options = {
        str(option.name).replace("_", "-"): option for option in context.command.params if option.name != "config"
    }
    context.default_map = defaults = {}
    for key, value in content.items():
        require_name(f"option in {path}:", name := key.replace("_", "-"), options)
        values, option = value if isinstance(value, list) else [value], options[name]
        if (
            option.name in defaults
            or (isinstance(value, list) and not option.multiple)
            or any(isinstance(v, dict | list) for v in values)
        ):
            raise InputError(
                f"{path}: give {name} once, with {'a list of values' if option.multiple else 'one value'}."
            )
        defaults[str(option.name)] = [str(v) for v in values] if option.multiple else str(value)


@reads_a_graph
def run(
    dataset: Annotated[Many, typer.Option(help=f"{DATASET} [default: synthetic]")] = None,
    attack: Annotated[Many, typer.Option(help=f"{ATTACK} [default: {', '.join(catalogue.DEFAULT_ATTACKS)}]")] = None,
    budget: Annotated[Many, typer.Option(help=f"{BUDGET} [default: {catalogue.DEFAULT_BUDGET}]")] = None,
    victim: Annotated[Many, typer.Option(help=f"{ATTACK} [default: gcn]")] = None,
    poison: Annotated[Many, typer.Option(help="A poison file to evaluate, on its own pools.")] = None,
    protocol: Annotated[str, typer.Option(help=f"One of {', '.join(lp.PRESETS)}.")] = "standard",
    splits: Annotated[int | None, typer.Option(help="Another number of splits than the protocol's.")] = None,
    split: SplitKind = "random",
    pool_size: PoolSize = None,
    knowledge: Knowledge = None,
    targets: Aim = "all",
    recheck: Checks = None,
    strategy: Strategy = "regions",
    pitfall: Annotated[Many, typer.Option(help="A flaw of earlier evaluations to put back.")] = None,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(help="A folder for results.csv. A repeated run resumes.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address, to run the work there.")] = None,
    config: Annotated[
        Path | None,
        typer.Option(help="A TOML file of these options. Flags override it.", is_eager=True, callback=_read_config),
    ] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Score attacks against tuned victims. Options that name things may be repeated."""
    from lp_jax.datasets.poison_file import read_poisons, require_agreement

    threat = lp.Threat(knowledge or "true-labels", split, pool_size, targets, pitfall or (), recheck, strategy)
    if not dataset and not poison:
        say("No --dataset given: using the built-in synthetic graph.")
    names = dataset or ([] if poison else ["synthetic"])
    graphs = read_poisons(poison or [], names, options)
    for data, given in graphs.items():
        for file in [] if attack else given:
            require_agreement(file, data, budget or [], pool_size, knowledge, targets)
    sweeps = [
        lp.plan(
            data, attack, budget or catalogue.DEFAULT_BUDGET, victim or "gcn", protocol=protocol, splits=splits,
            threat=threat, seed=seed, poisons=poisons, out=out, scheduler=scheduler,
        )
        for data, poisons in graphs.items()
    ]  # fmt: skip
    failures: dict[str, BaseException] = {}
    for data, sweep in zip(graphs, sweeps, strict=True):
        try:
            with progress_bar(data.name) as progress:
                results = sweep.run(progress)
        except lp.SweepError as error:
            say(error)
            results = error.results
            failures |= error.failures
        tables = [
            *lp.results.accuracy_tables(results),
            *lp.results.accuracy_tables(results[results["targets"] != "all"], "success"),
        ]
        for table in [*tables, *(lp.results.worst_case_tables(results) if victim else [])]:
            show(table)
    if failures:
        raise typer.Exit(status_of(failures))
    if out is not None:
        say(f"Wrote {out / 'results.csv'}.")
