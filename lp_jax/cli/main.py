"""The `lp-jax` command."""

import importlib.metadata
import sys
from typing import Annotated

import typer

from lp_jax.cli import attack, audit, certify, inspect, leaderboard, names, report, run
from lp_jax.cli.terminal import messages, say
from lp_jax.errors import InputError
from lp_jax.process import collect_rarely, keep_compiled_programs, share_gpus

app = typer.Typer(
    help="Label poisoning of graph neural networks: attacks, defences and a fair evaluation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    leaderboard.leaderboard,
    attack.attack,
    report.report,
    inspect.inspect,
    certify.certify,
    audit.audit,
):
    app.command()(command)
app.command("list")(names.list_names)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"lp-jax {importlib.metadata.version('lp-jax')}")
        raise typer.Exit


@app.callback()
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_version)] = False,
) -> None:
    collect_rarely()
    if context.invoked_subcommand in ("run", "leaderboard", "attack", "certify", "audit", "inspect"):
        share_gpus()
        keep_compiled_programs()


def main() -> None:
    """Run the command. Bad input gives one message and status 2."""
    try:
        with messages():
            app()
    except (InputError, OSError, FloatingPointError) as error:
        say(f"lp-jax: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
