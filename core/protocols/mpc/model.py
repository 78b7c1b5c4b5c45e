"""What a training job asks of one fold's finished model, whatever its kind."""

from abc import ABC, abstractmethod

from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.fit.training import FoldModel
from vertree.core.model.parts import ScoreScale


class MaskedModel(ABC):
    """A single tree or an ensemble, with what it says of every row still under masks."""

    numbers: AtCoordinator[FoldModel]
    scale: AtLabelOwner[ScoreScale | None]
    """What a boosted model's scores mean. It follows from the label owner's file alone."""

    @abstractmethod
    def tally_training(self) -> AtCoordinator[OnTraining]:
        """Tally the matched training rows, with any that were set aside."""

    @abstractmethod
    def tally_held_out(self) -> AtCoordinator[HeldOut]:
        """Tally the matched held-out rows."""
