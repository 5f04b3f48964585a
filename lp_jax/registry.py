"""Attacks, victims and strategies from what a user passes: a name with settings, a file, or the thing itself."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Mapping
from typing import Any

import lp_jax as lp
from lp_jax.catalogue import ATTACKS, STRATEGIES, SUITE, VICTIMS, Method, lookup, settings
from lp_jax.errors import InputError
from lp_jax.user_code import is_reference, load_reference

__all__ = ["ATTACKS", "STRATEGIES", "SUITE", "VICTIMS", "as_attack", "as_strategy", "as_victim", "settings"]


def _function(kind: str, name: str, value: Any, *arguments: str) -> Method:
    if isinstance(value, str):
        if not is_reference(value):
            return dataclasses.replace(lookup(kind, value), name=name)
        value = load_reference(value)
    if not (kind == "attack" and isinstance(value, lp.attacks.Aimed)):
        try:
            inspect.signature(value).bind(*arguments)
        except (TypeError, ValueError) as error:
            wanted = ", ".join(arguments)
            raise InputError(f"{kind.title()} {name!r} must be a function of ({wanted}): {error}.") from error
    return Method(name, value)


def _attack(name: str, value: Any) -> Method:
    return _function("attack", name, value, "key", "graph", "task", "budget")


def name_of(value: Any) -> str:
    """What to call a name, or something that was given in place of one."""
    return str(value) if isinstance(value, str) else getattr(value, "__name__", "given")


def resolve_strategy(wanted: Any) -> Method:
    """A strategy of re-checking, from its name or a function."""
    return _function("strategy", name_of(wanted), wanted, "key", "graph", "checks")


def as_strategy(strategy: Any) -> "lp.assurance.Strategy":
    """A strategy of re-checking: as it is, or by its name.

    Args:
        strategy: a function, a name with any settings, or "file.py:function".

    Returns:
        `strategy(key, graph, checks)`, for `Recheck` or `evaluate`.

    Examples:
        >>> recheck = lp.assurance.Recheck(lp.registry.as_strategy("regions:jitter=0.1"), count=4)
    """
    return resolve_strategy(strategy).value


def _victims(name: str, value: Any) -> list[Method]:
    import flax.linen as nn

    if isinstance(value, str) and is_reference(value):
        value = load_reference(value)
    elif isinstance(value, str):
        return [lookup("victim", part) for part in (VICTIMS if value == "best" else re.split(r"\+(?!\d)", value))]
    elif isinstance(value, list | tuple) and value:
        return [one for i, part in enumerate(value) for one in _victims(f"{name}[{i}]", part)]
    if inspect.isfunction(value) or isinstance(value, functools.partial):
        needed = [p for p in inspect.signature(value).parameters.values() if p.default is p.empty and p.kind < 2]
        if len(needed) not in (0, 2):
            raise InputError(f"Victim {name!r} must be a function of (fold, config), or return a victim without any.")
        try:
            value = lp.victims.from_function(value) if needed else value()
        except Exception as error:
            raise InputError(f"{name} must return a victim when called without arguments: {error}") from error
    if isinstance(value, nn.Module) or (isinstance(value, type) and issubclass(value, nn.Module)):
        value = lp.victims.from_module(value)
    if not isinstance(value, lp.Victim):
        raise InputError(f"Victim {name!r} is a {type(value).__name__}, not a flax module, a function or an lp.Victim.")
    return [Method(name, value)]


def by_name(kind: str, wanted: Any) -> Mapping[str, Any]:
    """A name, several names or a mapping, as a mapping."""
    if isinstance(wanted, Mapping):
        return wanted
    names = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"Give each {kind} of your own a name: {kind}s={{'mine': {kind}}}.")
    return {name: name for name in names}


def attacks_by_name(wanted: Any) -> dict[str, Any]:
    """`by_name`, with the attacks of the suite in place of `suite`."""
    named: dict[str, Any] = {}
    for name, value in by_name("attack", wanted).items():
        named |= {own: own for own in SUITE} if isinstance(value, str) and value == "suite" else {name: value}
    return named


def resolve_attacks(wanted: Any) -> list[Method]:
    """Attacks from a name, several names, or a mapping from names of your own. `clean` is left out."""
    if (named := attacks_by_name(wanted)).get("clean", "clean") != "clean":
        raise InputError("The name 'clean' is kept for the rows without an attack. Choose another.")
    return [_attack(name, value) for name, value in named.items() if name != "clean"]


def resolve_victims(wanted: Any) -> dict[str, list[Method]]:
    """For each name, the victims that its defender chooses among by validation accuracy: usually one."""
    return {name: _victims(name, value) for name, value in by_name("victim", wanted).items()}


def resolve_victim(wanted: Any) -> Method:
    """One victim, from anything that `as_victim` takes."""
    found = _victims(name_of(wanted), wanted)
    if len(found) > 1:
        raise InputError(f"One victim is needed here, not the best of several: {wanted!r}.")
    return found[0]


def as_victim(victim: Any) -> "lp.Victim":
    """One victim: as it is, by its name, or from a flax module or a function.

    Args:
        victim: any of those, or "file.py:name".

    Returns:
        A victim for `tune` or `evaluate`.

    Examples:
        >>> len(lp.registry.as_victim("gcn:dropout=0.5").grid)
        16
    """
    return resolve_victim(victim).value


def as_attack(attack: Any, victim: Any = None) -> "lp.attacks.Attack":
    """An attack: as it is, or by its name. One that is made for each victim needs `victim`.

    Args:
        attack: a function, a name with any settings, or "file.py:function".
        victim: the defender, if the attack needs one.

    Returns:
        `attack(key, graph, task, budget)`, which returns a `Poison`.

    Examples:
        >>> print(lp.registry.as_attack("rnd")(key, graph, task, 6).flips)
        6
    """
    value = _attack(name_of(attack), attack).value
    if not isinstance(value, lp.attacks.Aimed):
        return value
    if victim is None:
        raise InputError(f"{attack!r} is made for a victim. Say which: lp.registry.as_attack({attack!r}, victim).")
    return value.make(as_victim(victim))
