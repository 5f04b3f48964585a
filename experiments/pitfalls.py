"""How much weaker does LafAK look as the six pitfalls are mended one by one? (Claim 1.)"""

from collections.abc import Iterator

import pandas as pd
from common import Evaluate, Table, by_split, caption, main, select

from lp_jax.evaluation.protocol import PITFALLS
from lp_jax.study.summary import interval
from lp_jax.study.tables import spread

PROTOCOL = "standard"
BUDGETS = ["10%", "20%"]
ORDER = ["single-split", "large-validation", "equal-classes", "clean-validation", "no-tuning", "undefended"]
DEFENDER = "gcn+cpgcn+diffusion"


def run(evaluate: Evaluate) -> None:
    for mended in range(len(ORDER) + 1):
        evaluate("cora_ml", "lafak", BUDGETS, DEFENDER, pitfalls=ORDER[mended:])


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    body, attacked = [], []
    for mended, name in enumerate(["all six pitfalls", *(f"mend {name}" for name in ORDER)]):
        left = "+".join(name for name in PITFALLS if name in ORDER[mended:])
        own = select(rows, dataset="cora_ml", pitfalls=left, victim="gcn" if left else DEFENDER)
        cells = [own[(own["attack"] == "lafak") & (own["budget"] == budget)] for budget in BUDGETS]
        attacked.append(by_split(pd.concat(cells)))
        body.append(
            [
                name,
                spread(own["accuracy"][own["attack"] == "clean"]),
                *(f"{spread(cell['accuracy'])} (k = {cell['k'].iloc[0]})" for cell in cells),
                str(interval((attacked[-1] - attacked[1]).dropna())) if mended > 1 else "",
            ]
        )
    header = ["", "clean", *BUDGETS, "change since the second row"]
    yield Table("lafak on cora_ml, mending the pitfalls in turn", caption(rows), header, body)


if __name__ == "__main__":
    main(run, tables, PROTOCOL)
