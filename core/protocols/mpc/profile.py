"""Ranking the columns on masked values. core/assessment/information.py is the clear form.

Each figure is a masked fraction, which is never opened: its exact sum of n·log n could be solved
for the counts. The coordinator learns only between which two borders of rounding it lies.
"""

import math
from collections.abc import Sequence

import numpy as np

from vertree.core.assessment.information import BORDERS, FIGURES
from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.logarithm import FRACTION_BITS, log2
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Coordinator
from vertree.core.crypto.masked.rings import FLAGS, WORD32
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.errors import RefusalError
from vertree.core.fit.profile import Counted, described, ranked_shape, too_few_rows
from vertree.core.model.findings import Profiled
from vertree.core.model.strengths import FEWEST_IN_A_CLASS
from vertree.core.protocols.mpc.class_tables import ClassTables
from vertree.core.protocols.mpc.disclosures import (
    COLUMN_FIGURES,
    CONCLUSIONS,
    ENOUGH_ROWS,
    ROWS_COUNTED,
)
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.sizes import blocks
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.threads import Threads

_MEAN_WEIGHT = 2**24
"""A row of average weight, as an integer, if rows have weights."""
_FIGURE_BITS = 9
"""No figure, and no border between figures, reaches 2 to this power."""
_ELEMENTS_IN_A_LOGARITHM = 64


def profile(
    joined: Joined,
    labelled: AtLabelOwner[LabelledRows],
    settings: TrainingSettings,
    owners: Sequence[str],
    threads: Threads,
    progress: Progress = quiet,
) -> tuple[AtCoordinator[Profiled], AtLabelOwner[Profiled]]:
    """Return the finding, in which columns have numbers, and the label owner's coarse copy."""
    party = joined.party
    sizes = joined.sizes
    classes = sizes.label.classes
    counted = labelled.map(lambda labelled: Counted.of(labelled.dataset, labelled.rows))
    rows, have_enough = _count_rows(joined, counted, settings.join == "left")
    effect = party.tell(ROWS_COUNTED, float, counted.map(lambda counted: counted.design_effect))

    unit = _MEAN_WEIGHT if sizes.label.weighs_rows else 1
    amounts = counted.map(lambda counted: np.ceil(counted.weights * unit).astype(np.int64))
    bins = labelled.map(lambda labelled: labelled.binned.bins)
    tables = ClassTables(joined, bins, amounts, settings, threads)
    by_column = tables.by_column(progress)
    progress("ranking the columns")
    measure = _Information(tables.totals, sizes.rows, unit)
    widest = max((math.prod(table.shape) for table in by_column), default=1)
    figures = party.only_at(Coordinator, np.empty((2 if classes == 2 else 1, 0)))
    for some in blocks(len(by_column), widest * _ELEMENTS_IN_A_LOGARITHM, multiple=1):
        figures = figures.map(lambda *parts: np.hstack(parts), measure.figures(by_column[some]))

    def finding(figures: Floats, rows: int, have_enough: Ints, effect: float) -> Profiled:
        shapes = [ranked_shape(shape, settings.tree.max_bins) for shape in sizes.shapes]
        gains = figures[0].tolist()
        values = figures[1].tolist() if classes == 2 else [None] * len(gains)
        ends = np.cumsum([0, *sizes.layout.column_counts])
        columns = [
            column
            for owner, some in zip(owners, map(slice, ends, ends[1:]), strict=True)
            for column in described(
                owner, shapes[some], values[some], gains[some], classes, rows / effect
            )
        ]
        label_owner = owners[sizes.layout.label_owner]
        partners = [owner for owner in owners if owner != label_owner]
        by_partner = zip(partners, np.broadcast_to(have_enough, len(partners)), strict=True)
        return Profiled(
            label_owner=label_owner,
            classes=classes,
            rows=rows,
            holds_out=sizes.label.holds_out,
            join=settings.join,
            columns=tuple(columns),
            thinly_matched=tuple(partner for partner, enough in by_partner if not enough),
        ).ranked()

    found = figures.map(finding, rows, have_enough, effect)
    return found, party.tell(CONCLUSIONS, Profiled, found.map(Profiled.for_label_owner))


