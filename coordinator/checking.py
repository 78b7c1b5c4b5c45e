"""Asking a deployment's owners what they would object to in a job."""

from collections.abc import Sequence
from contextlib import ExitStack

from vertree.coordinator.deployed import CoordinatorConfig, dialled, owners_for, workspace_for
from vertree.coordinator.jobs.side import Inputs, run_job
from vertree.coordinator.models import job_in_use, load_job
from vertree.core.errors import ClusterError, RefusalError
from vertree.core.model.predictions import Question
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.check import Check, Objection
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.serve import Service
from vertree.core.protocols.jobs.train import Training
from vertree.core.settings.base import COORDINATOR, only, parse
from vertree.core.system.workspace import Workspace


def check_training(config: CoordinatorConfig) -> dict[str, list[Objection]]:
    """Return each owner's objections to a training with the config's settings."""
    training = parse(Training, {"settings": only(JobSettings, config).spelled_out()})
    return _ask(config, list(config.owners), Check(subject=training))


def check_use(
    config: CoordinatorConfig,
    kind: type[Prediction | Service],
    question: Question,
    without: Sequence[str] = (),
) -> dict[str, list[Objection]]:
    """Return each owner's objections to a job of this kind with the training in use."""
    part = load_job(config.models, job_in_use(config.models))
    use = kind.of(part, question, without)
    return _ask(config, owners_for(part, use), Check(subject=use))


def _ask(
    config: CoordinatorConfig, names: Sequence[str], check: Check
) -> dict[str, list[Objection]]:
    """Return each owner's objections, and the coordinator's if its cluster is unfit."""
    faults = {}
    with dialled(config, names, check) as owners, ExitStack() as stack:
        try:
            # It stays connected, so that an owner which shares the cluster finds it there.
            stack.enter_context(workspace_for(config, owners.terms))
        except (RefusalError, ClusterError) as fault:
            faults[COORDINATOR] = [Objection(str(fault))]
        return run_job(owners, Inputs(Workspace(config.folder))).objections | faults
