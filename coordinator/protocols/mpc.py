"""The coordinator under `mpc`: it matches the tokens, and then is the first evaluator."""

from collections.abc import Sequence

import numpy as np

from vertree.coordinator.alignment import Alignment, Matches, collect_tokens
from vertree.coordinator.budgets import Budgets
from vertree.coordinator.checkpoints import Checkpoint
from vertree.coordinator.half import CoordinatorJobs, TrainedPart, Watcher
from vertree.coordinator.protocols.hidden_join import UNKNOWN, HiddenJoin
from vertree.coordinator.rounds import Owners
from vertree.coordinator.staging import stage_parts
from vertree.core.assessment.segments import Measurement
from vertree.core.crypto.masked.private import AtCoordinator, Coordinator, Private
from vertree.core.errors import RefusalError
from vertree.core.model.findings import Compared
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.model.trained import Trained
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.compare import Comparison
from vertree.core.protocols.jobs.work import Work
from vertree.core.protocols.mpc.backend import Room
from vertree.core.protocols.mpc.checkpoints import Checkpoints
from vertree.core.protocols.mpc.comparison import compare
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.sample_rates import rates_in_file
from vertree.core.protocols.mpc.training import train
from vertree.core.protocols.resuming import job_facts
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress
from vertree.core.system.workspace import Workspace
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.mpc_pb2 import Positions


