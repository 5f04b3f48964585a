"""Time and peak memory of the heaviest jobs, each in a fresh process, and beside another checkout if one is given."""

import argparse
import resource
import sys
from pathlib import Path

import jax
from timing import CORES, alone, header, loadable, row, seconds

import lp_jax as lp

GRAPHS = {
    "arxiv": lambda: lp.synthetic(169_000, 40, 128, degree=14.2, words=None),
    "arxiv-tenth": lambda: lp.synthetic(16_900, 40, 128, degree=14.2, words=None),
    "30000x40": lambda: lp.synthetic(30_000, 40, 128, degree=14.2, words=None),
    "3000x200": lambda: lp.synthetic(3_000, 200, 128, words=None),
}
ATTACKS = {
    "sgc-bin": lambda: lp.attacks.linear(lp.surrogates.sgc(), lp.attacks.binary),
    "ntk-bin": lambda: lp.attacks.linear(lp.surrogates.ntk(), lp.attacks.binary),
    "margin": lambda: lp.attacks.margin(),
    "lp": lambda: lp.attacks.lp(),
    "mg": lambda: lp.attacks.mg(),
}
SLOW = ("gat", "jknet", "rtgnn", "meta-bin", "adaptive,robust", "adaptive,gcn")
JOBS = [
    *(f"cora_ml,{job}" for job in SLOW),
    *(f"{graph},{attack}" for graph in ("arxiv", "arxiv-tenth") for attack in ("sgc-bin", "ntk-bin", "margin")),
    "pubmed,lp",
    "pubmed,mg",
    "arxiv,sgc-bin,120000",
    "30000x40,ntk-bin,3000",
    "arxiv-tenth,certify,1600",
    "30000x40,audit",
    "3000x200,audit",
]


def _time(data: lp.Dataset, job: str, detail: str | None = None) -> float:
    """Seconds without compiling, but for the audit and the certificate."""
    if job == "certify":
        return seconds(lambda: lp.certify(data, splits=1, pool_size=detail))
    if job == "audit":
        return seconds(lp.audit, data)
    if job in ATTACKS:  # one split
        key = jax.random.key(0)
        task = lp.take(lp.draw_tasks(key, data, 1, pool_size=detail and int(detail)), 0)
        arguments = key, data.graph, task, len(task.labels) // 10
        attack = jax.jit(ATTACKS[job]()).lower(*arguments).compile()
        return seconds(lambda: bool(attack(*arguments).ok) or sys.exit(f"{job} failed"))
    if hasattr(lp.victims, job):  # fits of 100 epochs, enough to keep each core busy for seconds
        victim = lp.victims.rtgnn(100) if job == "rtgnn" else getattr(lp.victims, job)(lp.victims.Stopping(100))
        protocol = lp.Protocol("", 1, 1, CORES * (12 if job == "jknet" else 2))
        return seconds(lp.plan(data, [], victims={job: victim}, protocol=protocol).run, repeats=2)
    return seconds(lambda: lp.make_poison(data, job, "10%", splits=4, victim=detail or "gcn"), repeats=2)


def measure(graph: str, *job: str) -> tuple[float, float]:
    """Seconds, and the process's peak in GiB."""
    taken = _time(GRAPHS[graph]() if graph in GRAPHS else lp.load(graph), *job)
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def checked_job(text: str) -> str:
    graph, job, *_ = *text.split(","), ""
    if job.partition(":")[0] not in (known := [*lp.registry.ATTACKS, *lp.registry.VICTIMS, "certify", "audit"]):
        raise argparse.ArgumentTypeError(f"{text!r} is not GRAPH,JOB with a job among {', '.join(known)}")
    if graph not in GRAPHS:
        loadable(graph)
    return text


def checkout(path: str) -> str:
    """Without the package there, Python would find the installed one, and time it against itself."""
    if not Path(path, "lp_jax", "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{path} is no checkout of lp-jax")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The default jobs: {' '.join(JOBS)}")
    parser.add_argument("jobs", nargs="*", type=checked_job, help="GRAPH,JOB; then a pool size, or adaptive's victim")
    parser.add_argument("--against", type=checkout, help="another checkout; it is spared the jobs with a pool size")
    options = parser.parse_args()
    header("Job", "Seconds", "GiB", *["Other's seconds", "Other's GiB", "Ratio"] * bool(options.against))
    for job in options.jobs or JOBS:
        cells = alone(measure, *job.split(","))
        if options.against and not job.split(",")[-1].isdigit():
            sys.path.insert(0, options.against)  # which the fresh process inherits
            other = alone(measure, *job.split(","))
            sys.path.pop(0)
            cells += (*other, other[0] / cells[0])
        row(job.replace(",", ", "), *cells)
