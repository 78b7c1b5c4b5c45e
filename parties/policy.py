"""What an owner agrees to take part in. Each refusal says what would have been accepted.

A policy is an owner's only defence, so a setting that it neither bounds nor lists must be at its
default. Even a harmless one would give whoever repeats a job another look at the same rows.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, field_validator

from vertree.core.errors import RefusalError, quoted, suggestion
from vertree.core.model.parts import OwnerPart
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.work import Consent, Work
from vertree.core.protocols.protocol import PROTOCOLS, ProtocolName
from vertree.core.protocols.terms import Terms
from vertree.core.settings.base import Name, Settings
from vertree.core.settings.training import TreeSettings
from vertree.core.tree.boost import BoostOptions
from vertree.parties.site import LabelUse
from vertree.parties.state import Spent

Value = bool | int | float | str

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
    """Each check raises a `RefusalError`, or returns nothing."""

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

    min_rows: int = Field(default=100, ge=1, description="Common rows, to train or evaluate.")
    min_class_rows: int = Field(default=5, ge=1, description="Of a class or level, in tables.")
    jobs_per_dataset: int = Field(default=20, ge=1, description="Trainings and evaluations.")
    table_jobs: int = Field(default=3, ge=0, description="Of those, trainings that show tables.")
    predicted_rows: int = Field(default=1_000_000, ge=0, description="For each trained model.")

    probabilities: bool = Field(default=False, description="They show the label owner the leaf.")
    values: bool = Field(default=False, description="So do a regression's predictions.")
    explanations: bool = Field(default=False, description="So do contributions.")
    serving: bool = Field(default=False, description="Scoring on request.")
    requests_per_id: int = Field(default=20, ge=1, lt=2**32, description="In a day of serving.")
    thresholds: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(
        default=(), description="Allowed besides the one that a model first predicts with."
    )

    @field_validator("allow")
    @classmethod
    def _check_keys(cls, allow: dict[str, Any]) -> dict[str, Any]:
        every = {*JobSettings.known_keys(), *TreeSettings.known_keys(), "weight", "hold_out"}
        for key in allow.keys() - (known := every - _CHECKED_APART):
            if key in _BOUNDED or key in _LISTED:
                raise ValueError(f"{key} is set by the policy's own {_LISTED.get(key, key)}")
            raise ValueError(f"unknown setting {quoted(key)}; {suggestion(key, sorted(known))}")
        return allow

    @classmethod
    def for_job(cls, job: JobSettings, use: LabelUse) -> "Policy":
        """The policy that allows this training and the use of its model, and little else."""
        job = job.spelled_out()
        tree, defaults = job.tree, _defaults_for(job)
        asked = _other_settings(job) | dict.fromkeys(use.settings, True)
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
            allow={key: (own,) for key, own in asked.items() if own not in defaults.get(key, ())},
            probabilities=tree.is_boosting and PROTOCOLS[job.protocol].shows_tables,
        )

    def check_terms(self, terms: Terms, everyone: Collection[str]) -> None:
        """Before the owner reads its file. `everyone` is this owner and all its peers."""
        for settings in terms.work.trainings:
            self._check_group(terms.owners, everyone)
            self._check_bounds(settings)
            defaults = _defaults_for(settings)
            for key, value in _other_settings(settings).items():
                self._check_allowed(key, value, defaults[key])
        for consent in terms.work.consents:
            self.check_consent(consent)

    def check_label_use(self, use: LabelUse) -> None:
        """With weights or a choice of held-out rows, a label owner can single people out."""
        for key in use.settings:
            self._check_allowed(key, True, (False,))

    def check_consent(self, consent: Consent) -> None:
        """Refuse unless the switch of that name is on."""
        if not getattr(self, consent):
            raise RefusalError(
                f"its policy allows no {_ALLOWED_BY[consent]}; that needs {consent} = true"
            )

    def check_model(self, work: Work, part: OwnerPart) -> None:
        """Refuse a use of a saved model that shows more than its terms ask for."""
        if work.shows_scores_of(part) and not self.probabilities:
            raise RefusalError(
                "this boosted model shows the label owner each row's score, and its policy allows "
                "no probabilities; that needs probabilities = true"
            )

    def check_threshold(self, asked: float | None, earlier: Sequence[float | None]) -> None:
        """Each further threshold narrows down every row's leaf. None is the likeliest class."""
        listed = (*self.thresholds, *[None] * (0.5 in self.thresholds))
        unlisted = [own for own in earlier if own not in listed]
        if not (self.probabilities or asked in listed or unlisted[:1] in ([], [asked])):
            used = "no threshold" if unlisted[0] is None else f"threshold {unlisted[0]}"
            raise RefusalError(
                f"this model has predicted with {used}, and its policy allows no other; "
                f"that needs thresholds = [{0.5 if asked is None else asked}]"
            )

    def check_rows(self, terms: Terms, common: int) -> None:
        """Once the number of `common` rows is known, and before anyone learns which they are."""
        if terms.work.trains_or_evaluates and common < self.min_rows:
            raise RefusalError(
                f"{common:,} IDs are common to all owners, and its policy has min_rows = "
                f"{self.min_rows}; each owner's log describes its IDs"
            )

    def check_jobs(self, terms: Terms, spent: Spent) -> None:
        """A training or an evaluation, against the budget of the dataset's file."""
        if spent.jobs >= self.jobs_per_dataset:
            raise RefusalError(
                f"dataset {terms.dataset} has had the {self.jobs_per_dataset} jobs that its "
                "policy's jobs_per_dataset allows"
            )
        if terms.work.shows_tables and spent.table_jobs >= self.table_jobs:
            raise RefusalError(
                f"dataset {terms.dataset} has had the {self.table_jobs} trainings that show tables "
                "that its policy's table_jobs allows; protocol mpc shows none"
            )

    def check_predicted(self, earlier: int, rows: int) -> None:
        """A prediction, against the model's budget."""
        if earlier + rows > self.predicted_rows:
            raise RefusalError(
                f"this model has predicted {earlier:,} rows, and {rows:,} more would pass its "
                f"policy's predicted_rows = {self.predicted_rows}"
            )

    def _check_group(self, owners: Collection[str], everyone: Collection[str]) -> None:
        """Two jobs, with and without an owner that lacks one ID, would differ by that person."""
        if set(owners) not in map(set, (everyone, *self.groups)):
            raise RefusalError(
                "the job leaves out one of its peers, which its policy does not allow; "
                f"that needs groups = [{json.dumps(sorted(owners), ensure_ascii=False)}]"
            )

    def _check_bounds(self, job: JobSettings) -> None:
        tree = job.tree
        if job.protocol not in self.protocols:
            raise RefusalError(
                f"its policy allows {' or '.join(self.protocols)}, not {job.protocol}"
            )
        most = {name: getattr(tree, name) for name in ("max_depth", "max_bins", "target_bins")}
        # Allowing a protocol whose default is the exact target allows that too.
        if tree.target_bins == PROTOCOLS[job.protocol].target_bins == 0:
            del most["target_bins"]
        if tree.is_boosting:
            most["trees"] = BoostOptions.of(tree).trees
        for name, asked in most.items():
            if (limit := getattr(self, name)) and not 0 < asked <= limit:
                raise RefusalError(
                    f"its policy allows {name} up to {limit}, not {asked or 'unlimited'}"
                )
        if tree.min_leaf < self.min_leaf:
            raise RefusalError(
                f"its policy allows min_leaf from {self.min_leaf}, not {tree.min_leaf}"
            )
        for name, key in _LISTED.items():
            if getattr(job, name) not in (values := getattr(self, key)):
                raise RefusalError(f"its policy allows {name} {' or '.join(map(str, values))}")

    def _check_allowed(self, key: str, value: Any, defaults: Collection[Any]) -> None:
        if value not in (*defaults, *self.allow.get(key, ())):
            text = json.dumps(value, ensure_ascii=False)
            raise RefusalError(
                f"its policy does not allow that {key}; that needs allow.{key} = [{text}]"
            )


def _other_settings(job: JobSettings) -> dict[str, Any]:
    """Of spelled-out settings, all but those that have a check of their own."""
    given = job.model_dump(mode="json") | job.tree.model_dump(mode="json")
    given["criterion"] = job.tree.chosen_criterion
    return {key: value for key, value in given.items() if key not in _CHECKED_APART}


def _defaults_for(job: JobSettings) -> Mapping[str, tuple[Any, ...]]:
    """What needs no listing. Whoever sees the tables of many trees can solve for rows."""
    protocol, tree = PROTOCOLS[job.protocol], TreeSettings(learner=job.tree.learner)
    values = JobSettings().model_dump(mode="json") | protocol.options().model_dump(mode="json")
    values |= tree.model_dump(mode="json") | tree.options.model_dump(mode="json")
    defaults = {key: (value,) for key, value in values.items()}
    learners = ("cart",) if protocol.shows_tables else ("cart", "boost")
    return defaults | {"learner": learners, "criterion": (tree.chosen_criterion,)}
