"""A coordinator on its own host: its config, and its folder of models."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.budgets import Budgets
from vertree.coordinator.checkpoints import (
    Checkpoint,
    holding,
    remove_superseded,
    to_resume,
    training_with,
)
from vertree.coordinator.client import GrpcLink
from vertree.coordinator.grants import UNKNOWN, ask_grants
from vertree.coordinator.jobs.side import Inputs, run_job
from vertree.coordinator.models import add_training, check_job, job_in_use, jobs_of, load_job
from vertree.coordinator.rounds import STEP_SECONDS, Owners
from vertree.coordinator.switchboard import answering
from vertree.coordinator.traffic import Traffic
from vertree.core.assessment.segments import Measurement
from vertree.core.crypto.expiry import Expiries, read_expiries
from vertree.core.crypto.identity import CERTIFICATE_FILE, Certificate, Identity
from vertree.core.errors import InputError, RefusalError
from vertree.core.model.departure import after_departures
from vertree.core.model.findings import AnyFinding
from vertree.core.model.match_rates import (
    MatchRateError,
    match_counts,
    notes_on_falls,
    rates_to_keep,
)
from vertree.core.model.parts import CoordinatorPart, new_job_id
from vertree.core.model.predictions import Question
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.model_use import ModelUse
from vertree.core.protocols.jobs.open import Reporting, Unsealing
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.train import ONLY_BOOSTING_RESUMES, can_be_resumed
from vertree.core.protocols.resuming import Facts, job_facts
from vertree.core.protocols.terms import AnyWork, Terms
from vertree.core.settings.base import Address, Name, Settings, only, parse
from vertree.core.settings.cluster import ClusterAddress
from vertree.core.settings.monitoring import MetricsConfig
from vertree.core.system.folders import require_room, writing
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.workspace import Workspace
from vertree.wire.cluster import cluster_for


class RemoteOwner(Settings):
    """The certificate that an owner must show, and where it listens unless it dials."""

    address: Address | None = None
    certificate: Path


class CoordinatorConfig(JobSettings):
    """The coordinator's config file."""

    identity: Path
    folder: Path
    listen: Address | None = Field(default=None, description="For owners without an address.")
    cluster: ClusterAddress | None = Field(default=None, description="Its own Dask scheduler.")
    dataset: Name = Field(default="training", description="Its name in the owners' configs.")
    model: Name = Field(default="main", description="The model's name.")
    wait_seconds: float = Field(default=120, gt=0, description="For owners that start late.")
    step_seconds: float = Field(default=STEP_SECONDS, gt=0, le=10**7)
    metrics: MetricsConfig | None = Field(default=None, description="Offered while it serves.")
    owners: dict[Name, RemoteOwner]

    @model_validator(mode="after")
    def _check_addresses(self) -> Self:
        for name, owner in self.owners.items():
            if not (owner.address or self.listen):
                raise ValueError(f"set owners.{name}.address, or listen if that owner dials")
        return self

    @property
    def models(self) -> Path:
        """The folder that has one folder for each training of this model."""
        return self.folder / "models" / self.model

    def expiries(self) -> Expiries:
        """Read when this coordinator's certificate and each pinned one expire."""
        pins = {f"owners.{name}": owner.certificate for name, owner in self.owners.items()}
        return read_expiries({"identity": self.identity / CERTIFICATE_FILE, **pins})

    @property
    def checkpoints(self) -> Path:
        """The folder that has one folder for each training of this model that has not ended."""
        return self.folder / "checkpoints" / self.model


@dataclass(frozen=True)
class FinishedJob:
    """What the coordinator can tell its operator about a job."""

    job: str
    alignment: Alignment
    traffic: Traffic
    part: CoordinatorPart
    fit_seconds: float = 0.0
    measured: Measurement | None = None
    notes: Sequence[str] = ()


def train_model(
    config: CoordinatorConfig, progress: Progress, resume: bool = False, use: bool = False
) -> FinishedJob:
    """Train with the config's settings, and store the part beside the model's earlier ones.

    With `resume`, carry on with the latest interrupted training that has these settings.
    Only a model's first training goes into use without `use`.
    """
    with writing(config.folder):
        config.models.mkdir(mode=0o700, parents=True, exist_ok=True)
    require_room(config.models)
    settings = only(JobSettings, config).spelled_out()
    facts = _facts_of(config)
    resumed = to_resume(config.checkpoints, facts) if resume else None
    if resume and not resumed:  # Starting again would cost each owner a job, so it is not implied.
        lacking = f"{config.folder} holds no interrupted training of model {config.model}"
        reason = lacking if can_be_resumed(settings) else ONLY_BOOSTING_RESUMES
        raise InputError(f"{reason}; train without --resume")
    keeping = (
        holding(config.checkpoints, resumed, config.models)
        if can_be_resumed(settings)
        else nullcontext()
    )
    with keeping as checkpoint:
        training = training_with(checkpoint, settings)
        job = _run(
            config, list(config.owners), training, progress, checkpoint=checkpoint, puts_in_use=use
        )
    remove_superseded(config.checkpoints, facts)
    return job


