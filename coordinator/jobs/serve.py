"""The coordinator's side of one join of a service."""

import threading

from vertree.coordinator import metrics
from vertree.coordinator.jobs.side import CoordinatorSide, Inputs, Outcome
from vertree.coordinator.protocols.mpc_service import ServingCoordinator
from vertree.coordinator.rounds import Owners
from vertree.core.protocols.jobs.serve import Service


class ServiceSide(CoordinatorSide[Service]):
    """Takes in the partners' tables when it is made, so that it is ready before it is run."""

    def __init__(self, work: Service, owners: Owners, inputs: Inputs) -> None:
        super().__init__(work, owners, inputs)
        self._retired = threading.Event()
        self._succeeded = threading.Event()
        with metrics.counting_failures():
            self._program = ServingCoordinator(
                owners, inputs.saved_part, inputs.budgets, inputs.progress
            )

    @property
    def is_stale(self) -> bool:
        """Whether it is time for a fresh join. This one goes on answering until it is retired."""
        return self._program.is_stale

    @property
    def has_new_config(self) -> bool:
        """Whether an owner's config has changed, so that its consent may no longer stand."""
        return self._program.has_new_config

    def run(self) -> Outcome:
        """Answer requests until another thread calls `retire` or `hand_over`."""
        joins = metrics.JOINS_OPEN.labels(self.owners.terms.model, self.work.model_job)
        with metrics.counting_failures(), joins.track_inprogress():
            self._program.serve(self.work.question, self._retired.is_set, self._succeeded.is_set)
        return Outcome()

    def retire(self) -> None:
        """Have `run` return once the batch in hand is answered."""
        self._retired.set()

    def hand_over(self) -> None:
        """Have `run` return once it has answered the requests that came before a newer join."""
        self._succeeded.set()
