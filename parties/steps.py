"""The order in which an owner answers a job's steps. Each protocol adds its own in the middle."""

from collections.abc import Callable, Mapping, Set
from typing import Any

from google.protobuf.message import Message

from vertree.wire.generated.job_pb2 import (
    Agree,
    Align,
    Deliver,
    Finish,
    Open,
    Predict,
    Prepare,
    Publish,
    Stage,
    Tabulate,
    Tokenize,
)

Step = type[Message]
Order = Mapping[Step, Set[Step]]
"""For each step, those that may come next."""
Handlers = Mapping[Step, Callable[[Any], Message]]

OPENING: Order = {Open: {Agree}, Agree: {Tokenize}, Tokenize: {Align}}

PREDICTING: Order = {
    Align: {Predict, Deliver, Finish},
    Predict: {Predict, Deliver, Finish},
    Deliver: {Finish},
}

EVALUATING: Order = {
    **PREDICTING,
    Align: {Predict, Tabulate},
    Tabulate: {Tabulate, Finish},
}


def training(growing: Order) -> Order:
    """`growing` is a protocol's order, from `Prepare` on. A tree may be finished at any point."""
    return {
        Align: {Prepare},
        **{step: {*following, Publish} for step, following in growing.items()},
        Publish: {Prepare, Tabulate, Stage},
        Tabulate: {Prepare, Tabulate, Stage},
        Stage: {Finish},
    }