def could_resume(config: CoordinatorConfig) -> bool:
    """Say whether a training with the config's settings was interrupted, and can be resumed."""
    try:
        return to_resume(config.checkpoints, _facts_of(config)) is not None
    except InputError:
        return False


def _facts_of(config: CoordinatorConfig) -> Facts:
    return job_facts(list(config.owners), only(JobSettings, config), config.dataset, config.model)


def inquire(
    config: CoordinatorConfig, work: AnyWork, progress: Progress
) -> tuple[AnyFinding, Traffic, list[str]]:
    """Run a job that leaves a finding and no model. Return that, with the traffic and any notes."""
    with (
        dialled(config, list(config.owners), work) as owners,
        workspace_for(config, owners.terms) as workspace,
    ):
        finding = run_job(owners, Inputs(workspace, progress)).finding
        assert finding is not None
        return finding, owners.meter.traffic, owners.finish()


def use_model(
    config: CoordinatorConfig,
    kind: type[Prediction | Evaluation],
    question: Question,
    progress: Progress = quiet,
    without: Sequence[str] = (),
    training: str | None = None,
) -> FinishedJob:
    """Run a job of this kind with that `training`, or else the one in use.

    It does `without` partners that have left.
    """
    if training is not None:
        check_job(config.models, training)
    part = load_job(config.models, training or job_in_use(config.models))
    use = kind.of(part, question, without)
    names = owners_for(part, use)
    try:
        job = _run(config, names, use, progress, after_departures(part, use.without))
    except MatchRateError as error:
        raise RefusalError(error.details) from None
    matched = job.alignment.partners_matched
    counts = match_counts(part.match_rates, matched, job.alignment.offered, use.join == "left")
    return replace(job, part=part, notes=[*job.notes, *notes_on_falls(counts)])


def owners_for(part: CoordinatorPart, use: ModelUse) -> list[str]:
    """Name the owners that take part in this use of a model, or raise if they cannot run it."""
    names = [name for name in part.owners if name not in use.without]
    if use.without and use.protocol is None:
        raise InputError(
            f"a deployed model from {part.protocol} needs every partner; train again without "
            f"{' and '.join(use.without)}, or under mpc"
        )
    if len(names) < 2:
        raise InputError(
            f"mpc needs a partner to compute with, and none is left; {names[0]} can train a model "
            "of its own columns with vertree fit"
        )
    return names


def release_model(
    config: CoordinatorConfig, kind: type[Reporting | Unsealing], job: str
) -> tuple[CoordinatorPart, list[str]]:
    """Tell the label owner more of that training. Return the coordinator's part, and any notes."""
    check_job(config.models, job)
    part = load_job(config.models, job)
    with dialled(config, part.owners, kind.of(part, Question())) as owners:
        run_job(owners, Inputs(Workspace(config.folder), part=part))
        return part, owners.finish()


def approvals_of(
    config: CoordinatorConfig, parts: Sequence[CoordinatorPart]
) -> dict[str, dict[str, str]]:
    """Ask what each partner has granted for these trainings. Return a word by job and partner."""
    partners = {name for part in parts for name in part.partners}
    told = {}
    with suppress(InputError):  # Even without its port or a pin, the coordinator lists its jobs.
        told = _ask_grants(config, partners, [part.job for part in parts])
    return {
        part.job: {name: told.get(name, {}).get(part.job, UNKNOWN) for name in part.partners}
        for part in parts
    }


def _ask_grants(
    config: CoordinatorConfig, names: Collection[str], jobs: Sequence[str]
) -> dict[str, dict[str, str]]:
    with within_reach(config, [name for name in config.owners if name in names]) as routes:
        return ask_grants(routes, Identity.load(config.identity), config.model, jobs)


