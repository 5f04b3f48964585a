"""Results arranged as tables, in no particular format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lp_jax.study.summary import SETTING


@dataclass(frozen=True)
class Table:
    """Rows of text, each starting with its label."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]


def describe(setting: Mapping[str, Any], rows: pd.DataFrame) -> str:
    """How the rows were made, in words."""
    counts = rows.groupby(["victim", "attack", "source", "budget"]).size()
    splits = str(counts.max()) if counts.min() == counts.max() else f"{counts.min()} to {counts.max()}"
    parts = [
        f"Protocol {setting['protocol']} (splits: {splits}, configurations: {setting['configurations']}, "
        f"folds: {setting['folds']})",
        f"attacker's knowledge: {setting['knowledge']}",
        f"pool of {setting['pool_size']}"
        + ("" if setting["pools"] == "random" else f" ({setting['pools']})"),
        f"seed {setting['seed']}",
    ]
    return "; ".join(parts + [f"PITFALLS: {setting['pitfalls']}"] * bool(setting["pitfalls"])) + "."


def settings(results: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The groups of rows that may be compared. Each row gains a `label` for its attack."""
    label = results["attack"].where(
        results["source"] == "", results["attack"] + " (" + results["source"] + ")"
    )
    for values, rows in results.assign(label=label).groupby(SETTING, sort=False):
        yield dict(zip(SETTING, values, strict=True)), rows


def spread(accuracy: pd.Series) -> str:
    """Mean ± standard deviation; one split has no spread."""
    if len(accuracy) < 2:
        return f"{accuracy.mean():.1f}" if len(accuracy) else ""
    return f"{accuracy.mean():.1f} ± {accuracy.std():.1f}"


def accuracy_tables(results: pd.DataFrame) -> Iterator[Table]:
    """Attacks by budgets, for each setting and victim."""
    for setting, group in settings(results):
        for victim, rows in group.groupby("victim", sort=False):
            attacked = rows[rows["label"] != "clean"]
            budgets = (
                (rows if attacked.empty else attacked)
                .sort_values("k")
                .groupby("budget", sort=False)["k"]
                .first()
            )
            body = [
                [
                    str(label),
                    *(
                        spread(own["accuracy"][(own["budget"] == b) | (label == "clean")])
                        for b in budgets.index
                    ),
                ]
                for label, own in rows.groupby("label", sort=False)
            ]
            yield Table(
                f"{setting['dataset']}, {victim}: test accuracy (%), mean ± standard deviation",
                describe(setting, rows),
                ["attack", *(f"{budget} (k = {k})" for budget, k in budgets.items())],
                body,
            )
