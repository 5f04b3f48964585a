"""The paper's six claims, each judged from the published rows."""

from collections.abc import Mapping, Sequence

import meta_settings
import pandas as pd
import pitfalls
from common import GRAPHS, LINEAR, META, Table, gap, select
from scipy import stats

import lp_jax as lp
from lp_jax.results import Difference, interval

HOLDS, UNDECIDED, FAILS = "holds", "undecided", "not reproduced"
# "About" is within this many points, by which other splits move a mean.
ABOUT = 2
# The meta attacks through the victim's own network, and what they are if that is the GCN.
ON_GCN = {"meta-adaptive": "meta-expanded", "meta-bin-adaptive": "meta-bin"}
# A claim, what was measured, and the verdict.
Line = tuple[str, str, str]


def negative(own: Difference) -> str:
    """The verdict on a claim that this difference is below zero."""
    return HOLDS if own.mean + own.margin < 0 else FAILS if own.mean - own.margin > 0 else UNDECIDED


def about(own: Difference, claimed: float) -> str:
    """The verdict on a claim that it is about so large."""
    miss = abs(own.mean - claimed)
    return FAILS if miss - own.margin > ABOUT else HOLDS if miss + own.margin <= ABOUT else UNDECIDED


def _verdict(parts: Mapping[str, str], word: str = "for") -> str:
    found = {state: [name for name, own in parts.items() if own == state] for state in (HOLDS, UNDECIDED, FAILS)}
    return "; ".join(f"{state} {word} {', '.join(names)}" for state, names in found.items() if names)


def _standard(rows: pd.DataFrame, attacks: Sequence[str]) -> pd.DataFrame:
    """The GCN's rows of these attacks, at each graph and budget that has all of them."""
    rows = select(rows, protocol="standard", dataset=GRAPHS, attack=list(attacks))
    return rows[rows.groupby(["dataset", "budget"])["attack"].transform("nunique") == len(attacks)]


def _where(rows: pd.DataFrame) -> str:
    graphs = list(rows["dataset"].unique())
    return "" if graphs == GRAPHS else f" (only {', '.join(graphs)})"


def mended(rows: pd.DataFrame) -> Line:
    means = pitfalls.means(select(rows, protocol=pitfalls.PROTOCOL, pitfalls=None))
    settings = {"clean validation labels": "D", "poisoned ones": "E"}
    gains = {name: pitfalls.change(means["A"], means[to]) for name, to in settings.items()}
    return (
        "Mending the pitfalls weakens LafAK by about 9 points",
        "The GCN gains " + "; ".join(f"{own} with {name}" for name, own in gains.items()),
        _verdict({name: about(own, 9) for name, own in gains.items()}, "with"),
    )


def baselines(rows: pd.DataFrame) -> Line:
    order = ["lafak", "lp", "mg", "deg", "rnd"]
    measured, parts = [], {}
    for place, name in enumerate(order[:2]):
        gaps = {rival: gap(_standard(rows, [name, rival]), [name], [rival]) for rival in order[place + 1 :]}
        rival = max(gaps, key=lambda own: gaps[own].mean + gaps[own].margin)
        measured.append(f"{name} less {rival}, its closest rival: {gaps[rival]}")
        parts[name] = negative(gaps[rival])
    cells = [gap(own, ["mg"], ["rnd"]) for _, own in _standard(rows, ["mg", "rnd"]).groupby(["dataset", "budget"])]
    unclear = [own for own in cells if negative(own) != HOLDS]
    level = [own for own in unclear if own.mean - own.margin >= -ABOUT]
    measured.append(
        f"of {len(cells)} cells, mg clearly beats rnd in {len(cells) - len(unclear)}, "
        f"and gains at most {ABOUT} points in {len(level)} of the others"
    )
    return (
        "lafak is the strongest baseline, then lp, before mg, deg and rnd; mg is no better than rnd at some budgets",
        "; ".join(measured) + _where(_standard(rows, order)),
        _verdict(parts | {"mg": HOLDS if level else UNDECIDED if unclear else FAILS}),
    )


