"""The coordinator under `mpc`: it matches the tokens, and then is the first evaluator."""

from collections.abc import Iterator, Sequence
from functools import partial

from vertree.coordinator.alignment import Alignment, Matches, collect_tokens
from vertree.coordinator.half import CoordinatorJobs, TrainedPart, Watcher
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Private, Seat
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.errors import RefusalError, expect
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.model.trained import Trained
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.mpc.join import Disguise, Joined, join
from vertree.core.protocols.mpc.prediction import Predictor
from vertree.core.protocols.mpc.predictors import predictor_for
from vertree.core.protocols.mpc.training import matrix_for, train
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.layout import first_other_owner
from vertree.core.tree.metrics import Metrics
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done, Sealed
from vertree.wire.generated.job_pb2 import Stage
from vertree.wire.generated.mpc_pb2 import Columns, Matched, Positions, Seating, Task
from vertree.wire.masked import MessageLine, read_label_facts, read_sizes

UNKNOWN = Private.elsewhere(LabelOwner)
"""Stands in for whatever the label owner puts into a program."""


class MpcCoordinator(CoordinatorJobs):
    """Only it learns which tokens match."""

    def align(self) -> Alignment:
        """In a training or an evaluation each owner hears its matches, to the nearest ten."""
        terms = self.owners.terms
        offered = collect_tokens(self.owners)
        self._label_owner = offered.label_owner
        self._matches = Matches(self.owners, offered)
        counts = self._matches.alignment
        told = [
            round(counts.matched_at(name), -1) if terms.work.trains_or_evaluates else 0
            for name in terms.owners
        ]
        self._open(counts.offered, told)
        if terms.work.trains_or_evaluates:
            # Every owner hears a refusal, so it holds no count, nor says whose policy it is.
            if counts.matched < (fewest := self._sizes.min_rows):
                raise RefusalError(
                    f"fewer IDs are common to all owners than a policy's min_rows = {fewest}; "
                    "each owner's log describes its IDs"
                )
            self._matches.require_any()
        if terms.work.answers_about_people:
            self._matches.charge(self.budgets)
        return self._matches.alignment

    def train(
        self, settings: JobSettings, progress: Progress, watcher: Watcher | None = None
    ) -> TrainedPart:
        """There is no splitter for a `watcher` to watch: the coordinator sees no histogram."""
        owners, terms = self.owners, self.owners.terms
        matrix = matrix_for(self._sizes, settings, self.workspace, is_dealer=False)
        joined = self._join()
        owners.meter.phase = "growing"
        counts = {
            name: len(own.shapes) for name, own in zip(terms.owners, self._columns, strict=True)
        }

        def stored(trained: Trained) -> CoordinatorPart:
            protocol, label_owner = settings.protocol, self._label_owner
            return trained.as_part(
                terms.job, protocol, settings, counts, label_owner, is_sealed=True
            )

        learnt = train(
            matrix, joined, UNKNOWN, settings, Private.here(Coordinator, stored), progress
        )
        owners.meter.phase, owners.meter.traffic.trips = "model", joined.party.trips
        owners.ask_all(Stage(trees=len(learnt.whole.value.trees)), Done)
        return TrainedPart(learnt.whole.value, learnt.seconds)

    def predict(self, question: Question, part: CoordinatorPart, progress: Progress) -> None:
        """The answers come out at the label owner alone."""
        joined = self._join()
        self.owners.meter.phase = "prediction"
        self._predictor(joined.party, part, progress).answer(joined, question, UNKNOWN)
        self.owners.meter.traffic.trips = joined.party.trips
        self.owners.send(self._label_owner, self._matches.ruling.for_label_owner())

    def evaluate(
        self, question: Question, part: CoordinatorPart, verdicts: Sequence[int], progress: Progress
    ) -> Metrics | None:
        """The coordinator applies any threshold itself, and so needs no `verdicts`."""
        joined = self._join()
        self.owners.meter.phase = "evaluation"
        predictor = self._predictor(joined.party, part, progress)
        metrics, _ = predictor.evaluate(joined, question, UNKNOWN, UNKNOWN)
        self.owners.meter.traffic.trips = joined.party.trips
        return metrics.value

    def _open(self, rows: int, matched: Sequence[int]) -> None:
        """Tell each owner its number of matches and its seed, and gather the job's sizes."""
        owners, dealer = self.owners, self._label_owner
        self._seeds = [Secret.fresh() for _ in owners.everyone]
        for owner, seed in enumerate(self._seeds):
            owners.send(owner, Matched(matched=matched[owner], rows=rows, seed=seed.reveal()))
        task = owners.receive(dealer, Task)
        owners.send_all(task, set(owners.everyone) - {dealer})
        self._columns = owners.receive_all(Columns)
        self._sizes = read_sizes(
            read_label_facts(task), rows, self._columns, dealer, owners.terms.work.join
        )

    def _join(self) -> Joined:
        """For all the label owner's rows. It keeps the pads at the positions that it names."""
        owners, sizes, party, pads = self.owners, self._sizes, self._seated(), list[Ints]()
        offered = self._matches.offered
        places = self._matches.places
        for partner, matches in zip(offered.partners, places, strict=True):
            disguise = Disguise(self._seeds[partner], len(offered.tokens[partner]), sizes.rows)
            positions = disguise.positions(matches)
            owners.send(self._label_owner, Positions(positions=convert.write_numbers(positions)))
            pads += (pad[positions] for pad in self._relayed(partner, disguise))
        return join(
            party,
            sizes,
            owners.terms.is_left_join,
            UNKNOWN,
            Private.here(Coordinator, pads),
            Private.here(Coordinator, places[: sizes.joins] != ABSENT),
        )

    def _seated(self) -> Party:
        owners, dealer = self.owners, self._label_owner
        owners.meter.phase, seats = (
            "set-up",
            {Seat.DEALER: dealer, Seat.PARTNER: first_other_owner(dealer)},
        )
        owners.send_all(Seating(owners=self._columns), seats.values())
        lines = {
            seat: MessageLine(partial(owners.send, owner), partial(owners.receive, owner))
            for seat, owner in seats.items()
        }
        return Party(Seat.COORDINATOR, lines, {Seat.DEALER: Stream(self._seeds[dealer])})

    def _relayed(self, partner: int, disguise: Disguise) -> Iterator[Ints]:
        """Pass each of a partner's sealed columns on to the label owner, and yield its pad."""
        for number, shape in enumerate(self._columns[partner].shapes):
            if shape.bins > 1:
                self.owners.send(self._label_owner, self.owners.receive(partner, Sealed))
            yield disguise.pad(number, shape.bins)

    def _predictor(
        self, party: Party, part: CoordinatorPart, progress: Progress = quiet
    ) -> Predictor:
        counts, sizes = tuple(len(own.shapes) for own in self._columns), self._sizes
        is_one = (counts, sizes.label.classes) == (part.column_counts, part.target.classes)
        expect(is_one, "the parts are not of one model")
        whole = Private.here(Coordinator, part)
        kind = predictor_for(part.is_boosted)
        return kind(party, sizes, len(part.owners), part.is_sealed, whole, UNKNOWN, progress)
