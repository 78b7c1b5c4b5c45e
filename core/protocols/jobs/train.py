"""The job that trains a model, and leaves a part of it with every party."""

from typing import Literal, Self

from pydantic import field_validator, model_validator

from vertree.core.model.parts import OwnerPart
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.work import Work
from vertree.core.settings.training import Join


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

    owner_side = "vertree.parties.jobs.train:take_part"
    coordinator_side = "vertree.coordinator.jobs.train:TrainingSide"
    product = OwnerPart
