"""How far a prediction's scores have drifted from training's, long before the outcomes are in.

A batch is reduced to a fixed number of quantiles. So the work under masks does not grow with the
batch, and does not show how many of its rows have an answer.
"""

import numpy as np

from vertree.core.assessment.stability import ScoreProfile, extent_of, psi_terms
from vertree.core.model.parts import LabelPart
from vertree.core.model.predictions import Answers, Predictions
from vertree.core.system.arrays import Floats
from vertree.core.tree.objectives import likeliest

FEWEST_ANSWERS = 200
"""On fewer, chance alone would often bring a PSI to the customary limit of 0.1."""
QUANTILES = 1000
STEPS_IN_ONE = 100
LARGEST_PSI = 2
"""The figure has two decimals and this limit, so that it holds under 8 bits."""


def quantiles_of(answers: Answers, label: LabelPart) -> Floats | None:
    """Return `QUANTILES` evenly spaced scores, or None if the answers have no scores or too few.

    A score is what `ScoreProfile` takes for one.
    """
    if len(answers.places) < FEWEST_ANSWERS or (label.classes and not answers.probabilities):
        return None
    if label.classes is None:
        scores = (np.array(answers.values, float) - label.low) / label.span
    else:
        probabilities = np.array(list(answers.probabilities.values())).T
        scores = probabilities[:, 1] if len(label.classes) == 2 else likeliest(probabilities)
    ranks = (2 * np.arange(QUANTILES) + 1) * len(answers.places) // (2 * QUANTILES)
    return np.sort(scores[answers.places])[ranks].astype(float)


def terms_by_count(profile: ScoreProfile) -> Floats:
    """Return (bands, `QUANTILES` + 1): a band's term of the PSI if it holds so many quantiles."""
    later = np.arange(QUANTILES + 1) / QUANTILES
    return psi_terms(later, np.array(profile.shares)[:, None], QUANTILES)


def psi_of(answers: Answers, label: LabelPart, profile: ScoreProfile | None) -> float | None:
    """Return the answers' PSI, for a party that has the `profile`, or None if there is none."""
    if profile is None or (scores := quantiles_of(answers, label)) is None:
        return None
    psi = profile.psi(scores, np.ones(QUANTILES), QUANTILES)
    return round(min(psi, LARGEST_PSI) * STEPS_IN_ONE) / STEPS_IN_ONE


def with_psi(predictions: Predictions, psi: float | None) -> Predictions:
    """Return the predictions with this figure."""
    return predictions.model_copy(update={"psi": psi})


def psi_remarks(predictions: Predictions) -> tuple[str, ...]:
    """Return a sentence on the predictions' PSI, or nothing if they have none."""
    if (psi := predictions.psi) is None:
        return ()
    figure = f"{psi:.2f}" if psi < LARGEST_PSI else f"{LARGEST_PSI} or more"
    return (f"PSI is {figure}: the scores have drifted {extent_of(psi)} from those of training",)
