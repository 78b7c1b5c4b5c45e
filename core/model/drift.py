"""Comparing a later file with the one that an owner trained on.

A tree sends any value down some branch without complaint, so a recoded, blanked or rescaled column
would change the predictions silently. The whole file is compared, before alignment, so that a
refusal says nothing about the rows that another owner asked for.

The size of a shift cannot tell a fault from ordinary drift: a month counter's PSI is as large as a
placeholder's. So an error needs the mark of a known fault, and any other shift is a note.
"""

import calendar
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from vertree.core.errors import InputError, quoted
from vertree.core.model.column_profiles import LARGE, Frequencies, sampled_rows
from vertree.core.model.parts import ColumnProfile, Distribution, OwnerPart, UsedColumn
from vertree.core.model.predictor import comparable
from vertree.core.prepare.alphabets import Alphabet
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import DAY, Column, Table, number_text
from vertree.core.tree.objectives import x_log_x

FEWEST_ROWS = 5
SMALLEST_JUMP = 0.1
"""An error needs this many affected rows, and their share to have risen by this much."""
FEWEST_VALUES = 30
"""A column with fewer values than this is never refused for their distribution."""

_BEYOND_CHANCE = 15.0
"""The G statistic that two samples of one population exceed about once in 10,000 times."""
_PSI_BEYOND_CHANCE = 40.0
"""The like for ten bands' PSI, in units of 1/m + 1/n for samples of m and n rows."""
_NOTABLE_PSI = 0.1
_FEW_VALUES = 20
"""A number with no more distinct values than this may be a code, a count or a flag."""
_OTHER_UNIT = 30
"""This factor lies between what a population's median moves by and a slip of 100."""
_DOMINANT = 0.8
"""A value that was commoner than this in training may well fill a whole batch."""
_DRAINED = 0.05
"""Ranges with noise count as empty if the part of their rows that is left may be as small."""
_FAR_DATE = 20 * 365 * DAY

_PLACEHOLDER = re.compile(r"0|-1|-9|-?9{2,}[78]?(\.9+)?")
_PERIODS = {"date", "day", "weekday", "week", "month", "quarter", "season", "year", "period"}
_PERIOD_NAMES = {
    name.casefold()
    for names in (calendar.month_name, calendar.month_abbr, calendar.day_name, calendar.day_abbr)
    for name in names
    if name
}

_WITHOUT_PROFILE = ColumnProfile(rows=1000, missing=800, singletons=400)
"""For a model of format 1, only a column that is mostly unseen or all but blank is an error."""


@dataclass(frozen=True)
class _Finding:
    """One way in which a column differs from training's. A gross one is an error."""

    column: str
    text: str
    is_gross: bool


def compare_with_training(part: OwnerPart, table: Table, accepted: Collection[str]) -> Table:
    """Return the table with notes on lesser differences, or raise an error for all the gross ones.

    In the `accepted` columns, or in all if that holds `*`, any difference is only a note.
    """
    rows = sampled_rows(len(table))
    later = [Frequencies.of(column, rows) for column in table.columns]
    # The label owner picks the rows to ask about, so only its file may be one region or product.
    pickers = [found.column for found in later if part.label and _picks_segment(found, part)]
    # A broken feed fills many numbers with zero at once, so a number excuses only itself.
    may_be_segment = table.label is not None or any(column.categories for column in pickers)
    picker_names = {column.name for column in pickers}
    findings = [
        replace(finding, is_gross=False) if finding.column in picker_names else finding
        for found in later
        for finding in _findings(found, part, may_be_segment)
    ]
    shifts = _shifts(later, part)
    findings += _swaps([found for found in later if found.column.name in shifts], part, shifts)
    waived = set(map(category_key, accepted))
    faults = [
        finding
        for finding in findings
        if finding.is_gross and not waived & {"*", category_key(finding.column)}
    ]
    if faults:
        which = "column" if len({fault.column for fault in faults}) == 1 else "columns"
        raise InputError(
            f"{table.origin}, {_listed(faults)}; correct the file, map its values with rename, "
            f"or list the {which} under accept_drift"
        )
    notes = [f"{table.origin}, {_listed([finding])}" for finding in findings]
    described = {finding.column for finding in findings if finding.is_gross}
    if lesser := sorted(shifts.keys() - described, key=lambda name: (-shifts[name], name)):
        figures = ", ".join(f"{quoted(name)} (PSI {shifts[name]:.2f})" for name in lesser)
        notes.append(f"{table.origin}: the values have shifted since training in {figures}")
    return replace(table, notes=(*table.notes, *notes))


