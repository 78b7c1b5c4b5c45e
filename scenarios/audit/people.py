"""Carrying per-row arrays from one order of people to another, by their IDs."""

import numpy as np

from vertree.core.prepare.dataset import ABSENT
from vertree.core.system.arrays import Floats, Ints
from vertree.scenarios.audit.chosen.jobs import Ids
from vertree.scenarios.audit.clues import Trail


def places_among(listed: Ids | Ints, wanted: Ids | Ints) -> Ints:
    """Return the place of each `wanted` ID among the `listed` ones, or `ABSENT`."""
    place_of = {text: place for place, text in enumerate(listed)}
    return np.array([place_of.get(text, ABSENT) for text in wanted], np.int64)


def trail_at(trail: Trail, places: Ints) -> Trail:
    """Return a trail's clues at these places. The `ABSENT` ones form a group of their own."""
    return [np.where(places == ABSENT, 0, clue[places].astype(np.int64) + 1) for clue in trail]


def hint_at(hint: Floats, places: Ints) -> Floats:
    """Return a (rows,) hint at these places. The `ABSENT` ones get its mean."""
    return np.where(places == ABSENT, hint.mean(), hint[places])


def rows_at(bins: Ints, places: Ints) -> Ints:
    """Return the rows of (rows, columns) bins at these places, or `ABSENT` in every column."""
    return np.where(places[:, None] == ABSENT, ABSENT, bins[places].astype(np.int64))
