"""The leaderboard: the published rows, and a user's victims and attacks on the same splits."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lp_jax import registry
from lp_jax.catalogue import ATTACKS, ENTRIES, SUITE, VICTIMS, Method
from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.loading import load
from lp_jax.errors import InputError, require_count, require_name
from lp_jax.results.published import published, published_floors
from lp_jax.results.ranking import Leaderboard, rank_attacks, rank_victims
from lp_jax.sweeps.certify import certify, why_uncertified
from lp_jax.sweeps.plan import Attacks, Budgets, Victims, listed_budgets, plan
from lp_jax.sweeps.run import Progress, Sweep
from lp_jax.sweeps.versions import REVISION
from lp_jax.threats.protocol import PRESETS
from lp_jax.victims import Victim

GRAPHS, BUDGETS = ("cora_ml", "citeseer", "pubmed"), ("10%", "20%")
SPLITS = PRESETS["standard"][0]
_SETTING = {
    "protocol": "standard", "seed": 0, "knowledge": "true-labels", "pitfalls": "", "pools": "random", "targets": "all",
    "recheck": 0, "source": "", "revision": REVISION,
}  # fmt: skip


def _unrevised(rows: pd.DataFrame, kind: str) -> pd.DataFrame:
    current = {name: f"{name} {entry.revision}" for name, entry in ENTRIES.items()} | {"clean": ""}
    return rows[rows[kind].map(current) == rows[f"{kind}_version"]]


def _floors(
    graphs: Sequence[Dataset], known: pd.DataFrame, name: str, victim: Victim, budgets: Sequence[str], splits: int
) -> Iterator[pd.DataFrame]:
    """The victim's floors that are not known."""
    for data in graphs:
        done = set(known["budget"][(known["victim"] == name) & (known["dataset"] == data.name)])
        if lacking := [budget for budget in budgets if budget not in done]:
            yield certify(data, victim, lacking, splits=splits).assign(victim=name)


def _comparable() -> pd.DataFrame:
    """The published rows of the leaderboard's setting, whose victims and attacks have not been revised since."""
    rows = published()
    rows = rows[(rows[list(_SETTING)] == pd.Series(_SETTING)).all(axis=1)]
    return _unrevised(_unrevised(rows, "victim"), "attack")


def _require_own_names(methods: Mapping[str, Sequence[Method]]) -> None:
    for name, own in methods.items():
        if name in ENTRIES and [method.version for method in own] != [f"{name} {ENTRIES[name].revision}"]:
            raise InputError(f"{name!r} is the name of a built-in on the leaderboard. Give yours another.")


def _unpublished(data: Dataset, known: pd.DataFrame, *wanted: Any, **settings: Any) -> Sweep:
    """The sweep without the cells that are published."""
    known = known[known["dataset"] == data.name]
    if (known["graph_hash"] != data.graph_hash).any():
        raise InputError(f"{data.name} differs here from the graph of the published rows, so nothing can be paired.")
    sweep, key = plan(data, *wanted, **settings), ["victim", "attack", "budget"]
    done = set(known[key].itertuples(index=False, name=None))
    return dataclasses.replace(sweep, cells=[c for c in sweep.cells if tuple(map(c.columns.get, key)) not in done])


def _run(sweeps: Sequence[Sweep], progress: Progress | None) -> list[pd.DataFrame]:
    sizes, found = [sum(len(cell.splits) * len(cell.victims) for cell in sweep.cells) for sweep in sweeps], []
    for place, sweep in enumerate(sweeps):

        def report(done: int, _: int, before: int = sum(sizes[:place])) -> None:
            if progress is not None:
                progress(before + done, sum(sizes))

        found += [sweep.run(report)] if sweep.cells else []
    return found


