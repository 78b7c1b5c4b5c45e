"""A deployed owner's folder: its log, its spent budgets, its parts and its predictions."""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from vertree.core.crypto.encoding import encode
from vertree.core.crypto.secret import SECRET_BYTES, Secret
from vertree.core.errors import InputError, RefusalError, expect
from vertree.core.model.findings import FINDING_FILE, Finding
from vertree.core.model.parts import OwnerPart, Record
from vertree.core.model.predictions import Predictions
from vertree.core.model.storage import PART_FILE, load_part, load_record, save_part
from vertree.core.prepare.alphabets import Alphabet
from vertree.core.system.files import read_bytes, write_private
from vertree.core.tables.spelling import category_key
from vertree.core.tables.write import csv_text
from vertree.parties.approval import TrainingFacts, save_facts
from vertree.parties.site import Ending

LOG_FILE = "jobs.log"
NOISE_KEY = "noise.key"
ALPHABETS = "noise"
"""The folder with a file for each column that has had noise, and for each ε of it."""
_PENDING = ".pending-"


@dataclass(frozen=True)
class Spent:
    """The trainings and evaluations that have reached alignment on one file."""

    jobs: int
    table_jobs: int


class AnswersGiven(Record):
    """How many rows one job was offered, with which threshold, and about which class."""

    format: Literal[1] = 1
    rows: int
    threshold: float | None
    positive: str | None = None