def is_familiar(column: Column, part: OwnerPart) -> bool:
    """Say whether the column has only categories that training saw, or values that it may have."""
    if column.missing.any():
        return False
    if not column.ordered:
        used = part.columns[column.name]
        return bool((comparable(column, used) <= len(used.bins)).all())
    training = _references(part, column.name)[0].distribution
    extremes = column.values.min(), column.values.max()
    return training is not None and not any(is_foreign(column, training, end) for end in extremes)


def _picks_segment(found: Frequencies, part: OwnerPart) -> bool:
    """Say whether every row has the same one of the categories or codes that training had."""
    training = _references(part, found.column.name)[0].distribution
    if training is None or len(found.values) != 1 or found.rows < FEWEST_VALUES:
        return False
    value = found.value_at(0)
    then = found.fraction_in(training, value)
    has_codes = bool(found.column.categories) or training.distinct <= _FEW_VALUES
    has_collapsed = _has_taken_over(found, training, value, then, now=1.0)
    return has_codes and has_collapsed and is_familiar(found.column, part)


def _listed(findings: Sequence[_Finding]) -> str:
    """Join the findings in one clause, in which columns with the same fault come together."""
    names: dict[str, list[str]] = {}
    for finding in findings:
        names.setdefault(finding.text, []).append(quoted(finding.column))
    return "; ".join(
        f"{'column' if len(columns) == 1 else 'columns'} {', '.join(columns)}: {text}"
        for text, columns in names.items()
    )


def _references(part: OwnerPart, name: str) -> list[ColumnProfile]:
    """List what a column may resemble: training's rows, or the population behind their weights."""
    profile = part.profiles.get(name, _WITHOUT_PROFILE)
    return [profile, profile.weighted] if profile.weighted else [profile]


def _findings(found: Frequencies, part: OwnerPart, may_be_segment: bool) -> list[_Finding]:
    """Compare one column with the reference that it fits best.

    A file that `may_be_segment` holds rows that were picked, perhaps by this very column.
    """
    column = found.column
    alphabet = next((used for used in part.noise if used.column == column.name), None)
    by_reference = [
        [
            *_gaps_and_unseen(column, part.columns[column.name], before, may_be_segment),
            *_other_scale(found, part.columns[column.name], before, may_be_segment),
            *_pile(found, before, may_be_segment),
            *(_in_one_range(found, alphabet, before, may_be_segment) if alphabet else ()),
        ]
        for before in _references(part, column.name)
    ]
    return min(by_reference, key=lambda listed: (sum(one.is_gross for one in listed), len(listed)))


def _counted(column: Column, rows: int, then: int, before: ColumnProfile, what: str) -> _Finding:
    """Describe so many `rows` of the column, where training had `then` rows of their kind."""
    total = len(column.values)
    text = f"{rows:,} of {total:,} rows {what}"
    if before is not _WITHOUT_PROFILE:
        text += f", where training suggests {then / max(before.rows, 1):.0%}"
    return _Finding(column.name, text, _has_jumped(then, before.rows, rows, total))


def _gaps_and_unseen(
    column: Column, used: UsedColumn, before: ColumnProfile, may_be_segment: bool
) -> Iterator[_Finding]:
    """Find more missing values than in training, and categories that it never saw."""
    rows = len(column.values)
    missing = int(column.missing.sum())
    rose = missing * before.rows > before.missing * rows
    if rose and (
        not before.missing or _g(before.missing, before.rows, missing, rows) > _BEYOND_CHANCE
    ):
        finding = _counted(column, missing, before.missing, before, "are missing")
        # Training's gaps may gather in one segment.
        is_explained = may_be_segment and before.distribution and before.missing and missing < rows
        yield replace(finding, is_gross=False) if is_explained else finding
    if not column.ordered:
        unseen = column.values[comparable(column, used) > len(used.bins)]
        if len(unseen):
            example = quoted(column.categories[np.bincount(unseen).argmax()])
            what = f"have a value that training never saw, such as {example}"
            yield _counted(column, len(unseen), before.singletons, before, what)


