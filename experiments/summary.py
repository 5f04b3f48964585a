"""The tables and plots of the README and docs/results.md, from the published rows. `publish.py` puts them in place."""

import dataclasses
import itertools
from collections.abc import Iterator

import binary_noise
import claims
import defence
from common import GRAPHS, HEADLINE, MAIN_BUDGETS, Table, by_split, over_graphs, published, select

import lp_jax as lp

PROTOCOLS = ["standard", "paper"]


def top() -> Iterator[Table]:
    table = next((board := lp.leaderboard()).tables())
    shown = [0, 1, 2, 4, 5, 7]
    rows = [[row[n] for n in shown] for place, row in enumerate(table.rows) if place < 3 or row[0].endswith(" gcn")]
    caption = f"Test accuracy (%) over {', '.join(GRAPHS)}, under the worst of three attacks, with 95% intervals."
    caption += f" Not measured: {', '.join(board.absent['victim'])}." * bool(board.absent["victim"])
    header = [table.header[n].replace("floor", "certified floor") for n in shown]
    yield Table("The leaderboard's top", caption, header, rows)


def leaderboard() -> Iterator[Table]:
    yield from lp.leaderboard().tables()


def other_graphs() -> Iterator[Table]:
    for name in "amazon_photo", "chameleon_filtered":
        table = next(lp.leaderboard(datasets=name).tables())
        yield dataclasses.replace(table, title=name, caption=table.caption.partition("against every attack. ")[2])


def fuller_tuning() -> Iterator[Table]:
    rows, body = select(lp.published(), dataset=GRAPHS), []
    for attack, budget in [("clean", "0"), *itertools.product(HEADLINE, MAIN_BUDGETS)]:
        light, full = (by_split(select(rows, attack=attack, budget=budget, protocol=own)) for own in PROTOCOLS)
        name = attack + f" at {budget}" * (attack != "clean")
        body.append([name, f"{light.mean():.1f}", f"{full.mean():.1f}", str(over_graphs(full - light))])
    caption = "Mean over the three citation graphs. Brackets hold paired 95% intervals."
    yield Table("The GCN under two protocols: test accuracy (%)", caption, ["", *PROTOCOLS, "difference"], body)


def rechecking() -> Iterator[Table]:
    *_, table = defence.tables(*published(defence))
    yield dataclasses.replace(table, rows=[row for row in table.rows if "re-checked" in row[0]])


def verdicts() -> Iterator[Table]:
    yield claims.table(lp.published())


def figures() -> dict[str, bytes]:
    rows = select(lp.published(), protocol="standard", dataset=GRAPHS)
    curves = lp.report(rows, "png", attacks=["rnd", *HEADLINE])
    return (
        {"strongest_attack.png": curves}
        | defence.figures(*published(defence))
        | binary_noise.figures(*published(binary_noise))
    )
