"""Scoring one party's clues from several jobs together.

An owner links its rows from job to job by their IDs. The coordinator's tokens are new in each job,
so it can pool only the records that it has pinned.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from vertree.core.protocols.job_settings import JobSettings
from vertree.core.system.arrays import Floats
from vertree.core.tables.table import Table
from vertree.scenarios.audit.attacks import Attack
from vertree.scenarios.audit.clues import Trail
from vertree.scenarios.audit.examiner import Examiner, Score
from vertree.scenarios.audit.people import hint_at, places_among, trail_at
from vertree.scenarios.audit.recording import Recording
from vertree.scenarios.audit.view import View

_NOT_YET_SCORED = Score(0.5, 0.5)


@dataclass
class _Notes:
    """What one attack at one party found in the further jobs, in the first job's order of rows."""

    trails: list[Trail] = field(default_factory=list)
    hints: list[Floats] = field(default_factory=list)
    records: set[tuple[int, ...]] = field(default_factory=set)


class PoolingExaminer(Examiner):
    """The first job's examiner. It notes what attacks find in further jobs, and adds it in."""

    def __init__(self, settings: JobSettings, recording: Recording) -> None:
        super().__init__(settings, recording)
        self._notes_by_attempt: dict[tuple[str, Attack], _Notes] = defaultdict(_Notes)
        self._notes = _Notes()
        self._is_noting = False

    def examine(self, attack: Attack, view: View, is_further: bool) -> Score | None:
        """Run an attack. A further job's view is only noted, so the first job's must come last."""
        self._notes = self._notes_by_attempt[view.party, attack]
        self._is_noting = is_further
        return attack.run(view, self)

    def labels(self, view: View, trails: Sequence[Trail], hints: Sequence[Floats] = ()) -> Score:
        """Score the labels by the trails and hints of all jobs."""
        if self._is_noting:
            return self._note(view.table, self._views[view.party].table, trails, hints)
        return super().labels(view, [*trails, *self._notes.trails], [*hints, *self._notes.hints])

    def rarest_class(self, view: View, hints: Sequence[Floats]) -> Score | None:
        """Score the rarest class by the hints of all jobs."""
        if self._is_noting:
            return self._note(view.table, self._views[view.party].table, [], hints)
        return super().rarest_class(view, [*hints, *self._notes.hints])

    def values(
        self, view: View, trails: Sequence[Trail], hints: Sequence[Floats] = ()
    ) -> Score | None:
        """Score the others' values by the trails and hints of all jobs."""
        if self._is_noting:
            return self._note(view.table, self._views[view.party].table, trails, hints)
        return super().values(view, [*trails, *self._notes.trails], [*hints, *self._notes.hints])

    def matches(
        self, view: View, trails: Sequence[Trail], hints: Sequence[Floats] = ()
    ) -> Score | None:
        """Score who matched by the trails and hints of all jobs."""
        if self._is_noting:
            return self._note(view.offered, self._views[view.party].offered, trails, hints)
        return super().matches(view, [*trails, *self._notes.trails], [*hints, *self._notes.hints])

    def matches_unaided(self, view: View, ranking: Floats) -> Score | None:
        """Score who matched by the sum of all jobs' rankings."""
        if self._is_noting:
            return self._note(view.offered, self._views[view.party].offered, [], [ranking])
        return super().matches_unaided(view, sum(self._notes.hints, ranking))

    def records(self, claimed: Collection[tuple[int, ...]]) -> Score:
        """Score the records that are claimed in any job."""
        if self._is_noting:
            self._notes.records.update(claimed)
            return _NOT_YET_SCORED
        return super().records({*claimed, *self._notes.records})

    def _note(
        self,
        further: Table | None,
        first: Table | None,
        trails: Sequence[Trail],
        hints: Sequence[Floats],
    ) -> Score:
        """Keep clues about a `further` job's rows, in the order of the `first` job's."""
        if further and first:
            places = places_among(further.ids, first.ids)
            self._notes.trails += [trail_at(trail, places) for trail in trails]
            self._notes.hints += [hint_at(hint, places) for hint in hints]
        return _NOT_YET_SCORED
