"""The two stages that cost time: poisons from tasks, and predictions from poisons. Each is stored under its inputs."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from lp_jax.assurance import Recheck
from lp_jax.attacks import Aimed, Attack, Task
from lp_jax.catalogue import Method
from lp_jax.errors import InputError
from lp_jax.graph import take
from lp_jax.identity import digest, own_functions
from lp_jax.reasons import Reason
from lp_jax.recompiling import afresh, may_change
from lp_jax.results.outcomes import parse_test
from lp_jax.results.store import Record, pack, unpack
from lp_jax.sweeps.bench import Bench, Order
from lp_jax.sweeps.checking import Checker
from lp_jax.sweeps.reads import Reads
from lp_jax.sweeps.versions import REVISION, program, similar_flips, similar_programs, variant
from lp_jax.sweeps.work import Attacking, AttackJob, Tuning, TuningJob
from lp_jax.threats.budget import check_poison
from lp_jax.threats.metrics import Outcome
from lp_jax.threats.protocol import Protocol
from lp_jax.threats.splits import Split, draw_splits, seed_key
from lp_jax.threats.tasks import make_task
from lp_jax.victims import Tuned, Victim
from lp_jax.victims.preparation import unchanged

Labels = Int[np.ndarray, "pool"]
Splits = tuple[Split, ...]


def aim(attack: Method, victims: Sequence[Method]) -> Method | None:
    """The victim that the attack is made for, if it is made for any."""
    if not isinstance(attack.value, Aimed):
        return None
    if len(victims) > 1:
        raise InputError(f"{attack.name} attacks one victim, not the best of several. Name each with its own --victim.")
    return victims[0]


@functools.lru_cache(32)
def _built_in(attack: Aimed, victim: Victim) -> Attack:
    """Made once, so that it is compiled once."""
    return attack.make(victim)


def made_for(attack: Method, victim: Method | None) -> Attack:
    """The function that attacks this victim."""
    if victim is None:
        return attack.value
    return _built_in(attack.value, victim.value) if attack.version else attack.value.make(victim.value)


def knows_checks(attack: Method, function: Attack) -> bool:
    """Whether the attack may read `task.recheck`. The other built-ins' poisons serve with or without re-checking."""
    return attack.version is None or hasattr(function, "victim")


def _where(split: Split) -> list[Any]:
    return [split.pool, split.train_size, split.train_mask]


def _keep_each(
    keep: Callable[..., Labels], budgets: list[int], split: Split, results: Any, made_by: Record
) -> dict[int, Labels | Exception]:
    found: dict[int, Labels | Exception] = {}
    for place, k in enumerate(budgets):
        try:
            found[k] = keep(k, split, take(results, place), made_by)
        except Exception as error:  # which costs only its own budget
            found[k] = error
    return found


