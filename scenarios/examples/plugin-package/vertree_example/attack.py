"""`short_lists`: take any per-row list with few distinct values for the labels."""

import numpy as np
from pydantic import Field

from vertree.plugins import Attack, Examiner, Numbers, Options, Score, Trail, View, read_numbers


class ShortListsOptions(Options):
    """The attack's options, which go under `[attacks.short_lists]` in a plan."""

    most_values: int = Field(default=10, ge=1, description="Lists with more are passed over.")


class ShortLists(Attack):
    """An attack that reads any per-row list, and so needs to know nothing about the protocol."""

    aim = "labels, from lists with few distinct values"
    role = "other owners"
    options = ShortListsOptions

    def run(self, view: View, examiner: Examiner) -> Score:
        """Make a trail of one clue from each short list in the last fold, and have them scored."""
        assert view.table is not None and isinstance(self.settings, ShortListsOptions)
        *_, (train, received, _) = view.folds()
        trails: list[Trail] = []
        for message in view.opened(received):
            if isinstance(message, Numbers) and message.count == len(train):
                values, groups = np.unique(read_numbers(message, len(train)), return_inverse=True)
                if len(values) <= self.settings.most_values:
                    clue = np.zeros(len(view.table), np.int64)
                    clue[train] = groups
                    trails.append([clue])
        return examiner.labels(view, trails)
