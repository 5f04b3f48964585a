"""Is `robust` better than the tuned GCN in the worst case, against an attacker who knows it?"""

from collections.abc import Iterator

import pandas as pd
from common import BASELINES, GRAPHS, LINEAR, META, Evaluate, Table, by_split, caption, main, select
from main_comparison import FEW

from lp_jax.results import accuracy_tables, interval, worst_case_tables, worst_cases

PROTOCOL = "standard"
BUDGETS, VICTIMS = ["10%", "20%"], ["gcn", "robust"]


def run(evaluate: Evaluate) -> None:
    for name in GRAPHS:
        attacks = BASELINES + LINEAR + META if name == "cora_ml" else FEW
        evaluate(name, [*attacks, "margin", "adaptive"], BUDGETS, VICTIMS)
    evaluate("cora_ml", ["sgc-bin", "margin", "adaptive"], "10%", "ridge")


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    both = select(rows, victim=VICTIMS, budget=["0", *BUDGETS], dataset=GRAPHS)
    yield from worst_case_tables(both)
    worst = pd.concat([worst_cases(own) for _, own in both.groupby("dataset")])
    clean, attacked = (
        by_split(select(worst, victim="robust", budget=budgets)) - by_split(select(worst, budget=budgets))
        for budgets in ("0", BUDGETS)
    )
    body = [[name, str(interval(clean[name])), str(interval(attacked[name]))] for name in GRAPHS]
    body.append(["all", str(interval(clean)), str(interval(attacked))])
    yield Table("robust less gcn", caption(rows), ["", "clean", "worst case, mean of 10% and 20%"], body)
    shown = ["clean", "sgc-bin", "margin", "adaptive"]
    yield from accuracy_tables(select(rows, dataset="cora_ml", victim=["ridge", "robust"], attack=shown))


if __name__ == "__main__":
    main(run, tables, PROTOCOL)
