"""The benchmark: every victim under the suite on six graphs, and every attack on the GCN on three.

It includes the attacks of `pitfalls.py` and `defence.py`, whose tables subtract one cell from another.
It runs the cheapest work first, and skips what docs/results.csv holds from this commit of the library or `EARLIER`.
`publish.py` adds the folder's rows to that file, at any time.
"""

import argparse
import dataclasses
import itertools
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import defence
import jax
import pandas as pd
import pitfalls
from common import BUDGETS, DOCS, GRAPHS, HEADLINE, MAIN_BUDGETS, VERSIONS, preset, revised

import lp_jax as lp
from lp_jax import registry
from lp_jax.registry import VICTIMS
from lp_jax.results import to_csv

# The library's earlier commits in the benchmark. Their rows stand, but for built-ins that have a new revision.
EARLIER = ("36414930fa", "6db4b95623", "d595fee77c", "b515a2b608", "5323a26361", "f581225891", "41ce93ae25")
SMALL, LARGE = ["synthetic", "chameleon_filtered"], ["amazon_photo"]
ALL = GRAPHS + SMALL + LARGE
CERTIFIED = ["vote", "robust", "ridge"]
FAST = ["mlp", "diffusion", "cpgcn", "jknet", "clnode"]
MEDIUM = [*FAST, "appnp"]
SLOW = [name for name in VICTIMS if name not in [*CERTIFIED, "gcn", *MEDIUM]]


class Job(NamedTuple):
    """Some cells. The protocol "floor" stands for the victim's certificate."""

    protocol: str
    graph: str
    victim: str
    attacks: Sequence[str]
    budgets: Sequence[str]
    pitfalls: Sequence[str] = ()
    strategy: str = ""

    def cell(self, attack: str, budget: str) -> tuple[str, ...]:
        return *self[:3], pitfalls.column(self.pitfalls), self.strategy, attack, budget


def jobs() -> Iterator[Job]:
    def victims(names: list[str], graphs: list[str]) -> Iterator[Job]:
        for name, graph in itertools.product(names, graphs):
            yield Job("standard", graph, name, registry.SUITE, MAIN_BUDGETS)
            if name in CERTIFIED:
                yield Job("floor", graph, name, ["floor"], MAIN_BUDGETS)
            if graph == GRAPHS[0]:  # the control for the claim that poison transfers
                yield Job("standard", graph, name, ["rnd"], MAIN_BUDGETS[-1:])

    def attacks(budgets: list[str], dense: bool) -> Iterator[Job]:
        names = [name for name, entry in registry.ATTACKS.items() if entry.dense == dense]
        return (Job("standard", graph, "gcn", names, budgets) for graph in GRAPHS)

    yield from victims(CERTIFIED, ALL)
    yield from victims(["gcn"], GRAPHS + SMALL)
    yield Job("standard", "synthetic", "gcn", ["rnd", "deg", "lafak", "sgc-bin", "meta-bin"], MAIN_BUDGETS)
    yield from attacks(MAIN_BUDGETS, dense=False)
    yield from victims(FAST, GRAPHS)
    yield from (Job("standard", graph, "gcn", ["rnd", *HEADLINE], BUDGETS) for graph in GRAPHS)
    yield from attacks(BUDGETS, dense=True)
    yield from victims(["appnp"], GRAPHS)
    yield from victims(["gcn"], LARGE)
    yield from attacks(BUDGETS, dense=False)
    yield from victims(MEDIUM, SMALL)
    yield from (Job("paper", graph, "gcn", HEADLINE, MAIN_BUDGETS) for graph in GRAPHS)
    for flaws, graph in itertools.product(pitfalls.SETTINGS.values(), GRAPHS):
        yield Job("paper", graph, "gcn", ["lafak"], BUDGETS, flaws)
    for (victim, strategy, budgets), graph in itertools.product(defence.DEFENDERS, GRAPHS):
        yield Job("standard", graph, victim, defence.ATTACKS, budgets, strategy=strategy)
    yield from victims(SLOW, GRAPHS)
    yield from victims(MEDIUM, LARGE)
    yield from victims(SLOW, SMALL + LARGE)


