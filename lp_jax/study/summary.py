"""The columns of a results table, and statistics over its splits."""

import math
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from scipy import stats

from lp_jax.errors import InputError
from lp_jax.study.files import from_csv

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
_COUNTS = ["split", "flips", "seed", "pool_size", "k", "epochs", "configurations", "folds"]


class Difference(NamedTuple):
    """A mean, and half the width of its 95% interval."""

    mean: float
    margin: float

    def __str__(self) -> str:
        if math.isnan(self.margin):
            return "" if math.isnan(self.mean) else f"{self.mean:+.1f}"
        return f"{self.mean:+.1f} [{self.mean - self.margin:+.1f}, {self.mean + self.margin:+.1f}]"


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """One row for each cell: the mean and sample standard deviation of its accuracy over the splits."""
    return results.groupby([*CELL, "k"], sort=False, as_index=False, dropna=False).agg(
        mean=("accuracy", "mean"), std=("accuracy", "std"), splits=("split", "size"), flips=("flips", "mean")
    )


def paired(first: pd.DataFrame, second: pd.DataFrame) -> Difference:
    """The first cell's accuracy less the second's, over the splits that they share, with a 95% t interval."""
    differences = (first.set_index("split")["accuracy"] - second.set_index("split")["accuracy"]).dropna()
    return interval(differences)


def interval(differences: pd.Series) -> Difference:
    """The mean of independent differences, and half the width of its 95% t interval (NaN for just one)."""
    return Difference(differences.mean(), stats.t.ppf(0.975, len(differences) - 1) * differences.sem())


def read_results(place: str | Path) -> pd.DataFrame:
    """The rows of a results folder, or of a file like its `results.csv`."""
    path = Path(place) / "results.csv" if Path(place).is_dir() else Path(place)
    try:
        table = from_csv(path.read_text("utf-8-sig"))
        if missing := [column for column in COLUMNS if column not in table]:
            raise ValueError(f"it lacks the columns {', '.join(missing)}")
        table = table.astype(dict.fromkeys(_COUNTS, int) | {"accuracy": float, "validation": float})
        if table.empty or not table["accuracy"].between(0, 100).all():
            raise ValueError("it has no rows, or an accuracy that is not from 0 to 100")
        if table.duplicated([*CELL, "split"]).any():
            raise ValueError("a split of one cell is in it twice")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read results from {path}: {error}. Give the folder of `lp-jax run --out`.") from error
    return table
