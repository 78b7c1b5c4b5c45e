"""Using a model. Of all that the rows meet on their way, only what was asked for comes out.

tree_prediction.py and ensemble_prediction.py say how each kind of model answers.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from vertree.core.assessment.held_out import ClassResults
from vertree.core.assessment.segments import Measurement, large_enough
from vertree.core.assessment.stability import MOST_BANDS
from vertree.core.assessment.weights import RowWeights
from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import (
    AtCoordinator,
    AtLabelOwner,
    Coordinator,
    Disclosure,
    LabelOwner,
    Private,
    gathered,
)
from vertree.core.crypto.masked.rings import FLAGS, PACKED, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, concatenate
from vertree.core.model.conclusions import coarse_measurement
from vertree.core.model.evaluation import (
    LaterRows,
    band_tops,
    measurement_of_classes,
    measurement_of_numbers,
)
from vertree.core.model.explanations import Explainer, explained_class
from vertree.core.model.kinds import ModelKind
from vertree.core.model.parts import CoordinatorPart, LabelPart, OwnerPart
from vertree.core.model.predictions import Answers, Question
from vertree.core.model.score_drift import FEWEST_ANSWERS, quantiles_of
from vertree.core.protocols.mpc.deviances import deviances
from vertree.core.protocols.mpc.disclosures import (
    ANSWERS,
    CONCLUSIONS,
    CONTRIBUTIONS,
    POSITIVE,
    SEGMENT_ROWS,
    TABLE,
    TARGET,
)
from vertree.core.protocols.mpc.explaining import Contributions, NamedReasons
from vertree.core.protocols.mpc.forest import Forest
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import LARGEST_VALUE, Weights, coarse_weights, errors
from vertree.core.protocols.mpc.score_drift import masked_psi
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.system.progress import Progress, quiet

Reader = Callable[[Masked, int], Masked]
"""From a block's (leaves, trees, bytes) leaf members and its row count, to (…, rows) results."""
Tallier = Callable[[Masked], AtCoordinator[ClassResults]]
"""From the (rows,) flags of some rows to the list of them that the coordinator gets."""


@dataclass(frozen=True)
class Asker:
    """What the label owner brings to every use of a model."""

    part: OwnerPart
    positive: str | None
    owners: Sequence[str]

    @property
    def label(self) -> LabelPart:
        """What the model's numbers mean."""
        assert self.part.label is not None
        return self.part.label


@dataclass(frozen=True)
class Shown:
    """What the label owner learns. All but `has_answer` cover only the rows that have one."""

    has_answer: Flags
    answers: Answers
    explanations: dict[str, Floats]


