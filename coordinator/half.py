"""What the coordinator's half of a protocol is given, and what it must do."""

from abc import ABC, abstractmethod

from vertree.coordinator.rounds import Owners
from vertree.core.protocols.terms import JobSettings
from vertree.core.tree.grower import Splitter
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner


class CoordinatorHalf(ABC):
    """The coordinator's half of a protocol, for one fold."""

    def __init__(self, owners: Owners, layout: ColumnLayout, settings: JobSettings) -> None:
        self.owners, self.layout, self.settings = owners, layout, settings

    @abstractmethod
    def splitter(self, learner: BaseLearner) -> Splitter:
        """For one tree. The owners' halves have just entered `grow`."""
