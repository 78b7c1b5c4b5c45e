"""The config of a party on its own host: its flags, its reading, and its warnings of expiry."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.output import say
from vertree.core.settings.toml import load

if TYPE_CHECKING:
    from vertree.coordinator.deployed import CoordinatorConfig

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="This party's TOML file.")]
DatasetName = Annotated[
    str | None, typer.Option(metavar="NAME", help="As the owners call it. Default: training.")
]
ModelName = Annotated[str | None, typer.Option(metavar="NAME", help="Default: main.")]
WAITING = "waiting for the owners"


def coordinator_config(path: Path, dataset: str | None, model: str | None) -> "CoordinatorConfig":
    """Read the coordinator's config with any names that flags give, and warn of expiry."""
    from vertree.core.crypto.expiry import expiry_warnings

    config = named_config(path, dataset, model)
    warn(*expiry_warnings(config.expiries()))
    return config


def warn(*warnings: str) -> None:
    """Print each warning to standard error."""
    for warning in warnings:
        say(f"warning: {warning}")


def named_config(path: Path, dataset: str | None, model: str | None) -> "CoordinatorConfig":
    """Read the coordinator's config, with any names that flags give."""
    from vertree.coordinator.deployed import CoordinatorConfig

    names = {key: name for key, name in (("dataset", dataset), ("model", model)) if name}
    return load(CoordinatorConfig, path).changed(**names)