class State:
    """The files in an owner's folder. Several jobs may use one `State` at once."""

    def __init__(
        self,
        folder: Path,
        say: Callable[[str], None],
        on_commit: Callable[[str, Path], None] = lambda job, folder: None,
    ) -> None:
        """`say` also gets each line of the log, and `on_commit` each product's job and folder."""
        self._folder = folder
        self.unfinished = folder / "unfinished"
        """The folder for the records of trainings that may be resumed."""
        self._say = say
        self._on_commit = on_commit
        self.lock = threading.RLock()
        self._staged: set[str] = set()
        """The running jobs that have a pending part."""

    def open_log(self) -> None:
        """Make the folder and the log, so that a folder that cannot be written shows at start."""
        if not (self._folder / LOG_FILE).exists():
            write_private(self._folder / LOG_FILE, "")

    def log(self, job: str, event: str, text: str) -> None:
        """Add a whole line of JSON, or raise `OSError` and add nothing. `say` gets it anyway."""
        now = f"{datetime.now(UTC):%FT%TZ}"
        entry = {"time": now, "job": job[:64], "event": event, "text": text}
        path = self._folder / LOG_FILE
        said = f"job {entry['job']} {event}: {text}"
        try:
            with self.lock:
                _append_whole(path, json.dumps(entry) + "\n")
        except OSError as error:
            said += f" (cannot write to {path}: {error.strerror})"
            raise
        finally:
            self._say(said)

    def end_interrupted_jobs(self) -> None:
        """Mend the log after a kill: drop a torn last line, and give each open job an ending."""
        unended: dict[str, None] = {}
        with self.lock, (self._folder / LOG_FILE).open("r+b") as log:
            for line in log:
                if not line.endswith(b"\n"):
                    log.truncate(log.tell() - len(line))
                    break
                with suppress(ValueError, KeyError, TypeError):  # An operator may have edited it.
                    entry = json.loads(line)
                    if entry["event"] == "asked":
                        unended[entry["job"]] = None
                    elif entry["event"] in get_args(Ending):
                        del unended[entry["job"]]
        for job in unended:
            self.log(job, "abandoned", "this owner was killed, or could not log the job's ending")

    def spent_on(self, dataset: str, digest: str) -> Spent:
        """Count the jobs on the dataset of this name, and on any whose file had this `digest`."""
        marks = {path: read_bytes(path).split() for path in self._folder.glob("jobs/*/[0-9]*")}
        counted = [
            words
            for path, words in marks.items()
            if path.parent.name == dataset or digest.encode() in words
        ]
        return Spent(len(counted), sum(b"tables" in words for words in counted))

    def count_job(
        self, dataset: str, job: str, digest: str, shows_tables: bool, times: int = 1
    ) -> None:
        """Record a job that gives figures, which counts so many `times`."""
        text = f"{digest} tables" if shows_tables else digest
        for name in (job, *(f"{job}.{number}" for number in range(2, times + 1))):
            self._mark(self._folder / "jobs" / dataset / name, text)

    def answers_by(self, model_job: str) -> list[AnswersGiven]:
        """A record for each job in which that training's model has answered, oldest first."""
        paths = sorted((self._folder / "batches" / model_job).glob("[0-9]*"))
        return [load_record(path, AnswersGiven) for path in paths]

    def count_answers(self, model_job: str, job: str, given: AnswersGiven, again: bool) -> None:
        """Record a job's answers. With `again`, replace a running service's earlier record."""
        write = write_private if again else self._mark
        write(self._folder / "batches" / model_job / job, given.model_dump_json())

    def lot_key(self) -> Secret:
        """The secret that the label owner mixes into the lots that hold rows out.

        It is made once and stored, so that every job holds out the same rows.
        """
        return self._lasting_key("lots.key", "draw new lots")

    def people_key(self) -> Secret:
        """The secret behind a partner's pseudonyms, by which the coordinator counts answers."""
        return self._lasting_key("people.key", "count every person's answers afresh")

    def noise_key(self) -> Secret:
        """The secret from which each person's noisy values follow."""
        return self._lasting_key(NOISE_KEY, "draw new noise, which spends every ε once more")

    def lasting_alphabet(self, proposed: Alphabet) -> Alphabet:
        """Return the stored alphabet of this one's column and ε, or else store and return this one.

        One without any value is not stored, so a column that starts blank need not stay so.
        """
        subject = encode(category_key(proposed.column), proposed.epsilon.hex(), proposed.is_label)
        path = self._folder / ALPHABETS / f"{hashlib.sha256(subject).hexdigest()[:16]}.json"
        with self.lock:
            if path.exists():
                return load_record(path, Alphabet)
            if proposed.filled:
                write_private(path, proposed.model_dump_json())
        return proposed

    def stage(self, model: str, part: OwnerPart, facts: TrainingFacts | None = None) -> None:
        """Store a part as pending, at a partner with the `facts` for its operator to approve."""
        self._staged.add(part.job)
        if facts:
            save_facts(self._pending(model, part.job), facts)
        save_part(self._pending(model, part.job), part)

    def release(self, job: str) -> None:
        """Note that a job has ended, so that a later model may supersede its pending part."""
        self._staged.discard(job)

    def commit(self, model: str, job: str) -> Path:
        """Take a pending part into use, if there is one. Returns the job's folder.

        A coordinator names only its latest model, so earlier jobs' pending parts are removed.
        """
        pending = self._pending(model, job)
        with self.lock:
            if is_new := pending.exists():
                pending.rename(pending.with_name(job))
                for other in list(pending.parent.glob(f"{_PENDING}*")):
                    other_job = other.name.removeprefix(_PENDING)
                    if other_job < job and other_job not in self._staged:
                        self.discard(model, other_job)
        if is_new:
            self._on_commit(job, pending.with_name(job))
        return pending.with_name(job)

    def update(self, model: str, part: OwnerPart, job: str) -> None:
        """Write over a part that is in use, to which this later job has added."""
        folder = self.folder_of(model, part.job)
        save_part(folder, part)
        self._on_commit(job, folder)

    def discard(self, model: str, job: str) -> None:
        """Remove a pending part, if there is one."""
        shutil.rmtree(self._pending(model, job), ignore_errors=True)

    def folder_of(self, model: str, job: str) -> Path:
        """The folder that holds this owner's part from that training, once it is in use."""
        return self._folder / "models" / model / job

    def trainings(self, model: str) -> list[str]:
        """The names of the model's trainings whose parts are in use, oldest first."""
        parts = (self._folder / "models" / model).glob(f"[0-9]*/{PART_FILE}")
        return sorted(path.parent.name for path in parts)

    def logged(self, job: str) -> dict[str, str]:
        """The text that the log has for each of a job's events."""
        texts = {}
        with suppress(FileNotFoundError), (self._folder / LOG_FILE).open("rb") as log:
            for line in log:
                with suppress(ValueError, KeyError, TypeError):  # An operator may have edited it.
                    if (entry := json.loads(line))["job"] == job:
                        texts[entry["event"]] = entry["text"]
        return texts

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
        """Write a job's predictions as CSV, and return the new file's path."""
        path = self._folder / "predictions" / f"{dataset}-{job}.csv"
        write_private(path, predictions.csv())
        return path

    def save_finding(self, dataset: str, job: str, finding: Finding, event: str) -> None:
        """Write what a job found as JSON, in a folder of its own, and log that under `event`."""
        folder = self._folder / "findings" / f"{dataset}-{job}"
        write_private(folder / FINDING_FILE, finding.model_dump_json())
        self.log(job, event, str(folder / FINDING_FILE))
        self._on_commit(job, folder)

    def save_copy(self, model: str, copy: OwnerPart) -> Path:
        """Store an opened model's copy where no job looks for a part, and return its folder."""
        folder = self._folder / "readable" / model / copy.job
        save_part(folder, copy)
        return folder

    def save_withheld(self, dataset: str, job: str, ids: dict[str, list[str]]) -> Path:
        """Write the ID columns of the rows that a job withheld as CSV, and return the path."""
        path = self._folder / "withheld" / f"{dataset}-{job}.csv"
        write_private(path, csv_text(list(ids), zip(*ids.values(), strict=True)))
        return path

    def _lasting_key(self, name: str, effect_of_removal: str) -> Secret:
        path = self._folder / name
        with self.lock:
            if not path.exists():
                write_private(path, Secret.fresh().reveal())
            if len(material := read_bytes(path)) != SECRET_BYTES:
                raise InputError(
                    f"{path} is damaged; restore it, or remove it to {effect_of_removal}"
                )
        return Secret(material)

    def _mark(self, path: Path, text: str) -> None:
        """Write a job's record, which must be new: a reused job name would dodge the count."""
        expect(not path.exists(), "that job is over")
        write_private(path, text)

    def _pending(self, model: str, job: str) -> Path:
        return self.folder_of(model, f"{_PENDING}{job}")


def _append_whole(path: Path, line: str) -> None:
    path.touch(mode=0o600)
    size = path.stat().st_size
    try:
        with path.open("a", encoding="utf-8") as log:
            log.write(line)
    except OSError:
        os.truncate(path, size)  # A full disk takes the start of a line.
        raise
