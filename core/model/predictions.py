"""The label owner's side of using a model: from leaves to answers, and from labels to classes."""

import math
from array import array
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PlainSerializer, PlainValidator

from vertree.core.assessment.segments import MOST_SEGMENTS
from vertree.core.errors import InputError, RefusalError, quoted, suggestion
from vertree.core.model.exposures import expected_counts, explained
from vertree.core.model.parts import LARGEST_FLOAT, LabelPart, Record
from vertree.core.prepare.labels import class_name, positive_among
from vertree.core.settings.base import parse
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import Column, Table, number_text
from vertree.core.tables.write import csv_lines, csv_text, id_columns
from vertree.core.tree.gradients import ONE, likeliest_of
from vertree.core.tree.objectives import TIE, likeliest

UNMATCHED = -1
WEIGHTED = "weighted_probabilities"
"""The column or key that marks the probabilities of a model that was trained with class weights."""
MATCHED = "matched"
"""The column or key that says, under a left join, whether every partner had the row."""

_LINES_AT_ONCE = 2**15


def _compact(numbers: ArrayLike | str) -> Sequence[float]:
    """Keep numbers, or what `_encoded` made of them, in a quarter of a list's room."""
    if isinstance(numbers, str):
        return array("d", b64decode(numbers))
    return array("d", np.asarray(numbers, np.float64).tobytes())


def _encoded(numbers: Sequence[float]) -> str:
    return b64encode(np.asarray(numbers, np.float64).tobytes()).decode()


LongColumn = Annotated[
    Sequence[float], PlainValidator(_compact), PlainSerializer(_encoded, when_used="json")
]
"""Numbers that pass between the processes of one host as bytes, since digits take far longer."""


class Segmenting(Record):
    """By which of the label owner's columns an evaluation cuts its rows, and into how many."""

    by: str = Field(min_length=1, max_length=1000)
    segments: int = Field(default=10, ge=1, le=MOST_SEGMENTS)


class Question(Record):
    """What the label owner wants to know of each row or, in an evaluation, of each segment."""

    probabilities: bool = False
    threshold: float | None = Field(default=None, ge=0, le=1)
    """Predict the positive class when its probability is at least this."""
    explain: bool = False
    segmenting: Segmenting | None = None

    @property
    def by(self) -> str | None:
        """The column whose segments are to be evaluated, if any."""
        return self.segmenting.by if self.segmenting else None

    @property
    def segments(self) -> int:
        """The most segments that are to be evaluated, which is 0 if none are."""
        return self.segmenting.segments if self.segmenting else 0


def segmenting_of(by: str | None, segments: int | None) -> Segmenting | None:
    """Check a user's choice of segments, of which either part may be left out."""
    if by is None:
        if segments is not None:
            raise InputError("segments needs a column to cut by; set by (--by)")
        return None
    return parse(Segmenting, {"by": by} if segments is None else {"by": by, "segments": segments})


