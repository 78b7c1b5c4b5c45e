"""Using a model. Of all that the rows meet on their way, only what was asked for comes out.

tree_prediction.py and ensemble_prediction.py say how each kind of model answers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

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
)
from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.masked.rings import WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.model.conclusions import coarse_metrics
from vertree.core.model.evaluation import band_tops, regression_metrics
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
    TABLE,
    TARGET,
)
from vertree.core.protocols.mpc.explaining import NamedReasons, contributions_by_leaf
from vertree.core.protocols.mpc.forest import Forest
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import LARGEST_VALUE, Weights, coarse_weights, errors
from vertree.core.protocols.mpc.score_drift import masked_psi
from vertree.core.protocols.mpc.sizes import Sizes
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.threads import Threads
from vertree.core.tree.metrics import Metrics

Reader = Callable[[Masked, int], Shares]
"""From a block's (leaves, trees, bytes) leaf members and its row count, to (…, rows) results."""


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
    explanations: dict[str, list[float]]


@dataclass(frozen=True)
class _Told:
    metrics: Metrics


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
        self._weighs_rows = sizes.label.weighs_rows
        self._reasons = len(sizes.label_owners_columns) + owners - 1 + named.count
        self._named = named
        self._is_sealed = is_sealed
        self._whole = whole
        self._asker = asker
        self._progress = progress
        unsealed = None if is_sealed else asker.map(lambda asker: asker.part)
        self._forest = Forest(party, sizes, whole, unsealed)
        self._contributions: Masked | None = None
        """(1 + reasons, leaves · trees). It is made when the first explanation is asked for."""

    @property
    @abstractmethod
    def _kind(self) -> Private[Any, ModelKind]:
        """The model's values, at the party that has them."""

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
    def _class_metrics(
        self,
        joined: Joined,
        question: Question,
        bins: AtLabelOwner[Ints],
        truth: AtLabelOwner[Ints],
        weights: Weights,
    ) -> AtCoordinator[Metrics]:
        """Measure a classifier on the rows that the join keeps."""

    def answer(
        self, joined: Joined, question: Question, bins: AtLabelOwner[Ints]
    ) -> AtLabelOwner[Shown]:
        """Show the label owner the answer for each row that the join keeps."""
        readers = [self._reader(question), *([self._explain] if question.explain else [])]
        read, *reasons = self._walk(joined, bins, readers)
        kept = joined.kept.reveal(ANSWERS).map(lambda flags: flags == 1)
        answers = self._answers(read, question, joined, kept)
        why = self._asker.map(lambda _: dict[str, list[float]]())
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
        truth: AtLabelOwner[Ints],
        row_weights: AtLabelOwner[RowWeights] | None = None,
    ) -> tuple[AtCoordinator[Metrics], AtLabelOwner[Metrics]]:
        """Measure the model as a training measures its held-out rows. No row's answer comes out.

        `truth` holds each row's class, or its target on the scale of the model's integers. The
        coordinator gets the metrics, a regression's on the scale from 0 to 1, and the label owner a
        coarse copy in its own units. The label owner also gives its `row_weights`, if it has told
        the others that it has any.
        """
        weights = (row_weights or Private.elsewhere(LabelOwner)) if self._weighs_rows else None
        if self._classes:
            metrics = self._class_metrics(joined, question, bins, truth, weights)
        else:
            metrics = self._regression_metrics(joined, bins, truth, weights)
        told = self._party.tell(CONCLUSIONS, _Told, metrics.map(coarse_metrics).map(_Told))
        return metrics, self._asker.map(
            lambda asker, told: asker.label.in_units(told.metrics), told
        )

    def _regression_metrics(
        self, joined: Joined, bins: AtLabelOwner[Ints], truth: AtLabelOwner[Ints], weights: Weights
    ) -> AtCoordinator[Metrics]:
        predictions = self._predictions(joined, bins)
        scale = self._asker.map(lambda asker: asker.label.integer_scale)
        measure = deviances if self._is_count else errors
        tally = measure(predictions, truth, weights, None, joined.kept, scale)
        profile = self._whole.map(lambda whole: whole.diagnostics.profile)
        tops = profile.map(
            partial(band_tops, is_count=self._is_count),
            self._party.tell(TARGET, tuple[float, float], scale),
        )
        edges = Masked.from_coordinator(self._party, WORD64, (MOST_BANDS,), tops)
        is_above = is_negative(edges[:, None] - predictions, LARGEST_VALUE) & joined.kept
        if weights is None:
            above = as_number(is_above.masked(), WORD32).sum(axis=1).masked().reveal(TABLE)
            return profile.map(regression_metrics, tally, above)
        is_counted = concatenate([joined.kept[None], is_above.masked()])
        by_row = coarse_weights(weights, joined.kept)
        sums = times_bit(is_counted, by_row).sum(axis=1).masked().reveal(TABLE)
        total = sums.map(lambda sums: int(sums[0]))
        return profile.map(regression_metrics, tally, sums.map(lambda sums: sums[1:]), total)

    def _walk(
        self, joined: Joined, bins: AtLabelOwner[Ints], readers: Sequence[Reader]
    ) -> list[Masked]:
        """Send the rows down the trees once, and return what each reader makes of their leaves."""
        by_block = [
            [read(leaves, rows) for read in readers]
            for rows, leaves in self._forest.leaves_by_block(joined.bins, bins, self._progress)
        ]
        return [concatenate(parts, axis=-1).masked() for parts in zip(*by_block, strict=True)]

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

    def _contributions_by_leaf(self) -> Masked:
        named = self._asker.map(lambda asker: explained_class(asker.part, asker.positive))
        kind = self._kind
        scores = kind.map(lambda kind, at: kind.node_scores(at), self._positive_at(kind, named))
        by_leaf = contributions_by_leaf(
            self._party, self._forest, self._reasons, self._whole, self._named.groupings, scores
        )
        return by_leaf.reshape(1 + self._reasons, -1)

    def _explain(self, leaves: Masked, rows: int) -> Shares:
        # In Python 3.11 a cached property holds one lock for all threads, and this step waits.
        if self._contributions is None:
            self._contributions = self._contributions_by_leaf()
        reached = as_number(leaves.unpacked(rows).reshape(-1, rows), WORD64).masked()
        return self._contributions.product(reached, partial(word_product, threads=Threads(1)))


def of_kept(
    values: Masked, joined: Joined, kept: AtLabelOwner[Flags], what: Disclosure[LabelOwner]
) -> AtLabelOwner[Ints]:
    """Reveal (…, rows) values for the rows that the join keeps, and nothing of the others."""
    shown = times_bit(joined.kept, values).masked().reveal(what)
    return shown.map(lambda shown, kept: shown[..., kept], kept)
