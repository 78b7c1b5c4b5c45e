"""The label owner's side of using a model: from leaves to answers, and from labels to classes."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from vertree.core.errors import InputError, RefusalError, quoted, suggestion
from vertree.core.model.parts import LabelPart, Record
from vertree.core.prepare.targets import class_finder, class_name
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.table import Column, Table, number_text
from vertree.core.tables.write import csv_text, id_columns
from vertree.core.tree.objectives import TIE, likeliest

UNMATCHED = -1


class Question(Record):
    """What the label owner wants to know of each row."""

    probabilities: bool = False
    threshold: float | None = Field(default=None, ge=0, le=1)
    """Predict the positive class when its probability is at least this."""


class Predictions(Record):
    """In the order of the label owner's file."""

    ids: dict[str, list[str]]
    answer_of_row: list[int]
    """A place in `answers`, or `UNMATCHED`."""
    answers: list[str] | list[float]
    """Classes, or a regression's values."""
    probabilities: dict[str, list[float]]
    """For each class, its probability with each answer. Empty unless asked for."""

    @property
    def unanswered(self) -> int:
        """The number of rows without a prediction."""
        return self.answer_of_row.count(UNMATCHED)

    def csv(self) -> str:
        """The IDs, the prediction and any probabilities, with blanks for an unmatched row."""
        texts = [
            answer if isinstance(answer, str) else number_text(answer) for answer in self.answers
        ]
        header = [*self.ids, "prediction", *(f"probability_{name}" for name in self.probabilities)]
        cells = [*zip(texts, *self.probabilities.values(), strict=True)]
        cells.append(("",) * (1 + len(self.probabilities)))
        keys = zip(*self.ids.values(), strict=True)
        return csv_text(
            header, ((*key, *cells[at]) for key, at in zip(keys, self.answer_of_row, strict=True))
        )


@dataclass(frozen=True)
class Answers:
    """What the label owner is to learn of a row: its class or, only if need be, its leaf."""

    of_leaf: Ints
    """(leaves,): places in `values`."""
    values: list[str] | list[float]
    probabilities: dict[str, list[float]]

    @classmethod
    def to(cls, question: Question, label: LabelPart, positive: str | None = None) -> "Answers":
        """The answers to a question. `positive` names the class that a threshold is about."""
        outcomes = np.array(label.outcomes)
        if label.classes is None:
            if question != Question():
                raise RefusalError("a regression tree has no probabilities and takes no threshold")
            return cls(np.arange(len(outcomes)), leaf_values(label).tolist(), {})
        classes = likeliest(outcomes)
        if question.threshold is not None:
            favoured = positive_class(label, positive)
            others = np.where(np.arange(len(label.classes)) == favoured, -1.0, outcomes)
            reached = outcomes[:, favoured] >= question.threshold - TIE
            classes = np.where(reached, favoured, likeliest(others))
        if not question.probabilities:
            return cls(classes, list(label.classes), {})
        return cls(
            np.arange(len(outcomes)),
            [label.classes[number] for number in classes],
            dict(zip(label.classes, outcomes.T.tolist(), strict=True)),
        )

    def for_rows(self, table: Table, matched: Ints, answers: Ints) -> Predictions:
        """Row `matched[i]` of `table` gets `values[answers[i]]`, and the others nothing."""
        answer_of_row = np.full(len(table), UNMATCHED)
        answer_of_row[matched] = answers
        return Predictions(
            ids=id_columns(table),
            answer_of_row=answer_of_row.tolist(),
            answers=self.values,
            probabilities=self.probabilities,
        )


def positive_class(label: LabelPart, name: str | None) -> int:
    """The class that a threshold is about: the named one, or else the second of two."""
    classes = label.classes or ()
    if name is None:
        if len(classes) != 2:
            raise RefusalError("a threshold needs two classes, or the positive class named")
        return 1
    if (number := class_finder(classes, label.type.keep_case)(name)) is None:
        raise InputError(f"there is no class {quoted(name)}; {suggestion(name, classes)}")
    return number


def leaf_values(label: LabelPart) -> Floats:
    """(leaves,): a regression's predictions, in the label's units."""
    return np.array([label.value(value) for (value,) in label.outcomes])


def known_classes(label: LabelPart, column: Column, origin: str) -> Ints:
    """Each row's class, as training numbered them."""
    number_of = class_finder(label.classes or (), label.type.keep_case)
    values, rows = np.unique(column.values, return_inverse=True)
    names = [class_name(column, value) for value in values.tolist()]
    for name in names:
        if number_of(name) is None:
            raise InputError(
                f"{origin}: training never saw the class {quoted(name)} "
                f"({suggestion(name, label.classes or ())}); map it with rename"
            )
    return np.array([number_of(name) for name in names])[rows]