def _commit(config: CoordinatorConfig, part: CoordinatorPart, puts_in_use: bool) -> None:
    """Store a new training's part, before the owners hear that its job is over."""
    add_training(config.models, part, puts_in_use)
    if earlier := [job for job in jobs_of(config.models) if job < part.job]:
        # An owner that missed the end of an earlier training would now drop its pending part,
        # though that training may be the one in use. Asking about it shows that it stands.
        with suppress(InputError):  # From the commit on, the job stands.
            _ask_grants(config, part.owners, earlier)


def _run(
    config: CoordinatorConfig,
    names: Sequence[str],
    work: AnyWork,
    progress: Progress,
    saved_part: CoordinatorPart | None = None,
    checkpoint: Checkpoint | None = None,
    puts_in_use: bool = False,
) -> FinishedJob:
    """Run one job with the owners of these names, and commit any model that it makes."""
    with budgets_for(config, work, saved_part) as budgets, dialled(config, names, work) as owners:
        with workspace_for(config, owners.terms) as workspace:
            inputs = Inputs(workspace, progress, saved_part, budgets=budgets, checkpoint=checkpoint)
            outcome = run_job(owners, inputs)
        alignment = outcome.alignment
        assert alignment is not None

        def commit() -> None:
            if outcome.new_part:
                _commit(config, outcome.new_part, puts_in_use)

        notes = owners.finish(commit)
    # To the partners the job has ended like any other, since a refusal would say who is scored.
    if alignment.is_refused:
        raise RefusalError(alignment.withholding)
    if alignment.withholding:
        notes.append(alignment.withholding)
    part = outcome.new_part or saved_part
    assert part is not None
    return FinishedJob(
        owners.terms.job,
        alignment,
        owners.meter.traffic,
        part,
        outcome.fit_seconds,
        outcome.measured,
        notes,
    )


def budgets_for(config: CoordinatorConfig, work: AnyWork, part: CoordinatorPart | None) -> Budgets:
    """The budgets that this work's answers are charged to.

    A training's batches and its service are held to its match rate apart, so that one wrong file
    does not stop a service. An evaluation that gives no answers is held to that rate alone.
    """
    if part is None:
        return Budgets()
    if (charge := work.answer_charge) is None:
        return Budgets(rates=rates_to_keep(part))
    return Budgets(config.folder, f"{charge.model_job} {work.kind}", part.match_rates)


@contextmanager
def workspace_for(config: CoordinatorConfig, terms: Terms) -> Iterator[Workspace]:
    """Yield the coordinator's workspace for a job, with any cluster that the job is to use."""
    with cluster_for(terms, config.cluster, "the coordinator") as cluster:
        yield Workspace(config.folder, cluster=cluster)


@contextmanager
def dialled(config: CoordinatorConfig, names: Sequence[str], work: AnyWork) -> Iterator[Owners]:
    """Yield the owners of these names, linked for a new job that is to do this work."""
    if absent := set(names) - set(config.owners):
        raise InputError(f"the model needs owner {min(absent)}, which the config does not list")
    named = {"dataset": config.dataset, "model": config.model}
    terms = parse(Terms, {"job": new_job_id(), "owners": names, "work": work, **named})
    identity = Identity.load(config.identity)
    with within_reach(config, names) as routes:
        links = []
        for name, (address, pin) in routes.items():
            listen = None if config.owners[name].address else config.listen
            links.append(
                GrpcLink(name, address, pin, identity, terms.job, config.wait_seconds, listen)
            )
        with Owners(terms, links, config.step_seconds) as owners:
            yield owners


@contextmanager
def within_reach(
    config: CoordinatorConfig, names: Sequence[str]
) -> Iterator[dict[str, tuple[str, Certificate]]]:
    """Yield a gRPC address and a pin for each of these owners, whether it listens or dials."""
    pins = {name: Certificate.load(config.owners[name].certificate) for name in names}
    with listening(config) as lines:
        yield {name: (config.owners[name].address or lines[name], pins[name]) for name in names}


@contextmanager
def listening(config: CoordinatorConfig) -> Iterator[dict[str, str]]:
    """Let in the owners that dial, if there are any. Yield a gRPC address for each.

    That includes those which the job does not need, since they would take a refusal for a fault.
    """
    pins = {}
    for name, owner in config.owners.items():
        if not owner.address:
            with suppress(InputError):  # Only a job that needs this owner fails over its pin.
                pins[name] = Certificate.load(owner.certificate)
    if config.listen and pins:
        with answering(config.listen, config.identity, pins) as addresses:
            yield addresses
    else:
        yield {}
