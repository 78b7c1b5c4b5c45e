"""An owner on its own host: its operator's config and policy."""

import json
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vertree.core.crypto.agreement import Keys
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.model.storage import PART_FILE, load_part
from vertree.core.prepare.guards import Guards
from vertree.core.protocols.terms import Terms
from vertree.core.settings.toml import load
from vertree.parties.config import OwnerConfig
from vertree.parties.roles import Roles
from vertree.parties.serving.desk import Desk
from vertree.parties.site import Admission, Ending, Event, LabelUse, Matching, Product, Site
from vertree.parties.state import AnswersGiven, State
from vertree.wire.generated.mpc_pb2 import Allowance


class DeployedSite(Site):
    """Peers, policy and datasets are read anew for each job, so they change without a restart."""

    def __init__(
        self,
        path: Path,
        say: Callable[[str], None],
        write_report: Callable[[Path], Path] | None = None,
    ) -> None:
        """`path` is the config file, and `say` also gets each line of the log.

        At a label owner, `write_report` gets each new part's folder and returns the report's path.
        """
        config = load(OwnerConfig, path)
        self.config = config
        pin = Certificate.load(config.coordinator.certificate)
        super().__init__(config.name, Identity.load(config.identity), pin)
        self._path = path
        self._state = State(config.folder, say, self._report)
        self._write_report = write_report
        self.scratch = config.folder
        self.desk = Desk() if config.service else None
        self._pins(config, [config.name, *config.peers])
        self._state.open_log()

    def recover(self) -> None:
        """Log an ending for the jobs that a kill cut short."""
        with suppress(OSError):  # With a full disk it still starts, and each job says why it fails.
            self._state.end_interrupted_jobs()

    def admit(self, terms: Terms) -> Admission:
        """Let a job in if the config knows its parties and dataset, and the policy allows it."""
        state = self._state
        state.log(terms.job, "asked", terms.model_dump_json(exclude={"job"}))
        watched = {self._path: _version_of(self._path)}
        config = load(OwnerConfig, self._path)
        if Certificate.load(config.coordinator.certificate) != self.coordinator:
            raise RefusalError("its config now pins another coordinator, and it needs a restart")
        if strangers := set(terms.owners) - {self.name, *config.peers}:
            raise RefusalError(f"its config has no peer called {min(strangers)}")
        if terms.dataset not in config.datasets:
            raise RefusalError(f"its config has no dataset called {terms.dataset}")
        config.policy.check_terms(terms, [self.name, *config.peers])
        file = config.datasets[terms.dataset]
        part = None
        source = file.source()
        watched[file.data] = _version_of(file.data)
        if model_job := terms.work.used_model:
            part = state.part(terms.model, model_job, self.name)
            config.policy.check_model(terms.work, part)
        elif not source.reading.id:
            raise InputError(f"{self._path}: datasets.{terms.dataset}.id must be set for training")
        elif source.reading.label:
            fewest = config.policy.min_class_rows if terms.work.shows_tables else 1
            source = replace(source, guards=Guards(state.lot_key(), fewest))
        digest = file.digest() if terms.work.trains_or_evaluates else ""
        admission = _Admission(
            self._pins(config, terms.owners), source, part, terms, config, state, digest, watched
        )
        admission.check_budget(rows=0)
        return admission

    def log(self, job: str, event: Event, detail: str | Exception) -> None:
        """Add a line to the log. An error that vertree did not mean to raise gets its traceback."""
        if not isinstance(detail, str | VertreeError):
            detail = "".join(traceback.format_exception(detail))
        self._state.log(job, event, str(detail))

    def _report(self, job: str, folder: Path) -> None:
        """Write a label owner's report. The part is in use by now, so a failure is only logged."""
        try:
            part = load_part(folder / PART_FILE)
            if self._write_report and isinstance(part, OwnerPart) and part.label:
                self._state.log(job, "reported", str(self._write_report(folder)))
        except Exception as error:
            text = f"the model is stored, but its report is not: {error!r}"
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


