"""The built-in attacks, victims and strategies, and their settings. Reading the names starts no JAX."""

import dataclasses
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import lp_jax as lp
from lp_jax.errors import InputError, require_name


class Call:
    """A public factory with its arguments. Those that are numbers, words or flags are the settings of a name."""

    def __init__(self, path: str, **arguments: Any) -> None:
        self.path, self.arguments = path, arguments


class Public(str):
    """A public name, as an argument of a `Call`."""


VICTIM = Public("the victim that the attack is made for")


@dataclass(frozen=True)
class Entry:
    """A built-in. Raise `revision` when its results change, so that stored ones are not reused."""

    about: str
    call: Call
    revision: int = 1
    dense: bool = False  # it needs N × N arrays


@dataclass(frozen=True, eq=False)
class Method:
    """An attack, victim or strategy with its name. A built-in has a `version`: its name, revision and settings."""

    name: str
    value: Any
    version: str | None = None
    dense: bool = False


_FIX, _BIN = Public("attacks.fixed"), Public("attacks.binary")
_ON_GCN, _ON_VICTIM = Call("attacks.unrolled_training"), Call("attacks.unrolled_training", model=VICTIM)


def _linear(name: str, model: str) -> dict[str, Entry]:
    call = functools.partial(Call, "attacks.linear", surrogate=Call(f"surrogates.{name}"))
    return {
        name: Entry(f"optimal flips for {model}", call()),
        f"{name}-fix": Entry(f"{name}, to the surrogate's best wrong class", call(targets=_FIX)),
        f"{name}-bin": Entry(f"{name}, swapping the most frequent classes", call(targets=_BIN)),
    }


def _meta(about: str, learner: Call = _ON_GCN, **arguments: Any) -> Entry:
    return Entry(about, Call("attacks.meta", learner=learner, **arguments))


def _trained(name: str, about: str, revision: int = 1) -> tuple[str, Entry]:
    return name, Entry(about, Call(f"victims.{name}", stopping=Call("victims.Stopping")), revision)


ATTACKS = {
    "rnd": Entry("random nodes, random classes", Call("attacks.random")),
    "rnd-bin": Entry("rnd, swapping the most frequent classes", Call("attacks.random", targets=_BIN)),
    "deg": Entry("highest degrees, random classes", Call("attacks.degree")),
    "deg-bin": Entry("deg, swapping the most frequent classes", Call("attacks.degree", targets=_BIN)),
    **_linear("sgc", "ridge regression on Â²X"),
    **_linear("ntk", "the GCN's neural tangent kernel"),
    "meta": _meta("meta-gradients choose nodes and classes"),
    "meta-fix": _meta("meta, to the surrogate's best wrong class", targets=_FIX),
    "meta-bin": _meta("meta, swapping the most frequent classes", targets=_BIN),
    "meta-expanded": _meta("meta, with a score for each node and class", expanded=True),
    "meta-adaptive": _meta("meta-expanded, through each victim's own network", _ON_VICTIM, expanded=True),
    "meta-bin-adaptive": _meta("meta-bin, through each victim's own network", _ON_VICTIM, targets=_BIN),
    "lafak": Entry("LafAK, Zhang et al. 2020", Call("attacks.lafak")),
    "lp": Entry("attack on label propagation, Liu et al. 2019", Call("attacks.lp"), dense=True),
    "mg": Entry("maximum gradient, Liu et al. 2022", Call("attacks.mg"), dense=True),
    "margin": Entry(
        "Frank-Wolfe on the NTK surrogate's accuracy",
        Call("attacks.margin", surrogate=Call("surrogates.ntk", ridge=1.0)),
    ),
    "adaptive": Entry("made for each victim, knowing how it works", Call("attacks.adaptive", victim=VICTIM), 2),
    "noise": Entry("random nodes, each to the next class", Call("attacks.noise")),
    "noise-uniform": Entry("each label on its own, to any other class", Call("attacks.independent_noise")),
    "noise-next": Entry("each label on its own, to the next class", Call("attacks.independent_noise", to="next")),
}
"""The built-in attacks by name."""
VICTIMS = dict(
    [
        _trained("gcn", "two-layer graph convolutional network"),
        _trained("mlp", "two-layer perceptron, which reads no edge"),
        _trained("appnp", "perceptron, then personalised PageRank"),
        _trained("gat", "graph attention network", 2),
        _trained("jknet", "jumping-knowledge network", 2),
        _trained("cpgcn", "community-preserving defence, Zhang et al. 2020"),
        ("rtgnn", Entry("noise-governing defence, Qian et al. 2023", Call("victims.rtgnn"), 3)),
        ("nrgnn", Entry("noise-resistant defence, Dai et al. 2021", Call("victims.nrgnn"), 2)),
        _trained("clnode", "curriculum from easy labels to hard, Wei et al. 2023"),
        _trained("diffusion", "gcn on diffused labels, Lingam et al. 2024"),
        ("ridge", Entry("ridge regression on a label-free embedding", Call("victims.ridge"), 2)),
        ("robust", Entry("kernel ridge in which all labels weigh the same", Call("victims.robust"), 2)),
        ("vote", Entry("a balanced vote of nearby labels, which can be certified", Call("victims.vote"))),
    ]
)
"""The built-in victims by name."""
STRATEGIES = {
    "regions": Entry("look for labels that were moved together, and move them back", Call("assurance.regions")),
    "random": Entry("check at random", Call("assurance.random_order")),
    "suspicion": Entry("check what the other labels contradict most", Call("assurance.suspicion_order")),
}
"""The built-in strategies of re-checking by name."""
KINDS = {"attack": ATTACKS, "victim": VICTIMS, "strategy": STRATEGIES}
ENTRIES = ATTACKS | VICTIMS | STRATEGIES
BEST = "for each split, the best of all victims by validation accuracy; gcn+appnp is the best of those two"
SUITE = ("ntk-bin", "margin", "adaptive")
"""The attacks that rank a victim on the leaderboard. The name `suite` stands for them."""
DEFAULT_ATTACKS = ("rnd", "sgc-bin", "ntk-bin")
DEFAULT_BUDGET = "10%"


