"""What do a certificate and a few re-checked labels buy, against an attacker who knows the defender?"""

import io
from collections.abc import Iterator
from typing import Any

import pandas as pd
from common import GRAPHS, Evaluate, Table, caption, main, over_graphs, select
from matplotlib.figure import Figure

import lp_jax as lp
from lp_jax.results import spread, worst_cases

PROTOCOL = "standard"
ATTACKS, BUDGETS, RECHECK = ["ntk-bin", "margin", "adaptive"], ["5%", "10%", "20%"], "10%"
# A victim, its strategy of re-checking, and the budgets that it meets.
DEFENDERS = [
    ("vote", "", BUDGETS),
    ("robust", "regions", BUDGETS),
    ("gcn", "", BUDGETS),
    ("robust", "", BUDGETS),
    ("robust", "random", BUDGETS[1:]),
    ("robust", "suspicion", BUDGETS[1:]),
    ("gcn", "regions", BUDGETS[1:]),
]
CERTIFIED = {"vote": BUDGETS, "robust": ["10%"], "vote:followers=0": ["10%"], "vote:followers=1": ["10%"]}


def checks(strategy: str) -> dict[str, str]:
    """The settings of `evaluate` for a strategy, or for none."""
    return {"recheck": RECHECK, "strategy": strategy} if strategy else {}


def run(evaluate: Evaluate) -> None:
    for victim, strategy, budgets in DEFENDERS:
        for name in GRAPHS:
            evaluate(name, ATTACKS, budgets, victim, **checks(strategy))


def floors(**settings: Any) -> pd.DataFrame:
    return pd.concat(lp.certify(name, *own, **settings) for name in GRAPHS for own in CERTIFIED.items())


def _worst(rows: pd.DataFrame, victim: str, strategy: str = "") -> pd.DataFrame:
    """Each graph's and split's accuracy under its worst attack, with a column for each budget."""
    own = select(rows, dataset=GRAPHS, victim=victim, strategy=strategy, attack=["clean", *ATTACKS])
    table = worst_cases(own).pivot(index=["dataset", "split"], columns="budget", values="accuracy")
    return table.reindex(columns=["0", *BUDGETS])


def _floor(floors: pd.DataFrame, victim: str) -> pd.DataFrame:
    own = floors[floors["victim"] == victim]
    table = own.pivot(index=["dataset", "split"], columns="budget", values="certified")
    return table.assign(**{"0": own.groupby(["dataset", "split"])["accuracy"].first()}).reindex(columns=["0", *BUDGETS])


def tables(rows: pd.DataFrame, floors: pd.DataFrame) -> Iterator[Table]:
    order = sorted(DEFENDERS, key=lambda own: (own[1] == "regions", own[1], own[0]))
    worst = {victim + f", re-checked by {by}" * bool(by): _worst(rows, victim, by) for victim, by, _ in order}
    lines = worst | {f"{victim}, certified": _floor(floors, victim) for victim in CERTIFIED}
    header = ["", "clean", *BUDGETS]
    note = f"Protocol {PROTOCOL}. The worst of {', '.join(ATTACKS)} on each split; {RECHECK} of the pool is re-checked."
    for name in GRAPHS:
        body = [[line, *(spread(own.loc[name, budget].dropna()) for budget in own)] for line, own in lines.items()]
        yield Table(f"{name}: test accuracy (%), mean ± standard deviation", note, header, body)
    leads = {line: lines[line] - worst["gcn"] for line in [*worst, "vote, certified"] if line != "gcn"}
    body = [[line, *(str(over_graphs(own[budget])) for budget in own)] for line, own in leads.items()]
    yield Table("Less the worst case of gcn, over the three graphs", caption(rows), header, body)


def figures(rows: pd.DataFrame, floors: pd.DataFrame) -> dict[str, bytes]:
    lines = {
        f"robust, {RECHECK} of the labels re-checked": (_worst(rows, "robust", "regions"), "C2", "-", "D"),
        "vote, attacked": (_worst(rows, "vote"), "C0", "-", "o"),
        "vote, certified floor": (_floor(floors, "vote"), "C0", "--", "^"),
        "tuned GCN": (_worst(rows, "gcn"), "C3", "-", "s"),
    }
    figure, shares = Figure((10.5, 3.9), layout="constrained"), [0, *(int(budget[:-1]) for budget in BUDGETS)]
    for axes, name in zip(figure.subplots(1, len(GRAPHS), sharey=True), GRAPHS, strict=True):
        for label, (table, colour, line, marker) in lines.items():
            mean, deviation = table.loc[name].mean().to_numpy(), table.loc[name].std().to_numpy()
            axes.plot(shares, mean, line, color=colour, marker=marker, markersize=4, label=label)
            axes.fill_between(shares, mean - deviation, mean + deviation, color=colour, alpha=0.12, linewidth=0)
        axes.set(title=name, xlabel="Budget (% of the pool)", xticks=shares)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Worst-case test accuracy (%), ± 1 s.d.")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(file := io.BytesIO(), format="png", dpi=150)
    return {"defence.png": file.getvalue()}


if __name__ == "__main__":
    main(run, tables, PROTOCOL, figures, floors)
