"""One model's folder at the coordinator: a part for each training, and which of them is in use."""

from pathlib import Path

from vertree.core.errors import InputError, quoted
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.storage import PART_FILE, load_part, save_part
from vertree.core.system.files import read_bytes, write_private

_IN_USE = "in-use"


def jobs_of(folder: Path) -> list[str]:
    """The names of the model's trainings, oldest first, or an `InputError` if it has none."""
    if not (jobs := _stored_jobs(folder)):
        raise InputError(
            f"{folder.parents[1]} holds no model called {folder.name}; train one first"
        )
    return jobs


def job_in_use(folder: Path) -> str:
    """The name of the training that was put in use, or else of the latest.

    None is marked while a model has one training, or if its trainings are from 0.2.0 or before.
    """
    if (folder / _IN_USE).exists():
        return read_bytes(folder / _IN_USE).decode(errors="replace").strip()
    return jobs_of(folder)[-1]


def check_job(folder: Path, job: str) -> None:
    """Raise an `InputError` unless the model has a training of this name."""
    if job not in (jobs := jobs_of(folder)):
        raise InputError(f"model {folder.name} has no job {quoted(job)}; its latest is {jobs[-1]}")


def put_in_use(folder: Path, job: str) -> None:
    """Make this training the one that predictions, and any running service, use."""
    check_job(folder, job)
    write_private(folder / _IN_USE, job)


def add_training(folder: Path, part: CoordinatorPart, use: bool) -> None:
    """Commit a training. It goes into use if it is the model's first, or with `use`."""
    marker = folder / _IN_USE
    is_first = not _stored_jobs(folder)
    if is_first:
        marker.unlink(missing_ok=True)  # It would name a training that was deleted.
    elif not marker.exists():
        put_in_use(folder, job_in_use(folder))  # Otherwise the new one would be the latest.
    save_part(folder / part.job, part)
    if use and not is_first:
        put_in_use(folder, part.job)


def load_job(folder: Path, job: str) -> CoordinatorPart:
    """Load the coordinator's part from that training."""
    part = load_part(path := folder / job / PART_FILE)
    if not isinstance(part, CoordinatorPart):
        raise InputError(f"{path} is an owner's part, not the coordinator's")
    return part


def _stored_jobs(folder: Path) -> list[str]:
    return sorted(path.parent.name for path in folder.glob(f"*/{PART_FILE}"))