def _walk(call: Call, taken: set[str], prefix: str = "") -> Iterator[tuple[str, Call, str, Any]]:
    """Each setting's name, the call and the parameter that it goes to, and its default."""
    for name, parameter in inspect.signature(operator.attrgetter(call.path)(lp)).parameters.items():
        value = call.arguments.get(name, parameter.default)
        if type(value) in (bool, int, float, str) or (value is None and parameter.annotation == int | None):
            yield prefix * (name in taken) + name, call, name, value
            taken.add(name)
    for name, value in call.arguments.items():
        if isinstance(value, Call):
            yield from _walk(value, taken, f"{name}.")


def _is_aimed(value: Any) -> bool:
    return any(map(_is_aimed, value.arguments.values())) if isinstance(value, Call) else value is VICTIM


def _build(call: Call, chosen: Mapping[str, Any], victim: Any = None) -> Any:
    given = {(own, parameter): chosen[name] for name, own, parameter, _ in _walk(call, set()) if name in chosen}

    def make(value: Any) -> Any:
        if isinstance(value, Call):
            arguments = value.arguments | {parameter: v for (own, parameter), v in given.items() if own is value}
            return operator.attrgetter(value.path)(lp)(**{name: make(v) for name, v in arguments.items()})
        if isinstance(value, Public):
            return victim if value is VICTIM else operator.attrgetter(value)(lp)
        return value

    return make(call)


def settings(name: str) -> dict[str, Any]:
    """What may follow a built-in's name, as in `gcn:hidden=16,layers=3`, with the defaults.

    A setting that the victim tunes has the values that it tries, the default one first. Giving one fixes it.

    Args:
        name: an attack, a victim or a strategy.

    Returns:
        Each setting's default.

    Examples:
        >>> lp.registry.settings("sgc-bin")
        {'ridge': 0.1, 'relative': True}
    """
    require_name("attack, victim or strategy", name, ENTRIES)
    found = {setting: default for setting, _, _, default in _walk(ENTRIES[name].call, set())}
    grid: Any = _build(ENTRIES[name].call, {}).grid if name in VICTIMS else ({},)
    return found | {key: tuple(dict.fromkeys(config[key] for config in grid)) for key in grid[0]}


def _parse(text: str) -> tuple[str, tuple[tuple[str, Any], ...]]:
    """The name, and those of its settings that are not at their default."""
    name, _, rest = text.partition(":")
    known = settings(name) if rest else {}
    chosen: dict[str, Any] = {}
    for part in rest.split(",") if rest else ():
        key, equals, word = (piece.strip() for piece in part.partition("="))
        if not equals or key in chosen or key not in known:
            offer = f"Its settings are: {', '.join(known)}" if known else "It has no settings"
            raise InputError(f"{text}: cannot use {part!r}. Write each setting once, as name=value. {offer}.")
        kind: Any = {tuple: float, type(None): int}.get(type(known[key]), type(known[key]))
        try:
            chosen[key] = {"true": True, "false": False}[word.lower()] if kind is bool else kind(word)
        except KeyError, ValueError:
            wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
            raise InputError(f"{text}: {key} must be {wanted}, not {word!r}.") from None
    return name, tuple(sorted((key, value) for key, value in chosen.items() if value != known[key]))


_RANGES: dict[str, tuple[str, Callable[[float], bool]]] = {
    **dict.fromkeys(("dropout", "teleport"), ("from 0 to under 1", lambda value: 0 <= value < 1)),
    **dict.fromkeys(("learning_rate", "ramp"), ("above 0", lambda value: value > 0)),
    "start": ("above 0 and under 1", lambda value: 0 < value < 1),
    "confidence": ("from 0 to 1", lambda value: 0 <= value <= 1),
    "nearest": ("a whole number, 0 or more", lambda value: value >= 0 and value % 1 == 0),
}


def _fix(victim: Any, fixed: Mapping[str, float]) -> Any:
    """The victim with some of what it tunes held fixed."""
    for key, value in fixed.items():
        wanted, allowed = _RANGES.get(key, ("0 or more", lambda value: value >= 0))
        if not (math.isfinite(value) and allowed(value)):
            raise InputError(f"{key} cannot be {value:g}: it must be {wanted}.")
    grid = {tuple((own := {**config, **fixed}).values()): own for config in victim.grid}
    return dataclasses.replace(victim, grid=tuple(grid.values()))


@functools.cache  # built once, so that it is compiled once
def _built_in(name: str, changes: tuple[tuple[str, Any], ...]) -> Method:
    entry, chosen = ENTRIES[name], dict(changes)
    value = _build(entry.call, chosen, "gcn")  # which checks the settings of an attack on any victim
    if _is_aimed(entry.call):
        value = lp.attacks.Aimed(functools.partial(_build, entry.call, chosen))
    elif name in VICTIMS:
        value = _fix(value, {key: chosen[key] for key in value.grid[0] if key in chosen})
    version = " ".join([name, str(entry.revision), *(f"{key}={setting}" for key, setting in changes)])
    return Method(name, value, version, entry.dense)


def lookup(kind: str, text: str) -> Method:
    """A built-in "attack", "victim" or "strategy" by its name and settings."""
    require_name(kind, text.partition(":")[0], KINDS[kind])
    return dataclasses.replace(_built_in(*_parse(text)), name=text)
