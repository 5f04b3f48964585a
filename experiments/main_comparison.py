"""How far does the tuned GCN fall under each attack of the paper? (Claims 2 and 3.)"""

from collections.abc import Iterator

import pandas as pd
from common import BASELINES, BUDGETS, GRAPHS, LINEAR, META, Evaluate, Table, gaps, main, select

import lp_jax as lp
from lp_jax.results import accuracy_tables

PROTOCOL = "standard"
ATTACKS = BASELINES + LINEAR + META
FEW = ["rnd", "lafak", "sgc-bin", "ntk-bin", "meta-bin"]


def run(evaluate: Evaluate) -> None:
    evaluate("cora_ml", ATTACKS, BUDGETS)
    for name in GRAPHS[1:]:
        evaluate(name, FEW, ["10%", "20%"])


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    cora = select(rows, dataset="cora_ml", attack=["clean", *ATTACKS])
    others = select(rows, dataset=GRAPHS[1:], attack=["clean", *FEW], budget=["0", "10%", "20%"])
    yield from accuracy_tables(pd.concat([cora, others]))
    pairs = [
        ("mg", "rnd"),
        ("lp", "mg"),
        ("lafak", "lp"),
        ("lafak", "deg-bin"),
        *((a, "rnd") for a in ["lafak", *META]),
    ]
    yield gaps("Baselines and meta attacks on cora_ml", cora, "budget", {f"{a} less {b}": ([a], [b]) for a, b in pairs})
    against = {f"{a} less lafak": ([a], ["lafak"]) for a in FEW[2:]}
    yield gaps("Against lafak on cora_ml", cora, "budget", against)
    yield gaps("Against lafak on the other graphs", others, "dataset", against)


def figures(rows: pd.DataFrame) -> dict[str, bytes]:
    return {"main_comparison.png": lp.report(select(rows, dataset="cora_ml", attack=["clean", *ATTACKS]), "png")}


if __name__ == "__main__":
    main(run, tables, PROTOCOL, figures)
