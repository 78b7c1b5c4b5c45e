"""A deployed owner's dealings with one job: its policy, its budgets, and what it logs."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from vertree.core.crypto.agreement import Keys
from vertree.core.errors import ClusterError, RefusalError
from vertree.core.model.findings import Finding
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.model.score_drift import psi_remarks
from vertree.core.prepare.id_habits import advice
from vertree.core.protocols.jobs.check import Objection, refuse
from vertree.core.protocols.terms import Terms
from vertree.core.system.folders import require_room
from vertree.core.system.stored import Cluster
from vertree.parties.approval import TrainingFacts, require_grant
from vertree.parties.config import OwnerConfig
from vertree.parties.roles import Roles
from vertree.parties.site import (
    Admission,
    Ending,
    LabelUse,
    Matching,
    PersonLimit,
    Product,
)
from vertree.parties.state import AnswersGiven, State
from vertree.wire.cluster import cluster_for
from vertree.wire.generated.mpc_pb2 import Allowance


class Judge:
    """Refuses a job at its first objection, or in a check gathers them all."""

    def __init__(self, gathers: bool) -> None:
        self._gathers = gathers
        self.gathered: list[Objection] = []

    def hear(self, objections: Iterable[Objection]) -> None:
        """Raise the first of these as a `RefusalError`, unless they are being gathered."""
        if self._gathers:
            self.gathered += objections
        else:
            refuse(objections)


@dataclass
class DeployedAdmission(Admission):
    """Puts each step of a job to the policy, and charges the job to its budgets."""

    terms: Terms
    config: OwnerConfig
    state: State
    digest: str
    """The digest of the dataset's file, if the job is charged to that file."""
    watched: dict[Path, object]
    """The versions of the config and the data when the job began."""
    judge: Judge
    stale_at: float = math.inf
    """The `time.monotonic` from which a query's rows are old. A database tells of no change."""
    served: int = 0
    """The rows that a service has been charged for so far."""
    is_closed: bool = False
    is_charged_again: bool = False
    """Whether the job resumes a training that has used up its free resumptions."""
    heard: dict[str, Any] = field(default_factory=dict)
    """What this owner has been told so far, as fields of `TrainingFacts`."""

    @property
    def min_rows(self) -> int:
        """The policy's setting of that name."""
        return self.config.policy.min_rows

    @property
    def min_class_rows(self) -> int:
        """The policy's setting of that name."""
        return self.config.policy.min_class_rows

    @property
    def unfinished(self) -> Path:
        """They lie in the owner's own folder."""
        return self.state.unfinished

    @property
    def is_charged(self) -> bool:
        """A deployed owner's jobs always count."""
        return True

    def check_room(self) -> None:
        """Try the folder in which the part is to lie."""
        require_room(self.state.folder_of(self.terms.model, self.terms.job).parent)

    def charge_again(self) -> None:
        """Put the job to `jobs_per_dataset` now, and count it once its rows are matched."""
        self.is_charged_again = True
        self.check_budget(rows=0)

    @property
    def _is_free(self) -> bool:
        return self.terms.work.is_charged_already and not self.is_charged_again

    @contextmanager
    def using_cluster(self, terms: Terms) -> Iterator[Cluster | None]:
        """A cluster that is unfit is an objection, and so stops the job before it is charged."""
        config = self.config
        cluster = None
        with ExitStack() as stack:
            try:
                cluster = stack.enter_context(cluster_for(terms, config.cluster, config.name))
            except (RefusalError, ClusterError) as fault:
                self.judge.hear([Objection(str(fault))])
            yield cluster

    @property
    def _is_partner_in_use(self) -> bool:
        """Whether the job uses a model, of which this owner holds a partner's part."""
        return self.part is not None and self.part.label is None

    @property
    def objections(self) -> Sequence[Objection]:
        """What a check has gathered so far."""
        return self.judge.gathered

    def review(self, label_owner: str, classes: int, use: LabelUse, rows: int) -> None:
        """Take the steps in which the job would meet the policy after its admission."""
        self._check_roles(label_owner)
        if label_owner != self.config.name:
            self.check_label(classes, use)
        if rows:
            self.check_budget(rows)

    def check_approval(self) -> None:
        """Refuse answers, details or a copy that this partner's operator has not granted."""
        work = self.terms.work
        if work.used_model and work.needs_approval and self._is_partner_in_use:
            folder = self.state.folder_of(self.terms.model, work.used_model)
            try:
                require_grant(folder, self.config.policy.approval, work.opens_model)
            except RefusalError as refusal:
                self.judge.hear([Objection(str(refusal))])

    def person_limit(self) -> PersonLimit | None:
        """A partner has answers about people counted, unless its policy sets no limit."""
        answers = self.config.policy.answers_per_person
        gives_answers = self._is_partner_in_use and self.terms.work.answers_about_people
        if not gives_answers or answers == "unlimited":
            return None
        limit = PersonLimit(answers, self.state.people_key())
        self._log("disclosed", "to the coordinator, a lasting pseudonym for each ID")
        return limit

    def shows_matches(self) -> bool:
        """A partner lets the label owner see which rows matched only if its policy says so."""
        if self.config.policy.matches:
            self._log("disclosed", "to the label owner, which answered rows every partner has")
        return self.config.policy.matches

    def check_probabilities(self) -> None:
        """Refuse unless the policy allows probabilities."""
        self.judge.hear(self.config.policy.against_consent("probabilities"))

    def check_label(self, classes: int, use: LabelUse) -> None:
        """Log the number of classes when it is first heard, and put the label to the policy."""
        if "classes" not in self.heard:
            label = f"{classes:,} classes" if classes else "a number"
            self._log("label", f"{self.heard['label_owner']}'s label is {label}")
        self.heard |= {"classes": classes, "label_uses": use.settings}
        self.judge.hear(self.config.policy.against_label(classes, use))

    def note_dominance(self, rests_on_one_column: bool) -> None:
        """Keep the bit for the operator. It stays out of the log and the part."""
        self.heard["rests_on_one_column"] = rests_on_one_column

    def check_roles(self, keys: Keys) -> None:
        """Refuse if one organisation holds roles that must stay apart."""
        self._check_roles(self.terms.owners[keys.label_owner])

    def _check_roles(self, label_owner: str) -> None:
        config = self.config
        terms = self.terms
        organisations = {name: peer.organisation for name, peer in config.peers.items()}
        organisations[config.name] = config.organisation
        self.heard["label_owner"] = label_owner
        coordinator = config.coordinator.organisation
        roles = Roles(terms, config.name, label_owner, organisations, coordinator)
        self.judge.hear(roles.objections(config.policy, bool(self.source.reading.hold_out)))

    def check_budget(self, rows: int) -> None:
        """Refuse the job if a budget is spent, or if answers for `rows` more rows would pass one.

        This is called when the job is admitted, and again each time that it is counted.
        """
        self.judge.hear(self._against_budgets(rows))

    def _against_budgets(self, rows: int) -> Iterator[Objection]:
        policy = self.config.policy
        terms = self.terms
        if terms.work.trains_or_evaluates and not self._is_free:
            yield from policy.against_jobs(terms, self.state.spent_on(terms.dataset, self.digest))
        if charge := terms.work.answer_charge:
            earlier = self.state.answers_by(charge.model_job)
            thresholds = [given.threshold for given in earlier]
            yield from policy.against_threshold(charge.threshold, thresholds)
            # The same threshold on another class would be a second cut through the rows.
            classes = {given.positive for given in earlier if given.threshold is not None}
            if charge.threshold is not None and classes - {self.positive}:
                yield Objection("this model's threshold has been about another positive class")
            yield from policy.against_predicted(sum(given.rows for given in earlier), rows)

    def check_rows(self, matching: Matching) -> None:
        """Log the rows, charge the job, and hold an exact number of matches to `min_rows`."""
        policy = self.config.policy
        terms = self.terms
        common = matching.common
        self.heard |= {"rows_offered": matching.offered, "rows_matched": common}
        self._log_offer(matching.offered)
        self._log("aligned", _described(matching, policy.min_rows))
        with self.state.lock:
            self.check_budget(matching.offered)
            # A job counts even if too few rows match, since that tells something.
            if common is not None and not self._is_free:
                shows_tables = terms.work.shows_tables and common >= policy.min_rows
                jobs = terms.work.jobs_charged(len(terms.owners))
                self.state.count_job(terms.dataset, terms.job, self.digest, shows_tables, jobs)
            self._count_answers(matching.offered)
        if common is not None and not matching.is_rounded:
            self.judge.hear(policy.against_rows(terms, common))

    def allowance(self) -> Allowance:
        """The rows that the model has left, and what the policy lets a request ask for."""
        policy = self.config.policy
        charge = self.terms.work.answer_charge
        if charge is None:
            return Allowance()
        spent = sum(given.rows for given in self.state.answers_by(charge.model_job))
        return Allowance(
            rows=max(0, policy.predicted_rows - spent),
            probabilities=policy.probabilities,
            explanations=policy.explanations,
        )

    def count_served(self, rows: int) -> None:
        """Charge the rows, and end the service if its approval has been withdrawn."""
        if rows > self.served:
            with self.state.lock:
                self._count_answers(rows, again=self.served > 0)
                self.served = rows
                self.check_budget(rows=0)
        self.check_approval()

    def _count_answers(self, rows: int, again: bool = False) -> None:
        """Record that the job was offered this many rows in all, if it is one that answers."""
        if charge := self.terms.work.answer_charge:
            given = AnswersGiven(rows=rows, threshold=charge.threshold, positive=self.positive)
            self.state.count_answers(charge.model_job, self.terms.job, given, again)

    def is_stale(self) -> bool:
        """Whether the config or the dataset's file has changed, or a query's rows are old."""
        has_changed = any(version_of(path) != version for path, version in self.watched.items())
        return has_changed or time.monotonic() >= self.stale_at

    def has_new_config(self) -> bool:
        """Whether a watched file other than the dataset's has changed."""
        return any(
            version_of(path) != version
            for path, version in self.watched.items()
            if path != self.source.data
        )

    def keep_withheld(self, ids: dict[str, list[str]]) -> None:
        """Write the IDs to a file, so that the operator can tell these rows from unmatched ones."""
        path = self.state.save_withheld(self.terms.dataset, self.terms.job, ids)
        self._log("withheld", f"{path} lists those who have had a partner's answers_per_person")

    def keep(self, product: Product) -> None:
        """Stage or update a part, write a copy, a finding or predictions, or log metrics."""
        terms = self.terms
        state = self.state
        assert terms.work.product and isinstance(product, terms.work.product)
        if isinstance(product, OwnerPart) and terms.work.used_model and product.is_sealed:
            state.update(terms.model, product, terms.job)
        elif isinstance(product, OwnerPart) and terms.work.opens_model:
            self._log(terms.work.product_event, str(state.save_copy(terms.model, product)))
        elif isinstance(product, OwnerPart):
            with state.lock:
                if not self.is_closed:  # An abort may have overtaken this step.
                    state.stage(terms.model, product, None if product.label else self._facts())
        elif isinstance(product, Finding):
            state.save_finding(terms.dataset, terms.job, product, terms.work.product_event)
        elif isinstance(product, Predictions):
            path = state.save_predictions(terms.dataset, terms.job, product)
            text = f"{path}; {product.unanswered:,} rows have no prediction"
            state.log(terms.job, terms.work.product_event, "; ".join([text, *psi_remarks(product)]))
        else:
            state.log(terms.job, terms.work.product_event, json.dumps(asdict(product)))

    def close(self, ending: Ending) -> None:
        """Commit or discard any staged part, and log what a service was asked."""
        with self.state.lock:
            self.is_closed = True
            self.state.release(self.terms.job)
        if ending == "finished":
            self.state.commit(self.terms.model, self.terms.job)
        elif ending == "failed":
            self.state.discard(self.terms.model, self.terms.job)
        if self.served:
            with suppress(OSError):
                self._log_offer(self.served)

    def _facts(self) -> TrainingFacts:
        terms = self.terms
        settings = terms.work.trainings[0].model_dump(mode="json")
        return TrainingFacts(
            owners=terms.owners, dataset=terms.dataset, settings=settings, **self.heard
        )

    def _log_offer(self, rows: int) -> None:
        work = self.terms.work
        shows_scores = self.part is not None and work.shows_scores_of(self.part)
        answer = "its scores" if shows_scores else work.answer_kind
        text = f"{self.heard['label_owner']} offers {rows:,} rows"
        self._log("offered", f"{text}, for {answer} each" if work.answers_about_people else text)

    def _log(self, event: str, text: str) -> None:
        self.state.log(self.terms.job, event, text)


def _described(matching: Matching, min_rows: int) -> str:
    """The log's line on the matches. It describes the IDs unless they are known to match well."""
    if matching.common is None:
        suspects = [habit for habit in matching.ids.habits if habit.is_untidy]
    else:
        suspects = matching.ids.suspects(matching.common, min(matching.rows, matching.offered))
    ids = f"; the IDs here: {matching.ids.pattern}"
    if suspects:
        ids += f"; {advice(suspects)}"
    if matching.common is None:
        return f"{matching.rows:,} rows are handed in{ids}"
    about = "about " if matching.is_rounded else ""
    text = f"{about}{matching.common:,} of {matching.rows:,} rows are common to all owners"
    is_poor = matching.common < matching.rows / 2 or matching.common <= min_rows
    return text + ids if is_poor or suspects else text


def version_of(path: Path) -> object:
    """A value that changes when the file is edited, replaced or removed."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns
