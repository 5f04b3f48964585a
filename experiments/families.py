"""Do linear attacks beat meta attacks, and binary variants multi-class ones? (Claims 4 and 5.)"""

from collections.abc import Iterator

import pandas as pd
from common import BUDGETS, LINEAR, META, Evaluate, Table, gaps, main, select

PROTOCOL = "standard"
ATTACKS = [*LINEAR, *META, "rnd", "rnd-bin", "deg", "deg-bin"]


def run(evaluate: Evaluate) -> None:
    evaluate("cora_ml", ATTACKS, BUDGETS)


def tables(rows: pd.DataFrame) -> Iterator[Table]:
    rows = select(rows, dataset="cora_ml", attack=ATTACKS)
    kinds = {
        f"linear{end} less meta{end}": ([f"sgc{end}", f"ntk{end}"], [f"meta{end}"]) for end in ("", "-fix", "-bin")
    }
    yield gaps("Linear (mean of sgc and ntk) against meta on cora_ml", rows, "budget", kinds)
    pairs = {f"{name}-bin less {name}": ([f"{name}-bin"], [name]) for name in ("sgc", "ntk", "meta", "rnd", "deg")}
    yield gaps("Binary against multi-class on cora_ml", rows, "budget", pairs)


if __name__ == "__main__":
    main(run, tables, PROTOCOL)
