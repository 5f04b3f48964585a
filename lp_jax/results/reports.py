"""A results table as a report."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lp_jax.errors import InputError, require_name
from lp_jax.files import to_csv
from lp_jax.registry import attacks_by_name
from lp_jax.results import by_victim, formats, tables
from lp_jax.results.frame import CELL, SETTING, labelled, metric_column, typed
from lp_jax.results.statistics import summarise
from lp_jax.results.worst import worst_case_tables

KINDS = ("md", "csv", "tex", "png", "pdf")
Names = str | int | Sequence[str | int] | None


def _summary(results: pd.DataFrame, against: str | None, metric: str, by: str) -> pd.DataFrame:
    cells, differences, column = [], [], metric_column(results, metric)
    for _, setting in tables.settings(results):
        for _, rows in setting.groupby("victim", sort=False):
            base = tables.baseline(rows, against) if by == "attack" else by_victim.baseline_victim(setting, against)
            pool = rows[rows["label"] == base] if by == "attack" else setting[setting["victim"] == base]
            for (label, _), cell in rows.groupby(["label", "budget"], sort=False):
                same = pool["k"] == cell["k"].iloc[0]
                others = pool[same | (base == "clean") if by == "attack" else same & (pool["label"] == label)]
                gap = tables.gap(cell, others.drop_duplicates("split"), column)
                cells.append(cell)
                difference = {"difference": gap.mean, "low": gap.mean - gap.margin, "high": gap.mean + gap.margin}
                differences.append(cell.iloc[0][CELL].to_dict() | {"metric": metric, "against": base} | difference)
    return summarise(pd.concat(cells), metric).merge(pd.DataFrame(differences), on=CELL, how="left").round(4)


def _listed(names: Names) -> list[str]:
    return [] if names is None else [*map(str, np.atleast_1d(np.array(names, object)))]


def _selected(results: pd.DataFrame, **wanted: Names) -> pd.DataFrame:
    """The rows with these values. A choice of attacks or of budgets keeps the clean rows."""
    chosen = results
    for column, names in wanted.items():
        for name in (names := _listed(names)):
            require_name(f"{column} in these results", name, list(results[column].astype(str).unique()))
        if names:
            clean = (chosen["attack"] == "clean") & (column in ("attack", "budget"))
            chosen = chosen[chosen[column].astype(str).isin(names) | clean]
    if chosen.empty:
        raise InputError("No row has all of these. Leave out one of the filters.")
    attacked = chosen[chosen["attack"] != "clean"]
    if (wanted["attack"] or wanted["budget"]) and len(attacked):  # no table of clean rows alone
        panel = [*SETTING, "victim"]
        chosen = chosen[chosen.set_index(panel).index.isin(attacked.set_index(panel).index)]
    return chosen


def report(
    results: pd.DataFrame,
    kind: str = "md",
    against: str | None = None,
    metric: str = "accuracy",
    *,
    by: str | None = None,
    datasets: Names = None,
    attacks: Names = None,
    victims: Names = None,
    budgets: Names = None,
    where: Mapping[str, Names] | None = None,
) -> str | bytes:
    """Results as tables with paired differences and worst cases, or as curves against the budget.

    Args:
        results: rows, as from `evaluate`, `read_results` or `published`.
        kind: "md", "csv" or "tex" for text; "png" or "pdf" for a plot.
        against: the attack or victim that paired differences are taken from. By default it is `rnd` where that was
            run and otherwise `clean`; or by victim, `gcn`.
        metric: "accuracy", "macro-f1", "success", or a column that `rescore` has added.
        by: "attack" compares the attacks on each victim; "victim" gives victims × attacks, and a curve for each victim.
            By default it is "attack", unless `against` is a victim.
        datasets: only these graphs.
        attacks: only these attacks, and `clean`.
        victims: only these victims.
        budgets: only these budgets, and `clean`.
        where: only the rows with these values in other columns, such as `{"protocol": "standard", "recheck": 0}`.

    Returns:
        Text, or for a plot its bytes.

    Examples:
        >>> chosen = {"datasets": "cora_ml", "victims": ["robust", "vote"], "budgets": "10%", "where": {"recheck": 0}}
        >>> text = lp.report(lp.published(), by="victim", **chosen)
        >>> print(text.splitlines()[2])
        | victim | clean | adaptive | margin | ntk-bin |
    """
    require_name("format", kind, KINDS)
    if attacks is not None and "suite" not in set(results["attack"]):
        attacks = list(attacks_by_name(_listed(attacks)))
    wanted = {"dataset": datasets, "attack": attacks, "victim": victims, "budget": budgets}
    for column in where or ():
        require_name("column", column, list(results.columns))
        if wanted.get(column) is not None:
            raise InputError(f"The {column} is chosen twice: by its own option, and by `where`. Use one of them.")
    results = labelled(_selected(typed(results), **wanted | dict(where or {})))
    names = {"attack": list(results["label"].unique()), "victim": list(results["victim"].unique())}
    by = by or ("victim" if against in names["victim"] and against not in names["attack"] else "attack")
    require_name("comparison", by, names)
    if against is not None:
        require_name(f"{by} in these results", against, names[by])
    if kind in ("png", "pdf"):
        from lp_jax.results.plots import plot  # slow to import

        return plot(results, kind, metric, by)
    if kind == "csv":
        return to_csv(_summary(results, against, metric, by))
    if by == "attack":
        every = [*tables.accuracy_tables(results, metric), *tables.difference_tables(results, against, metric)]
    else:
        every = [
            *by_victim.victim_tables(results, metric),
            *by_victim.victim_difference_tables(results, against, metric),
        ]
    return formats.document([*every, *worst_case_tables(results, metric)], kind)
