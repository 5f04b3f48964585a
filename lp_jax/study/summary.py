"""The columns of a results table, and statistics over its splits."""

import pandas as pd

# Rows are comparable, and paired by split, only if they agree in all of these.
SETTING = [
    "dataset",
    "graph_hash",
    "protocol",
    "configurations",
    "folds",
    "knowledge",
    "pitfalls",
    "seed",
    "pool_size",
    "pools",
]
CELL = [*SETTING, "victim", "attack", "source", "budget"]
COLUMNS = [
    "dataset",
    "attack",
    "budget",
    "victim",
    "split",
    "flips",
    "accuracy",
    "protocol",
    "knowledge",
    "pitfalls",
    "seed",
    "pool_size",
    "k",
    "validation",
    "chosen",
    "epochs",
    "configurations",
    "folds",
    "pools",
    "source",
    "graph_hash",
]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """One row for each cell: the mean and sample standard deviation of its accuracy over the splits."""
    return results.groupby([*CELL, "k"], sort=False, as_index=False, dropna=False).agg(
        mean=("accuracy", "mean"), std=("accuracy", "std"), splits=("split", "size"), flips=("flips", "mean")
    )
