"""Does `margin` keep its lead against victims that it was not made for?"""

from collections.abc import Iterator

import pandas as pd
from common import Evaluate, Table, caption, gap, main, select

from lp_jax.results import spread

PROTOCOL = "quick"
VICTIMS, ATTACKS = ["gcn", "appnp", "gat"], ["ntk-bin", "margin"]


def run(evaluate: Evaluate) -> None:
    evaluate("cora_ml", ATTACKS, "20%", VICTIMS)


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    body = []
    for victim in VICTIMS:
        own = select(rows, dataset="cora_ml", budget="20%", victim=victim)
        cells = (spread(own["accuracy"][own["attack"] == attack]) for attack in ATTACKS)
        body.append([victim, *cells, str(gap(own, ["margin"], ["ntk-bin"]))])
    yield Table("margin against other victims on cora_ml at 20%", caption(rows), ["", *ATTACKS, "difference"], body)


if __name__ == "__main__":
    main(run, tables, PROTOCOL)