def _count_rows(
    joined: Joined, counted: AtLabelOwner[Counted], is_left: bool
) -> tuple[AtCoordinator[int], AtCoordinator[Ints]]:
    """Refuse unless the policies' minimums hold for the rows that count, in every join.

    Return how many rows count, and for each join whether every class has `FEWEST_IN_A_CLASS`.
    """
    sizes = joined.sizes
    classes = sizes.label.classes
    too_many = sizes.rows + 1
    flags = counted.map(lambda counted: counted.weights > 0)
    members = Masked.from_label_owner(joined.party, FLAGS, (classes, sizes.rows), flags)
    among = concatenate([joined.kept[None], joined.matches])
    counts = as_number((members[:, None] & among).masked(), WORD32).sum(axis=2).masked()
    matched = counts[:, 1:]

    def all_reach(counts: Masked, least: int) -> Masked:
        return all_of(~is_negative(counts - min(least, too_many), too_many))

    # A left join keeps its rows whether or not they match. An information value needs both classes.
    at_least_one = 0 if is_left else 1
    least_in_class = max(sizes.min_class_rows, at_least_one if classes == 2 else 0)
    verdicts = [
        all_reach(matched.sum(axis=0)[:, None], max(sizes.min_rows, at_least_one)),
        all_reach(matched.reshape(-1, 1), least_in_class),
    ]
    if not all(all_of(stack(verdicts)).reveal_to_all(ENOUGH_ROWS)):
        raise RefusalError(too_few_rows(sizes.min_rows, sizes.min_class_rows))
    rows = counts[:, :1].sum(axis=0).reveal(ROWS_COUNTED).map(lambda rows: int(rows[0]))
    return rows, all_reach(matched, FEWEST_IN_A_CLASS).reveal(ROWS_COUNTED)


class _Information:
    """Works out the figures of tables that all have the same totals by class."""

    def __init__(self, totals: Masked, rows: int, unit: int) -> None:
        """`totals` is (classes,), over at most so many `rows` whose mean amount is about `unit`.

        All sums are doubled here, so that half a row is a whole number.
        """
        self._half_a_row = unit
        self._most = 2 * (unit + 1) * rows
        self._bound = self._most**2 << FRACTION_BITS + _FIGURE_BITS
        self._ring = ring_for(self._bound)
        margins = _with_sums(totals[:, None]).times(2)
        self._totals = widened(margins, self._ring)
        self._log_totals = log2(margins, self._most, self._ring)
        """(classes + 1, 1): each class's total or its logarithm, and last that of all classes."""

    def figures(self, tables: Sequence[Masked]) -> AtCoordinator[Floats]:
        """Reveal the (figures, columns) of (classes, bins) tables: the gains, then any values."""
        cells = _with_sums(concatenate(tables, axis=1)).times(2)
        ends = np.cumsum([table.shape[1] for table in tables])
        has_two_classes = len(cells) == 3
        wide = widened(cells, self._ring)
        filled = self._without_empty_cells(cells) if has_two_classes else cells
        logs = log2(filled, self._most, self._ring)

        def by_column(by_bin: Shares) -> Masked:
            running = by_bin.cumsum(axis=0)[ends - 1].masked()
            return concatenate([running[:1], running[1:] - running[:-1]])

        by_bin = _less_last(wide * logs)
        gained = by_column(by_bin) - _less_last(self._totals * self._log_totals).masked()
        numerators = [gained]
        denominators = [self._totals[-1]]
        if has_two_classes:
            crossed = widened(filled[:2], self._ring) * self._totals[1::-1]
            log_parts = logs[:2] - self._log_totals[:2]
            differences = (crossed[0] - crossed[1]).masked()
            numerators.append(by_column(differences * (log_parts[0] - log_parts[1])))
            denominators.append((self._totals[0] * self._totals[1]).masked())
        return self._rounded(stack(numerators), stack(denominators))

    def _without_empty_cells(self, cells: Masked) -> Masked:
        """Put half a row in each empty cell of (classes + 1, bins), unless its bin is empty too."""
        is_empty = is_negative(cells - 1, self._most)
        half_a_row = Masked.public(cells.party, cells.ring, [self._half_a_row])
        # Flags add up modulo 2, and all the cells of an empty bin are empty.
        return cells + times_bit(is_empty + is_empty[-1:], half_a_row).masked()

    def _rounded(self, numerators: Masked, denominators: Masked) -> AtCoordinator[Floats]:
        """Find each fraction's place among the `BORDERS` by halving, one of its bits at a time.

        The first row's fractions are in bits, and any second row's are to be turned into nats.
        """
        party = numerators.party
        scales = np.array([[1], [1 / math.log(2)]])[: len(numerators)] * 2**FRACTION_BITS
        places = party.only_at(Coordinator, np.zeros(numerators.shape, np.int64))
        for bit in reversed(range(len(BORDERS).bit_length())):
            tried = places.map(lambda places: np.minimum(places + (1 << bit), len(BORDERS)))
            borders = tried.map(lambda tried: (BORDERS[tried - 1] * scales).astype(np.int64))
            masked = Masked.from_coordinator(party, self._ring, numerators.shape, borders)
            is_below = is_negative(numerators.shares() - masked * denominators, self._bound)
            places = is_below.reveal(COLUMN_FIGURES).map(np.where, places, tried)
        return places.map(lambda places: FIGURES[places])


def _with_sums(by_class: Masked) -> Masked:
    """Add to (classes, bins) a last row, with the sums of all classes."""
    return concatenate([by_class, by_class.sum(axis=0)[None]])


def _less_last(terms: Shares) -> Shares:
    """Add up (classes + 1, bins) terms over the classes, and take away those of the last row."""
    return terms[:-1].sum(axis=0) - terms[-1]
