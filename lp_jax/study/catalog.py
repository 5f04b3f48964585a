"""The built-in attacks and victims by name. Reading the names does not start JAX."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import lp_jax as lp
from lp_jax.errors import InputError, require_name
from lp_jax.study.user_code import is_reference, load_reference


@dataclass(frozen=True)
class Entry:
    """A built-in. Raise `revision` when its results change, so that stored ones are not reused."""

    about: str
    build: Callable[[], Any]
    revision: int = 1
    dense: bool = False  # it needs N × N arrays
    aimed: bool = False  # `build` gives a function from a victim to the attack on it


@dataclass(frozen=True, eq=False)
class Named:
    """An attack or a victim with its name. A built-in has an `identity`; one from a file, that file's digest."""

    name: str
    value: Any
    identity: str | None = None
    file: str | None = None
    prepare: Callable[[Any], Any] | None = None
    dense: bool = False
    aimed: bool = False


def _meta_on(victim: Any, targets: str, expanded: bool) -> Any:
    return lp.attacks.meta(
        getattr(lp.attacks, targets), expanded=expanded, learner=lp.attacks.unrolled_training(victim)
    )


def _linear(name: str, model: str) -> dict[str, Entry]:
    def build(targets: str) -> Any:
        return lp.attacks.linear(getattr(lp.surrogates, name)(), getattr(lp.attacks, targets))

    return {
        name: Entry(f"optimal flips for {model}", lambda: build("any_class")),
        f"{name}-fix": Entry(f"{name}, to the surrogate's best wrong class", lambda: build("fixed")),
        f"{name}-bin": Entry(f"{name}, swapping the most frequent classes", lambda: build("binary")),
    }


ATTACKS = {
    "rnd": Entry("random nodes, random classes", lambda: lp.attacks.random()),
    "rnd-bin": Entry("rnd, swapping the most frequent classes", lambda: lp.attacks.random(lp.attacks.binary)),
    "deg": Entry("highest degrees, random classes", lambda: lp.attacks.degree()),
    "deg-bin": Entry("deg, swapping the most frequent classes", lambda: lp.attacks.degree(lp.attacks.binary)),
    **_linear("sgc", "ridge regression on Â²X"),
    **_linear("ntk", "the GCN's neural tangent kernel"),
    "meta": Entry("meta-gradients choose nodes and classes", lambda: lp.attacks.meta()),
    "meta-fix": Entry("meta, to the surrogate's best wrong class", lambda: lp.attacks.meta(lp.attacks.fixed)),
    "meta-bin": Entry("meta, swapping the most frequent classes", lambda: lp.attacks.meta(lp.attacks.binary)),
    "meta-expanded": Entry("meta, with a score for each node and class", lambda: lp.attacks.meta(expanded=True)),
    "meta-adaptive": Entry(
        "meta-expanded, through each victim's own network",
        lambda: functools.partial(_meta_on, targets="any_class", expanded=True),
        aimed=True,
    ),
    "meta-bin-adaptive": Entry(
        "meta-bin, through each victim's own network",
        lambda: functools.partial(_meta_on, targets="binary", expanded=False),
        aimed=True,
    ),
    "lafak": Entry("LafAK, Zhang et al. 2020", lambda: lp.attacks.lafak()),
    "lp": Entry("attack on label propagation, Liu et al. 2019", lambda: lp.attacks.lp(), dense=True),
    "mg": Entry("maximum gradient, Liu et al. 2022", lambda: lp.attacks.mg(), dense=True),
    "margin": Entry("Frank-Wolfe on the NTK surrogate's accuracy", lambda: lp.attacks.margin()),
    "adaptive": Entry("made for each victim, knowing how it works", lambda: lp.attacks.adaptive, aimed=True),
    "noise": Entry("random nodes, each to the next class", lambda: lp.attacks.noise()),
}
VICTIMS = {
    "gcn": Entry("two-layer graph convolutional network", lambda: lp.victims.gcn()),
    "mlp": Entry("two-layer perceptron, which reads no edge", lambda: lp.victims.mlp()),
    "appnp": Entry("perceptron, then personalised PageRank", lambda: lp.victims.appnp()),
    "gat": Entry("graph attention network", lambda: lp.victims.gat()),
    "jknet": Entry("jumping-knowledge network", lambda: lp.victims.jknet()),
    "cpgcn": Entry("community-preserving defence, Zhang et al. 2020", lambda: lp.victims.cpgcn()),
    "rtgnn": Entry("noise-governing defence, Qian et al. 2023", lambda: lp.victims.rtgnn()),
    "diffusion": Entry("gcn on diffused labels, Lingam et al. 2024", lambda: lp.victims.diffusion()),
    "ridge": Entry("ridge regression on a label-free embedding", lambda: lp.victims.ridge()),
    "robust": Entry("kernel ridge in which all labels weigh the same", lambda: lp.victims.robust()),
}
BEST = "for each split, the best of all victims by validation accuracy; gcn+appnp is the best of those two"
DEFAULT_ATTACKS = ("rnd", "sgc-bin", "ntk-bin")
DEFAULT_BUDGET = "10%"


