"""The command with which a partner's operator grants answers from one training."""

import json
import sys
from itertools import takewhile
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vertree.cli.configs import Config, ModelName
from vertree.cli.flags import AsJson
from vertree.cli.output import print_json, print_table, say
from vertree.core.errors import InputError, quoted
from vertree.core.settings.toml import load

if TYPE_CHECKING:
    from vertree.parties.approval import Grant, TrainingFacts
    from vertree.parties.state import State

_NOT_SEALED = (
    "this model is not sealed: the label owner holds its leaves, and can edit them to ask about "
    "any one of your splits. A new training under mpc is sealed"
)
_NO_FACTS = (
    "an earlier release trained this model, and kept no record of its label owner, the rows "
    "offered, the classes, or whether it rests on one column. Guessed IDs cannot be told by their "
    "match rate either"
)
_DOMINANT = (
    "one of your columns carries over 80% of what you add, so the answers nearly copy that column"
)
_FEW_MATCHED = (
    "under a quarter of the rows offered matched, and later files are held only to that rate. So "
    "answers will show which of the IDs offered are your customers even if that few are, for up "
    "to predicted_rows = {rows:,} IDs"
)


def approve(
    config: Config,
    *,
    model: ModelName = None,
    job: Annotated[
        str | None, typer.Option("--job", metavar="JOB", help="Default: the one that awaits you.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Ask nothing.")] = False,
    dominant: Annotated[
        bool, typer.Option("--dominant", help="Accept a model that rests on one column.")
    ] = False,
    opens: Annotated[
        bool, typer.Option("--open", help="Also let the label owner read the model.")
    ] = False,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take the grant back: without --job, for all.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """As a partner, see a training's terms and grant its details and answers about people.

    Example: vertree approve lab/config.toml --model risk
    """
    from vertree.parties.approval import load_facts
    from vertree.parties.config import OwnerConfig
    from vertree.parties.state import State

    if withdraw and (opens or dominant):
        raise InputError("--withdraw goes with neither --open nor --dominant")
    settings = load(OwnerConfig, config)
    model = model or "main"
    state = State(settings.folder, say)
    jobs = _trainings(state, model, job)
    parts = [state.part(model, name, settings.name) for name in jobs]
    if all(part.label for part in parts):
        raise InputError(f"{settings.name} holds this model's label, and only partners approve")
    if withdraw:
        for name in jobs:
            _record(state, model, name, "nothing")
        if as_json:
            print_json({"model": model, "jobs": jobs, "grant": "nothing"})
        return
    job = _awaited(state, model, jobs)
    facts = load_facts(state.folder_of(model, job))
    warnings = _warnings(facts, parts[jobs.index(job)].is_sealed, settings.policy.predicted_rows)
    if not as_json:
        lines = _lines_of(facts) if facts else _lines_from_log(state.logged(job))
        print_table([["training", f"{job} of model {model}"], *lines], text_columns=2)
        sys.stdout.flush()
    for warning in warnings:
        say(f"warning: {warning}")
    if facts and facts.rests_on_one_column and not dominant:
        raise InputError("nothing is approved; to accept a model like that, add --dominant")
    grant: Grant = "answers and a copy" if opens else "answers"
    if not yes:
        _confirm(f"Grant the label owner the report's details, and {grant}?")
    _record(state, model, job, grant)
    if as_json:
        known = facts.model_dump(mode="json", exclude={"format"}) if facts else None
        print_json(
            {"model": model, "jobs": [job], "grant": grant, "facts": known, "warnings": warnings}
        )


def _trainings(state: "State", model: str, job: str | None) -> list[str]:
    """The training that was named, or else all the model's."""
    jobs = state.trainings(model)
    if not jobs:
        raise InputError(f"this owner holds no model called {quoted(model)}")
    if job is not None and job not in jobs:
        raise InputError(f"model {model} has no job {quoted(job)}; its latest is {jobs[-1]}")
    return [job] if job else jobs


def _awaited(state: "State", model: str, jobs: list[str]) -> str:
    """Name the latest training, unless several have come since the operator last decided on one."""
    from vertree.parties.approval import is_decided

    new = list(takewhile(lambda job: not is_decided(state.folder_of(model, job)), reversed(jobs)))
    if len(new) > 1:
        raise InputError(
            f"model {model} has {len(new)} new trainings; name one with --job, such as the latest, "
            f"{jobs[-1]}. The coordinator's operator sees with `jobs` which is in use"
        )
    if len(jobs) > 1:
        say(f"note: {jobs[-1]} is the latest of {len(jobs)} trainings; --job names another")
    return jobs[-1]


def _warnings(facts: "TrainingFacts | None", is_sealed: bool, predicted_rows: int) -> list[str]:
    few_matched = _FEW_MATCHED.format(rows=predicted_rows)
    applies = {
        _NO_FACTS: facts is None,
        _NOT_SEALED: not is_sealed,
        _DOMINANT: facts is not None and facts.rests_on_one_column,
        few_matched: facts is not None and facts.rows_matched < facts.rows_offered / 4,
    }
    return [warning for warning, is_so in applies.items() if is_so]


def _lines_of(facts: "TrainingFacts") -> list[list[str]]:
    settings = dict(facts.settings)
    tree = settings.pop("tree")
    about = "about " if settings["protocol"] == "mpc" else ""
    return [
        ["label owner", facts.label_owner],
        ["owners", ", ".join(facts.owners)],
        ["dataset", facts.dataset],
        ["terms", _listed(settings | dict.fromkeys(facts.label_uses, True))],
        ["trees", _listed(tree)],
        ["rows offered", f"{facts.rows_offered:,}"],
        ["rows matched", f"{about}{facts.rows_matched:,}"],
        ["classes", f"{facts.classes:,}" if facts.classes else "none: the label is a number"],
        ["rests on one column", "yes" if facts.rests_on_one_column else "no"],
    ]


def _lines_from_log(texts: dict[str, str]) -> list[list[str]]:
    absent = "not in the log"
    return [["terms", texts.get("asked", absent)], ["rows matched", texts.get("aligned", absent)]]


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} = {json.dumps(value)}" for key, value in settings.items() if value is not None
    )


def _confirm(question: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing is approved; answer yes, or pass --yes")


def _record(state: "State", model: str, job: str, grant: "Grant") -> None:
    from vertree.parties.approval import save_grant

    save_grant(state.folder_of(model, job), grant)
    event = "withdrawn" if grant == "nothing" else "approved"
    state.log(job, event, f"the operator grants {grant}")
