"""A deployed owner's folder: its log, its count of jobs, its parts and its predictions."""

import json
import shutil
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from vertree.core.errors import InputError, RefusalError, expect
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.model.storage import PART_FILE, load_part, save_part
from vertree.core.system.files import write_private

LOG_FILE = "jobs.log"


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

    def jobs_on(self, dataset: str) -> int:
        """How many jobs have reached alignment on this dataset."""
        return len(list((self._folder / "jobs" / dataset).glob("[0-9]*")))

    def count_job(self, dataset: str, job: str) -> None:
        """Record one more. A job's name works once, or reusing it would dodge the count."""
        expect(not (self._folder / "jobs" / dataset / job).exists(), "that job is over")
        write_private(self._folder / "jobs" / dataset / job, "")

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

    def _pending(self, model: str, job: str) -> Path:
        return self._folder / "models" / model / f".pending-{job}"