@functools.cache
def lookup(kind: str, name: str) -> Named:
    """A built-in "attack" or "victim". It is built once, so that it is compiled once."""
    entries = ATTACKS if kind == "attack" else VICTIMS
    require_name(kind, name, entries)
    return Named(
        name,
        entries[name].build(),
        f"{name} {entries[name].revision}",
        dense=entries[name].dense,
        aimed=entries[name].aimed,
    )


def _by_name(kind: str, wanted: Any) -> Mapping[str, Any]:
    if isinstance(wanted, Mapping):
        return wanted
    names = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"Give each {kind} of your own a name: {kind}s={{'mine': {kind}}}.")
    return {name: name for name in names}


def _attack(name: str, value: Any) -> Named:
    if name == "clean" or (name == "adaptive") != (value == "adaptive"):
        raise InputError(f"The names 'clean' and 'adaptive' are kept for those built-ins alone. Change {name!r}.")
    file = None
    if isinstance(value, str):
        if not is_reference(value):
            return dataclasses.replace(lookup("attack", value), name=name)
        value, file = load_reference(value)
    try:
        inspect.signature(value).bind("key", "graph", "task", "budget")
    except (TypeError, ValueError) as error:
        raise InputError(f"Attack {name!r} must be a function of (key, graph, task, budget): {error}.") from error
    return Named(name, value, file=file)


def resolve_attacks(wanted: Any) -> list[Named]:
    """Attacks from a name, several names, or a mapping from names of your own. `clean` is left out."""
    return [
        _attack(name, value) for name, value in _by_name("attack", wanted).items() if (name, value) != ("clean",) * 2
    ]


@functools.lru_cache(32)
def _aimed(attack: Named, victim: Named) -> Named:
    """`adaptive`, made for one victim."""
    identity = victim.identity and f"{attack.identity} {victim.identity}"
    return Named(attack.name, attack.value(victim.value), identity, prepare=victim.value.prepare)


def against(attack: Named, victims: list[Named]) -> Named:
    """The attack that this defender faces. All but `adaptive` are the same for every defender."""
    if not attack.aimed:
        return attack
    if len(victims) > 1:
        raise InputError("`adaptive` attacks one victim, not the best of several. Name each with its own --victim.")
    return _aimed(attack, victims[0])


def _candidates(name: str, value: Any) -> list[Named]:
    import flax.linen as nn

    file = None
    if isinstance(value, str) and is_reference(value):
        value, file = load_reference(value)
        if inspect.isfunction(value):
            try:
                value = value()
            except Exception as error:
                raise InputError(f"{name} must return a victim when called without arguments: {error}") from error
    elif isinstance(value, str):
        return [lookup("victim", part) for part in (VICTIMS if value == "best" else value.split("+"))]
    elif isinstance(value, list | tuple) and value:
        return [one for i, part in enumerate(value) for one in _candidates(f"{name}[{i}]", part)]
    if isinstance(value, nn.Module) or (isinstance(value, type) and issubclass(value, nn.Module)):
        value = lp.victims.from_module(value)
    if not isinstance(value, lp.Victim):
        raise InputError(f"Victim {name!r} is a {type(value).__name__}, not a flax module or an lp.Victim.")
    return [Named(name, value, file=file)]


def resolve_victims(wanted: Any) -> dict[str, list[Named]]:
    """For each name, the victims that its defender chooses among by validation accuracy: usually one."""
    return {name: _candidates(name, value) for name, value in _by_name("victim", wanted).items()}
