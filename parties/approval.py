"""What a partner keeps beside its part of a model: the training's facts, and its operator's word.

Both lie in the training's own folder, so an approval never passes to another of the same name.
"""

from pathlib import Path
from shlex import quote
from typing import Any, Literal

from vertree.core.errors import RefusalError
from vertree.core.model.parts import JobId, Record
from vertree.core.model.storage import load_record
from vertree.core.settings.base import Name
from vertree.core.system.files import write_private

ApprovalMode = Literal["each", "automatic"]
Grant = Literal["nothing", "answers", "answers and a copy"]

_FACTS_FILE = "training.json"
_APPROVAL_FILE = "approval.json"


class TrainingFacts(Record):
    """What a partner's operator is shown before it approves a training."""

    format: Literal[1] = 1
    label_owner: str
    owners: tuple[str, ...]
    dataset: str
    settings: dict[str, Any]
    label_uses: tuple[str, ...]
    """The settings that the label owner's dataset adds."""
    rows_offered: int
    rows_matched: int
    """As this partner was told, which under mpc is to the nearest ten."""
    classes: int
    """0 in regression."""
    rests_on_one_column: bool
    """The coordinator's word that one column carries over 80% of what this partner adds."""


class Committed(Record):
    """A model's trainings that the coordinator has committed, oldest first."""

    model: Name
    jobs: tuple[JobId, ...]


class _Approval(Record):
    format: Literal[1] = 1
    grant: Grant


def save_facts(folder: Path, facts: TrainingFacts) -> None:
    """Write the facts into a training's folder."""
    write_private(folder / _FACTS_FILE, facts.model_dump_json())


def load_facts(folder: Path) -> TrainingFacts | None:
    """Read the facts in a training's folder. Releases up to 0.2.0 kept none."""
    path = folder / _FACTS_FILE
    return load_record(path, TrainingFacts) if path.exists() else None


def save_grant(folder: Path, grant: Grant) -> None:
    """Record what the operator grants for the training in this folder."""
    write_private(folder / _APPROVAL_FILE, _Approval(grant=grant).model_dump_json())


def is_decided(folder: Path) -> bool:
    """Say whether the operator has approved or withdrawn the training in this folder."""
    return (folder / _APPROVAL_FILE).exists()


def grant_of(folder: Path, mode: ApprovalMode) -> Grant:
    """What is granted for the training in this folder. The operator's word outranks the `mode`."""
    if is_decided(folder):
        return load_record(folder / _APPROVAL_FILE, _Approval).grant
    return "answers" if mode == "automatic" else "nothing"


def require_grant(folder: Path, mode: ApprovalMode, needs_copy: bool) -> None:
    """Raise a `RefusalError` that names the command to run, unless enough is granted."""
    grant = grant_of(folder, mode)
    command = f"vertree approve CONFIG --model {quote(folder.parent.name)} --job {folder.name}"
    if needs_copy and grant != "answers and a copy":
        raise RefusalError(
            f"its operator has not opened this training, and must run {command} --open"
        )
    if grant == "nothing":
        raise RefusalError(f"its operator has not approved this training, and must run {command}")