class Predictions(Record):
    """The answers for every row of the label owner's file, in its order."""

    ids: dict[str, list[str]]
    answer_of_row: list[int]
    """A place in `answers`, or `UNMATCHED`."""
    answers: list[str] | list[float]
    """Classes, or a regression's values."""
    probabilities: dict[str, list[float]]
    """For each class, its probability with each answer. Empty unless asked for."""
    explanations: dict[str, LongColumn] = Field(default_factory=dict)
    """`base` and each `why:NAME`, for each row that has an answer. Empty unless asked for."""
    weighs_classes: bool = False
    """Whether the model was trained with class weights."""
    psi: float | None = None
    """How far the scores have drifted from training's, as core/model/score_drift.py gives it."""
    is_matched: list[bool] | None = None
    """For each row, whether every partner had it. Only a left join says, if its partners agree."""

    def with_matches(self, is_matched: Flags) -> "Predictions":
        """Return these predictions with (rows,) flags for whether every partner had each row."""
        return self.model_copy(update={"is_matched": is_matched.tolist()})

    @property
    def shows_weighted(self) -> bool:
        """Whether it holds probabilities, or explanations of them, that class weights shifted."""
        return self.weighs_classes and bool(self.probabilities or self.explanations)

    @property
    def unanswered(self) -> int:
        """The number of rows without a prediction."""
        return self.answer_of_row.count(UNMATCHED)

    def csv(self) -> str:
        """The IDs, the prediction and any probabilities, with blanks for an unmatched row."""
        header = [*self.ids, "prediction", *(f"probability_{name}" for name in self.probabilities)]
        header += self.explanations
        if self.shows_weighted:
            header.append(WEIGHTED)
        if self.is_matched is not None:
            header.append(MATCHED)
        texts = [
            answer if isinstance(answer, str) else number_text(answer) for answer in self.answers
        ]
        texts.append("")  # It is at the place `UNMATCHED`.
        places = np.array(self.answer_of_row, np.int64)
        has_answer = places != UNMATCHED
        among_answered = np.where(has_answer, np.cumsum(has_answer) - 1, UNMATCHED)
        numbers = [(np.asarray(column), places) for column in self.probabilities.values()]
        numbers += [(np.asarray(column), among_answered) for column in self.explanations.values()]
        parts = [csv_text(header, [])]
        for start in range(0, len(places), _LINES_AT_ONCE):
            rows = slice(start, start + _LINES_AT_ONCE)
            answers = [texts[place] for place in self.answer_of_row[rows]]
            plain = [_number_cells(column, chosen[rows]) for column, chosen in numbers]
            if self.shows_weighted:
                plain.append(["true"] * len(answers))
            if self.is_matched is not None:
                flags = np.where(self.is_matched[rows], "true", "false")
                plain.append(np.where(has_answer[rows], flags, "").tolist())
            parts.append(csv_lines([*(ids[rows] for ids in self.ids.values()), answers], plain))
        return "".join(parts)


def _number_cells(numbers: Floats, places: Ints) -> list[str]:
    """Write the numbers at these places, and a blank for `UNMATCHED`. Most are repeats."""
    is_filled = places != UNMATCHED
    distinct, inverse = np.unique(numbers[places[is_filled]], return_inverse=True)
    cells = np.full(len(places), "", object)
    cells[is_filled] = np.array([*map(repr, distinct.tolist())], object)[inverse]
    return list(cells.tolist())


@dataclass(frozen=True)
class Answers:
    """What the label owner is to learn of a row: its class or, only if need be, more."""

    places: Ints
    """For each leaf or row, a place in `values`."""
    values: list[str] | list[float]
    probabilities: dict[str, list[float]]
    weighs_classes: bool = False
    """Whether the model was trained with class weights."""

    @classmethod
    def of_outcomes(
        cls, question: Question, label: LabelPart, verdicts: Ints, outcomes: Floats
    ) -> "Answers":
        """Name the classes of some leaves or rows, or put their values in the label's units.

        `outcomes` holds their (…, classes) probabilities if those are asked for, or (…, 1) values.
        """
        everyone = np.arange(len(outcomes))
        if (names := label.classes) is None:
            return cls(everyone, [*map(label.value, outcomes[:, 0].tolist())], {})
        if not question.probabilities:
            return cls(verdicts, list(names), {}, label.weighs_classes)
        by_class = dict(zip(names, outcomes.T.tolist(), strict=True))
        predicted = [names[number] for number in verdicts.tolist()]
        return cls(everyone, predicted, by_class, label.weighs_classes)

    @classmethod
    def of_scores(
        cls, question: Question, label: LabelPart, positive: str | None, scores: Ints
    ) -> "Answers":
        """Answer for each row of a boosted model, from the (outputs, rows) scores."""
        check_question(question, label, positive)
        linked = label.loss.link(scores)
        if label.classes:
            verdicts = verdicts_of(question, label, positive, scores)
            return cls.of_outcomes(question, label, verdicts, linked)
        origin, unit = label.integer_scale
        scaled = origin + unit * linked[:, 0]
        with np.errstate(over="ignore"):  # A sum of leaves can lie beyond the label's range.
            values = label.low + label.span * (np.exp(scaled) if label.is_count else scaled)
        values = values.clip(-LARGEST_FLOAT, LARGEST_FLOAT)
        return cls(np.arange(len(values)), values.tolist(), {})

    def take(self, chosen: Ints) -> "Answers":
        """Return the answers of these leaves or rows."""
        return replace(self, places=self.places[chosen])

    def exposed(self, exposures: Floats) -> "Answers":
        """Turn the rates of rows with these (rows,) exposures into their expected counts."""
        counts = expected_counts(np.array(self.values)[self.places], exposures)
        return Answers(np.arange(len(counts)), counts, {})

    def for_rows(
        self, table: Table, matched: Ints, explanations: dict[str, Floats] | None = None
    ) -> Predictions:
        """Give row `matched[i]` of `table` answer i and explanation i, and the other rows none.

        If the table has exposures, the answers are rates, and the rows get their expected counts.
        """
        if exposure := table.exposure:
            exposures = exposure.values[matched]
            why = explained(explanations or {}, exposure.name, exposures)
            return self.exposed(exposures).for_rows(replace(table, exposure=None), matched, why)
        order = np.argsort(matched)
        answer_of_row = np.full(len(table), UNMATCHED)
        answer_of_row[matched] = self.places
        return Predictions(
            ids=id_columns(table),
            answer_of_row=answer_of_row.tolist(),
            answers=self.values,
            probabilities=self.probabilities,
            weighs_classes=self.weighs_classes,
            explanations={
                name: _compact(by_row[order]) for name, by_row in (explanations or {}).items()
            },
        )