class MpcCoordinator(CoordinatorJobs):
    """The coordinator's programs under `mpc`, where it alone learns which tokens match."""

    def __init__(
        self,
        owners: Owners,
        workspace: Workspace,
        budgets: Budgets,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """Open the job, and match the tokens.

        Only a training or an evaluation tells each owner its matches, and to the nearest ten.
        """
        super().__init__(owners, workspace, budgets)
        terms = owners.terms
        self._checkpoint = checkpoint
        offered = collect_tokens(owners)
        if checkpoint:  # This comes first, since even a number of matches must not be had for free.
            checkpoint.check_fingerprints(offered.fingerprints)
        self._matches = Matches(owners, offered)
        counts = self._matches.alignment
        told = [
            round(counts.matched_at(name), -1) if terms.work.trains_or_evaluates else 0
            for name in terms.owners
        ]
        self._hidden = HiddenJoin(owners, self._matches.offered, counts.offered, told)

    def align(self) -> Alignment:
        """Refuse too few matches, and charge any answers."""
        work = self.owners.terms.work
        min_rows = self._hidden.sizes.min_rows
        counts = self._matches.alignment
        self.budgets.check_batch(counts.partners_matched, counts.offered)
        if work.trains_or_evaluates:
            # Every owner hears a refusal, so it holds no count, nor says whose policy it is.
            if counts.matched < min_rows:
                raise RefusalError(
                    f"fewer IDs are common to all owners than a policy's min_rows = {min_rows}; "
                    "each owner's log describes its IDs"
                )
            self._matches.require_any()
        if work.answers_about_people:
            self._matches.charge(self.budgets)
        return self._matches.alignment

    def train(
        self, settings: JobSettings, progress: Progress, watcher: Watcher | None = None
    ) -> TrainedPart:
        """Train a sealed model. The coordinator sees no histogram, so a `watcher` gets nothing."""
        owners = self.owners
        terms = owners.terms
        checkpoints = self._begin_checkpoint(settings)
        room, joined = self._set_up(terms.work)
        counts = dict(zip(terms.owners, joined.sizes.layout.column_counts, strict=True))
        label_owner = self._matches.offered.label_owner
        match_rates, overlaps = self._rates(joined)

        def as_part(trained: Trained) -> CoordinatorPart:
            return trained.as_part(
                terms.job,
                settings.protocol,
                settings,
                counts,
                label_owner,
                is_sealed=True,
                match_rates=match_rates,
                overlaps=overlaps,
                shapes=joined.sizes.shapes,
            )

        learnt = train(
            room,
            joined,
            UNKNOWN,
            settings,
            Private.here(Coordinator, as_part),
            progress,
            checkpoints,
        )
        owners.meter.phase = "model"
        owners.meter.traffic.trips = joined.party.trips
        stage_parts(owners, learnt.whole.value)
        return TrainedPart(learnt.whole.value, learnt.seconds)

    def compare(self, comparison: Comparison, progress: Progress) -> Compared:
        """Grow a comparison's models, and return what they show."""
        label_owner = self._matches.offered.label_owner
        room, joined = self._set_up(comparison)
        contest = comparison.contest(self.owners.terms.owners, label_owner)
        found, _ = compare(room, joined, UNKNOWN, contest, progress)
        self.owners.meter.traffic.trips = joined.party.trips
        self.owners.receive(label_owner, Done)
        return found.value

    def predict(self, question: Question, part: CoordinatorPart, progress: Progress) -> None:
        """Help work out the answers. The label owner alone gets them, and hears of any withheld."""
        joined = self.join()
        self.owners.meter.phase = "prediction"
        predictor = self._hidden.predictor(joined.party, part, progress)
        predictor.psi(joined, question, predictor.answer(joined, question, UNKNOWN))
        self.owners.meter.traffic.trips = joined.party.trips
        # The job stands only once the label owner has stored the answers.
        withheld = self._matches.ruling.for_label_owner()
        self.owners.ask({self._matches.offered.label_owner: withheld}, Done)

    def evaluate(
        self, question: Question, part: CoordinatorPart, verdicts: Sequence[int], progress: Progress
    ) -> Measurement:
        """Measure the model. The coordinator applies any threshold, and so needs no `verdicts`."""
        joined = self.join()
        self.owners.meter.phase = "evaluation"
        predictor = self._hidden.predictor(joined.party, part, progress)
        measured, _ = predictor.evaluate(joined, question, UNKNOWN, UNKNOWN)
        self.owners.meter.traffic.trips = joined.party.trips
        return measured.value

    def _rates(self, joined: Joined) -> tuple[dict[str, float], dict[str, float]]:
        """Return the match rates and the overlaps, of all the rows that any sample stands for."""
        matches = self._matches
        counts = matches.alignment
        if not joined.sizes.label.population:
            return counts.match_rates, counts.overlaps
        has = Private.here(Coordinator, np.stack([matches.places != ABSENT, matches.has]))
        after_join, alone = rates_in_file(joined, UNKNOWN, has).value.tolist()
        names = counts.partners_have
        return dict(zip(names, after_join, strict=True)), dict(zip(names, alone, strict=True))

    def _begin_checkpoint(self, settings: JobSettings) -> Checkpoints | None:
        """Begin any checkpoint. Every owner has charged and recorded the job by now."""
        if (checkpoint := self._checkpoint) is None:
            return None
        terms = self.owners.terms
        facts = job_facts(terms.owners, settings, terms.dataset, terms.model)
        checkpoint.begin(terms.job, facts, self._matches.offered.fingerprints)

        def close(whole: AtCoordinator[CoordinatorPart]) -> None:
            self.owners.ask_all(Done(), Done)  # Each owner checks that its part has room.
            checkpoint.spend(len(whole.value.model_dump_json()))

        return Checkpoints(terms.job, Private.here(Coordinator, checkpoint), UNKNOWN, close)

    def _set_up(self, work: Work) -> tuple[Room, Joined]:
        """Reserve the matrix for this work's models, and join the rows."""
        room = Room(self._hidden.sizes, work, self.workspace, is_dealer=False)
        joined = self.join()
        self.owners.meter.phase = "growing"
        return room, joined

    def join(self) -> Joined:
        """Join all the label owner's rows. Of each pad, only their positions' entries are kept."""
        hidden = self._hidden
        offered = self._matches.offered
        party = hidden.seat()
        pads: list[Ints] = []
        for partner, places in zip(offered.partners, self._matches.places, strict=True):
            disguise = hidden.disguise_of(partner)
            positions = disguise.positions(places)
            message = Positions(positions=convert.write_numbers(positions))
            self.owners.send(offered.label_owner, message)
            pads += (pad[positions] for pad in hidden.relay_table(partner, disguise))
        return hidden.joined(party, self._matches.places, pads)
