"""What the coordinator's half of a protocol is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.budgets import Budgets
from vertree.coordinator.rounds import Owners
from vertree.core.assessment.segments import Measurement
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.system.progress import Progress
from vertree.core.system.workspace import Workspace
from vertree.core.tree.grower import Splitter
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.metrics import Metrics

Watcher = Callable[[Splitter], Splitter]
"""Stands between the grower and each tree's splitter, as an audit does to see what passes."""


@dataclass(frozen=True)
class TrainedPart:
    """The coordinator's part of a new model."""

    part: CoordinatorPart
    seconds: float
    """The time from the aligned rows to the finished model."""


class CoordinatorHalf(ABC):
    """The coordinator's half of a protocol, for one fold."""

    def __init__(self, owners: Owners, layout: ColumnLayout, settings: JobSettings) -> None:
        self.owners = owners
        self.layout = layout
        self.settings = settings

    @abstractmethod
    def splitter(self, learner: BaseLearner) -> Splitter:
        """Return the splitter for one tree. The owners' halves have just entered `grow`."""


class CoordinatorJobs(ABC):
    """The coordinator's program for one whole job: `align`, and then one other method."""

    def __init__(self, owners: Owners, workspace: Workspace, budgets: Budgets) -> None:
        self.owners = owners
        self.workspace = workspace
        self.budgets = budgets

    @abstractmethod
    def align(self) -> Alignment:
        """Open the job, match the owners' rows, and charge any answers to the budgets."""

    @abstractmethod
    def train(
        self, settings: JobSettings, progress: Progress, watcher: Watcher | None = None
    ) -> TrainedPart:
        """Train, and have every owner stage its part. Storing the returned one commits them."""

    @abstractmethod
    def predict(self, question: Question, part: CoordinatorPart, progress: Progress) -> None:
        """Help predict the matched rows, whose answers go to the label owner alone."""

    @abstractmethod
    def evaluate(
        self, question: Question, part: CoordinatorPart, verdicts: Sequence[int], progress: Progress
    ) -> Metrics | Measurement | None:
        """Help measure the model. Metrics come back only if the coordinator is to learn them.

        A protocol that gives intervals returns them with the metrics, as a `Measurement`.
        `verdicts` are a single tree's classes by leaf under a threshold, or empty without one.
        """
