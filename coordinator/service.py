"""Keeping a service up: one join after another, each opened before the last one ends."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from vertree.coordinator.deployed import CoordinatorConfig, dialled
from vertree.coordinator.models import job_in_use, load_job, put_in_use
from vertree.coordinator.protocols.mpc_service import ServingCoordinator
from vertree.core.errors import RefusalError, VertreeError
from vertree.core.model.predictions import Question
from vertree.core.protocols.terms import PredictionTask
from vertree.core.system.workspace import Workspace

_TICK_SECONDS, _RETRY_SECONDS = 0.2, 2.0


class _Join(threading.Thread):
    """Opens when it is made, and then serves on a thread of its own."""

    def __init__(
        self, config: CoordinatorConfig, job: str, question: Question, say: Callable[[str], None]
    ) -> None:
        super().__init__(daemon=True)
        self.job, self._question, self._say, self.retired = job, question, say, threading.Event()
        part = load_job(config.models, job)
        task = PredictionTask.of(part, question, evaluate=False, serves=True)
        with ExitStack() as stack:
            owners = stack.enter_context(dialled(config, part.owners, task))
            self.program = ServingCoordinator(owners, Workspace(config.folder))
            self.program.open(part)
            self._closing = stack.pop_all()
        self.start()

    def run(self) -> None:
        try:
            with self._closing:
                self.program.serve(self._question, self.retired.is_set)
                self.program.owners.finish()
        except VertreeError as error:
            self._say(f"the service is interrupted: {error}")


def serve_model(
    config: CoordinatorConfig,
    question: Question,
    say: Callable[[str], None],
    is_over: Callable[[], bool] = bool,
) -> None:
    """Serve the model's job in use until it `is_over`. A refusal of the first join is raised.

    That job stays in use, so a later training does not go live by itself.
    """
    job, pause = job_in_use(config.models), threading.Event().wait
    current = _Join(config, job, question, say)
    put_in_use(config.models, job)
    say(f"serving job {job} of model {config.model}")
    complaint = None
    try:
        while not is_over():
            pause(_TICK_SECONDS)
            try:
                job = job_in_use(config.models)
                if current.is_alive() and not current.program.is_stale and job == current.job:
                    continue
                last, current, complaint = current, _Join(config, job, question, say), None
                last.retired.set()
                say(f"serving job {job} of model {config.model}, after a fresh join")
            except VertreeError as error:
                if isinstance(error, RefusalError):
                    current.retired.set()  # The old join has the consent of an old config.
                if str(error) != complaint:
                    say(f"cannot join afresh, and will try again: {(complaint := str(error))}")
                pause(_RETRY_SECONDS)
    finally:
        current.retired.set()
        current.join(3)
