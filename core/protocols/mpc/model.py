"""What a training job asks of one fold's finished model, whatever its kind."""

from abc import ABC, abstractmethod

from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.tallies import TrainingTally
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.fit.training import FoldModel
from vertree.core.model.parts import Boosting
from vertree.core.system.arrays import Floats


class MaskedModel(ABC):
    """A single tree or an ensemble, with what it says of every row still under masks."""

    numbers: AtCoordinator[FoldModel]

    @abstractmethod
    def values(self) -> AtLabelOwner[Floats | Boosting]:
        """Return the values of the nodes, as `label_part` takes them."""

    @abstractmethod
    def tally_training(self) -> AtCoordinator[TrainingTally]:
        """Tally the matched training rows, with any that were set aside."""

    @abstractmethod
    def tally_held_out(self) -> AtCoordinator[HeldOut]:
        """Tally the matched held-out rows."""
