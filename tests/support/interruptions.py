"""Trainings in this process that are stopped at a chosen round, and what they then repeat."""

from collections import defaultdict
from contextlib import contextmanager

import pytest

from vertree.core.errors import VertreeError
from vertree.core.protocols.mpc.boosting import MaskedBooster


@contextmanager
def rounds_grown(stop_at=None):
    """Gather the rounds that the coordinator grows, as a set of numbers for each model.

    With `stop_at`, the job in the block must fail as that round of a joint model begins.
    """
    grown = defaultdict(set)
    grow_round = MaskedBooster.grow_round

    def counted(booster, number):
        if booster._party.is_coordinator:
            # The label owner's own model takes fewer trips, and would get there first.
            if number == stop_at and booster._checkpoint._model.startswith("joint"):
                raise VertreeError("the power failed")
            grown[booster._division.fold.number, booster._matrix.places.count].add(number)
        return grow_round(booster, number)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MaskedBooster, "grow_round", counted)
        if stop_at is None:
            yield grown
            return
        with pytest.raises(VertreeError, match=r"the power failed; to carry on.*--resume"):
            yield grown
