"""Which `Predictor` serves a kind of model."""

from vertree.core.protocols.mpc.ensemble_prediction import EnsemblePredictor
from vertree.core.protocols.mpc.prediction import Predictor
from vertree.core.protocols.mpc.tree_prediction import TreePredictor


def predictor_for(is_boosted: bool) -> type[Predictor]:
    """Return the class that all three parties make their predictor from."""
    return EnsemblePredictor if is_boosted else TreePredictor
