"""How an owner writes its IDs, and whether that is a likely cause of rows that do not match."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vertree.core.errors import quoted
from vertree.core.settings.reading import IdKind
from vertree.core.tables.read.ids import describe_ids
from vertree.core.tables.table import KEY_JOINER, Table

Trait = Literal["capitals", "small", "odd case", "plus", "marks", "zeros", "short"]

_SAMPLE = 1_000
_MOST = 0.9
"""The fraction of a column that must look like a kind of ID for the column to count as such."""
_BEYOND_CHANCE = 5
"""If so many of an owner's IDs should show a trait and none does, it writes them otherwise."""
_ROUNDING = 5
"""How far the number of matches that an owner hears may be from the true one."""
_WORDS: dict[Trait, str] = {
    "capitals": "have capital letters",
    "small": "have small letters",
    "odd case": "are in another case than the rest",
    "plus": "begin with +",
    "marks": "have spaces or dashes",
    "zeros": "begin with a zero",
    "short": "are shorter than the rest, as if they had lost leading zeros",
}
_NUMBER = re.compile(r"\d[\d -]*")
_NATIONAL_PHONE = re.compile(r"0[1-9](?:[ -]?\d){7,10}")
_PHONE = re.compile(r"\+?[\d ()./-]{9,}")


@dataclass(frozen=True)
class Habit:
    """A trait of some of the IDs in one column, which the `id_kind` in `remedy` would even out."""

    column: str
    trait: Trait
    fraction: float
    remedy: IdKind
    is_untidy: bool
    """Whether it shows by itself that the IDs are not written in one way."""
    may_be_phone: bool = False
    """Whether the digits could be phone numbers without a country, which `digits` may not mend."""


@dataclass(frozen=True)
class IdStyle:
    """How one owner writes its IDs. Only its own operator sees this."""

    rows: int
    pattern: str
    habits: tuple[Habit, ...]

    @classmethod
    def of(cls, table: Table, offered: NDArray[np.object_] | None = None) -> "IdStyle":
        """Describe a table's IDs, or those that are `offered`, from a sample.

        A column with an `id_kind` has no habits left.
        """
        ids = table.ids if offered is None else offered
        rows = np.random.default_rng(0).choice(len(ids), min(len(ids), _SAMPLE), replace=False)
        sample = [text.split(KEY_JOINER) for text in ids[rows]]
        habits = [
            habit
            for place, name in enumerate(table.id_names)
            if sample and not (table.id_kinds and table.id_kinds[place])
            for habit in _habits_of(name, [parts[place] for parts in sample])
            if habit.fraction
        ]
        return cls(len(ids), describe_ids(ids), tuple(habits))

    def suspects(self, matched: int, possible: int) -> list[Habit]:
        """Return the habits that may be why only `matched` of `possible` rows match.

        This needs no other owner's IDs. A trait that tidy files have too, such as leading zeros,
        counts only if about as many rows have it as fail to match.
        """
        unmatched = possible - matched
        if unmatched <= _ROUNDING:
            return []

        def explains(habit: Habit) -> bool:
            count = habit.fraction * possible
            variance = habit.fraction * (1 - habit.fraction)
            is_exact = possible == self.rows <= _SAMPLE
            noise = 0 if is_exact else possible * math.sqrt(variance / min(possible, _SAMPLE))
            return abs(count - unmatched) <= _ROUNDING + 2 * noise

        return [habit for habit in self.habits if habit.is_untidy or explains(habit)]

    def against(self, other: "IdStyle") -> list[Habit]:
        """Return the habits that are likely to cost matches with the `other` owner's IDs."""
        theirs = {habit.trait for habit in other.habits}

        def differs(habit: Habit) -> bool:
            if habit.trait == "short":
                return False
            if habit.trait == "zeros" and habit.fraction < _MOST and "short" not in theirs:
                return False  # The other owner may just have none of the low numbers.
            if habit.remedy == "text" and not theirs & {"capitals", "small"}:
                return False
            return habit.trait not in theirs and habit.fraction * other.rows >= _BEYOND_CHANCE

        return [habit for habit in self.habits if habit.is_untidy or differs(habit)]


