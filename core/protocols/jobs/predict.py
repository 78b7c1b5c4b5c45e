"""The job that predicts a file's rows, and leaves the predictions with the label owner."""

from typing import Literal

from vertree.core.model.predictions import Predictions
from vertree.core.protocols.jobs.model_use import ModelUse


class Prediction(ModelUse):
    """Answering the question for every row of the label owner's file."""

    kind: Literal["predict"] = "predict"

    owner_side = "vertree.parties.jobs.predict:take_part"
    coordinator_side = "vertree.coordinator.jobs.predict:PredictionSide"
    product = Predictions
    product_event = "predicted"
    trains_or_evaluates = False
