"""What a job is to do. Every owner hears the same terms, and signs them."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from vertree.core.model.parts import JobId, Record
from vertree.core.model.predictions import Question
from vertree.core.settings.base import COORDINATOR, Name
from vertree.core.settings.training import JobSettings

MAX_OWNERS = 250
"""Prediction adds up the owners' answers modulo 251."""


class PredictionTask(Record):
    model_job: JobId
    evaluate: bool = False
    question: Question = Field(default_factory=Question)


class Terms(Record):
    job: JobId
    owners: tuple[Name, ...]
    dataset: Name = "local"
    model: Name = "local"
    task: JobSettings | PredictionTask

    @field_validator("owners")
    @classmethod
    def _check_owners(cls, owners: tuple[str, ...]) -> tuple[str, ...]:
        return checked_owners(owners)

    @model_validator(mode="after")
    def _keep_class_names_home(self) -> Self:
        if isinstance(self.task, JobSettings) and isinstance(self.task.tree.class_weight, dict):
            raise ValueError("weights by class name belong in the label owner's dataset")
        return self

    @property
    def needs_labels(self) -> bool:
        return isinstance(self.task, JobSettings) or self.task.evaluate


def checked_owners(owners: tuple[str, ...]) -> tuple[str, ...]:
    if not 2 <= len(owners) <= MAX_OWNERS:
        raise ValueError(f"a job takes 2 to {MAX_OWNERS} owners, not {len(owners)}")
    # Each party gets a folder of its name, and some file systems ignore case.
    if len({name.casefold() for name in (*owners, COORDINATOR)}) <= len(owners):
        raise ValueError(f"names must differ by more than case, and none may be {COORDINATOR}")
    return owners