class Poisoner:
    """Makes checked poisons. The user's own code always runs afresh, in the caller's thread, on concrete values."""

    def __init__(self, bench: Bench, checker: Checker, seed: int) -> None:
        self.bench, self.checker, self.threat, self.seed = bench, checker, checker.threat, seed
        self.edges, self.made_for = self.threat.knowledge != "no-graph", functools.cache(self._made_for)
        self.task, self.poisons = functools.cache(self._task), functools.cache(self._poisons)
        self.versions: dict[tuple[Method, Method | None], str] = {}
        # The budgets that a built-in will be asked for, which it then works on together.
        self.expected = collections.defaultdict[tuple[Method, Method | None, Splits], list[int]](list)
        self.started = collections.defaultdict[str, Future[Any]](Future)

    def _made_for(self, attack: Method, victim: Method | None) -> Attack:
        with afresh([attack.value, victim and victim.value], self.bench.era):
            return made_for(attack, victim)

    def _methods(self, attack: Method, victim: Method | None) -> list[Method]:
        """All the code that a poison depends on."""
        knows = self.threat.rechecks and knows_checks(attack, self.made_for(attack, victim))
        return [attack, *[victim] * bool(victim), *[self.checker.strategy] * knows]  # type: ignore[list-item]

    def _identity(self, attack: Method, victim: Method | None) -> list[Any]:
        return [REVISION, self.bench.data.graph_hash, *map(self.bench.code, self._methods(attack, victim))]

    def _recheck(self, attack: Method, victim: Method | None, splits: Splits) -> Recheck | None:
        return self.checker.rules(splits) if self.checker.strategy in self._methods(attack, victim) else None

    def _task(self, prepare: Any, splits: Splits, split: Split) -> Task:
        bench = self.bench
        view = bench.views(prepare, self.edges, None, splits)[split]
        return make_task(bench.data, bench.graph(unchanged, self.edges), split, view, self.threat.knowledge)

    def _key(self, attack: Method, victim: Method | None, splits: Splits, k: int, split: Split) -> str:
        inputs = split.flippable, split.test, split.targets, split.rule.of_class, split.attack_key, *_where(split)
        checks = [recheck.count] if (recheck := self._recheck(attack, victim, splits)) else []
        return digest(self._identity(attack, victim), self.threat.knowledge, k, inputs, *checks)

    def _poisons(self, attack: Method, victim: Method | None, k: int, splits: Splits) -> list[Labels]:
        data, function = self.bench.data, self.made_for(attack, victim)
        key = functools.partial(self._key, attack, victim, splits)
        prepare, recheck = victim.value.prepare if victim else unchanged, self._recheck(attack, victim, splits)

        def check(k: int, split: Split, result: Any) -> Labels:
            cap = len(split.pool) if getattr(function, "uncapped", False) else k
            return check_poison(attack.name, result, data.labels[split.pool], split.flippable, cap, data.graph.classes)

        def keep(k: int, split: Split, result: Any, made_by: Record | None = None) -> Labels:
            self.bench.store.put("poisons", key(k, split), {"labels": (labels := check(k, split, result))}, made_by)
            return labels

        if own_code := [method.value for method in self._methods(attack, victim) if not method.version]:
            self.bench.settle()
            graph = self.bench.graph(prepare, self.edges)
            tasks = {split: self.task(prepare, splits, split).replace(recheck=recheck) for split in splits}
            with afresh(own_code, self.bench.era):
                return [keep(k, split, function(split.attack_key, graph, task, k)) for split, task in tasks.items()]

        orders, names = [], dict[str, Future[Any]]()
        for split in splits:
            for budgets in self._missing([k, *self.expected[attack, victim, splits]], split, key, check):
                job = AttackJob(split.attack_key, self.task(prepare, splits, split), np.array(budgets, np.int32))
                orders.append(Order(job, functools.partial(_keep_each, keep, budgets, split), Future()))
                names |= {key(own, split): orders[-1].future for own in budgets}
        if orders:
            self.bench.submit(Attacking(function, recheck), self.bench.graph(prepare, self.edges), orders, len(splits))
            self.started |= names
        poisons = [self.started[key(k, split)].result()[k] for split in splits]
        for failure in (own for own in poisons if isinstance(own, Exception)):
            raise failure
        return poisons

    def _missing(
        self, budgets: list[int], split: Split, key: Callable[..., str], check: Callable[..., Labels]
    ) -> list[list[int]]:
        """The budgets that are neither stored nor under way, a list for each job."""
        missing = []
        for k in (k for k in dict.fromkeys(budgets) if key(k, split) not in self.started):
            stored = self.bench.store.get("poisons", key(k, split), lambda record: check(k, split, record["labels"]))  # noqa: B023
            if stored is None:
                missing.append(k)
            else:
                self.started[key(k, split)].set_result({k: stored})
        return [[k] for k in missing] if self.bench.runner.scatters or not missing else [missing]

    def version(self, attack: Method, victim: Method | None, k: int, splits: Splits) -> str:
        """The attack's version. Its probe is the first split and budget that the folder saw it on."""
        bench, code = self.bench, self.bench.code(attack)
        if attack.version or not k or bench.store.folder is None:
            return self.versions.get((attack, victim), code)
        if (attack, victim) not in self.versions:
            self.versions[attack, victim] = code + (
                self._variant(attack, victim, k, splits) if own_functions(attack.value) else ""
            )
        return self.versions[attack, victim]

    def _variant(self, attack: Method, victim: Method | None, k: int, splits: Splits) -> str:
        bench, rules = self.bench, dataclasses.replace(self.threat, targets=splits[0].rule.name)
        probe = digest(self._identity(attack, victim), bench.data.pool, rules)
        seen = bench.store.get("versions", probe, lambda record: (int(record["seed"]), int(record["k"])))
        if seen is None:
            bench.store.put("versions", probe, {"seed": self.seed, "k": k})
        elif seen != (self.seed, k):
            k, splits = seen[1], draw_splits(seed_key(seen[0]), bench.data, 1, self.threat).splits
        try:
            labels = self.poisons(attack, victim, k, splits)[0]
        except Exception:  # a failure there, such as of memory, says nothing about the version
            return ""
        flipped = np.flatnonzero(labels != bench.data.labels[splits[0].pool])
        return variant(bench.store, probe, np.c_[flipped, labels[flipped]].tolist(), similar_flips)


