"""`--set KEY=VALUE`: any setting by name, so that a plug-in's options need no flags."""

import tomllib
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from vertree.cli.flags import Given, flag_of, from_flag, pair
from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.settings.training import TreeSettings

Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Any setting, or a plug-in's option. May be repeated."
    ),
]


def assigned(texts: list[str] | None, flagged: Given) -> Given:
    """Return the settings that `--set` gives. None of them may also be among those `flagged`."""
    settings = {}
    for text in texts or ():
        key, value = map(str.strip, pair(text, "--set", "KEY=VALUE"))
        if key in flagged:
            raise InputError(f"{key} is given twice: by --set and by {flag_of(key)}")
        settings[key] = _value(key, value)
    return settings


def take_attack_options(settings: Given) -> dict[str, Given]:
    """Remove each `ATTACK.KEY` from `settings`, and return their values by attack and key."""
    options: dict[str, Given] = {}
    for name in [name for name in settings if "." in name]:
        attack, _, key = name.rpartition(".")
        options.setdefault(attack, {})[key] = settings.pop(name)
    return options


def job_and_tree(settings: Given, job: Given, tree: Given) -> tuple[Given, Given]:
    """Return copies of `job` and `tree`, with each of `settings` added where it belongs."""
    job = dict(job)
    tree = dict(tree)
    for key, value in settings.items():
        # The shared settings come first, because looking for an option imports every plug-in.
        if key in TreeSettings.model_fields:
            tree[key] = value
        elif key in JobSettings.model_fields and key != "tree":
            job[key] = value
        elif TreeSettings.takers_of(key):
            tree[key] = value
        elif JobSettings.takers_of(key):
            job[key] = value
        else:
            known = [*TreeSettings.known_keys(), *JobSettings.known_keys()]
            known.remove("tree")
            raise InputError(f"--set: unknown key {quoted(key)}; {suggestion(key, known)}")
    return job, tree


def refuse(keys: Iterable[str], command: str) -> None:
    """Raise `InputError` if there are any `keys`: settings that this command would ignore."""
    if unused := sorted(keys):
        raise InputError(f"--set: {unused[0]} does not apply to {command}")


def _value(key: str, text: str) -> Any:
    """Parse a setting's value as TOML, except that a word needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return from_flag(key, text) if key in TreeSettings.model_fields else text
