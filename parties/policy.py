"""What an owner agrees to take part in. Each objection says what would have been accepted.

A policy is an owner's only defence, so a setting that it neither bounds nor lists must be at its
default. That holds for settings that seem harmless too: a job that is repeated with any setting
changed grows another model on the same rows, and so shows more about them.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from vertree.core.errors import quoted, suggestion
from vertree.core.model.findings import Value
from vertree.core.model.parts import OwnerPart
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.check import Objection, policy_line
from vertree.core.protocols.jobs.work import Consent, Work
from vertree.core.protocols.protocol import PROTOCOLS, ProtocolName
from vertree.core.protocols.terms import Terms
from vertree.core.settings.base import Name, Settings
from vertree.core.settings.training import TreeSettings
from vertree.core.tree.boost import BoostOptions
from vertree.parties.approval import ApprovalMode
from vertree.parties.site import LabelUse
from vertree.parties.state import Spent

_BOUNDED = {"max_depth", "max_bins", "target_bins", "min_leaf", "trees"}
_LISTED = {"seed": "seeds", "test_fraction": "test_fractions", "folds": "folds"}
_CHECKED_APART = {*_BOUNDED, *_LISTED, "protocol", "tree", "task"}
_ALLOWED_BY: dict[Consent, str] = {
    "values": "regression values",
    "serving": "service",
    "explanations": "explanations",
    "probabilities": "probabilities",
}


class Policy(Settings):
    """The `[policy]` table of an owner's config. Each rule yields its objections to a job."""

    protocols: tuple[ProtocolName, ...] = Field(default=("mpc",), min_length=1)
    max_depth: int = Field(default=6, ge=0, description="0 allows trees of any depth.")
    max_bins: int = Field(default=32, ge=0, description="0 allows a bin for every value.")
    target_bins: int = Field(default=32, ge=0, description="0 allows the target as it is.")
    trees: int = Field(default=50, ge=1, description="The most rounds of boosting.")
    min_leaf: int = Field(default=5, ge=1)
    # Listed rather than bounded, since two jobs that differ by a few rows expose those rows.
    seeds: tuple[int, ...] = Field(default=(0,), min_length=1)
    test_fractions: tuple[float, ...] = Field(default=(0.0, 0.25), min_length=1)
    folds: tuple[int, ...] = Field(default=(0,), min_length=1)
    allow: dict[str, tuple[Value, ...]] = Field(
        default={}, description="For any other setting, the values allowed besides its default."
    )

    groups: tuple[tuple[Name, ...], ...] = Field(
        default=(), description="Groups of owners that may train without this one's other peers."
    )
    evaluators: tuple[Name, ...] = Field(
        default=(), description="mpc: the other owners that may compute on this one's table."
    )
    coordinating_owners: tuple[Name, ...] = Field(
        default=(), description="The owners whose organisation may also coordinate a training."
    )

    min_rows: int = Field(
        default=100, ge=1, description="The fewest common rows to train or evaluate on."
    )
    min_class_rows: int = Field(
        default=5,
        ge=0,
        lt=2**63,
        description="The fewest rows of each class, and where tables are shown of each target bin.",
    )
    max_classes: int = Field(
        default=10, ge=2, description="As a partner: the most classes that a label may have."
    )
    jobs_per_dataset: int = Field(
        default=20, ge=1, description="The most jobs on one file that give figures."
    )
    table_jobs: int = Field(
        default=3, ge=0, description="The most trainings on one file that show tables."
    )
    predicted_rows: int = Field(
        default=1_000_000, ge=0, description="The most rows that one trained model is offered."
    )
    approval: ApprovalMode = Field(
        default="each", description="As a partner: whether each training needs vertree approve."
    )
    answers_per_person: Annotated[int, Field(ge=1, lt=2**32)] | Literal["unlimited"] = Field(
        default=12, description="As a partner: the most answers about one person in 365 days."
    )

    probabilities: bool = Field(
        default=False, description="Allow probabilities, which show each row's leaf."
    )
    values: bool = Field(
        default=False, description="Allow a regression's values, which show each row's leaf."
    )
    explanations: bool = Field(
        default=False, description="Allow explanations, which show each row's leaf."
    )
    serving: bool = Field(default=False, description="Allow scoring on request.")
    matches: bool = Field(
        default=False, description="As a partner: let a left join's answers say which rows matched."
    )
    without: tuple[Name, ...] = Field(
        default=(), description="As a partner: the other partners that a model may do without."
    )
    segments: tuple[str, ...] = Field(
        default=(), description="As the label owner: the columns that an evaluation may go by."
    )
    thresholds: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(
        default=(), description="Thresholds allowed besides the first that a model predicts with."
    )

    @model_validator(mode="before")
    @classmethod
    def _name_replaced_key(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and "requests_per_id" in values:
            raise ValueError(
                "answers_per_person has replaced requests_per_id, and counts over 365 days; remove "
                "that line to allow 12, or set the new one"
            )
        return values

    @field_validator("answers_per_person", mode="wrap")
    @classmethod
    def _name_both_forms(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError('should be a whole number from 1, or "unlimited"') from None

    @field_validator("allow")
    @classmethod
    def _check_keys(cls, allow: dict[str, Any]) -> dict[str, Any]:
        every = {*JobSettings.known_keys(), *TreeSettings.known_keys(), *asdict(LabelUse())}
        for key in allow.keys() - (known := every - _CHECKED_APART):
            if key in _BOUNDED or key in _LISTED:
                raise ValueError(f"{key} is set by the policy's own {_LISTED.get(key, key)}")
            raise ValueError(f"unknown setting {quoted(key)}; {suggestion(key, sorted(known))}")
        return allow

    @classmethod
    def for_job(cls, job: JobSettings, use: LabelUse) -> "Policy":
        """The policy that allows this training and the use of its model, and little else."""
        job = job.spelled_out()
        tree = job.tree
        defaults = _defaults_for(job)
        asked = _other_settings(job) | dict.fromkeys(use.settings, True)
        allow: dict[str, tuple[Value, ...]] = {
            key: (value,) for key, value in asked.items() if value not in defaults.get(key, ())
        }
        return cls(
            protocols=(job.protocol,),
            max_depth=tree.max_depth,
            max_bins=tree.max_bins,
            target_bins=tree.target_bins or 0,
            trees=BoostOptions.of(tree).trees,
            min_leaf=tree.min_leaf,
            seeds=(job.seed,),
            test_fractions=(job.test_fraction,),
            folds=(job.folds,),
            allow=allow,
            probabilities=tree.is_boosting and PROTOCOLS[job.protocol].shows_tables,
        )

    def as_toml(self) -> str:
        """Return the whole table, with each setting on one line as an objection would give it."""
        settings = self.model_dump(mode="json")
        settings |= {f"allow.{key}": values for key, values in settings.pop("allow").items()}
        lines = (policy_line(key, value) for key, value in settings.items())
        return "\n".join(["[policy]", *lines, ""])

    def against_terms(self, terms: Terms, everyone: Collection[str]) -> Iterator[Objection]:
        """Object to all that the terms alone show, before the owner reads its file.

        `everyone` names this owner and all its peers.
        """
        for settings in terms.work.trainings:
            yield from self._against_group(terms.owners, everyone)
            yield from self._against_bounds(settings)
            defaults = _defaults_for(settings)
            for key, value in _other_settings(settings).items():
                yield from self._against_unlisted(key, value, defaults[key])
        for consent in terms.work.consents:
            yield from self.against_consent(consent)

    def against_label(self, classes: int, use: LabelUse) -> Iterator[Objection]:
        """Object to too many classes, and to weights or a choice of held-out rows unless allowed.

        With any of these, the label owner could single a person out.
        """
        if classes > self.max_classes:
            reason = f"its policy allows {self.max_classes} classes"
            yield Objection.needing("max_classes", classes, reason)
        for key in use.settings:
            yield from self._against_unlisted(key, True, (False,))

    def against_consent(self, consent: Consent) -> Iterator[Objection]:
        """Object unless the switch of that name is on."""
        if not getattr(self, consent):
            yield Objection.needing(consent, True, f"its policy allows no {_ALLOWED_BY[consent]}")

    def against_model(self, work: Work, part: OwnerPart) -> Iterator[Objection]:
        """Object to a use of a saved model that shows more than its terms ask for."""
        # Without a partner, rows reach other leaves, and answers can rest on this one alone.
        if part.label is None and not set(work.departed) <= set(self.without):
            yield Objection.needing(
                "without",
                sorted({*self.without, *work.departed}),
                f"its policy does not let this model do without {' and '.join(work.departed)}",
            )
        # The coordinator names the column, and gets the labels' rates in each of its segments.
        if part.label and (by := work.segmented_by) is not None and by not in self.segments:
            yield Objection.needing(
                "segments", [*self.segments, by], "its policy allows no evaluation by that column"
            )
        is_open_join = part.protocol is None
        if is_open_join and all(PROTOCOLS[name].has_own_jobs for name in self.protocols):
            yield Objection.needing(
                "protocols",
                [*self.protocols, "paillier"],
                f"its policy allows only {' or '.join(self.protocols)}, and this model's protocol "
                "shows every owner who is scored; train again, or list any one older protocol",
            )
        if work.shows_scores_of(part) and not self.probabilities:
            yield Objection.needing(
                "probabilities",
                True,
                "this boosted model shows the label owner each row's score, and its policy allows "
                "no probabilities",
            )

    def against_threshold(
        self, asked: float | None, earlier: Sequence[float | None]
    ) -> Iterator[Objection]:
        """Allow a model the listed thresholds, and the first unlisted one that it is used with.

        Each further threshold would narrow down every row's leaf, which matters only if
        probabilities are not allowed. `earlier` has those of the model's earlier jobs, oldest
        first. None stands for predicting the likeliest class, without a threshold.
        """
        listed: set[float | None] = set(self.thresholds)
        if 0.5 in listed:  # TOML has no None, so an operator lists 0.5 for the likeliest class.
            listed.add(None)
        if self.probabilities or asked in listed:
            return
        unlisted = [threshold for threshold in earlier if threshold not in listed]
        if unlisted and unlisted[0] != asked:
            used = "no threshold" if unlisted[0] is None else f"threshold {unlisted[0]}"
            yield Objection.needing(
                "thresholds",
                [*self.thresholds, 0.5 if asked is None else asked],
                f"this model has predicted with {used}, and its policy allows no other",
            )

    def against_rows(self, terms: Terms, common: int) -> Iterator[Objection]:
        """Object to training or evaluating on too few `common` rows, before anyone learns which."""
        if terms.work.trains_or_evaluates and common < self.min_rows:
            reason = (
                f"{common:,} IDs are common to all owners, and its policy has min_rows = "
                f"{self.min_rows}; each owner's log describes its IDs"
            )
            yield Objection.needing("min_rows", common, reason) if common else Objection(reason)

    def against_jobs(self, terms: Terms, spent: Spent) -> Iterator[Objection]:
        """Object to a training or an evaluation if the dataset's file has `spent` its budget."""
        dataset = f"dataset {terms.dataset}"
        jobs = terms.work.jobs_charged(len(terms.owners))
        if spent.jobs + jobs > self.jobs_per_dataset:
            reason = f"it counts as {jobs} jobs, and {dataset} has had {spent.jobs}"
            if spent.jobs >= self.jobs_per_dataset:
                reason = (
                    f"{dataset} has had the {self.jobs_per_dataset} jobs that its policy's "
                    "jobs_per_dataset allows"
                )
            yield Objection.needing("jobs_per_dataset", spent.jobs + jobs, reason)
        if terms.work.shows_tables and spent.table_jobs >= self.table_jobs:
            yield Objection.needing(
                "table_jobs",
                spent.table_jobs + 1,
                f"{dataset} has had the {self.table_jobs} trainings that show tables that its "
                "policy's table_jobs allows, and protocol mpc shows none",
            )

    def against_predicted(self, earlier: int, rows: int) -> Iterator[Objection]:
        """Object to answers for `rows` rows if, with its `earlier` ones, the model has too many."""
        if earlier + rows > self.predicted_rows:
            yield Objection.needing(
                "predicted_rows",
                earlier + rows,
                f"this model has been offered {earlier:,} rows, and {rows:,} more would pass its "
                f"policy's predicted_rows = {self.predicted_rows}",
            )

    def _against_group(
        self, owners: Collection[str], everyone: Collection[str]
    ) -> Iterator[Objection]:
        """Object to a training that leaves out a peer, unless the policy lists that group.

        If a peer lacks one ID, trainings with and without that peer differ by that one person.
        """
        if set(owners) not in map(set, (everyone, *self.groups)):
            reason = "the job leaves out one of its peers, which its policy does not allow"
            yield Objection.needing("groups", [*self.groups, sorted(owners)], reason)

    def _against_bounds(self, job: JobSettings) -> Iterator[Objection]:
        """Judge the protocol, and each setting that has its own bound or list in the policy."""
        tree = job.tree
        if job.protocol not in self.protocols:
            reason = f"its policy allows {' or '.join(self.protocols)}, not {job.protocol}"
            yield Objection.needing("protocols", [*self.protocols, job.protocol], reason)
        bounded = {name: getattr(tree, name) for name in ("max_depth", "max_bins", "target_bins")}
        # Allowing a protocol whose default is the exact target allows that too.
        if tree.target_bins == PROTOCOLS[job.protocol].target_bins == 0:
            del bounded["target_bins"]
        if tree.is_boosting:
            bounded["trees"] = BoostOptions.of(tree).trees
        for name, asked in bounded.items():
            if (limit := getattr(self, name)) and not 0 < asked <= limit:
                reason = f"its policy allows {name} up to {limit}, not {asked or 'unlimited'}"
                yield Objection.needing(name, asked, reason)
        if tree.min_leaf < self.min_leaf:
            reason = f"its policy allows min_leaf from {self.min_leaf}, not {tree.min_leaf}"
            yield Objection.needing("min_leaf", tree.min_leaf, reason)
        for name, key in _LISTED.items():
            if (asked := getattr(job, name)) not in (values := getattr(self, key)):
                reason = f"its policy allows {name} {' or '.join(map(str, values))}"
                yield Objection.needing(key, [*values, asked], reason)

    def _against_unlisted(
        self, key: str, value: Any, defaults: Collection[Any]
    ) -> Iterator[Objection]:
        listed = self.allow.get(key, ())
        if value not in (*defaults, *listed):
            reason = f"its policy does not allow that {key}"
            yield Objection.needing(f"allow.{key}", [*listed, value], reason)


def _other_settings(job: JobSettings) -> dict[str, Any]:
    """The spelled-out settings that `allow` governs: all that have no check of their own."""
    given = job.model_dump(mode="json") | job.tree.model_dump(mode="json")
    given["criterion"] = job.tree.chosen_criterion
    return {key: value for key, value in given.items() if key not in _CHECKED_APART}


def _defaults_for(job: JobSettings) -> Mapping[str, tuple[Any, ...]]:
    """For each setting, the values that a policy allows without listing them.

    Boosting is among them only under a protocol that shows no tables, since whoever sees the
    tables of many trees can solve for rows.
    """
    protocol = PROTOCOLS[job.protocol]
    tree = TreeSettings(learner=job.tree.learner)
    values = JobSettings().model_dump(mode="json") | protocol.options().model_dump(mode="json")
    values |= tree.model_dump(mode="json") | tree.options.model_dump(mode="json")
    defaults = {key: (value,) for key, value in values.items()}
    learners = ("cart",) if protocol.shows_tables else ("cart", "boost")
    return defaults | {
        "learner": learners,
        "criterion": (tree.chosen_criterion,),
        "regroup": (protocol.regroups,),
    }
