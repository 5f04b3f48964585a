"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

import lp_jax as lp
from lp_jax.catalogue import STRATEGIES

DATASET = "A name from `lp-jax list`, or the path of your own graph."
ATTACK = "A name from `lp-jax list`, which may have settings (NAME:setting=value,…), or file.py:function."
BUDGET = "A share of the pool such as 10%, or a count such as 28."
Many = list[str] | None
PoolSize = Annotated[
    str | None,
    typer.Option(help="Labels that the defender holds: a count, or a share such as 20%. [default: 40 per class]"),
]
Knowledge = Annotated[
    str | None, typer.Option(help=f"What the attacker knows: {', '.join(lp.KNOWLEDGE)}. [default: true-labels]")
]
SplitKind = Annotated[
    str, typer.Option(help="random, or source for the graph's own training, validation and test nodes.")
]
Aim = Annotated[str, typer.Option(help="The test nodes to misclassify: all, class=NAME, random=N, or a file of ids.")]
Checks = Annotated[
    str | None,
    typer.Option(metavar="B", help="True labels that the defender may ask for: a count, or a share such as 10%."),
]
Strategy = Annotated[str, typer.Option(help=f"How it chooses them: {', '.join(STRATEGIES)}, or file.py:function.")]
Seed = Annotated[int, typer.Option(help="The same seed draws the same splits in every command.")]


def _flag(name: str, text: str) -> tuple[Any, bool]:
    return Annotated[bool, typer.Option(name, help=text)], False


def _words(metavar: str, text: str) -> tuple[Any, None]:
    return Annotated[Many, typer.Option(metavar=metavar, help=f"{text} May be repeated.")], None


_GRAPH_OPTIONS = {
    "label": (Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that holds the classes.")], None),
    "unlabelled": _words("WORD", "A label that means that a node has none, such as unknown."),
    "keep_class": _words("WORD", "A real class that looks like such a label."),
    "drop": _words("COLUMN", "A feature to leave out, by name or number."),
    "largest_component": _flag("--largest-component", "Keep only the largest component."),
    "binarise": _flag("--binarise", "Make every feature that is not zero 1."),
    "raw_features": _flag("--raw-features", "Keep feature values as they are, whatever their scales."),
    "own_pool": _flag("--own-pool", "The pool is the source's training and validation nodes, divided at random."),
}


def reads_a_graph(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `lp.load`. It gets those that are set as the dict `options`."""

    def run(**arguments: Any) -> None:
        options = {name: value for name in _GRAPH_OPTIONS if (value := arguments.pop(name))}
        command(**arguments, options=options)

    signature = inspect.signature(command)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "options"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in _GRAPH_OPTIONS.items()
    ]
    functools.update_wrapper(run, command, ("__name__", "__doc__"))
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