class Predictor(ABC):
    """One model, for any number of batches. The label owner's `bins` are (columns, rows)."""

    def __init__(
        self,
        party: Party,
        sizes: Sizes,
        owners: int,
        is_sealed: bool,
        whole: AtCoordinator[CoordinatorPart],
        asker: AtLabelOwner[Asker],
        named: NamedReasons,
        progress: Progress = quiet,
    ) -> None:
        self._party = party
        self._classes = sizes.label.classes
        self._is_count = sizes.label.is_count
        self._min_rows = sizes.min_rows
        self._weighs_rows = sizes.label.weighs_rows
        self._reasons = len(sizes.label_owners_columns) + owners - 1 + named.count
        self._named = named
        self._is_sealed = is_sealed
        self._whole = whole
        self._asker = asker
        self._progress = progress
        unsealed = None if is_sealed else asker.map(lambda asker: asker.part)
        self._forest = Forest(party, sizes, whole, unsealed)
        self._contributions: Contributions | None = None
        """They are made when the first explanation is asked for."""

    @property
    @abstractmethod
    def _kind(self) -> Private[Any, ModelKind]:
        """The model's values, at the party that has them."""

    @property
    @abstractmethod
    def _outputs(self) -> int:
        """The number of scores that a row has. Tree t adds to output t modulo that."""

    @property
    @abstractmethod
    def _largest_value(self) -> int:
        """A bound on the size of the integers that are explained, at any one node."""

    @abstractmethod
    def _reader(self, question: Question) -> Reader:
        """Return how a row's leaves give what the question needs."""

    @abstractmethod
    def _answers(
        self, read: Masked, question: Question, joined: Joined, kept: AtLabelOwner[Flags]
    ) -> AtLabelOwner[Answers]:
        """Show the label owner what the question asks for, of the rows that the join has `kept`."""

    @abstractmethod
    def _predictions(self, joined: Joined, bins: AtLabelOwner[Ints]) -> Masked:
        """Return a regression's (rows,) predictions, as integers in `WORD64`."""

    @abstractmethod
    def _class_tallier(
        self,
        joined: Joined,
        question: Question,
        bins: AtLabelOwner[Ints],
        later: AtLabelOwner[LaterRows],
        weights: Weights,
    ) -> Tallier:
        """Send the rows down a classifier's trees, and return how any of them are then tallied."""

    def answer(
        self, joined: Joined, question: Question, bins: AtLabelOwner[Ints]
    ) -> AtLabelOwner[Shown]:
        """Show the label owner the answer for each row that the join keeps."""
        readers = [self._reader(question), *([self._explain] if question.explain else [])]
        read, *reasons = self._walk(joined, bins, readers)
        kept = kept_rows(joined)
        answers = self._answers(read, question, joined, kept)
        why = self._asker.map(lambda _: dict[str, Floats]())
        for sums in reasons:
            why = self._explainer.map(Explainer.columns, of_kept(sums, joined, kept, CONTRIBUTIONS))
        return kept.map(Shown, answers, why)

    def psi(
        self, joined: Joined, question: Question, shown: AtLabelOwner[Shown]
    ) -> AtLabelOwner[float | None]:
        """Show the label owner its answers' PSI, if it asked for scores and of enough rows."""
        if len(joined.kept) < FEWEST_ANSWERS or (self._classes and not question.probabilities):
            return shown.map(lambda _: None)
        scores = shown.map(
            lambda shown, asker: quantiles_of(shown.answers, asker.label), self._asker
        )
        profile = self._whole.map(lambda whole: whole.diagnostics.profile)
        return masked_psi(self._party, self._classes, scores, profile)

    def evaluate(
        self,
        joined: Joined,
        question: Question,
        bins: AtLabelOwner[Ints],
        later: AtLabelOwner[LaterRows],
    ) -> tuple[AtCoordinator[Measurement], AtLabelOwner[Measurement]]:
        """Measure the model as a training measures its held-out rows. No row's answer comes out.

        The coordinator gets the figures, a regression's on the scale from 0 to 1, and the label
        owner a coarse few of them, to which it adds its segments' names.
        """
        weights = later.map(_weights_of) if self._weighs_rows else None
        portions = self._portions(joined, later, question.segments)
        if self._classes:
            tally = self._class_tallier(joined, question, bins, later, weights)
            measured = self._whole.map(measurement_of_classes, gathered([*map(tally, portions)]))
        else:
            measured = self._measure_numbers(joined, bins, later, weights, portions)
        told = self._party.tell(CONCLUSIONS, Measurement, measured.map(coarse_measurement))
        return measured, told.map(lambda told, later: told.named(later.segment_names), later)

    def _portions(self, joined: Joined, later: AtLabelOwner[LaterRows], count: int) -> list[Masked]:
        """Return the (rows,) flags of each of `count` segments' portions, and then of the rest.

        All `count` are there however many the column gives, so that no partner learns that number.
        """
        if not count:
            return [joined.kept]
        by_segment = later.map(lambda later: later.segments == np.arange(count)[:, None])
        is_in = Masked.from_label_owner(self._party, FLAGS, (count, len(joined.kept)), by_segment)
        members = (is_in & joined.kept).masked()
        sizes = as_number(members, WORD32).sum(axis=1).masked().reveal(SEGMENT_ROWS)
        is_large = sizes.map(partial(large_enough, min_rows=self._min_rows))
        are_shown = Masked.from_coordinator(self._party, FLAGS, (count,), is_large)
        shown = (members & are_shown[:, None]).masked()
        return [*shown, joined.kept - shown.sum(axis=0)]

    def _measure_numbers(
        self,
        joined: Joined,
        bins: AtLabelOwner[Ints],
        later: AtLabelOwner[LaterRows],
        weights: Weights,
        portions: Sequence[Masked],
    ) -> AtCoordinator[Measurement]:
        predictions = self._predictions(joined, bins)
        scale = self._asker.map(lambda asker: asker.label.integer_scale)
        truth = later.map(lambda later: later.truth)
        subsamples = later.map(lambda later: later.subsamples)
        measure = deviances if self._is_count else errors
        tallies = gathered(
            [measure(predictions, truth, weights, subsamples, used, scale) for used in portions]
        )
        profile = self._whole.map(lambda whole: whole.diagnostics.profile)
        tops = profile.map(
            partial(band_tops, is_count=self._is_count),
            self._party.tell(TARGET, tuple[float, float], scale),
        )
        edges = Masked.from_coordinator(self._party, WORD64, (MOST_BANDS,), tops)
        is_above = is_negative(edges[:, None] - predictions, LARGEST_VALUE) & joined.kept
        if weights is None:
            above = as_number(is_above.masked(), WORD32).sum(axis=1).masked().reveal(TABLE)
            return profile.map(measurement_of_numbers, tallies, above)
        is_counted = concatenate([joined.kept[None], is_above.masked()])
        by_row = coarse_weights(weights, joined.kept)
        sums = times_bit(is_counted, by_row).sum(axis=1).masked().reveal(TABLE)
        total = sums.map(lambda sums: int(sums[0]))
        return profile.map(measurement_of_numbers, tallies, sums.map(lambda sums: sums[1:]), total)

    def _walk(
        self, joined: Joined, bins: AtLabelOwner[Ints], readers: Sequence[Reader]
    ) -> list[Masked]:
        """Send the rows down the trees once, and return what each reader makes of their leaves."""
        by_block = [
            [read(leaves, rows) for read in readers]
            for rows, leaves in self._forest.leaves_by_block(joined.bins, bins, self._progress)
        ]
        return [concatenate(parts, axis=-1) for parts in zip(*by_block, strict=True)]

    def _positive_at(
        self, values: Private[Any, object], named: AtLabelOwner[int]
    ) -> Private[Any, int]:
        """Give the number of the positive class to the party that has the model's `values`."""
        return self._party.tell(POSITIVE, int, named) if values.holder is Coordinator else named

    @cached_property
    def _explainer(self) -> AtLabelOwner[Explainer]:
        return self._asker.map(
            lambda asker, names: Explainer(asker.part, asker.owners, names), self._named.names
        )

    def _contributions_by_leaf(self) -> Contributions:
        named = self._asker.map(lambda asker: explained_class(asker.part, asker.positive))
        positive = self._positive_at(self._kind, named)
        scores = self._kind.map(lambda kind, at: kind.node_scores(at), positive)
        inputs = self._party, self._forest, self._reasons, self._whole, self._named.groupings
        if scores.holder is not Coordinator:
            return Contributions.of_unsealed(*inputs, scores)
        output = positive.map(lambda positive: positive % self._outputs)
        return Contributions.of_sealed(*inputs, scores, output, self._outputs, self._largest_value)

    def _explain(self, leaves: Masked, rows: int) -> Masked:
        # In Python 3.11 a cached property holds one lock for all threads, and this step waits.
        if self._contributions is None:
            self._contributions = self._contributions_by_leaf()
        return self._contributions.of_rows(leaves, rows)


