"""What the experiment scripts share: their options, and statistics over their rows."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

import lp_jax as lp
from lp_jax import registry
from lp_jax.results import Difference, Table, interval, markdown, to_csv

DOCS = Path(__file__).parent.parent / "docs"
GRAPHS = ["cora_ml", "citeseer", "pubmed"]
BUDGETS = ["5%", "10%", "15%", "20%", "30%"]
MAIN_BUDGETS, HEADLINE = ["10%", "20%"], ["lafak", "ntk-bin", "margin"]
LINEAR = ["sgc", "sgc-fix", "sgc-bin", "ntk", "ntk-fix", "ntk-bin"]
META = ["meta", "meta-fix", "meta-bin", "meta-expanded"]
BASELINES = ["rnd", "rnd-bin", "deg", "deg-bin", "lafak", "lp", "mg"]
VERSIONS = ["attack_version", "victim_version", "strategy_version"]

Evaluate = Callable[..., pd.DataFrame]


def published(script: ModuleType) -> list[pd.DataFrame]:
    """The published rows of an experiment's protocol, and the certified floors if it has any."""
    rows, splits = lp.published(), getattr(script, "SPLITS", lp.PRESETS[script.PROTOCOL][0])
    rows = rows[(rows["protocol"] == script.PROTOCOL) & (rows["split"] < splits)]
    return [rows, pd.read_csv(DOCS / "certified.csv")] if hasattr(script, "floors") else [rows]


def revised(rows: pd.DataFrame) -> list[str]:
    """The versions of built-ins that made some of these rows, and have been revised since."""
    entries = {**registry.ATTACKS, **registry.VICTIMS, **registry.STRATEGIES}
    versions = {version: [*version.split(), "", ""] for version in rows.filter(VERSIONS).stack().dropna().unique()}
    return sorted(
        version
        for version, (name, revision, *_) in versions.items()
        if name in entries and revision != str(entries[name].revision)
    )


def preset(name: str, folds: int | None = None) -> lp.Protocol:
    """A named protocol, perhaps with another number of folds."""
    splits, configurations, usual = lp.PRESETS[name]
    return lp.Protocol(name, splits, configurations, folds or usual)


def main(
    run: Callable[[Evaluate], None],
    tables: Callable[..., Iterable[Table]],
    protocol: str,
    figures: Callable[..., dict[str, bytes]] = lambda *_: {},
    floors: Callable[..., pd.DataFrame] | None = None,
) -> None:
    """Run an experiment, which resumes from its folder, and print its tables.

    `tables` and `figures` get its rows, and then the certified floors if it has any.
    """
    parser = argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--protocol", default=protocol, choices=lp.PRESETS)
    parser.add_argument("--out", default="results", type=Path, help="the folder for results and plots")
    parser.add_argument("--seed", default=0, type=int)
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    parser.add_argument("--published", action="store_true", help="run nothing, and print the published rows' tables")
    options, made = parser.parse_args(), []
    if vars(options).pop("published"):
        print(*map(markdown, tables(*published(sys.modules["__main__"]))), sep="\n")
        return

    def evaluate(data: str | lp.Dataset, *arguments: Any, folds: int | None = None, **settings: Any) -> pd.DataFrame:
        chosen = vars(options) | {"protocol": preset(options.protocol, folds)}
        with lp.progress_bar(data if isinstance(data, str) else data.name) as progress:
            made.append(lp.evaluate(data, *arguments, **chosen, **settings, progress=progress))
        return made[-1]

    try:
        run(evaluate)
    except (lp.InputError, lp.SweepError) as error:
        parser.exit(2 if isinstance(error, lp.InputError) else 1, f"{error}\n")
    found = [pd.concat(made).drop_duplicates(ignore_index=True)]
    if floors is not None:
        found.append(floors(seed=options.seed, splits=lp.PRESETS[options.protocol][0]))
        (options.out / "certified.csv").write_text(to_csv(found[1]), "utf-8")
    print(*map(markdown, tables(*found)), sep="\n")
    for name, image in figures(*found).items():
        (options.out / name).write_bytes(image)


def select(rows: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows with these values, in their order. By default: `gcn`, true labels, no pitfall and no re-checking."""
    wanted = {"victim": "gcn", "knowledge": "true-labels", "pitfalls": "", "strategy": ""} | wanted
    places = np.arange(len(rows))
    for column, values in wanted.items():
        if values is not None:
            own = np.asarray(rows[column].array[places], object)
            places = np.concatenate(
                [places[own == value] for value in (values if isinstance(values, list) else [values])]
            )
    return rows.iloc[places]


def by_split(rows: pd.DataFrame) -> pd.Series:
    """Each split's mean accuracy over the rows."""
    return rows.groupby(["dataset", "split"])["accuracy"].mean()


def over_graphs(differences: pd.Series) -> Difference:
    """The mean over the graphs, with its interval over the splits, as on the leaderboard."""
    return interval(differences.dropna().groupby(["dataset", "split"]).mean().groupby("split").mean())


def gap(rows: pd.DataFrame, first: Sequence[str], second: Sequence[str]) -> Difference:
    """The mean accuracy under some attacks less that under others, paired by split, over their shared budgets."""
    table = (
        rows.pivot_table("accuracy", ["dataset", "split", "budget"], "attack")
        .reindex(columns=[*first, *second])
        .dropna()
    )
    differences = table.iloc[:, : len(first)].mean(axis=1) - table.iloc[:, len(first) :].mean(axis=1)
    return over_graphs(differences)


def gaps(title: str, rows: pd.DataFrame, by: str, pairs: dict[str, tuple[Sequence[str], Sequence[str]]]) -> Table:
    """A table of `gap`s, with a column for each value of `by` and one for all of them."""
    attacked = rows[rows["attack"] != "clean"].sort_values("k" if by == "budget" else [], kind="stable")
    columns = {**dict(list(attacked.groupby(by, sort=False))), "all": attacked}
    body = [[name, *(str(gap(own, *pair)) for own in columns.values())] for name, pair in pairs.items()]
    return Table(title, caption(rows), ["", *columns], body)


def caption(rows: pd.DataFrame) -> str:
    return f"Protocol {', '.join(rows['protocol'].unique())}. Points of accuracy; brackets hold paired 95% intervals."
