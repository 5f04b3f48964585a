"""A results table as a report."""

import pandas as pd

from lp_jax.errors import require_name
from lp_jax.study import formats, tables
from lp_jax.study.files import to_csv
from lp_jax.study.summary import paired, summarise

KINDS = ("md", "csv", "tex", "png", "pdf")


def _summary(results: pd.DataFrame, against: str | None) -> pd.DataFrame:
    parts = []
    for *_, rows in tables.panels(results):
        base = tables.baseline(rows, against)
        for _, cell in rows.groupby(["label", "budget"], sort=False):
            others = rows[(rows["label"] == base) & ((rows["k"] == cell["k"].iloc[0]) | (base == "clean"))]
            gap = paired(cell, others.drop_duplicates("split"))
            bounds = {"low": gap.mean - gap.margin, "high": gap.mean + gap.margin}
            parts.append(summarise(cell).assign(against=base, difference=gap.mean, **bounds))
    return pd.concat(parts).round(4)


def report(results: pd.DataFrame, kind: str = "md", against: str | None = None) -> str | bytes:
    """Tables as "md", "csv" or "tex" text, or accuracy against budget as "png" or "pdf" bytes.

    Paired differences are taken from the attack `against`: by default `rnd` where it was run, else `clean`.
    """
    require_name("format", kind, KINDS)
    if against is not None:
        require_name(
            "attack in these results",
            against,
            {label: 0 for *_, rows in tables.panels(results) for label in rows["label"]},
        )
    if kind in ("png", "pdf"):
        from lp_jax.study.plots import plot  # slow to import

        return plot(results, kind)
    if kind == "csv":
        return to_csv(_summary(results, against))
    every = [
        *tables.accuracy_tables(results),
        *tables.difference_tables(results, against),
        *tables.worst_case_tables(results),
    ]
    return "\n".join(map(formats.markdown if kind == "md" else formats.latex, every))