def _weights_of(later: LaterRows) -> RowWeights:
    assert later.weights is not None
    return later.weights


def kept_rows(joined: Joined) -> AtLabelOwner[Flags]:
    """Show the label owner (rows,) flags for the rows that get an answer."""
    return joined.kept.reveal(ANSWERS).map(lambda flags: flags == 1)


def of_kept(
    values: Masked, joined: Joined, kept: AtLabelOwner[Flags], what: Disclosure[LabelOwner]
) -> AtLabelOwner[Ints]:
    """Reveal (…, rows) values for the rows that the join keeps, and nothing of the others."""
    return reveal_kept(values, joined, what).map(lambda shown, kept: shown[..., kept], kept)


def reveal_kept(values: Masked, joined: Joined, what: Disclosure[LabelOwner]) -> AtLabelOwner[Ints]:
    """Reveal (…, rows) values or (…, bytes) `PACKED`, of just the rows that the join keeps.

    For any other row the coordinator sends 0 in place of m. The label owner then gets only its own
    mask back, and must discard it.
    """
    if joined.party.is_coordinator:
        is_kept = joined.is_kept.value
        factors = np.packbits(is_kept) if values.ring is PACKED else values.ring.of(is_kept)
        values = replace(values, m=values.ring.multiply(values.half(), factors))
    # A large batch's contributions would not fit into one message.
    by_block = blocks(values.shape[-1], math.prod(values.shape[:-1]))
    parts = gathered([values[..., block].reveal(what) for block in by_block])
    return parts.map(partial(np.concatenate, axis=-1))
