"""A model's classes and values in words, as far as the parts at hand can name them."""

import math

from vertree.core.model.parts import LabelPart
from vertree.core.model.storage import Model
from vertree.core.render.nodes import USUAL_DIGITS
from vertree.core.tables.spelling import category_finder


def class_names(model: Model) -> tuple[str, ...]:
    """Return the classes' names, or without the label owner's part their places in its order.

    A regression has none.
    """
    if model.label:
        return model.label.classes or ()
    if model.coordinator is None:
        return ()
    # A name such as "class 1" or "class A" would be taken for the label 1 or A.
    places = range(1, model.coordinator.target.classes + 1)
    return tuple(f"{_ordinal(place)} unnamed" for place in places)


def _ordinal(number: int) -> str:
    if number % 100 in (11, 12, 13):
        return f"{number}th"
    return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


def positive_of_two(model: Model) -> int:
    """Return the number of the class that the label owner named positive, or else 1."""
    for part in model.owners.values():
        if part.label and part.label.classes and part.reading.positive is not None:
            number_of = category_finder(part.label.classes, part.label.type.keep_case)
            if (number := number_of(part.reading.positive)) is not None:
                return number
    return 1


def shown_digits(label: LabelPart | None) -> int:
    """Return how many significant digits show a regression's values to a 1,000th of their range."""
    if label is None or abs(label.low) <= label.span:
        return USUAL_DIGITS
    shared = math.floor(math.log10(abs(label.low))) - math.floor(math.log10(label.span))
    return max(USUAL_DIGITS, shared + 4)


def predicted_value(label: LabelPart | None, value: float) -> float | str:
    """Return a regression's value as it is shown. A duration is text, so that it has its unit."""
    if label and label.type.kind == "duration":
        return label.type.text(round(value) if abs(value) >= 60 else value)
    return value
