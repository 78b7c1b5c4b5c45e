"""Keeping a service up: one join after another, each opened before the last one ends."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from vertree.coordinator.deployed import CoordinatorConfig, budgets_for, dialled, owners_for
from vertree.coordinator.jobs.serve import ServiceSide
from vertree.coordinator.jobs.side import Inputs
from vertree.coordinator.models import job_in_use, load_job
from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.departure import after_departures
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.serve import Service
from vertree.core.system.folders import locked
from vertree.core.system.workspace import Workspace

_TICK_SECONDS = 0.2
_RETRY_SECONDS = 2.0
_LONGEST_RETRY_SECONDS = 30.0


class _Join(threading.Thread):
    """One join of the service. It opens when it is made, and then serves on its own thread."""

    def __init__(
        self,
        config: CoordinatorConfig,
        job: str,
        question: Question,
        say: Callable[[str], None],
        without: Sequence[str],
        has_stand_in: bool,
    ) -> None:
        super().__init__(daemon=True)
        self.job = job
        self._say = say
        part = load_job(config.models, job)
        service = Service.of(part, question, without)
        applied = after_departures(part, service.without)
        names = applied.owners[:2] if has_stand_in else owners_for(part, service)
        with ExitStack() as stack:
            budgets = stack.enter_context(budgets_for(config, service, applied))
            inputs = Inputs(Workspace(config.folder), say, applied, budgets=budgets)
            owners = stack.enter_context(dialled(config, names, service))
            self.side = ServiceSide(service, owners, inputs)
            self._closing = stack.pop_all()
        self.start()

    def stands_for(self, job: str) -> bool:
        """Say whether it is still answering for this job, under the configs that let it in."""
        return self.is_alive() and self.job == job and not self.side.has_new_config

    def run(self) -> None:
        try:
            with self._closing:
                self.side.run()
                self.side.owners.finish()
        except VertreeError as error:
            self._say(f"the service is interrupted: {error}")


def serve_model(
    config: CoordinatorConfig,
    question: Question,
    say: Callable[[str], None],
    is_over: Callable[[], bool] = lambda: False,
    without: Sequence[str] = (),
    has_stand_in: bool = False,
) -> None:
    """Serve the model's job in use until it `is_over`. A refusal of the first join is raised.

    The service does `without` the partners of those names. If that leaves none, a local run
    `has_stand_in`: an owner under the first one's name, which brings no values and only computes.
    """
    job = job_in_use(config.models)
    with _as_only_service(config):
        current = _Join(config, job, question, say, without, has_stand_in)
        say(f"serving job {job} of model {config.model}")
        complaint = None
        failed_at = -math.inf
        pause = _RETRY_SECONDS
        try:
            while not is_over():
                time.sleep(_TICK_SECONDS)
                waited = time.monotonic() - failed_at
                if waited < _RETRY_SECONDS:
                    continue
                try:
                    job = job_in_use(config.models)
                    if current.stands_for(job) and (not current.side.is_stale or waited < pause):
                        continue
                    previous = current
                    current = _Join(config, job, question, say, without, has_stand_in)
                    previous.side.hand_over()
                    complaint = None
                    pause = _RETRY_SECONDS
                    say(f"serving job {job} of model {config.model}, after a fresh join")
                except VertreeError as error:
                    failed_at = time.monotonic()
                    text = f"cannot join afresh, and will try again: {error}"
                    if current.stands_for(job):
                        # Each try has every owner read its file, and adds to its log.
                        pause = min(1.5 * pause, _LONGEST_RETRY_SECONDS)
                        text += "; the last join answers meanwhile"
                    elif isinstance(error, RefusalError):
                        current.side.retire()
                    if text != complaint:
                        complaint = text
                        say(complaint)
        finally:
            current.side.retire()
            current.join(3)


@contextmanager
def _as_only_service(config: CoordinatorConfig) -> Iterator[None]:
    """Keep a second service of the model out, since the two would take each other's requests."""
    with ExitStack() as stack:
        if sys.platform != "win32":  # It cannot lock a folder.
            try:
                stack.enter_context(locked(config.models, wait=False))
            except BlockingIOError:
                raise InputError(
                    f"another process is serving model {config.model}; stop that first"
                ) from None
        yield