@dataclass
class _Admission(Admission):
    """Puts each step of a job to the policy, and charges the job to its budgets."""

    terms: Terms
    config: OwnerConfig
    state: State
    digest: str
    """The digest of the dataset's file, if the job is charged to that file."""
    watched: dict[Path, object]
    """The versions of the config and the data when the job began."""
    served: int = 0
    """The rows that a service has been charged for so far."""
    is_closed: bool = False

    @property
    def min_rows(self) -> int:
        return self.config.policy.min_rows

    def check_probabilities(self) -> None:
        self.config.policy.check_consent("probabilities")

    def check_label_use(self, use: LabelUse) -> None:
        self.config.policy.check_label_use(use)

    def check_roles(self, keys: Keys) -> None:
        config = self.config
        terms = self.terms
        organisations = {name: peer.organisation for name, peer in config.peers.items()}
        organisations[config.name] = config.organisation
        label_owner = terms.owners[keys.label_owner]
        coordinator = config.coordinator.organisation
        roles = Roles(terms, config.name, label_owner, organisations, coordinator)
        roles.check(config.policy, holds_out=bool(self.source.reading.hold_out))

    def check_budget(self, rows: int) -> None:
        """Refuse the job if a budget is spent, or if answers for `rows` more rows would pass one.

        This is called when the job is admitted, and again each time that it is counted.
        """
        policy = self.config.policy
        terms = self.terms
        if terms.work.trains_or_evaluates:
            policy.check_jobs(terms, self.state.spent_on(terms.dataset, self.digest))
        if charge := terms.work.answer_charge:
            earlier = self.state.answers_by(charge.model_job)
            policy.check_threshold(charge.threshold, [given.threshold for given in earlier])
            # The same threshold on another class would be a second cut through the rows.
            classes = {given.positive for given in earlier if given.threshold is not None}
            if charge.threshold is not None and classes - {self.positive}:
                raise RefusalError("this model's threshold has been about another positive class")
            policy.check_predicted(sum(given.rows for given in earlier), rows)

    def check_rows(self, matching: Matching) -> None:
        policy = self.config.policy
        terms = self.terms
        text = f"{matching.common:,} of {matching.rows:,} rows are common to all owners"
        if matching.is_poor or matching.common < policy.min_rows:
            text += f"; the IDs here: {matching.id_pattern}"
        self.state.log(terms.job, "aligned", text)
        with self.state.lock:
            self.check_budget(matching.common)
            # A job counts even if too few rows match, since that number tells something.
            if terms.work.trains_or_evaluates:
                shows_tables = terms.work.shows_tables and matching.common >= policy.min_rows
                self.state.count_job(terms.dataset, terms.job, self.digest, shows_tables)
            self._count_answers(matching.common)
        policy.check_rows(terms, matching.common)

    def allowance(self) -> Allowance:
        policy = self.config.policy
        charge = self.terms.work.answer_charge
        if charge is None:
            return Allowance()
        spent = sum(given.rows for given in self.state.answers_by(charge.model_job))
        return Allowance(
            rows=max(0, policy.predicted_rows - spent),
            rows_per_id=policy.requests_per_id,
            probabilities=policy.probabilities,
            explanations=policy.explanations,
        )

    def count_served(self, rows: int) -> None:
        if rows > self.served:
            with self.state.lock:
                self._count_answers(rows, again=self.served > 0)
                self.served = rows
                self.check_budget(rows=0)

    def _count_answers(self, rows: int, again: bool = False) -> None:
        """Record that the job has answered for this many rows in all, if it is one that answers."""
        if charge := self.terms.work.answer_charge:
            given = AnswersGiven(rows=rows, threshold=charge.threshold, positive=self.positive)
            self.state.count_answers(charge.model_job, self.terms.job, given, again)

    def is_stale(self) -> bool:
        return any(_version_of(path) != version for path, version in self.watched.items())

    def keep(self, product: Product) -> None:
        terms = self.terms
        state = self.state
        assert terms.work.product and isinstance(product, terms.work.product)
        if isinstance(product, OwnerPart):
            with state.lock:
                if not self.is_closed:  # An abort may have overtaken this step.
                    state.stage(terms.model, product)
        elif isinstance(product, Predictions):
            path = state.save_predictions(terms.dataset, terms.job, product)
            text = f"{path}; {product.unanswered:,} rows have no prediction"
            state.log(terms.job, terms.work.product_event, text)
        else:
            state.log(terms.job, terms.work.product_event, json.dumps(asdict(product)))

    def close(self, ending: Ending) -> None:
        with self.state.lock:
            self.is_closed = True
            self.state.release(self.terms.job)
        if ending == "finished":
            self.state.commit(self.terms.model, self.terms.job)
        elif ending == "failed":
            self.state.discard(self.terms.model, self.terms.job)


def _version_of(path: Path) -> object:
    """A value that changes when the file is edited, replaced or removed."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns
