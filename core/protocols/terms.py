"""What a job is to do. Every owner hears the same terms, and signs them."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from vertree.core.errors import InputError, RefusalError
from vertree.core.model.parts import CoordinatorPart, JobId, Record
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.labels import NumberLabels
from vertree.core.protocols.protocol import PROTOCOLS, Protocol, ProtocolName
from vertree.core.settings.base import COORDINATOR, Name, parse
from vertree.core.settings.options import Extensible
from vertree.core.settings.training import Join, TrainingSettings, TreeSettings

MAX_OWNERS = 250
"""Prediction adds up the owners' answers modulo 251."""

_STAND_IN = "shuffle"


class JobSettings(TrainingSettings, Extensible):
    """How a job trains across owners, with the protocol's own options."""

    model_config = Extensible.model_config
    registry = PROTOCOLS

    protocol: str = Field(default="mpc", description="mpc, shuffle, paillier, plain, or a plug-in.")

    @model_validator(mode="after")
    def _check_served(self) -> Self:
        """Only if it is named. `for_local_job` and `spelled_out` settle the default."""
        if "protocol" in self.model_fields_set and (objection := self.objection_of(self.protocol)):
            raise ValueError(f"{objection}; {self.alternatives()}")
        return self

    def objection_of(self, name: str) -> str | None:
        """Why that protocol cannot serve these settings, if it cannot."""
        if PROTOCOLS[name].counts_only and self.tree.is_boosting:
            return only_counts(name, "boost")
        return PROTOCOLS[name].objection(self)

    def alternatives(self, needs_sums: bool = False) -> str:
        """Asks for one of the built-in protocols that serve these settings."""
        names = [
            name
            for name in PROTOCOLS.builtin
            if not self.objection_of(name) and not (needs_sums and PROTOCOLS[name].counts_only)
        ]
        return f"use protocol {', '.join(names[:-1])} or {names[-1]}"

    def for_local_job(self) -> tuple[Self, list[str]]:
        """With the protocol named, and a note if that is not the default.

        Where one user holds every file, `shuffle` stands in for a default that cannot serve.
        """
        objection = self.objection_of(self.protocol)
        if objection is None or self.objection_of(_STAND_IN):
            return self.changed(protocol=self.protocol), []
        note = f"{objection}, so this job used {_STAND_IN}, whose coordinator sees count tables"
        return self.changed(protocol=_STAND_IN), [note]

    def with_settings(self, **settings: Any) -> Self:
        """A checked copy, given the job's and the tree's settings side by side."""
        tree = dict(settings.pop("tree", {}))
        for key in [key for key in settings if key not in type(self).model_fields]:
            if key in TreeSettings.model_fields or key in TreeSettings.known_keys():
                tree[key] = settings.pop(key)
        return self.changed(**settings, tree=tree)

    def spelled_out(self) -> "JobSettings":
        """With every option that takes effect and no other, so that no party's defaults count."""
        job = self.model_dump(include=set(JobSettings.model_fields)) | dict(self.options)
        tree = self.tree.model_dump(include=set(TreeSettings.model_fields)) | dict(
            self.tree.options
        )
        if tree["target_bins"] is None:
            tree["target_bins"] = PROTOCOLS[self.protocol].target_bins
        return parse(JobSettings, job | {"tree": tree})


class PredictionTask(Record):
    """Using a saved model: for each row's answer or, with `evaluate`, for metrics."""

    model_job: JobId
    evaluate: bool = False
    join: Join = "inner"
    question: Question = Field(default_factory=Question)
    serves: bool = False
    """Whether the label owner's rows come one request after another."""
    is_regression: bool = False
    protocol: ProtocolName | None = None
    """The one that trained the model, if that does its own prediction."""

    @classmethod
    def of(
        cls, part: CoordinatorPart, question: Question, evaluate: bool, serves: bool = False
    ) -> Self:
        """For the model that this is a part of. A plug-in that trained it need not be installed."""
        has_own_jobs = part.protocol in PROTOCOLS.names and PROTOCOLS[part.protocol].has_own_jobs
        if (question.explain or serves) and part.protocol != "mpc":
            raise InputError(
                f"only a model that mpc trained can be {'served' if serves else 'explained'}, "
                f"and this one is from {part.protocol or 'fit'}; train it again under mpc"
            )
        protocol, join = part.protocol if has_own_jobs else None, part.settings.join
        return cls(
            model_job=part.job,
            evaluate=evaluate,
            serves=serves,
            join=join,
            question=question,
            is_regression=not part.target.classes,
            protocol=protocol,
        )

    @property
    def answers_rows(self) -> bool:
        """Whether the label owner may learn each row's answer. It measures a regression itself."""
        return self.is_regression or not self.evaluate or self.question != Question()


class Terms(Record):
    """A job's name, owners and task. The owners' configs say what `dataset` and `model` mean."""

    job: JobId
    owners: tuple[Name, ...]
    dataset: Name = "local"
    model: Name = "local"
    task: JobSettings | PredictionTask

    @field_validator("owners")
    @classmethod
    def _check_owners(cls, owners: tuple[str, ...]) -> tuple[str, ...]:
        return checked_owners(owners)

    @field_validator("task")
    @classmethod
    def _check_task(cls, task: JobSettings | PredictionTask) -> JobSettings | PredictionTask:
        if isinstance(task, PredictionTask):
            return task
        if isinstance(task.tree.class_weight, dict):
            raise ValueError("weights by class name belong in the label owner's dataset")
        return task.spelled_out()

    @property
    def protocol(self) -> Protocol | None:
        """None for a prediction that is the same under every protocol."""
        return None if self.task.protocol is None else PROTOCOLS[self.task.protocol]

    @property
    def serves(self) -> bool:
        """Whether it is one join of a service."""
        return isinstance(self.task, PredictionTask) and self.task.serves

    @property
    def shows_tables(self) -> bool:
        """Whether it is a training under a protocol that does."""
        return isinstance(self.task, JobSettings) and PROTOCOLS[self.task.protocol].shows_tables

    @property
    def needs_labels(self) -> bool:
        """Whether the label owner reads its label, and leaves out the rows without one."""
        return isinstance(self.task, JobSettings) or self.task.evaluate


def only_counts(protocol: str, deed: str) -> str:
    """Why such a protocol cannot do something."""
    return f"{protocol} only counts rows, so it cannot {deed}"


def checked_owners(owners: tuple[str, ...]) -> tuple[str, ...]:
    """These names, or a `ValueError` if they cannot be one job's owners."""
    if not 2 <= len(owners) <= MAX_OWNERS:
        raise ValueError(f"a job takes 2 to {MAX_OWNERS} owners, not {len(owners)}")
    # Each party gets a folder of its name, and some file systems ignore case.
    if len({name.casefold() for name in (*owners, COORDINATOR)}) <= len(owners):
        raise ValueError(f"names must differ by more than case, and none may be {COORDINATOR}")
    return owners


def check_served(settings: JobSettings, dataset: Dataset) -> None:
    """Refuse what only the label owner's file shows the protocol to be unable to do."""
    if PROTOCOLS[settings.protocol].counts_only and dataset.labels:
        remedy = settings.alternatives(needs_sums=True)
        if dataset.table.weights is not None:
            raise RefusalError(f"{only_counts(settings.protocol, 'take row weights')}; {remedy}")
        if isinstance(dataset.labels, NumberLabels) and not settings.tree.target_bins:
            raise RefusalError(
                f"{only_counts(settings.protocol, 'take target_bins = 0')}; {remedy}"
            )
