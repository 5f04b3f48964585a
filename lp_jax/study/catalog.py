"""The built-in attacks and victims by name. Reading the names does not start JAX."""

import functools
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


@dataclass(frozen=True, eq=False)
class Named:
    """An attack or a victim with its name. It is stored under `identity`, and not at all without one."""

    name: str
    value: Any
    identity: str | None = None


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
    "meta-expanded": Entry(
        "meta, with a score for each node and class", lambda: lp.attacks.meta(expanded=True)
    ),
    "lafak": Entry("LafAK, Zhang et al. 2020", lambda: lp.attacks.lafak()),
    "lp": Entry("attack on label propagation, Liu et al. 2019", lambda: lp.attacks.lp()),
    "mg": Entry("maximum gradient, Liu et al. 2022", lambda: lp.attacks.mg()),
    "noise": Entry("random nodes, each to the next class", lambda: lp.attacks.noise()),
}
VICTIMS = {
    "gcn": Entry("two-layer graph convolutional network", lambda: lp.victims.gcn()),
}
DEFAULT_ATTACKS = ("rnd", "sgc-bin", "ntk-bin")
DEFAULT_BUDGET = "10%"


@functools.cache
def lookup(kind: str, name: str) -> Named:
    """A built-in "attack" or "victim". It is built once, so that it is compiled once."""
    entries = ATTACKS if kind == "attack" else VICTIMS
    require_name(kind, name, entries)
    return Named(name, entries[name].build(), f"{name} {entries[name].revision}")


def _from_file(kind: str, reference: str) -> Any:
    value, _ = load_reference(reference)
    return None if isinstance(value, str) else value


def resolve(kind: str, wanted: Any) -> list[Named]:
    """Attacks or victims from a name, several names, or a mapping from names of your own."""
    if not isinstance(wanted, Mapping):
        names = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"Give each {kind} of your own a name: {kind}s={{'mine': {kind}}}.")
        wanted = {name: name for name in names}
    found = []
    for name, value in wanted.items():
        if kind == "attack" and name == "clean":
            if value != "clean":
                raise InputError("The name 'clean' stands for no attack. Give yours another.")
        elif isinstance(value, str) and is_reference(value):
            found += resolve(kind, {name: _from_file(kind, value)})
        elif isinstance(value, str):
            known = lookup(kind, value)
            found.append(Named(name, known.value, known.identity))
        elif callable(value) if kind == "attack" else isinstance(value, lp.Victim):
            found.append(Named(name, value))
        else:
            remedy = (
                "a function (key, graph, task, budget)" if kind == "attack" else "see lp.victims.from_module"
            )
            raise InputError(f"{name!r} is a {type(value).__name__}, which is no {kind}: {remedy}.")
    return found
