"""A coordinator on its own host: its config, and its folder of models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.client import GrpcLink
from vertree.coordinator.jobs import program_for
from vertree.coordinator.models import job_in_use, load_job
from vertree.coordinator.rounds import STEP_SECONDS, Owners
from vertree.coordinator.traffic import Traffic
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError
from vertree.core.model.parts import CoordinatorPart, new_job_id
from vertree.core.model.predictions import Question
from vertree.core.model.storage import save_part
from vertree.core.protocols.terms import JobSettings, PredictionTask, Terms
from vertree.core.settings.base import Address, Name, Settings, only, parse
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.workspace import Workspace
from vertree.core.tree.metrics import Metrics


class RemoteOwner(Settings):
    """Where an owner listens, and the certificate that it must show."""

    address: Address
    certificate: Path


class CoordinatorConfig(JobSettings):
    """The coordinator's config file."""

    identity: Path
    folder: Path
    dataset: Name = Field(default="training", description="Its name in the owners' configs.")
    model: Name = Field(default="main", description="The model's name.")
    wait_seconds: float = Field(default=120, gt=0, description="For owners that start late.")
    step_seconds: float = Field(default=STEP_SECONDS, gt=0, le=10**7)
    owners: dict[Name, RemoteOwner]

    @property
    def models(self) -> Path:
        """The folder that has one folder for each training of this model."""
        return self.folder / "models" / self.model


@dataclass(frozen=True)
class FinishedJob:
    """What the coordinator can tell its operator about a job."""

    job: str
    alignment: Alignment
    traffic: Traffic
    part: CoordinatorPart
    fit_seconds: float = 0.0
    metrics: Metrics | None = None
    notes: Sequence[str] = ()


def train_model(config: CoordinatorConfig, progress: Progress) -> FinishedJob:
    """Earlier models of the same name stay."""
    try:
        config.models.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {config.folder}: {error.strerror}") from None
    with dialled(config, list(config.owners), only(JobSettings, config).spelled_out()) as owners:
        program = program_for(owners, Workspace(config.folder))
        alignment, trained = program.align(), program.train(progress)
        notes = owners.finish(
            commit=lambda: save_part(config.models / trained.part.job, trained.part)
        )
    return FinishedJob(
        trained.part.job,
        alignment,
        owners.meter.traffic,
        trained.part,
        trained.seconds,
        notes=notes,
    )


def apply_model(
    config: CoordinatorConfig, question: Question, evaluate: bool, progress: Progress = quiet
) -> FinishedJob:
    """Predict or evaluate with the model's job in use."""
    part = load_job(config.models, job_in_use(config.models))
    task = PredictionTask.of(part, question, evaluate)
    with dialled(config, part.owners, task) as owners:
        program = program_for(owners, Workspace(config.folder))
        alignment, metrics = program.align(), program.apply(part, progress=progress)
        notes = owners.finish()
    return FinishedJob(
        owners.terms.job, alignment, owners.meter.traffic, part, metrics=metrics, notes=notes
    )


def dialled(config: CoordinatorConfig, names: Sequence[str], task: Any) -> Owners:
    """The owners of these names, for a new job with this task."""
    if absent := set(names) - set(config.owners):
        raise InputError(f"the model needs owner {min(absent)}, which the config does not list")
    named = {"dataset": config.dataset, "model": config.model}
    terms = parse(Terms, {"job": new_job_id(), "owners": names, "task": task, **named})
    identity = Identity.load(config.identity)
    pins = {name: Certificate.load(config.owners[name].certificate) for name in names}
    links = [
        GrpcLink(name, config.owners[name].address, pin, identity, terms.job, config.wait_seconds)
        for name, pin in pins.items()
    ]
    return Owners(terms, links, config.step_seconds)