def _other_scale(
    found: Frequencies, used: UsedColumn, before: ColumnProfile, may_be_segment: bool
) -> Iterator[_Finding]:
    """Find a change of unit, by the median size of the values other than zero."""
    column = found.column
    if column.type.kind not in ("number", "duration") or not (before.magnitude and found.magnitude):
        return
    ratio = found.magnitude / before.magnitude
    if column.type.percent_sign != used.type.percent_sign and not 0.1 < ratio < 10:
        # 40% is 0.4, but a bare 40 may have meant either.
        what = "are on another scale, with or without a per cent sign"
        yield _counted(column, int((~column.missing).sum()), 0, before, what)
        return
    training = before.distribution
    if training is None or 1 / _OTHER_UNIT < ratio < _OTHER_UNIT:
        return
    # A median alone can leap between two clusters, such as −1 for "never" and real numbers of days.
    if training.large / 10 < found.size_above(LARGE) < training.large * 10:
        return
    is_inside = training.lowest <= found.values[0] and found.values[-1] <= training.highest
    # A single value within the range is one period of a counter, or else is left to `_pile`.
    if is_inside and (may_be_segment or len(found.values) == 1):
        return
    commonest = found.value_at(int(found.fractions.argmax()))
    if found.fractions.max() > 0.9 and is_foreign(found.column, training, commonest):
        return  # `_pile` names the value, which says more.
    text = (
        f"the values seem to be in another unit: their median size is {found.magnitude:.3g}, "
        f"and was {before.magnitude:.3g} in training"
    )
    others = round(found.fractions[found.values != 0].sum() * found.rows)
    if others >= FEWEST_ROWS:
        yield _Finding(column.name, text, others >= FEWEST_VALUES)


def _in_one_range(
    found: Frequencies, alphabet: Alphabet, before: ColumnProfile, may_be_segment: bool
) -> Iterator[_Finding]:
    """Find a change of unit in a column with noise, from its noisy values alone.

    Those are the medians of training's ranges, so their size says nothing. But in another unit the
    true values all fall in one range, and the others keep only the rows that noise puts there.
    """
    column = found.column
    training = before.distribution
    is_amount = column.type.kind in ("number", "duration")
    if training is None or not is_amount or found.rows < FEWEST_VALUES:
        return
    fraction_of = dict(zip(found.values.tolist(), found.fractions.tolist(), strict=True))
    # Zero is zero in any unit, so its range keeps its rows.
    nonzero = [median for median in alphabet.medians if median]
    others = sorted(nonzero, key=lambda median: fraction_of.get(median, 0.0))[:-1]
    if not others or _names_period(column, others[0]):
        return
    rows = len(column.values)
    now = sum(fraction_of.get(median, 0.0) for median in others) * (~column.missing).mean()
    then = sum(found.fraction_in(training, median) for median in others)
    then *= 1 - before.missing / before.rows
    stray_rate = alphabet.keep_rate * np.exp(-alphabet.epsilon)
    from_noise = stray_rate * len(others)
    was_filled = then - from_noise >= (1 - _DOMINANT) * (alphabet.keep_rate - stray_rate)
    chance = 2 * np.sqrt(from_noise * (1 - from_noise) / rows)
    is_drained = now - from_noise <= _DRAINED * (then - from_noise) + chance
    g = _g(round(then * before.rows), before.rows, round(now * rows), rows)
    if was_filled and is_drained and now < then and g > _BEYOND_CHANCE:
        text = "apart from noise, the values fill just one of training's ranges, as in another unit"
        yield _Finding(column.name, text, is_gross=not may_be_segment)


def _pile(found: Frequencies, before: ColumnProfile, may_be_segment: bool) -> Iterator[_Finding]:
    """Find one value that has taken the place of the real ones, in many rows or in all."""
    training = before.distribution
    column = found.column
    if training is None:
        return
    for place in np.flatnonzero(found.fractions >= SMALLEST_JUMP).tolist():
        value = found.value_at(place)
        then = found.fraction_in(training, value)
        now = float(found.fractions[place])
        if not is_foreign(found.column, training, value) and (
            may_be_segment or not _has_taken_over(found, training, value, then, now)
        ):
            continue
        rows = int((column.values == found.values[place]).sum())
        text = quoted(value) if isinstance(value, str) else column.type.text(value)
        rows_then = round(then * (before.rows - before.missing))
        finding = _counted(column, rows, rows_then, before, f"have the value {text}")
        is_gross = finding.is_gross and found.rows >= FEWEST_VALUES
        if is_gross or not then:
            yield replace(finding, is_gross=is_gross)


