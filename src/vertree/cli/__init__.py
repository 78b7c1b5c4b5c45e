"""The command line. Commands import what they need when they run, so that each starts quickly."""

import os
import signal
import sys
from typing import Annotated

import typer

import vertree
from vertree.cli import (
    approve,
    audit,
    check,  # noqa: F401 (It adds itself to the coordinator's commands.)
    coordinator,
    demo,
    deploy,
    experiment,
    export,
    hide,
    inquire,
    owner,
    predict,
    reproduce,
    show,
    split,
    train,
    unrealize,
)
from vertree.cli.output import say
from vertree.core.errors import VertreeError

_DEEPEST_TREE = 20_000

app = typer.Typer(
    help="Grow the decision tree or boosted trees of a pooled table without pooling it.",
    epilog="Example: vertree demo",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    demo.demo,
    split.split,
    inquire.match,
    inquire.profile,
    inquire.compare,
    train.run,
    train.fit,
    predict.predict,
    predict.evaluate,
    predict.serve,
    show.show,
    export.export,
    experiment.experiment,
    audit.audit,
    unrealize.unrealize,
    hide.hide,
    deploy.deploy,
    owner.identity,
    owner.owner,
    approve.approve,
):
    app.command()(command)
app.add_typer(coordinator.coordinator, name="coordinator")
app.add_typer(reproduce.reproduce, name="reproduce")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        print(f"vertree {vertree.__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    """Run a command and exit: 0 if it worked, 2 for bad input, 1 for any other failure."""
    sys.setrecursionlimit(_DEEPEST_TREE)  # JSON nests as deep as the tree.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = app(prog_name="vertree", standalone_mode=False)
        sys.stdout.flush()
    except VertreeError as error:
        say(f"error: {error}")
        status = error.status
    except typer.TyperException as error:
        say(f"error: {error.format_message()}")
        status = 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:
        say(f"error: {error}")
        status = 1
    if status == 128 + signal.SIGINT:
        say("interrupted")
        status = 1
    sys.exit(status)
