"""An owner on its own host: its operator's config, policy, folder and log."""

import json
import shutil
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.model.storage import PART_FILE, load_part, save_part
from vertree.core.protocols.disclosure import DISCLOSED_BY_STEP
from vertree.core.protocols.terms import Terms
from vertree.core.settings.base import load
from vertree.core.settings.training import JobSettings
from vertree.core.system.files import write_private
from vertree.core.tree.metrics import RegressionMetrics
from vertree.parties.config import OwnerConfig
from vertree.parties.policy import check_independence
from vertree.parties.site import DataSource, Desk, Ending, Matching

LOG_FILE = "jobs.log"


class DeployedDesk(Desk):
    """Peers, policy and datasets are read anew for each job, so they change without a restart."""

    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        self.config = config = load(OwnerConfig, path)
        pin = Certificate.load(config.coordinator.certificate)
        super().__init__(config.name, Identity.load(config.identity), pin)
        self._path, self._say, self._folder, self._lock = path, say, config.folder, threading.Lock()
        self._configs: dict[str, OwnerConfig] = {}
        self._pins(config, [config.name, *config.peers])
        if not (self._folder / LOG_FILE).exists():
            write_private(self._folder / LOG_FILE, "")

    def admit(self, terms: Terms) -> tuple[Sequence[Certificate], DataSource]:
        self._log(terms.job, "asked", terms.model_dump_json(exclude={"job"}))
        config = self._configs[terms.job] = load(OwnerConfig, self._path)
        if Certificate.load(config.coordinator.certificate) != self.coordinator:
            raise RefusalError("its config now pins another coordinator, and it needs a restart")
        if strangers := set(terms.owners) - {self.name, *config.peers}:
            raise RefusalError(f"its config has no peer called {min(strangers)}")
        if terms.dataset not in config.datasets:
            raise RefusalError(f"its config has no dataset called {terms.dataset}")
        config.policy.check_terms(terms)
        config.policy.check_jobs(terms.dataset, self._earlier_jobs(terms))
        dataset = config.datasets[terms.dataset].dataset()
        if isinstance(terms.task, JobSettings) and not dataset.reading.id:
            raise InputError(f"{self._path}: datasets.{terms.dataset}.id must be set for training")
        return self._pins(config, terms.owners), dataset

    def admit_roles(self, terms: Terms, label_owner: int) -> None:
        config = self._configs[terms.job]
        organisations = {name: peer.organisation for name, peer in config.peers.items()}
        organisations[self.name] = config.organisation
        coordinator = config.coordinator.organisation
        check_independence(terms, coordinator, organisations, terms.owners[label_owner])

    def aligned(self, terms: Terms, matching: Matching) -> None:
        policy = self._configs[terms.job].policy
        text = f"{matching.common:,} of {matching.rows:,} rows are common to all owners"
        if matching.is_poor or matching.common < policy.min_rows:
            text += f"; the IDs here: {matching.id_pattern}"
        self._log(terms.job, "aligned", text)
        with self._lock:
            policy.check_jobs(terms.dataset, self._earlier_jobs(terms))
            write_private(self._folder / "jobs" / terms.dataset / terms.job, "")
        policy.check_rows(terms, matching.common)

    def part(self, terms: Terms, model_job: str) -> OwnerPart:
        # A coordinator names only models that it has committed, even if word of that was lost.
        path = self._commit(terms.model, model_job) / PART_FILE
        if not path.exists():
            raise RefusalError(f"it holds no part of model {terms.model} from job {model_job}")
        part = load_part(path)
        if not isinstance(part, OwnerPart) or (part.job, part.owner) != (model_job, self.name):
            raise InputError(f"{path} is another job's or another party's part")
        return part

    def stage(self, terms: Terms, part: OwnerPart) -> None:
        with self._lock:
            if terms.job in self._configs:  # An abort may have overtaken this step.
                save_part(self._pending(terms.model, terms.job), part)

    def deliver(self, terms: Terms, result: Predictions | RegressionMetrics) -> None:
        if isinstance(result, RegressionMetrics):
            self._log(terms.job, "evaluated", json.dumps(asdict(result)))
            return
        path = self._folder / "predictions" / f"{terms.dataset}-{terms.job}.csv"
        write_private(path, result.csv())
        self._log(terms.job, "predicted", f"{path}; {result.unanswered:,} rows have no prediction")

    def answering(self, job: str, step: str) -> None:
        if step in DISCLOSED_BY_STEP:
            self._log(job, "disclosed", DISCLOSED_BY_STEP[step])

    def note(self, job: str, text: str) -> None:
        self._log(job, "note", text)

    def ended(self, job: str, terms: Terms | None, ending: Ending, cause: Exception | None) -> None:
        with self._lock:
            self._configs.pop(job, None)
        if terms and ending == "finished":
            self._commit(terms.model, job)
        elif terms and ending == "failed":
            shutil.rmtree(self._pending(terms.model, job), ignore_errors=True)
        if cause is None or isinstance(cause, VertreeError):
            self._log(job, ending, str(cause or "as agreed"))
        else:
            self._log(job, ending, "".join(traceback.format_exception(cause)))

    def _pins(self, config: OwnerConfig, owners: Sequence[str]) -> list[Certificate]:
        pins = [
            self.identity.certificate
            if name == self.name
            else Certificate.load(config.peers[name].certificate)
            for name in owners
        ]
        if len({pin.fingerprint for pin in (*pins, self.coordinator)}) <= len(pins):
            raise InputError(f"{self._path} pins one certificate for two parties")
        return pins

    def _earlier_jobs(self, terms: Terms) -> int:
        return len(list((self._folder / "jobs" / terms.dataset).glob("[0-9]*")))

    def _pending(self, model: str, job: str) -> Path:
        return self._folder / "models" / model / f".pending-{job}"

    def _commit(self, model: str, job: str) -> Path:
        pending = self._pending(model, job)
        with self._lock:
            if pending.exists():
                pending.rename(pending.with_name(job))
        return pending.with_name(job)

    def _log(self, job: str, event: str, text: str) -> None:
        entry = {
            "time": f"{datetime.now(UTC):%FT%TZ}",
            "job": job[:64],
            "event": event,
            "text": text,
        }
        with self._lock, (self._folder / LOG_FILE).open("a", encoding="utf-8") as log:
            log.write(json.dumps(entry) + "\n")
        self._say(f"job {entry['job']} {event}: {text}")
