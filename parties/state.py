"""A deployed owner's folder: its log, its spent budgets, its parts and its predictions."""

import json
import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from vertree.core.crypto.secret import SECRET_BYTES, Secret
from vertree.core.errors import InputError, RefusalError, expect
from vertree.core.model.parts import OwnerPart, Record
from vertree.core.model.predictions import Predictions
from vertree.core.model.storage import PART_FILE, load_part, load_record, save_part
from vertree.core.system.files import read_bytes, write_private

LOG_FILE = "jobs.log"


@dataclass(frozen=True)
class Spent:
    """The trainings and evaluations that have reached alignment on one file."""

    jobs: int
    table_jobs: int


class Batch(Record):
    """One job's predictions."""

    format: Literal[1] = 1
    rows: int
    threshold: float | None


class State:
    """Several jobs may use it at once."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        """`say` also gets each line of the log."""
        self._folder, self._say = folder, say
        self.lock = threading.RLock()

    def open_log(self) -> None:
        """Make the folder and the log, so that a folder that cannot be written shows at start."""
        if not (self._folder / LOG_FILE).exists():
            write_private(self._folder / LOG_FILE, "")

    def log(self, job: str, event: str, text: str) -> None:
        """Add a line of JSON."""
        now = f"{datetime.now(UTC):%FT%TZ}"
        entry = {"time": now, "job": job[:64], "event": event, "text": text}
        with self.lock, (self._folder / LOG_FILE).open("a", encoding="utf-8") as log:
            log.write(json.dumps(entry) + "\n")
        self._say(f"job {entry['job']} {event}: {text}")

    def spent_on(self, dataset: str, digest: str) -> Spent:
        """By the dataset of this name, and by any other whose file had this `digest`."""
        marks = {path: read_bytes(path).split() for path in self._folder.glob("jobs/*/[0-9]*")}
        own = [
            words
            for path, words in marks.items()
            if path.parent.name == dataset or digest.encode() in words
        ]
        return Spent(len(own), sum(b"tables" in words for words in own))

    def count_job(self, dataset: str, job: str, digest: str, shows_tables: bool) -> None:
        """Record one more training or evaluation."""
        self._mark(self._folder / "jobs" / dataset / job, digest + " tables" * shows_tables)

    def predictions_by(self, model_job: str) -> list[Batch]:
        """Those that one trained model has made, oldest first."""
        paths = sorted((self._folder / "batches" / model_job).glob("[0-9]*"))
        return [load_record(path, Batch) for path in paths]

    def count_batch(self, model_job: str, job: str, batch: Batch) -> None:
        """Record one more prediction."""
        self._mark(self._folder / "batches" / model_job / job, batch.model_dump_json())

    def lot_key(self) -> Secret:
        """What the label owner mixes into the lots. It lasts, so jobs hold out the same rows."""
        path = self._folder / "lots.key"
        with self.lock:
            if not path.exists():
                write_private(path, Secret.fresh().reveal())
            if len(material := read_bytes(path)) != SECRET_BYTES:
                raise InputError(f"{path} is damaged; restore it, or remove it to draw new lots")
        return Secret(material)

    def stage(self, model: str, part: OwnerPart) -> None:
        """Store a part as pending."""
        save_part(self._pending(model, part.job), part)

    def commit(self, model: str, job: str) -> Path:
        """Take a pending part into use, if there is one. Returns the job's folder."""
        pending = self._pending(model, job)
        with self.lock:
            if pending.exists():
                pending.rename(pending.with_name(job))
        return pending.with_name(job)

    def discard(self, model: str, job: str) -> None:
        """Remove a pending part, if there is one."""
        shutil.rmtree(self._pending(model, job), ignore_errors=True)

    def part(self, model: str, job: str, owner: str) -> OwnerPart:
        """This owner's part of the model that a job trained."""
        # A coordinator names only models that it has committed, even if word of that was lost.
        path = self.commit(model, job) / PART_FILE
        if not path.exists():
            raise RefusalError(f"it holds no part of model {model} from job {job}")
        part = load_part(path)
        if not isinstance(part, OwnerPart) or (part.job, part.owner) != (job, owner):
            raise InputError(f"{path} is another job's or another party's part")
        return part

    def save_predictions(self, dataset: str, job: str, predictions: Predictions) -> Path:
        """Returns the new file."""
        path = self._folder / "predictions" / f"{dataset}-{job}.csv"
        write_private(path, predictions.csv())
        return path

    def _mark(self, path: Path, text: str) -> None:
        """A job's name works once, or reusing it would dodge the count."""
        expect(not path.exists(), "that job is over")
        write_private(path, text)

    def _pending(self, model: str, job: str) -> Path:
        return self._folder / "models" / model / f".pending-{job}"