def _habits_of(column: str, sample: Sequence[str]) -> Iterator[Habit]:
    def fraction(test: Callable[[str], object]) -> float:
        return sum(bool(test(text)) for text in sample) / len(sample)

    capitals = fraction(lambda text: text != text.lower())
    plus = fraction(lambda text: text.startswith("+"))
    marks = fraction(lambda text: " " in text or "-" in text)
    if fraction(lambda text: "@" in text) >= _MOST:
        yield Habit(column, "capitals", capitals, "email", is_untidy=True)
    elif fraction(_PHONE.fullmatch) >= _MOST and (plus or fraction(lambda text: "(" in text)):
        yield Habit(column, "plus", plus, "phone", is_untidy=plus < 1)
        yield Habit(column, "marks", marks, "phone", is_untidy=marks < 1)
    elif fraction(_NUMBER.fullmatch) >= _MOST:
        is_national = fraction(_NATIONAL_PHONE.fullmatch) >= _MOST
        yield Habit(column, "marks", marks, "digits", is_untidy=marks < 1, may_be_phone=is_national)
        zeros = fraction(lambda text: text.startswith("0") and text != "0")
        longest = max(map(len, sample))
        short = fraction(lambda text: len(text) < longest)
        yield Habit(column, "zeros", zeros, "digits", is_untidy=False, may_be_phone=is_national)
        # Zeros in some IDs, and too few digits in others, show that only part of a file lost them.
        padded_lengths = {len(text) for text in sample if text.startswith("0") and text != "0"}
        is_mixed = padded_lengths == {longest} and not marks and short < 0.5
        if is_mixed or not (zeros or marks):
            yield Habit(column, "short", short, "digits", is_untidy=is_mixed)
    else:
        yield Habit(column, "capitals", capitals, "text", is_untidy=False)
        yield Habit(column, "small", fraction(lambda text: text != text.upper()), "text", False)
        upper = fraction(str.isupper)
        lower = fraction(str.islower)
        if upper + lower >= _MOST:  # Where case is part of the ID, most IDs mix the two.
            yield Habit(column, "odd case", min(upper, lower), "text", is_untidy=True)


def advice(habits: Sequence[Habit]) -> str:
    """Return a clause on the weightiest of these habits, with the setting that mends it."""
    habit = max(habits, key=lambda habit: (habit.remedy == "phone", habit.fraction))
    setting = f'id_kind = "{habit.remedy}"'
    if habit.remedy == "phone":
        setting += " and a region"
    elif habit.may_be_phone:
        setting += ', or for phone numbers id_kind = "phone" and a region,'
    return (
        f"{max(habit.fraction, 0.01):.0%} of the IDs in {quoted(habit.column)} "
        f"{_WORDS[habit.trait]}; if the owners write them differently, set {setting} at every owner"
    )


def side_by_side(styles: Mapping[str, IdStyle], pairs: Sequence[tuple[str, str]]) -> str:
    """Describe each owner's IDs, and any likely cause of lost matches between these `pairs`."""
    text = "IDs at " + "; at ".join(f"{name}: {style.pattern}" for name, style in styles.items())
    causes = _causes(styles, pairs)
    if not causes:
        return text
    # Beside phone numbers with a +, those without one look like any other digits.
    owner = max(causes, key=lambda name: any(habit.remedy == "phone" for habit in causes[name]))
    return f"{text}. At {owner}, {advice(causes[owner])}"


def _causes(
    styles: Mapping[str, IdStyle], pairs: Sequence[tuple[str, str]]
) -> dict[str, list[Habit]]:
    causes = {}
    for pair in pairs:
        for owner, other in (pair, pair[::-1]):
            if habits := styles[owner].against(styles[other]):
                causes[owner] = habits
    return causes


def match_notes(
    styles: Mapping[str, IdStyle], label_owner: str, have: Mapping[str, int], are_few: bool
) -> list[str]:
    """Return a note on the IDs if few rows matched, or if a known cause has likely cost some.

    `have` says how many of the label owner's rows each partner has.
    """
    pairs = [
        (label_owner, partner)
        for partner, count in have.items()
        if count < min(styles[label_owner].rows, styles[partner].rows)
    ]
    if are_few:
        return [f"few rows matched. {side_by_side(styles, pairs)}"]
    if _causes(styles, pairs):
        return [f"more rows may match. {side_by_side(styles, pairs)}"]
    return []
