"""Holding the rate at which a partner has the label owner's rows to the rate in training.

A left join scores a row that a partner lacks from the other columns. So a partner whose IDs have
changed, or whose file was cut short, would weaken every answer without failing anything.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from vertree.core.errors import InputError, RefusalError, quoted, suggestion
from vertree.core.model.parts import CoordinatorPart

MATCHES_BY_CHANCE = 15
"""How many matches a run of rows may fall short of half the training's rate. If rows match
independently at the full rate, under one run in a billion falls that far."""
TOO_FEW_MATCH = "under half as many of the label owner's rows match as in training"

_NOTABLE_FALL = 0.1
_NOTABLE_DEVIATIONS = 3
_SIZEABLE_ROWS = 30
"""Without a rate from training, this many rows are worth a note if a partner has none of them."""


class MatchRateError(RefusalError):
    """Far fewer rows match than in training.

    Every owner may hear its text. The `details` have the counts, which are for whoever runs the
    coordinator: a label owner could test guessed IDs with them.
    """

    def __init__(self, details: str) -> None:
        super().__init__(TOO_FEW_MATCH)
        self.details = details


@dataclass(frozen=True)
class MatchCount:
    """How many of some rows of the label owner's one partner has."""

    partner: str
    matched: int
    offered: int
    usual_rate: float | None
    """The fraction that matched in training, unless the model does not say."""

    @property
    def shortfall(self) -> float:
        """The matches that are lacking to half the usual rate. It is negative above that rate."""
        return self.offered * (self.usual_rate or 0) / 2 - self.matched

    @property
    def has_fallen(self) -> bool:
        """Whether the rate is lower than usual by a tenth or more, and by more than chance."""
        if self.usual_rate is None:
            return not self.matched and self.offered >= _SIZEABLE_ROWS
        expected = self.offered * self.usual_rate
        allowed = max(_NOTABLE_FALL * expected, _NOTABLE_DEVIATIONS * math.sqrt(expected))
        return expected - self.matched > allowed

    def __str__(self) -> str:
        now = f"{self.partner} has {self.matched:,} of {self.offered:,} rows"
        if self.usual_rate is None:
            return now
        rate = self.matched / max(self.offered, 1)
        return f"{now}, a match rate of {rate:.1%} against {self.usual_rate:.1%} in training"


def match_counts(
    rates: Mapping[str, float], have: Mapping[str, int], rows: int, is_left: bool = True
) -> list[MatchCount]:
    """Set how many of these `rows` the partners `have` beside their usual `rates`."""
    counts = [MatchCount(name, matched, rows, rates.get(name)) for name, matched in have.items()]
    return counts if is_left else as_inner_join(counts)


def as_inner_join(counts: list[MatchCount]) -> list[MatchCount]:
    """Merge the partners' counts, which under an inner join are all of the rows common to all."""
    return [replace(counts[0], partner="the join of all partners")] if len(counts) > 1 else counts


def rates_to_keep(part: CoordinatorPart) -> dict[str, float]:
    """Return a left-join model's rates. An inner join shows its losses, as unanswered rows."""
    return part.match_rates if part.settings.join == "left" else {}


def refuse_shortfall(counts: Iterable[MatchCount]) -> None:
    """Raise a `MatchRateError` if, in one batch, some partner is far below its usual rate."""
    if fallen := [count for count in counts if count.shortfall > MATCHES_BY_CHANCE]:
        raise MatchRateError("; ".join(map(str, fallen)))


def with_local_advice(error: MatchRateError) -> str:
    """Word the error for a user who holds every file."""
    return (
        f"{error.details}. Check that file and its IDs. If the lower rate is right, give it as "
        "--match-rate OWNER=RATE, or leave out a partner that has left with --without OWNER"
    )


def notes_on_falls(counts: Iterable[MatchCount]) -> list[str]:
    """Return a note on each partner that has notably fewer of the rows than usual."""
    return [f"{count}; check that file and its IDs" for count in counts if count.has_fallen]


def with_rates(part: CoordinatorPart, rates: Mapping[str, float]) -> CoordinatorPart:
    """Return the part with these `rates` in place of training's, or raise an `InputError`."""
    if rates and part.settings.join != "left":
        raise InputError("only a left-join model is held to a match rate")
    for name, rate in rates.items():
        if name not in part.partners:
            raise InputError(
                f"the model has no partner {quoted(name)}; {suggestion(name, part.partners)}"
            )
        if not (isinstance(rate, int | float) and 0 <= rate <= 1):
            raise InputError(f"{name}'s match rate must be a number from 0 to 1")
    return part.model_copy(update={"match_rates": {**part.match_rates, **rates}})