def is_foreign(column: Column, training: Distribution, value: float | str) -> bool:
    """Say whether a value lies outside training's range, where passing time would not take it."""
    if isinstance(value, str) or training.lowest <= value <= training.highest:
        return False
    if column.type.kind == "date":
        return not training.lowest - _FAR_DATE < value < training.highest + _FAR_DATE
    largest = max(abs(training.lowest), abs(training.highest))
    if value == training.highest + 1 and _names_period(column, value):
        return False
    return _is_placeholder(column, value) or abs(value) >= _OTHER_UNIT * largest


def _has_taken_over(
    found: Frequencies, training: Distribution, value: float | str, then: float, now: float
) -> bool:
    """Say whether a value that is possible in itself rose too far, from the fraction `then`."""
    column = found.column
    if _names_period(column, value):
        return False
    has_collapsed = len(found.values) == 1 and then <= _DOMINANT
    if isinstance(value, str) or column.type.kind == "ordinal":
        # A category that training never saw is reported as such.
        return has_collapsed and then > 0
    if not _is_placeholder(column, value):
        return False
    # Real zeros come and go more freely than the other placeholders.
    smallest_rise = SMALLEST_JUMP if value else 2 * SMALLEST_JUMP
    has_soared = now >= then + smallest_rise and now >= 3 * then
    return has_collapsed or (has_soared and training.distinct > _FEW_VALUES)


def _is_placeholder(column: Column, value: float) -> bool:
    """Say whether it is a number that systems write for "unknown", such as 0, −1 or −999."""
    is_amount = column.type.kind in ("number", "duration")
    return is_amount and bool(_PLACEHOLDER.fullmatch(number_text(value)))


def _names_period(column: Column, value: float | str) -> bool:
    """Say whether the column seems to tell the period, which a whole batch may well share."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column.name)
    is_named = not _PERIODS.isdisjoint(map(str.casefold, words))
    return is_named or str(value).casefold() in _PERIOD_NAMES


def _psi(found: Frequencies, part: OwnerPart, name: str) -> float:
    """Return these values' PSI against training's column `name`, or 0 if that is not on record."""
    references = (before.distribution for before in _references(part, name))
    return min((found.psi(training) for training in references if training), default=0.0)


def _shifts(later: Sequence[Frequencies], part: OwnerPart) -> dict[str, float]:
    """Return the PSI of each column that has shifted beyond chance. A date always moves on."""
    shifts = {}
    for found in later:
        name = found.column.name
        if found.rows >= FEWEST_VALUES and found.column.type.kind != "date":
            before = _references(part, name)[0]
            chance = 1 / found.rows + 1 / max(before.rows - before.missing, 1)
            if (psi := _psi(found, part, name)) >= max(_NOTABLE_PSI, _PSI_BEYOND_CHANCE * chance):
                shifts[name] = psi
    return shifts


def _swaps(
    shifted: Sequence[Frequencies], part: OwnerPart, shifts: dict[str, float]
) -> Iterator[_Finding]:
    """Find pairs of numbers that each fit the other's past far better than their own.

    Columns with few values can resemble each other by chance, so one of the two must have many.
    """

    def fits(found: Frequencies, other: Frequencies) -> bool:
        return _psi(found, part, other.column.name) < min(shifts[found.column.name] / 10, 0.5)

    numbers = [found for found in shifted if found.column.type.kind == "number"]
    for first, second in combinations(numbers, 2):
        has_many = max(len(first.values), len(second.values)) > _FEW_VALUES
        if has_many and fits(first, second) and fits(second, first):
            for found, other in ((first, second), (second, first)):
                text = f"the values seem to be those of {quoted(other.column.name)}"
                yield _Finding(found.column.name, text, is_gross=True)


def _has_jumped(then: int, rows_then: int, now: int, rows_now: int) -> bool:
    rise = now / rows_now - then / max(rows_then, 1)
    return (
        now >= FEWEST_ROWS
        and rise >= SMALLEST_JUMP
        and _g(then, rows_then, now, rows_now) > _BEYOND_CHANCE
    )


def _g(then: int, rows_then: int, now: int, rows_now: int) -> float:
    """The likelihood-ratio statistic for two shares being one."""
    cells = np.array([[then, rows_then - then], [now, rows_now - now]], float)
    margins = x_log_x(cells.sum(axis=0)).sum() + x_log_x(cells.sum(axis=1)).sum()
    bits = x_log_x(cells).sum() - margins + x_log_x(np.array(cells.sum()))
    return float(2 * np.log(2) * bits)
