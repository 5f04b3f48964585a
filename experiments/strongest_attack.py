"""How much lower than the paper's attacks does `margin` leave the tuned GCN?"""

from collections.abc import Iterator

import pandas as pd
from common import BASELINES, GRAPHS, LINEAR, META, Evaluate, Table, caption, gap, main, over_graphs, select

import lp_jax as lp
from lp_jax.results import interval, spread

PROTOCOL = "standard"
BUDGETS = ["5%", "10%", "20%", "30%"]


def run(evaluate: Evaluate) -> None:
    for name in GRAPHS:
        evaluate(name, ["margin", "sgc-bin", "ntk-bin"], BUDGETS)
        evaluate(name, ["rnd", "lafak"], BUDGETS if name == "cora_ml" else ["10%", "20%"])


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    body, leads = [], []
    for name in GRAPHS:
        for budget in BUDGETS:
            cell = select(rows, dataset=name, budget=budget).pivot(index="split", columns="attack", values="accuracy")
            linear = cell[["sgc-bin", "ntk-bin"]].mean().idxmin()
            rival = cell.filter(BASELINES + LINEAR + META).mean().idxmin()
            leads.append((cell["margin"] - cell[linear]).to_frame("lead").assign(dataset=name))
            closest = gap(select(rows, dataset=name, budget=budget), ["margin"], [rival])
            body.append(
                [
                    f"{name}, {budget}",
                    spread(cell["margin"]),
                    spread(cell[linear]),
                    str(interval(leads[-1]["lead"])),
                    f"{rival}: {closest}",
                ]
            )
    means = pd.concat(leads).groupby(["dataset", "split"])["lead"].mean()
    body += [[f"{name}, mean", "", "", str(interval(means[name])), ""] for name in GRAPHS]
    body.append(["all", "", "", str(over_graphs(means)), ""])
    header = ["", "margin", "better of sgc-bin, ntk-bin", "difference", "from the paper's best there"]
    yield Table("The tuned GCN under margin", caption(rows), header, body)


def figures(rows: pd.DataFrame) -> dict[str, bytes]:
    shown = select(rows, attack=["clean", "rnd", "lafak", "ntk-bin", "margin"], dataset=GRAPHS)
    return {"strongest_attack.png": lp.report(shown, "png")}


if __name__ == "__main__":
    main(run, tables, PROTOCOL, figures)
