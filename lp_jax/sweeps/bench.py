"""What the stages of one sweep share: the store, the runner, and the graphs and views that they have made."""

import collections
import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import jax

from lp_jax.catalogue import Method
from lp_jax.datasets.dataset import Dataset
from lp_jax.errors import InputError
from lp_jax.graph import Graph, View, ViewMaker
from lp_jax.recompiling import afresh, new_era
from lp_jax.results.store import Record, Store
from lp_jax.sweeps.reads import Reads
from lp_jax.sweeps.runners import Runner, shape_of
from lp_jax.sweeps.versions import code_version, has_run
from lp_jax.sweeps.work import Work
from lp_jax.threats.splits import Split
from lp_jax.threats.tasks import attacker_graph
from lp_jax.victims.preparation import unchanged

Prepare = Callable[[Graph], Graph]


class Order(NamedTuple):
    """A job, and what to do with its result and the record of who made it. The future gets what `finish` returns."""

    job: Any
    finish: Callable[[Any, Record], Any]
    future: Future[Any]


class Bench:
    """Runs work in the background. A graph is named by who holds it: its `prepare`, and whether it has edges."""

    def __init__(self, data: Dataset, store: Store, runner: Runner) -> None:
        self.data, self.store, self.runner = data, store, runner
        self.workers = ThreadPoolExecutor(runner.concurrency)
        self.era = new_era()  # for the user's code
        self.refused: dict[Work, InputError] = {}
        self.reads: dict[Work, Reads] = {}
        self.codes: dict[Method, str] = {}
        self.started: list[tuple[Work, Future[None]]] = []
        self.graph = functools.cache(self._graph)
        self.maker = functools.cache(
            lambda prepare, edges, hops, size: ViewMaker(self.graph(prepare, edges), size, hops)
        )
        self.views = functools.cache(self._views)

    def code(self, method: Method) -> str:
        """The method's version by its code, as that was when the sweep first asked."""
        if method not in self.codes:
            self.codes[method] = code_version(method)
        return self.codes[method]

    def settle(self) -> None:
        """Wait for the work under way, if it is on this CPU: `graph/cores.py` says what must not run beside it."""
        if jax.default_backend() == "cpu" and not self.runner.scatters:
            wait([future for _, future in self.started])
        self.started.clear()

    def _graph(self, prepare: Prepare, edges: bool) -> Graph:
        if prepare is not unchanged:
            self.settle()
        graph = self.data.graph if edges else attacker_graph(self.data, "no-graph")
        with afresh(prepare, self.era):
            return jax.block_until_ready(prepare(graph))

    def _views(self, prepare: Prepare, edges: bool, hops: int | None, splits: Sequence[Split]) -> dict[Split, View]:
        groups = collections.defaultdict(list)
        for split in splits:  # a batch needs views of one shape; otherwise no split depends on another
            groups[len(split.pool), self.runner.batches or split].append(split)
        return {
            split: split.divide(view)
            for (size, _), own in groups.items()
            for split, view in zip(own, self.maker(prepare, edges, hops, size)([s.pool for s in own]), strict=True)
        }

    def submit(self, work: Work, graph: Graph, orders: Sequence[Order], splits: int) -> None:
        """Start the orders, in groups that suit a cell of that many splits."""
        if any(other.traceable != work.traceable for other, _ in self.started):
            self.settle()
        groups = collections.defaultdict(list)
        for order in orders:
            groups[shape_of(order.job)].append(order)
        for own in groups.values():
            size = self.runner.group_size(work, graph, own[0].job, splits if len(groups) == 1 else len(own))
            for start in range(0, len(own), size):
                self.started.append(
                    (work, self.workers.submit(self._run, work, graph, own[start : start + size], size))
                )

    def _run(self, work: Work, graph: Graph, orders: Sequence[Order], size: int) -> None:
        try:
            if work in self.refused:  # it would be again, perhaps after a whole training
                raise self.refused[work]
            with self.reads[work].recording() if work in self.reads else contextlib.nullcontext():
                results, made_by = self.runner(work, graph, [order.job for order in orders], size)
        except BaseException as error:  # whoever waits on the futures must be woken, whatever went wrong
            if isinstance(error, InputError) and work.traceable:  # then it is of shapes, not of labels
                self.refused[work] = error
            for order in orders:
                order.future.set_exception(error)
            return
        for order, result in zip(orders, results, strict=True):
            try:
                order.future.set_result(order.finish(result, made_by))
            except BaseException as error:
                order.future.set_exception(error)

    def close(self) -> None:
        """Drop the work that has not started."""
        self.workers.shutdown(wait=False, cancel_futures=True)
        self.runner.close()
        self.workers.shutdown()
        for method, code in self.codes.items():
            has_run(method, code)