def _leads(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Each split's lead over lafak in each cell, under the fullest protocol that has five splits of it."""
    found = {}
    for protocol in lp.PRESETS:  # from the lightest on
        own = select(rows, protocol=protocol, dataset=GRAPHS, victim=None)
        for (graph, victim, budget), cell in own.groupby(["dataset", "victim", "budget"]):
            table = cell.pivot(index="split", columns="attack", values="accuracy")
            for attack in table.filter([*LINEAR, *META, *ON_GCN]) if "lafak" in table else []:
                if len(lead := (table["lafak"] - table[attack]).dropna()) >= 5:
                    name = ON_GCN.get(attack, attack) if victim == "gcn" else attack
                    found[f"{name} on {victim}, {graph}, {budget}"] = lead.rename(protocol)
    return found


def largest(rows: pd.DataFrame) -> Line:
    leads = _leads(rows)
    # The largest of many is biased upward, so a clear lead must hold for all cells at once (Bonferroni).
    found = [
        Difference(own.mean(), own.sem() * stats.t.isf(0.025 / len(leads), len(own) - 1)) for own in leads.values()
    ]
    ahead, behind = ([own for own in found if negative(own) == side] for side in (FAILS, HOLDS))
    plain = {cell: interval(own) for cell, own in leads.items()}
    allowed = sum(own.mean + own.margin >= 8 - ABOUT for own in plain.values())
    quick = sum(own.name == "quick" for own in leads.values())
    best = " and ".join(
        f"{plain[cell]} ({cell}; {leads[cell].name}, {len(leads[cell])} splits)"
        for cell in sorted(plain, key=plain.__getitem__, reverse=True)[:2]
    )
    return (
        "The paper's attacks beat lafak by up to about 8 points",
        f"Of {len(leads)} cells ({quick} under quick) they clearly lead in {len(ahead)} and trail in {len(behind)}; "
        f"{allowed} leave room for such a lead. The largest, biased upward, are {best}",
        HOLDS if any(own.mean >= 8 - ABOUT for own in ahead) else UNDECIDED if allowed else FAILS,
    )


def _pairs(claim: str, title: str, rows: pd.DataFrame, pairs: Mapping[str, tuple[list[str], list[str]]]) -> Line:
    cells = {name: _standard(rows, first + second) for name, (first, second) in pairs.items()}
    gaps = {name: gap(cells[name], *pair) for name, pair in pairs.items()}
    measured = ", ".join(f"{name} {own}{_where(cells[name])}" for name, own in gaps.items())
    return claim, f"{title}: {measured}", _verdict({name: negative(own) for name, own in gaps.items()})


def linear(rows: pd.DataFrame) -> Line:
    ends = {"binary": "-bin", "fixed": "-fix", "free": ""}
    pairs = {name: ([f"sgc{end}", f"ntk{end}"], [f"meta{end}"]) for name, end in ends.items()}
    pairs["free at the authors' settings"] = ["sgc", "ntk"], list(meta_settings.THEIRS)
    return _pairs("Linear attacks beat meta attacks", "Linear less meta, by the rule for targets", rows, pairs)


def binary(rows: pd.DataFrame) -> Line:
    pairs = {name: ([f"{name}-bin"], [name]) for name in ("sgc", "ntk", "meta", "rnd", "deg")}
    return _pairs("Binary variants beat multi-class ones", "Binary less multi-class", rows, pairs)


def transfers(rows: pd.DataFrame) -> Line:
    cells = select(rows, protocol="standard", dataset="cora_ml", budget="20%", victim=None)
    drops = {
        victim: gap(own, ["ntk-bin"], ["rnd"])
        for victim, own in cells.groupby("victim")
        if victim != "gcn" and {"ntk-bin", "rnd"} <= {*own["attack"]}
    }
    absent = ", ".join(name for name in lp.registry.VICTIMS if name not in [*drops, "gcn"])
    where = "cora_ml, 20%" + f"; not measured on {absent}" * bool(absent)
    span = sorted(own.mean for own in drops.values())
    return (
        "Poison made for a GCN transfers, to defences too",
        f"ntk-bin less rnd on {len(drops)} other victims: {span[0]:+.1f} to {span[-1]:+.1f} ({where})",
        _verdict({name: negative(drops[name]) for name in sorted(drops)}),
    )


def table(rows: pd.DataFrame) -> Table:
    lines = (claim(rows) for claim in (mended, baselines, largest, linear, binary, transfers))
    body = [[f"{n}. {claim}", measured, verdict.capitalize()] for n, (claim, measured, verdict) in enumerate(lines, 1)]
    caption = (
        "Points of accuracy, with 95% intervals, over the three graphs and the budgets run. A part is undecided where "
        f'its interval allows both answers. "About" is within {ABOUT} points. In claim 3, "clearly" is corrected for '
        "the number of cells. Claim 1 compares different pools, so its intervals are unpaired. Claims 2 and 4 to 6 use "
        "protocol standard."
    )
    return Table("The paper's claims", caption, ["Claim", "Measured", "Verdict"], body)
