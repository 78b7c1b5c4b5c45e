"""An owner on its own host: its operator's config and policy."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.prepare.guards import Guards
from vertree.core.protocols.terms import Terms
from vertree.core.settings.toml import load
from vertree.parties.admission import DeployedAdmission, Judge, version_of
from vertree.parties.approval import Committed, Grant, grant_of, load_facts
from vertree.parties.config import DatasetFile, OwnerConfig
from vertree.parties.metrics import OwnerMetrics
from vertree.parties.noise import LastingNoise, check_added_noise
from vertree.parties.site import ENDINGS, Admission, DataSource, Event, Site
from vertree.parties.state import State
from vertree.wire.monitoring import monitoring


class DeployedSite(Site):
    """Peers, policy and datasets are read anew for each job, so they change without a restart."""

    def __init__(
        self,
        path: Path,
        say: Callable[[str], None],
        write_report: Callable[[Path], Path | None] | None = None,
    ) -> None:
        """`path` is the config file, and `say` also gets each line of the log.

        `write_report` gets the folder of each new part or finding, and returns any report's path.
        """
        config = load(OwnerConfig, path)
        self.config = config
        pin = Certificate.load(config.coordinator.certificate)
        super().__init__(config.name, Identity.load(config.identity), pin)
        self._path = path
        self._state = State(config.folder, say, self._report)
        self._write_report = write_report
        self.scratch = config.folder
        self._pins(config, [config.name, *config.peers])
        self._state.open_log()
        self.metrics = OwnerMetrics(self, path, config, self._state)

    @property
    def path(self) -> Path:
        """The config file."""
        return self._path

    def monitored(self) -> AbstractContextManager[None]:
        """Return a block during which any `[metrics]` are offered, and the log warns of expiry."""
        warn = partial(self._state.log, "-", "warning")
        return monitoring(self.metrics.registry, self.config.metrics, self.metrics.expiries, warn)

    def recover(self) -> None:
        """Log an ending for the jobs that a kill cut short."""
        with suppress(OSError):  # With a full disk it still starts, and each job says why it fails.
            self._state.end_interrupted_jobs()

    def admit(self, terms: Terms) -> Admission:
        """Let a job in if the config knows its parties and dataset, and the policy allows it."""
        state = self._state
        self.metrics.note_asked(terms.work.kind)
        state.log(terms.job, "asked", terms.model_dump_json(exclude={"job"}))
        watched = {self._path: version_of(self._path)}
        config = load(OwnerConfig, self._path)
        if Certificate.load(config.coordinator.certificate) != self.coordinator:
            raise RefusalError("its config now pins another coordinator, and it needs a restart")
        if strangers := set(terms.owners) - {self.name, *config.peers}:
            raise RefusalError(f"its config has no peer called {min(strangers)}")
        if terms.dataset not in config.datasets:
            raise RefusalError(f"its config has no dataset called {terms.dataset}")
        judge = Judge(gathers=terms.work.rehearsed is not None)
        terms = terms.model_copy(update={"work": terms.work.rehearsed or terms.work})
        judge.hear(config.policy.against_terms(terms, [self.name, *config.peers]))
        file = config.datasets[terms.dataset]
        part = None
        guards = Guards(noise=LastingNoise(config, state))
        source = file.source(is_charged=terms.work.trains_or_evaluates)
        if isinstance(file.data, Path):
            watched[file.data] = version_of(file.data)
        if model_job := terms.work.used_model:
            part = state.part(terms.model, model_job, self.name)
            judge.hear(config.policy.against_model(terms.work, part))
            facts = load_facts(state.folder_of(terms.model, model_job))
            if trained_on := facts and config.datasets.get(facts.dataset):
                check_added_noise(trained_on, part)
                source = _with_reasons(source, trained_on)
            if part.label and terms.work.trains_or_evaluates:
                guards = replace(guards, lot_key=state.lot_key())
        elif not source.reading.id:
            raise InputError(f"{self._path}: datasets.{terms.dataset}.id must be set for training")
        elif source.reading.label:
            fewest = max(1, config.policy.min_class_rows) if terms.work.shows_tables else 1
            guards = replace(guards, lot_key=state.lot_key(), fewest_rows=fewest)
        source = replace(source, guards=guards)
        digest = file.digest() if terms.work.trains_or_evaluates else ""
        pins = self._pins(config, terms.owners)
        admission = DeployedAdmission(
            pins, source, part, terms, config, state, digest, watched, judge
        )
        if not isinstance(file.data, Path):
            admission.stale_at = time.monotonic() + 60 * file.refresh_minutes
        admission.check_approval()
        admission.check_budget(rows=0)
        self.metrics.note_admitted(admission)
        return admission

    def grants(self, trainings: Committed) -> list[Grant | None]:
        """A part that is still pending is taken into use, now that its job is known to stand."""
        mode = load(OwnerConfig, self._path).policy.approval
        folders = [self._state.commit(trainings.model, job) for job in trainings.jobs]
        return [grant_of(folder, mode) if folder.exists() else None for folder in folders]

    def log(self, job: str, event: Event, detail: str | Exception) -> None:
        """Add a line to the log. An error that vertree did not mean to raise gets its traceback."""
        if event in ENDINGS:
            self.metrics.note_ending(job, event, detail)
        if not isinstance(detail, str | VertreeError):
            detail = "".join(traceback.format_exception(detail))
        self._state.log(job, event, str(detail))

    def _report(self, job: str, folder: Path) -> None:
        """Write a label owner's report. The job stands by now, so a failure is only logged."""
        try:
            if self._write_report and (path := self._write_report(folder)):
                self._state.log(job, "reported", str(path))
        except Exception as error:
            text = f"the result is stored, but its report is not: {error!r}"
            with suppress(OSError):
                self.log(job, "note", f"{text}; try vertree show {folder} --format html")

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


def _with_reasons(source: DataSource, trained_on: DatasetFile) -> DataSource:
    """Unless a dataset has its own `reasons`, give it those that its training's dataset has now.

    An operator can thus add, change or withdraw the names in one place, without a new training.
    """
    if "reasons" in source.reading.model_fields_set:
        return source
    return replace(source, reading=source.reading.changed(reasons=trained_on.reasons))
