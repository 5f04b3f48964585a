"""How does `robust` compare with earlier defences, and what does it do on a heterophilous graph?"""

from collections.abc import Iterator

import pandas as pd
from common import Evaluate, Table, main, select

from lp_jax.results import worst_case_tables

PROTOCOL = "quick"
ATTACKS = ["rnd", "lafak", "ntk-bin", "margin", "adaptive"]
VICTIMS = {"cora_ml": ["gcn", "cpgcn", "diffusion", "robust", "rtgnn"], "chameleon_filtered": ["gcn", "mlp", "robust"]}


def run(evaluate: Evaluate) -> None:
    for name, victims in VICTIMS.items():
        evaluate(name, ATTACKS, "20%", victims)


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    for name, victims in VICTIMS.items():
        yield from worst_case_tables(select(rows, dataset=name, victim=victims, budget=["0", "20%"]))


if __name__ == "__main__":
    main(run, tables, PROTOCOL)
