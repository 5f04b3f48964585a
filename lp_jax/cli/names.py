"""`lp-jax list`."""

from typing import Annotated, Any

import typer

import lp_jax as lp
from lp_jax import catalogue
from lp_jax.cli.terminal import print_list
from lp_jax.datasets import named


def _shown(default: Any) -> str:
    if isinstance(default, tuple):
        return f"tuned over {', '.join(f'{value:g}' for value in default)}; give one to fix it"
    return "chosen by the victim" if default is None else str(default).lower()


def list_names(
    name: Annotated[str | None, typer.Argument(help="An attack, a victim or a strategy, to see its settings.")] = None,
) -> None:
    """Show the names of the datasets, attacks, victims and protocols, or the settings of one."""
    if name is not None:
        settings = {setting: _shown(default) for setting, default in catalogue.settings(name).items()}
        print(f"{name}: {catalogue.ENTRIES[name].about}")
        print_list(f"settings, as in {name}:setting=value,setting=value", settings or {"none": ""})
        return
    print_list("datasets", {"synthetic": "built in"} | {name: s.credit for name, s in named.SOURCES.items()})
    suite = {"suite": f"the leaderboard's attacks: {', '.join(catalogue.SUITE)}"}
    print_list("attacks", {name: entry.about for name, entry in catalogue.ATTACKS.items()} | suite)
    print_list("victims", {name: entry.about for name, entry in catalogue.VICTIMS.items()} | {"best": catalogue.BEST})
    print_list("strategies of re-checking", {name: entry.about for name, entry in catalogue.STRATEGIES.items()})
    print_list(
        "protocols", {name: "{} splits, {} configurations, {} folds".format(*n) for name, n in lp.PRESETS.items()}
    )
    print_list("knowledge", lp.KNOWLEDGE)
    print_list("pitfalls", lp.PITFALLS)
