"""What an evaluation finds: the figures of all its rows, and of each large enough segment.

The rows are tallied in *portions* that do not overlap: one for each segment, which is empty unless
the segment is large enough, and a last one for all other rows. The whole is their sum. So no tally
can be subtracted from another to leave a few rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.assessment import pooling
from vertree.core.assessment.held_out import ClassResults, Results, metrics_of, rows_in
from vertree.core.assessment.intervals import Estimate, Scorecard, metric_of
from vertree.core.assessment.tallies import ClassRows
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.metrics import ClassTable, Metrics

FEWEST_ROWS = 100
"""A segment with fewer matched rows gets no figures, whatever the policies allow."""
MOST_SEGMENTS = 20


@dataclass(frozen=True)
class Segment:
    """One segment's figures, which are all None if it is too small."""

    name: str | None = None
    """Only the label owner has it."""
    rows: int | None = None
    score: Estimate | None = None
    """The main metric, with its interval."""
    metrics: Metrics | None = None
    """A deployed label owner is not told these."""


@dataclass(frozen=True)
class Measurement:
    """The figures of a saved model on a later file."""

    metrics: Metrics
    score: Estimate | None = None
    """The main metric, with its interval, for whoever is told that."""
    segments: tuple[Segment, ...] = ()

    @classmethod
    def of(cls, metrics: Metrics, portions: Sequence[Results]) -> "Measurement":
        """Add the intervals and the segments to the `metrics` of all these portions together."""
        return cls(metrics, _score(portions), tuple(map(_segment, portions[:-1])))

    def named(self, names: Sequence[str | None]) -> "Measurement":
        """Name the segments, and drop those beyond the last name, which have no rows."""
        pairs = zip(self.segments, names, strict=False)
        return replace(self, segments=tuple(replace(found, name=name) for found, name in pairs))


def large_enough(sizes: Ints, min_rows: int = 0) -> Flags:
    """Mark the segments that get figures, given each one's matched rows and the policies' floor.

    The other segments' rows are tallied together. If those are so few that their sums would show
    a person's target, the smallest of the large segments joins them.
    """
    is_large = sizes >= max(FEWEST_ROWS, min_rows)
    if is_large.any() and 0 < sizes[~is_large].sum() < pooling.FEWEST_ROWS:
        is_large[np.flatnonzero(is_large)[sizes[is_large].argmin()]] = False
    return is_large


def portions_of(segments: Ints, count: int) -> list[Flags]:
    """Return each portion's (rows,) flags, given every row's segment out of `count`, if any."""
    if not count:
        return [np.ones(len(segments), bool)]
    is_large = large_enough(np.bincount(segments, minlength=count))
    shown = [(segments == number) & is_large[number] for number in range(count)]
    return [*shown, ~is_large[segments]]


def together(portions: Sequence[ClassResults]) -> ClassResults:
    """Return the results of all the portions' rows as one, so that they are ranked together."""
    tables = [portion.table for portion in portions]
    listed = [portion.rows for portion in portions]
    chances = [table.probabilities for table in tables if table.probabilities is not None]
    cell_weights = [table.weights for table in tables if table.weights is not None]
    row_weights = [rows.weights for rows in listed if rows.weights is not None]
    table = ClassTable(
        np.concatenate([table.counts for table in tables]),
        np.concatenate([table.verdicts for table in tables]),
        np.concatenate(chances) if chances else None,
        tables[0].prior,
        np.concatenate(cell_weights) if cell_weights else None,
    )
    rows = ClassRows(
        np.hstack([rows.said for rows in listed]),
        np.concatenate([rows.classes for rows in listed]),
        np.concatenate([rows.subsamples for rows in listed]),
        np.concatenate(row_weights) if row_weights else None,
    )
    starts = np.cumsum([0, *(len(table.counts) for table in tables[:-1])])
    groups = [portion.groups + start for portion, start in zip(portions, starts, strict=True)]
    return ClassResults(table, np.concatenate(groups), rows)


def _segment(results: Results) -> Segment:
    if not (rows := rows_in(results)):
        return Segment()
    return Segment(None, rows, _score([results]), metrics_of([results]))


def _score(portions: Sequence[Results]) -> Estimate | None:
    classified = [portion for portion in portions if isinstance(portion, ClassResults)]
    card = Scorecard.of([together(classified)] if classified else [*filter(rows_in, portions)])
    # Portions add up as folds do, but one model made them all, so the interval is not widened.
    return replace(card, folds=(card.value,)).estimate(metric_of(portions[0]))
