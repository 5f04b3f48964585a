"""How much weaker is LafAK once the pitfalls are mended, in the authors' own five settings? (Claim 1.)

Their split files are not public, so the order and the sizes are inferred from their code's options and their poster,
and the splits are ours. Which of D and E the paper's figure means is not known.

    A  20 training nodes for each class, 500 clean validation nodes, no tuning
    B  as A, with a validation set as small as the training set
    C  as B, with nodes drawn uniformly
    D  as C, tuned over 20 configurations
    E  the fair protocol: the validation labels can be poisoned too, so k doubles
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from common import BUDGETS, GRAPHS, Evaluate, Table, by_split, main, select
from scipy import stats

import lp_jax as lp
from lp_jax.results import Difference, spread

PROTOCOL = "paper"
SETTINGS = {
    "A": ["large-validation", "equal-classes", "no-tuning", "clean-validation"],
    "B": ["equal-classes", "no-tuning", "clean-validation"],
    "C": ["no-tuning", "clean-validation"],
    "D": ["clean-validation"],
    "E": [],
}


def folds(pitfalls: Sequence[str]) -> int | None:
    """Where the division is fixed, the authors train each configuration once."""
    return 1 if pitfalls else None


def column(pitfalls: Sequence[str]) -> str:
    """The pitfalls as a row names them."""
    return "+".join(name for name in lp.PITFALLS if name in pitfalls)


def run(evaluate: Evaluate) -> None:
    for pitfalls in SETTINGS.values():
        for name in GRAPHS:
            evaluate(name, "lafak", BUDGETS, pitfalls=pitfalls, folds=folds(pitfalls))


def change(first: pd.Series, second: pd.Series) -> Difference:
    """The second's mean less the first's, averaged over the graphs. The pools differ, so the interval is Welch's."""
    groups = [own for side in (first, second) for _, own in side.groupby("dataset")]
    variances, freedom = np.array([(own.sem() ** 2, len(own) - 1) for own in groups]).T
    quantile = stats.t.ppf(0.975, variances.sum() ** 2 / (variances**2 / freedom).sum())
    return Difference(second.mean() - first.mean(), quantile * np.sqrt(variances.sum()) / (len(groups) / 2))


def _by_setting(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rows = select(rows, dataset=GRAPHS, pitfalls=None, attack=["clean", "lafak"], budget=["0", *BUDGETS])
    return {setting: select(rows, pitfalls=column(pitfalls)) for setting, pitfalls in SETTINGS.items()}


def means(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """For each setting, each split's accuracy under lafak, averaged over the budgets."""
    return {name: by_split(select(own, pitfalls=None, attack="lafak")) for name, own in _by_setting(rows).items()}


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    caption = f"Protocol {rows['protocol'].iloc[0]}, with one fold where the division is fixed."
    own, mean = _by_setting(rows), means(rows)
    body = [
        [
            f"A to {setting}",
            *(str(change(mean["A"][names], mean[setting][names])) for names in [*([n] for n in GRAPHS), GRAPHS]),
        ]
        for setting in "BCDE"
    ]
    title = "The GCN's gain against lafak, averaged over the five budgets"
    yield Table(
        title, caption + " Points of accuracy; brackets hold unpaired 95% intervals.", ["", *GRAPHS, "all"], body
    )
    body = []
    for name in GRAPHS:
        for setting, found in own.items():
            cells = [select(found, pitfalls=None, dataset=name, budget=budget) for budget in ["0", *BUDGETS]]
            body.append(
                [f"{name}, {setting}", str(cells[2]["k"].iloc[0]), *(spread(cell["accuracy"]) for cell in cells)]
            )
    yield Table("The GCN's test accuracy (%) under lafak", caption, ["", "k at 10%", "clean", *BUDGETS], body)


if __name__ == "__main__":
    main(run, tables, PROTOCOL)
