"""The bins that trees are grown on, when all rows are at hand. See core/tree/regrouping.py."""

from collections.abc import Sequence

import numpy as np

from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.grading import grade_borders
from vertree.core.system.arrays import Ints, narrow
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.regrouping import FROM_ALL, grade_maps, quantile_map, working_shape


class WorkingBins:
    """Some columns side by side, with the fine ones regrouped."""

    def __init__(
        self, labelled: Dataset, rows: Ints, shapes: Sequence[ColumnShape], bins: Sequence[Ints]
    ) -> None:
        """`rows` are the job's in the label owner's file, and `bins` each column's for them."""
        settings = labelled.settings.tree
        self._labelled = labelled
        self._rows = rows
        self.handed_shapes = shapes
        self.shapes = tuple(working_shape(shape, settings.max_bins) for shape in self.handed_shapes)
        self.maps: dict[int, Ints] = {}
        """The `Maps` of the latest fold."""
        self._bins = list(bins)
        self._categories = []
        for column, shape in enumerate(self.handed_shapes):
            if shape.is_fine and shape.ordered:
                counts = np.bincount(self._bins[column], minlength=shape.bins)
                working = narrow(quantile_map(counts, settings), self.shapes[column].bins)
                self.maps[column] = working[None]
                self._bins[column] = working[self._bins[column]]
            elif shape.is_fine:
                self._categories.append(column)

    def by_output(self, uses: Ints) -> list[list[Ints]]:
        """Return each column's (rows,) bins for the fold that puts the file's rows to these `uses`.

        There is a list for each output, or just one if the outputs' bins are all alike.
        """
        if not self._categories:
            return [self._bins]
        borders = grade_borders(self._labelled, self._rows, uses)
        by_output = [self._bins.copy() for _ in borders.slopes]
        for column in self._categories:
            fine = self._bins[column]
            maps = grade_maps(fine, self.handed_shapes[column].bins, borders)
            self.maps[column] = maps[FROM_ALL]
            for output, bins in enumerate(by_output):
                bins[column] = maps[borders.map_of_row, output, fine]
        return by_output
