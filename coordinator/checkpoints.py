"""The coordinator's checkpoints: a folder for each training that has not ended.

A folder holds `job.json`, and a file for each few rounds of each model. Every file is written once
and whole, so a kill at any point leaves a checkpoint that can be resumed.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.parts import JobId, Record, new_job_id
from vertree.core.model.storage import load_record
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.mpc.checkpoints import SavedRounds
from vertree.core.protocols.resuming import Facts, require_same_terms
from vertree.core.settings.base import parse
from vertree.core.system.files import write_private
from vertree.core.system.folders import locked, require_room, writing

_JOB_FILE = "job.json"
_OFFER = "to carry on, run the same command with --resume"


class _FirstJob(Record):
    """What a job that resumes a training is held to."""

    format: Literal[1] = 1
    job: JobId
    terms: Facts
    fingerprints: dict[str, str]
    """By owner, a keyed hash of its inputs. Only that owner has the key."""


class Checkpoint:
    """One training's folder."""

    def __init__(self, folder: Path, models: Path | None = None) -> None:
        """`models` is where a deployed coordinator is to store the model."""
        self.folder = folder
        self._models = models

    @property
    def first_job(self) -> _FirstJob | None:
        """The job that began the training, unless that has not matched its rows or is over."""
        path = self.folder / _JOB_FILE
        return load_record(path, _FirstJob) if path.exists() else None

    @property
    def has_rounds(self) -> bool:
        """Whether it can be resumed, and any round has been saved."""
        return (self.folder / _JOB_FILE).exists() and any(self.folder.glob("rounds/*.json"))

    def check_fingerprints(self, fingerprints: Mapping[str, bytes]) -> None:
        """Raise a `RefusalError` if an owner's is not the one that it gave in the first job."""
        if first := self.first_job:
            for owner, fingerprint in fingerprints.items():
                if fingerprint.hex() != first.fingerprints.get(owner):
                    raise RefusalError(
                        f"cannot resume: {owner}'s data, settings or keys are not those with which "
                        "the job began"
                    )

    def begin(self, job: str, terms: Facts, fingerprints: Mapping[str, bytes]) -> None:
        """Make the training one that can be resumed, if this is its first job."""
        if self.first_job is None:
            written = {owner: fingerprint.hex() for owner, fingerprint in fingerprints.items()}
            self._write(
                self.folder / _JOB_FILE, _FirstJob(job=job, terms=terms, fingerprints=written)
            )

    def saved(self, model: str) -> Sequence[SavedRounds]:
        """Return what earlier jobs saved of this model, in order and from its first round."""
        found = []
        start = 0
        while (path := self._path_of(model, start)).exists():
            found.append(saved := load_record(path, SavedRounds))
            if (
                not start
                == saved.span.start
                == saved.span.stop - len(saved.rounds)
                < saved.span.stop
            ):
                raise InputError(f"{path} is damaged; remove it to repeat its rounds")
            start = saved.span.stop
        return found

    def add(self, model: str, rounds: SavedRounds) -> None:
        """Store the model's next rounds."""
        self._write(self._path_of(model, rounds.span.start), rounds)

    def spend(self, part_bytes: int) -> None:
        """Before a deployed job's verdict: check that the part has room, and end the training.

        A local job's one user gets the verdict with the saved result, and can resume until then.
        """
        if self._models:
            require_room(self._models, part_bytes, VertreeError)
            (self.folder / _JOB_FILE).unlink()

    def _path_of(self, model: str, start: int) -> Path:
        return self.folder / "rounds" / f"{model}-from-{start}.json"

    def _write(self, path: Path, record: Record) -> None:
        with writing(path, VertreeError):
            write_private(path, record.model_dump_json())


def training_with(checkpoint: Checkpoint | None, settings: JobSettings) -> Training:
    """Return the work that begins or resumes the `checkpoint`, or that keeps none."""
    first = checkpoint.first_job if checkpoint else None
    resumes = first.job if first else None
    fields = {"settings": settings, "keeps_checkpoint": checkpoint is not None, "resumes": resumes}
    return parse(Training, fields)


def interrupted_in(shelf: Path) -> list[Checkpoint]:
    """List the checkpoints in this folder whose jobs are not running, latest first."""
    found = []
    for path in sorted(shelf.glob("[0-9]*"), reverse=True):
        with suppress(OSError), locked(path, wait=False):
            found.append(Checkpoint(path))
    return found


def to_resume(shelf: Path, terms: Facts) -> Path | None:
    """Return the folder of the latest interrupted training with these terms.

    Return None if none was interrupted, and raise a `RefusalError` if all have other terms.
    """
    firsts = {at.folder: first for at in interrupted_in(shelf) if (first := at.first_job)}
    for folder, first in firsts.items():
        if first.terms == terms:
            return folder
    for first in firsts.values():
        require_same_terms(first.terms, terms)
    return None


def remove_superseded(shelf: Path, terms: Facts) -> None:
    """After a training with these terms, remove the checkpoints that would only repeat it."""
    for checkpoint in interrupted_in(shelf):
        with suppress(InputError):  # A damaged checkpoint is no reason to fail the new model.
            if (first := checkpoint.first_job) is None or first.terms == terms:
                remove(checkpoint)


@contextmanager
def holding(shelf: Path, resumed: Path | None, models: Path | None = None) -> Iterator[Checkpoint]:
    """Yield the `resumed` checkpoint or a new one, which is removed when the block succeeds.

    After a failure it stays if it is of any use, and the failure's message then offers it.
    """
    checkpoint = Checkpoint(resumed or shelf / new_job_id(), models)
    with ExitStack() as stack:
        with writing(shelf):
            for folder in (shelf, checkpoint.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(locked(checkpoint.folder))
        try:
            yield checkpoint
        except BaseException as error:
            is_bad_input = isinstance(error, InputError)
            is_worthless = is_bad_input and not (resumed or checkpoint.has_rounds)
            if is_worthless or not (checkpoint.folder / _JOB_FILE).exists():
                remove(checkpoint)
            elif isinstance(error, VertreeError | OSError) and not is_bad_input:
                raise VertreeError(f"{error}; {_OFFER}") from error
            elif not is_bad_input:
                error.add_note(_OFFER)
            raise
        remove(checkpoint)


def remove(checkpoint: Checkpoint) -> None:
    """Remove a training's folder, and its shelf if that is then empty."""
    with suppress(OSError):
        (checkpoint.folder / _JOB_FILE).unlink(missing_ok=True)  # So that no part of it is resumed.
        shutil.rmtree(checkpoint.folder)
        checkpoint.folder.parent.rmdir()
