"""Results arranged as tables, in no particular format. Rows of different settings never share a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lp_jax.study.summary import SETTING, paired

MARKED = " Marked: beats every other entry of its column by more than the paired 95% interval."


@dataclass(frozen=True)
class Table:
    """Rows of text, each starting with its label. `marked` holds the (row, column) of the best entries."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    marked: set[tuple[int, int]] = field(default_factory=set)


def describe(setting: Mapping[str, Any], rows: pd.DataFrame) -> str:
    """How the rows were made, in words."""
    counts = rows.groupby(["victim", "attack", "source", "budget"]).size()
    splits = str(counts.max()) if counts.min() == counts.max() else f"{counts.min()} to {counts.max()}"
    parts = [
        f"Protocol {setting['protocol']} (splits: {splits}, configurations: {setting['configurations']}, "
        f"folds: {setting['folds']})",
        f"attacker's knowledge: {setting['knowledge']}",
        f"pool of {setting['pool_size']}" + ("" if setting["pools"] == "random" else f" ({setting['pools']})"),
        f"seed {setting['seed']}",
    ]
    return "; ".join(parts + [f"PITFALLS: {setting['pitfalls']}"] * bool(setting["pitfalls"])) + "."


def settings(results: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The groups of rows that may be compared, `clean` first. Each row gains a `label` for its attack."""
    label = results["attack"].where(results["source"] == "", results["attack"] + " (" + results["source"] + ")")
    versions = results.groupby("dataset")["graph_hash"].nunique()
    for values, rows in results.assign(label=label).groupby(SETTING, sort=False):
        setting = dict(zip(SETTING, values, strict=True))
        if versions[setting["dataset"]] > 1:
            setting["dataset"] += f" (graph {setting['graph_hash']})"
        yield setting, rows.sort_values("label", key=lambda names: names != "clean", kind="stable")


def spread(accuracy: pd.Series) -> str:
    """Mean ± standard deviation; one split has no spread."""
    if len(accuracy) < 2:
        return f"{accuracy.mean():.1f}" if len(accuracy) else ""
    return f"{accuracy.mean():.1f} ± {accuracy.std():.1f}"


def budget_columns(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For each number of flips allowed, however it was typed: a heading, and its rows with the clean ones."""
    clean, attacked = rows[rows["label"] == "clean"], rows[rows["label"] != "clean"]
    return {
        f"{', '.join(own['budget'].unique())} (k = {k})": pd.concat([clean, own]).drop_duplicates(
            ["victim", "label", "split"]
        )
        for k, own in attacked.groupby("k")
    } or {"no attack": clean}


def clear_best(cells: Mapping[str, pd.DataFrame], lowest: bool) -> str | None:
    """The cell that beats each of the others beyond the paired interval, if there is one."""
    for name, cell in cells.items():
        gaps = [paired(*((other, cell) if lowest else (cell, other))) for other in cells.values() if other is not cell]
        if gaps and all(gap.mean > gap.margin for gap in gaps):
            return name
    return None


def compare(title: str, caption: str, by: str, columns: Mapping[str, pd.DataFrame], lowest: bool) -> Table:
    """Mean ± standard deviation for each value of the column `by`, with the clear best marked."""
    names = list(dict.fromkeys(name for rows in columns.values() for name in rows[by]))
    body = [[name, *(spread(rows["accuracy"][rows[by] == name]) for rows in columns.values())] for name in names]
    best = [clear_best(dict(list(rows.groupby(by))), lowest) for rows in columns.values()]
    marked = {(names.index(name), place) for place, name in enumerate(best, 1) if name not in (None, "clean")}
    return Table(title, caption + MARKED * bool(marked), [by.replace("label", "attack"), *columns], body, marked)


def panels(results: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """A name, a caption and the rows, for each setting and victim."""
    for setting, group in settings(results):
        for victim, rows in group.groupby("victim", sort=False):
            yield f"{setting['dataset']}, {victim}", describe(setting, rows), rows


def accuracy_tables(results: pd.DataFrame) -> Iterator[Table]:
    """Attacks by budgets."""
    for name, caption, rows in panels(results):
        title = f"{name}: test accuracy (%), mean ± standard deviation"
        yield compare(title, caption, "label", budget_columns(rows), lowest=True)


def baseline(rows: pd.DataFrame, against: str | None) -> str:
    """The attack that differences are taken from: the one asked for, else `rnd` if it was run, else `clean`."""
    return against or ("rnd" if (rows["label"] == "rnd").any() else "clean")


def difference_tables(results: pd.DataFrame, against: str | None = None) -> Iterator[Table]:
    """Each attack's accuracy less another's, split by split."""
    for name, caption, rows in panels(results):
        base, columns = baseline(rows, against), budget_columns(rows)
        body = [
            [label, *(str(paired(own[own["label"] == label], own[own["label"] == base])) for own in columns.values())]
            for label in rows["label"].unique()
            if label not in (base, "clean")
        ]
        if any(any(row[1:]) for row in body):
            yield Table(
                f"{name}: paired difference from {base}, with its 95% interval", caption, ["attack", *columns], body
            )


def worst_cases(rows: pd.DataFrame) -> pd.DataFrame:
    """For each victim, budget and split of one setting, the row with the lowest accuracy."""
    return rows.sort_values("accuracy").drop_duplicates(["victim", "k", "split"]).sort_index()


def worst_case_tables(results: pd.DataFrame) -> Iterator[Table]:
    """Victims by budgets, each split under the attack that hurt it most: the figure to rank a defence by."""
    for setting, rows in settings(results):
        attacked = {name: own[own["label"] != "clean"] for name, own in budget_columns(rows).items()}
        if not any(map(len, attacked.values())):
            continue
        columns = {"clean": rows[rows["label"] == "clean"]} | {name: worst_cases(own) for name, own in attacked.items()}
        title = f"{setting['dataset']}: worst case over the attacks run (their number in brackets)"
        caption = (
            describe(setting, rows) + " †: it has met no adaptive attack, on some split or all, so this may flatter it."
        )
        table = compare(title, caption, "victim", columns, lowest=False)
        for place, cells in enumerate(table.rows):
            for column, own in enumerate(attacked.values(), 2):
                met = own[own["victim"] == cells[0]]
                if len(met):
                    tested = set(met["split"]) == set(met["split"][met["label"] == "adaptive"])
                    cells[column] += f" ({met['label'].nunique()})" + " †" * (not tested)
                    if not tested:
                        table.marked.discard((place, column))
        yield table
