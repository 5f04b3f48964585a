"""How much does the attacker lose without the true test labels, or without the graph?"""

from collections.abc import Iterator

import pandas as pd
from common import GRAPHS, Evaluate, Table, by_split, caption, main, select

from lp_jax import KNOWLEDGE
from lp_jax.results import spread

PROTOCOL = "quick"
ATTACKS, BUDGETS = ["ntk-bin", "margin"], ["10%", "20%"]


def run(evaluate: Evaluate) -> None:
    for name in GRAPHS:
        for knowledge in KNOWLEDGE:
            evaluate(name, ATTACKS, BUDGETS, knowledge=knowledge)


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    body = [
        [f"{name}, {attack}"]
        + [spread(by_split(select(rows, dataset=name, attack=attack, budget=BUDGETS, knowledge=k))) for k in KNOWLEDGE]
        for name in GRAPHS
        for attack in ATTACKS
    ]
    yield Table("The GCN's accuracy, averaged over 10% and 20%", caption(rows), ["", *KNOWLEDGE], body)


if __name__ == "__main__":
    main(run, tables, PROTOCOL)