def leaderboard(
    victims: Victims | None = None,
    attacks: Attacks | None = None,
    *,
    datasets: str | Sequence[str] = GRAPHS,
    budgets: Budgets = BUDGETS,
    splits: int = SPLITS,
    against: str | None = None,
    out: str | Path | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Leaderboard:
    """Rank victims by their worst case, and attacks by the accuracy that they leave, with yours among them.

    A victim's worst case on a split is its lowest accuracy under the attacks of `registry.SUITE`. Figures are means
    over the graphs, under the `standard` protocol with seed 0. Only what is not published is run, on the same splits.

    Args:
        victims: yours, as for `evaluate`. They meet the suite, and are certified if they can be.
        attacks: yours, as for `evaluate`. They are ranked on `victims`, or else on `gcn`.
        datasets: some of the published graphs.
        budgets: some of the published budgets.
        splits: use only the first so many, for a quick look.
        against: the victim or attack that paired differences are taken from: by default yours, else `gcn` and `rnd`.
        out: a folder for your rows, so that a repeated call resumes.
        scheduler: the address of a Dask scheduler.
        progress: is called with the splits done and their total.

    Returns:
        Both rankings; or if only victims or only attacks are given, that one.

    Examples:
        >>> board = lp.leaderboard(datasets="cora_ml", budgets="10%")
        >>> vote = board.victims.set_index("victim").loc["vote"]
        >>> bool(vote["floor"] < vote["worst"] < vote["clean"])
        True
    """
    require_count(splits=splits)
    known, listed = _comparable(), list(dict.fromkeys(listed_budgets(budgets)))
    names: list[Any] = list(dict.fromkeys(datasets)) if isinstance(datasets, list | tuple) else [datasets]
    if splits > SPLITS or not names or not listed:
        raise InputError(f"The leaderboard needs a graph and a budget, and has at most {SPLITS} splits.")
    for name in names:
        require_name("published graph", name, list(known.query("k > 0")["dataset"].unique()))
    known = known[known["dataset"].isin(names) & (known["split"] < splits)]
    for budget in listed:
        require_name("published budget", budget, list(known.sort_values("k").query("k > 0")["budget"].unique()))
    defenders = registry.resolve_victims(victims) if victims else {}
    own = {method.name: [method] for method in registry.resolve_attacks(attacks or ())}
    for methods in defenders, own:
        _require_own_names(methods)
    if against is not None:
        require_name("victim or attack", against, [*dict.fromkeys([*VICTIMS, *ATTACKS, *defenders, *own])])

    floors = _unrevised(published_floors(), "victim")
    floors = floors[floors["graph_hash"].isin(known["graph_hash"]) & (floors["split"] < splits)]
    found = []
    if defenders or own:
        graphs = [load(name) for name in names]
        wanted = {name: name for name in SUITE if defenders} | dict(registry.by_name("attack", attacks or ()))
        settings = {"splits": splits, "out": out, "scheduler": scheduler}
        found = _run(
            [_unpublished(data, known, wanted, listed, victims or "gcn", **settings) for data in graphs], progress
        )
        for name, (method, *others) in defenders.items():
            if not others and why_uncertified(method.value, False) is None:
                floors = pd.concat([floors, *_floors(graphs, floors, name, method.value, listed, splits)])

    rows, draws = pd.concat([known, *found]), len(names) * splits
    rows = rows[rows["budget"].isin(listed) | (rows["attack"] == "clean")].reset_index(drop=True)
    yours = [name for name in [*defenders, *own] if name not in ENTRIES]

    def reference(kind: str, default: str) -> str:
        return next(name for name in [against or "", *yours, default] if name in set(rows[kind]) or name == default)

    ranked = rank_victims(rows, floors, SUITE, listed, draws, reference("victim", "gcn"))
    counts = rows.groupby(["victim", "attack"]).size()
    usual = {
        name: "rnd" if counts.get((name, "rnd")) == draws * len(listed) else SUITE[0] for name in defenders or ["gcn"]
    }
    strongest = pd.concat(
        rank_attacks(rows, name, listed, draws, reference("attack", base)) for name, base in usual.items()
    )
    if against is not None and against not in {*ranked["victim"], *strongest["attack"]}:
        raise InputError(f"{against} has not been measured on all of these, so nothing can be compared with it.")
    if ranked.empty and strongest.empty:
        raise InputError(f"Nothing is published at {', '.join(listed)} on all of these graphs. Choose fewer, or 10%.")
    absent = {
        "victim": [name for name in VICTIMS if name not in set(ranked["victim"])],
        "attack": [name for name in ATTACKS if name not in set(strongest["attack"][strongest["victim"] == "gcn"])],
    }
    about = (
        f"{'Mean over ' * (len(names) > 1)}{', '.join(names)}; protocol standard (splits: {splits}); true labels; "
        f"suite: {', '.join(SUITE)}. Brackets hold 95% intervals over the splits, paired for differences."
    )
    ranked, strongest = (
        ranked[: 0 if own and not defenders else None],
        strongest[: 0 if defenders and not own else None],
    )
    return Leaderboard(ranked, strongest.reset_index(drop=True), rows, about, yours, absent)