def positive_class(label: LabelPart, name: str | None) -> int:
    """The class that a threshold or an explanation is about: the named one, or the obvious one."""
    classes = label.classes or ()
    if (number := positive_among(classes, label.type.keep_case, name)) is not None:
        return number
    if name is None:
        raise RefusalError(
            "a threshold or an explanation needs the positive class named; set positive "
            "(--positive), unless the classes are 0 and 1, false and true, or no and yes"
        )
    raise InputError(f"there is no class {quoted(name)}; {suggestion(name, classes)}")


def check_question(question: Question, label: LabelPart, positive: str | None) -> None:
    """Raise if this model cannot answer it."""
    if label.classes is None and (question.probabilities or question.threshold is not None):
        raise RefusalError("a regression has no probabilities and takes no threshold")
    if question.threshold is not None:
        positive_class(label, positive)


def least_score(question: Question, label: LabelPart, positive: str | None) -> int:
    """In a boosted model of two classes, the lowest score at which the second is predicted."""
    if question.threshold is None:
        return 1
    chance = question.threshold
    log_odds = (
        (2 * chance - 1) * 2**30 if chance in (0, 1) else ONE * math.log(chance / (1 - chance))
    )
    return math.ceil(log_odds) if positive_class(label, positive) else 1 - math.ceil(log_odds)


def verdicts_of(question: Question, label: LabelPart, positive: str | None, scores: Ints) -> Ints:
    """(rows,): the classes that a boosted model predicts, from (outputs, rows) scores."""
    classes = len(label.classes or ())
    if classes == 2:
        return np.asarray(scores[0] >= least_score(question, label, positive), np.int64)
    if question.threshold is None:
        return likeliest_of(scores, classes)
    favoured = positive_class(label, positive)
    return by_threshold(label.loss.link(scores), question.threshold, favoured)


def by_threshold(probabilities: Floats, threshold: float, favoured: int) -> Ints:
    """Pick the `favoured` class where it reaches the threshold, and else the likeliest other."""
    others = np.where(np.arange(probabilities.shape[1]) == favoured, -1.0, probabilities)
    return np.where(probabilities[:, favoured] >= threshold - TIE, favoured, likeliest(others))


def known_classes(label: LabelPart, column: Column, origin: str) -> Ints:
    """Each row's class, as training numbered them."""
    number_of = category_finder(label.classes or (), label.type.keep_case)
    values, rows = np.unique(column.values, return_inverse=True)
    names = [class_name(column, value) for value in values.tolist()]
    for name in names:
        if number_of(name) is None:
            raise InputError(
                f"{origin}: training never saw the class {quoted(name)} "
                f"({suggestion(name, label.classes or ())}); map it with rename"
            )
    return np.array([number_of(name) for name in names])[rows]
