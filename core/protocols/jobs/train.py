"""The job that trains a model, and leaves a part of it with every party."""

from typing import Literal, Self

from pydantic import field_validator, model_validator

from vertree.core.model.parts import JobId, OwnerPart
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.work import Work
from vertree.core.settings.training import Join

ONLY_BOOSTING_RESUMES = "only boosting under mpc keeps a checkpoint"


class OnTrainingRows(Work):
    """A job on a training's rows. Its settings are spelled out, so no party's defaults count."""

    settings: JobSettings

    trains_or_evaluates = True

    @field_validator("settings")
    @classmethod
    def _spell_out(cls, settings: JobSettings) -> JobSettings:
        return settings.spelled_out()

    @model_validator(mode="after")
    def _check_no_class_names(self) -> Self:
        if isinstance(self.settings.tree.class_weight, dict):
            raise ValueError("weights by class name belong in the label owner's dataset")
        return self

    @property
    def join(self) -> Join:
        """The join that the settings name."""
        return self.settings.join

    @property
    def protocol(self) -> str:
        """The name of the protocol that trains."""
        return self.settings.protocol

    @property
    def trainings(self) -> tuple[JobSettings, ...]:
        """The settings of the one model."""
        return (self.settings,)


class Training(OnTrainingRows):
    """Training one model."""

    kind: Literal["train"] = "train"
    keeps_checkpoint: bool = False
    """Whether the coordinator saves the rounds, and each owner a record, until the job ends."""
    resumes: JobId | None = None
    """The first job of the interrupted training that this one carries on."""

    owner_side = "vertree.parties.jobs.train:take_part"
    coordinator_side = "vertree.coordinator.jobs.train:TrainingSide"
    product = OwnerPart

    @model_validator(mode="after")
    def _check_checkpoint(self) -> Self:
        if self.keeps_checkpoint and not can_be_resumed(self.settings):
            raise ValueError(ONLY_BOOSTING_RESUMES)
        if self.resumes and not self.keeps_checkpoint:
            raise ValueError("a job that resumes another keeps its checkpoint")
        return self

    @property
    def is_charged_already(self) -> bool:
        """A training is charged at its first job. Each owner checks that this one repeats it."""
        return self.resumes is not None


def can_be_resumed(settings: JobSettings) -> bool:
    """Say whether a training with these settings can keep a checkpoint."""
    return settings.protocol == "mpc" and settings.tree.is_boosting