class Defence:
    """Tunes and scores victims in the background. Equal work is done once."""

    def __init__(self, bench: Bench, protocol: Protocol) -> None:
        self.bench, self.protocol = bench, protocol
        self.started: dict[str, Future[Record]] = {}
        self.recognise, self.test = functools.cache(self._recognise), functools.cache(self._test)

    def _work(self, victim: Method) -> Tuning:
        era = self.bench.era if may_change(victim.value) else None
        return Tuning(victim.value, self.protocol.configurations, self.protocol.folds, era)

    def _recognise(self, victim: Method, size: int, train_size: int | None) -> tuple[str, str | None]:
        """The victim's version, and what its work may be reused under, if it may."""
        bench, value, code = self.bench, victim.value, self.bench.code(victim)
        if victim.version or bench.store.folder is None:
            return code, victim.version
        if not value.traceable:
            if (work := self._work(victim)) not in bench.reads:
                bench.reads[work] = Reads(bench.store, code, value)
            code += bench.reads[work].suffix
        graph = bench.graph(value.prepare, True)
        pool = np.sort(np.random.default_rng(0).choice(graph.nodes, size, replace=False))  # the same for every seed
        (view,) = bench.maker(value.prepare, True, value.hops, size)([pool])
        with afresh(value, bench.era):
            behaviour = program(value, graph, view.replace(train_size=train_size))
        if behaviour is None:
            return code, None
        tracer = {**bench.store.made_by, "device": None, "x64": jax.config.values["jax_enable_x64"]}
        probe = digest(code, bench.data.graph_hash, size, train_size, tracer)
        return code + variant(bench.store, probe, behaviour, similar_programs), digest(code, behaviour[0], graph)

    def version(self, victim: Method, splits: Splits) -> str:
        """The victim's version."""
        return self.recognise(victim, len(splits[0].pool), splits[0].train_size)[0]

    def _test(self, split: Split) -> tuple[str, tuple[Any, ...]]:
        """What the split is scored against, and the key that this is stored under."""
        data, store = self.bench.data, self.bench.store
        test = np.where(split.test, data.labels, -1), split.targets, data.class_names
        if store.get("tests", key := digest(test), parse_test) is None:
            store.put("tests", key, {"truth": pack(test[0]), "targets": pack(test[1]), "class_names": test[2]})
        return key, test

    def _score(self, split: Split, key: str, record: Record) -> Record:
        test_key, test = self.test(split)
        outcome = Outcome(unpack(record["predictions"]), *test)
        return {
            **{name.replace("-", "_"): outcome.score(name) for name in ("accuracy", "macro-f1", "success")},
            "validation": float(record["validation"]),
            "chosen": str(record["chosen"]),
            "epochs": int(record["epochs"]),
            "outcome": f"{test_key}-{key}",
        }

    def _finish(self, victim: Method, split: Split, key: str, keep: bool, tuned: Tuned, made_by: Record) -> Record:
        if not tuned.ok:
            raise Reason(int(tuned.reason)).error(f"Victim {victim.name!r}")
        chosen = victim.value.grid[int(tuned.choice)].items()
        record = {
            "predictions": pack(np.asarray(tuned.predictions)),
            "validation": round(100 * float(tuned.validation), 4),
            "chosen": " ".join(
                f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in chosen
            ),
            "epochs": int(tuned.epochs),
        }
        key = key if keep else digest(record)  # work that is never reused is stored under its own content
        self.bench.store.put("victims", key, record, made_by)
        return self._score(split, key, record)

    def submit(self, victim: Method, splits: Splits, labels: Sequence[Labels]) -> list[Future[Record]]:
        """One future record for each split."""
        bench, value, work = self.bench, victim.value, self._work(victim)
        reuse = self.recognise(victim, len(splits[0].pool), splits[0].train_size)[1]
        futures, orders, new = [], [], {}
        for split, own in zip(splits, labels, strict=True):
            inputs = work.configurations, work.folds, np.asarray(own, np.int32), split.victim_key, *_where(split)
            key = digest(REVISION, reuse or id(value), bench.data.graph_hash, inputs)
            if (scored := key + self.test(split)[0]) in self.started:
                futures.append(self.started[scored])
                continue
            futures.append(future := Future[Record]())
            new[scored] = future
            if stored := bench.store.get("victims", reuse and key, functools.partial(self._score, split, key)):
                future.set_result(stored)
            else:
                job = TuningJob(split.victim_key, bench.views(value.prepare, True, value.hops, splits)[split], own)
                orders.append(Order(job, functools.partial(self._finish, victim, split, key, bool(reuse)), future))
        if orders:
            bench.submit(work, bench.graph(value.prepare, True), orders, len(splits))
        self.started |= new
        return futures