def _done(paths: list[Path], commit: str) -> set[tuple[str, ...]]:
    """The cells of these tables that need not run again at this commit."""
    rows = pd.concat(pd.read_csv(path, dtype=str) for path in paths if path.exists())
    rows = rows[~rows.filter(VERSIONS).isin(revised(rows)).any(axis=1)]
    key = rows.reindex(columns=["commit", "protocol", "dataset", "victim", "pitfalls", "strategy", "attack", "budget"])
    key = key.astype(object).fillna({"protocol": "floor", "attack": "floor"}).fillna("")
    return {cell[1:] for cell in key.itertuples(index=False) if cell[0] in (*EARLIER, commit)}


def _left(job: Job, done: set[tuple[str, ...]]) -> Iterator[Job]:
    """The job without its finished cells, as one job for the attacks that lack the same budgets."""
    lacking = {attack: [own for own in job.budgets if job.cell(attack, own) not in done] for attack in job.attacks}
    for budgets in dict.fromkeys(tuple(own) for own in lacking.values() if own):
        yield job._replace(attacks=[name for name, own in lacking.items() if tuple(own) == budgets], budgets=budgets)


def _plan(job: Job, done: set[tuple[str, ...]], **settings: Any) -> Any:
    """The job's sweep, without the clean cell if that is done."""
    protocol = preset(job.protocol, pitfalls.folds(job.pitfalls))
    settings |= {"protocol": protocol, "pitfalls": job.pitfalls, **defence.checks(job.strategy)}
    sweep = lp.plan(job.graph, list(job.attacks), list(job.budgets), job.victim, **settings)
    left = [cell for cell in sweep.cells if job.cell(cell.columns["attack"], cell.columns["budget"]) not in done]
    return dataclasses.replace(sweep, cells=left)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="results/benchmark", type=Path, help="the folder for its rows")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    parser.add_argument("--victim", nargs="+", default=VICTIMS, choices=VICTIMS, metavar="NAME", help="only these")
    parser.add_argument("--dataset", nargs="+", default=ALL, choices=ALL, metavar="NAME", help="only these")
    parser.add_argument("--list", action="store_true", help="only say what is left to run")
    options, library = parser.parse_args(), Path(lp.__file__).parent
    out, floors = options.out, options.out / "certified.csv"
    commit = subprocess.check_output(["git", "log", "-1", "--format=%H", "."], cwd=library, text=True)[:10]
    if subprocess.check_output(["git", "status", "--porcelain", "."], cwd=library):
        parser.exit(2, f"{library} has changes that are not committed. Put a clean checkout on PYTHONPATH.\n")
    if (out / "commit").exists() and (out / "commit").read_text() != commit:
        parser.exit(2, f"{out} holds the rows of another commit. Choose another --out.\n")
    done = _done([DOCS / "results.csv", DOCS / "certified.csv", floors], commit)
    chosen = (job for job in jobs() if job.victim in options.victim and job.graph in options.dataset)
    for job in (own for whole in chosen for own in _left(whole, done)):
        print(*job[:3], *job.attacks, *job.budgets, *job.pitfalls, job.strategy, flush=True)
        if options.list:
            continue
        jax.clear_caches()  # the programs of one job are of no use to the next
        out.mkdir(parents=True, exist_ok=True)
        (out / "commit").write_text(commit)
        with lp.progress_bar(f"{job.graph}, {job.victim}") as progress:
            if job.protocol == "floor":
                found = lp.certify(job.graph, job.victim, list(job.budgets), progress=progress).assign(commit=commit)
                earlier = [pd.read_csv(floors, dtype={"commit": str})] if floors.exists() else []
                floors.write_text(to_csv(pd.concat([*earlier, found])), "utf-8")
            else:
                _plan(job, done, out=out, scheduler=options.scheduler).run(progress)
