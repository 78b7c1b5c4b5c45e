"""A request's rows as the model takes them, and its answers as JSON."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.model.exposures import explained
from vertree.core.model.parts import Exposure, OwnerPart
from vertree.core.model.predictions import WEIGHTED
from vertree.core.model.rereading import later_randomiser, reading_for
from vertree.core.model.sealed import bins_of
from vertree.core.prepare.counts import checked_exposures
from vertree.core.prepare.keys import key_kinds
from vertree.core.prepare.noise import Noise
from vertree.core.protocols.mpc.prediction import Shown
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.read.ids import IdError
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.read.reader import table_of
from vertree.core.tables.read.strays import WAYS_OUT
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import KEY_JOINER, Column, ColumnType, Table
from vertree.parties.serving.cautions import cautions_for, doubtful_columns

Cell = bool | int | float | str | None

_ROUND_THOUSANDS = re.compile(r"[0-9]{1,3}[.,]000")
_FIRST_INEXACT_ID = 1e15
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Applicants:
    """One request's rows."""

    ids: list[str]
    """Each row's ID, in the form in which IDs are matched."""
    sent_ids: list[str]
    """Each row's ID as the request has it, for the answer."""
    bins: Ints
    """The (columns, rows) bins of the label owner's values."""
    warnings: Mapping[int, list[str]]
    """By row, a sentence for each value that is unlike training's."""
    exposures: Floats
    """The (rows,) exposures, which are 1 unless the model was trained with them."""


class RowReader:
    """Reads a request's rows with the types that training gave the label owner's columns."""

    def __init__(
        self, part: OwnerPart, changes: ReadSettings, table: Table, noise: Noise | None = None
    ) -> None:
        """`table` is the label owner's file, which has the values of rows that bring only an ID.

        It has its noise already. The values that a request brings get theirs from the same `noise`.
        """
        self._part = part
        self._randomiser = later_randomiser(part, table, changes, noise)
        reading, self._types = reading_for(part, changes, labelled=False)
        # Every row of a request gets an answer, so none may be left out.
        self._reading = reading.changed(latest=(), skip_bad_ids=False)
        self._id_kinds = key_kinds(table)
        self._id_names = table.id_names
        self._stored = bins_of(part, table)
        self._exposure = part.label.exposure if part.label else None
        self._stored_exposures = checked_exposures(table, np.arange(len(table)))
        self._row_of = {text: row for row, text in enumerate(table.ids)}
        special = [column.name for column in (self._exposure, part.label) if column]
        self._known = dict.fromkeys(
            (*self._id_names, *part.column_names, *special, *table.header, *part.reading.ignore)
        )
        self._by_loose_name = {category_key(name): name for name in reversed(self._known)}

    def read(self, sent: Sequence[Mapping[str, Cell]]) -> Applicants:
        """Read a request's rows, or raise an `InputError` that names the row and the cause."""
        rows = [self._checked(row, f"row {number}") for number, row in enumerate(sent, 1)]
        has_values = np.array([self._has_values(row) for row in rows])
        table, written = self._typed(rows)
        if len(table) != len(rows):
            raise InputError("a row of the request is blank, or repeats another")
        for column in table.columns:
            if column.type.dates not in (None, "year_first", self._types[column.name].dates):
                raise InputError(f"write the dates in {quoted(column.name)} as YYYY-MM-DD")
        ids = [self._id_of(row, read) for row, read in zip(rows, table.ids, strict=True)]
        if noisy := self._randomiser.alphabets:
            table = self._randomiser.applied_to(replace(table, ids=np.array(ids, object)))
            written = {name: column for name, column in written.items() if name not in noisy}
        bins = bins_of(self._part, table)
        warnings: dict[int, list[str]] = {}
        for column in doubtful_columns(self._part, table):
            of_column = bins[self._part.column_names.index(column.name)]
            for piece, is_sent in _pieces(column, written.get(column.name), has_values):
                for row, text in cautions_for(self._part, piece, of_column, is_sent):
                    warnings.setdefault(row, []).append(text)
        for row in np.flatnonzero(~has_values).tolist() if self._types else ():
            if ids[row] not in self._row_of:
                raise InputError(
                    f"row {row + 1} has only an ID, which the label owner's file lacks"
                )
            bins[:, row] = self._stored[:, self._row_of[ids[row]]]
        sent_ids = list(table.shown_ids) if table.id_kinds else ids
        return Applicants(ids, sent_ids, bins, warnings, self._exposures_in(rows, ids))

    def _has_values(self, row: Mapping[str, Cell]) -> bool:
        """Say whether a row brings more than its ID and an exposure."""
        has_exposure = self._exposure is not None and self._exposure.name in row
        return len(row) - has_exposure > len(self._id_names)

    def _exposures_in(self, rows: Sequence[Mapping[str, Cell]], ids: Sequence[str]) -> Floats:
        """Return the (rows,) exposures. A row that brings only an ID has that of the file."""
        if self._exposure is None:
            return np.ones(len(rows))
        name = self._exposure.name
        exposures = [row.get(name) for row in rows]
        if any(isinstance(exposure, str) for exposure in exposures):
            cells = {key: _texts(row[key] for row in rows) for key in self._id_names}
            cells[name] = _texts(cell if isinstance(cell, str) else None for cell in exposures)
            (written,) = self._table(cells, {name: self._exposure.type}).columns
            for place in np.flatnonzero(~written.missing).tolist():
                exposures[place] = float(written.values[place])
        for place, (row, text) in enumerate(zip(rows, ids, strict=True)):
            if len(row) == len(self._id_names) and text in self._row_of:
                exposures[place] = float(self._stored_exposures[self._row_of[text]])
            exposure = exposures[place]
            if not _is_number(exposure) or not 0 < exposure < 1e308:
                raise InputError(
                    f"row {place + 1}: the exposure {quoted(name)} must be a number above 0; "
                    "give 1 for the rate"
                )
        return np.array(exposures, float)

    def _typed(self, rows: Sequence[Mapping[str, Cell]]) -> tuple[Table, dict[str, Column]]:
        """Put the cells through the reader. Also returns the numbers that came as text, by column.

        Those are read apart, since a JSON number has no decimal comma or per cent sign to follow.
        """
        cells = {name: _texts(row[name] for row in rows) for name in self._id_names}
        texts = {}
        for name, column_type in self._types.items():
            values = [row.get(name) for row in rows]
            if column_type.kind != "number":
                cells[name] = _texts(values)
                continue
            numbers = [float(value) if _is_number(value) else None for value in values]
            cells[name] = pa.array(numbers, pa.float64())
            if any(isinstance(value, str | bool) for value in values):
                texts[name] = _texts(None if _is_number(value) else value for value in values)
        table = self._table(cells, self._types)
        if not texts:
            return table, {}
        ids = {name: cells[name] for name in self._id_names}
        types = {name: self._types[name] for name in texts}
        written = {column.name: column for column in self._table(ids | texts, types).columns}
        columns = [
            replace(column, values=np.fmax(column.values, written[column.name].values))
            if column.name in written
            else column
            for column in table.columns
        ]
        return replace(table, columns=tuple(columns)), written

    def _table(self, cells: Mapping[str, pa.Array], types: Mapping[str, ColumnType]) -> Table:
        """Read the cells as a file's, but leave out any advice that suits only a file."""
        columns = [Cells(name, data, place) for place, (name, data) in enumerate(cells.items())]
        raw = RawTable("the request", columns, np.arange(1, len(columns[0].data) + 1), "row")
        try:
            return table_of(raw, self._reading, types)
        except IdError as error:
            raise InputError(error.fact) from None
        except InputError as error:
            raise InputError(str(error).removesuffix(f"; {WAYS_OUT}")) from None

    def _id_of(self, row: Mapping[str, Cell], read: str) -> str:
        """The row's ID as it is matched: as it was sent, but for the columns with an `id_kind`.

        It is refused if it reads as another, and is not on file. A whole file shows whether 12.000
        is person 12 or 12000, but a request does not.
        """
        parts = []
        for name, kind, as_read in zip(
            self._id_names, self._id_kinds, read.split(KEY_JOINER), strict=False
        ):
            text = normalize("NFC", str(row[name]).strip())
            is_settled = kind and not (kind == "digits" and _ROUND_THOUSANDS.fullmatch(text))
            parts.append(as_read if is_settled else text)
        sent = KEY_JOINER.join(parts)
        if sent != read and sent not in self._row_of:
            raise InputError(f"the ID {quoted(sent)} may mean {quoted(read)}; write it plainly")
        return sent

    def _checked(self, sent: Mapping[str, Cell], where: str) -> dict[str, Cell]:
        """Return a row under the file's column names, if it has an ID and all values or none."""
        row = {self._name_for(name, where): value for name, value in sent.items()}
        if len(row) < len(sent):
            raise InputError(f"{where} names one column twice")
        if any(_SURROGATE.search(value) for value in row.values() if isinstance(value, str)):
            raise InputError(f"{where} has text that is not Unicode")
        for name in self._id_names:
            value = row.get(name)
            if isinstance(value, float) and value.is_integer() and abs(value) < _FIRST_INEXACT_ID:
                row[name] = int(value)
            elif isinstance(value, bool | float | None):
                raise InputError(f"{where}: {quoted(name)} must hold the ID, as text")
        if not self._has_values(row):  # Its values will come from the file.
            return row
        for name in self._types:
            if name not in row:
                raise InputError(f"{where} lacks {quoted(name)}; give null if it is missing")
            value = row[name]
            if _is_number(value) and not abs(value) < 1e308:
                raise InputError(f"{where}: {quoted(name)} must be a finite number or null")
        return row

    def _name_for(self, name: str, where: str) -> str:
        """Match a name as a file's header is matched. A column that the model ignores is known."""
        if name in self._known:
            return name
        if (found := self._by_loose_name.get(category_key(name))) is None:
            hint = suggestion(name, (*self._id_names, *self._part.column_names))
            raise InputError(f"{where}: unknown column {quoted(name)}; {hint}")
        return found


def _is_number(cell: Cell) -> TypeGuard[int | float]:
    return type(cell) in (int, float)


def _texts(cells: Iterable[Cell]) -> pa.Array:
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _pieces(column: Column, written: Column | None, is_sent: Flags) -> list[tuple[Column, Flags]]:
    """Split a column into the cells that came as text and the rest, each with its (rows,) flags.

    Only the former can have borne a per cent sign.
    """
    if written is None:
        return [(column, is_sent)]
    return [(written, ~written.missing), (column, is_sent & written.missing)]


def exposed(shown: Shown, exposure: Exposure, of_rows: Floats) -> Shown:
    """Turn the rates that were `shown` into expected counts, by the (rows,) exposures `of_rows`."""
    exposures = of_rows[shown.has_answer]
    why = explained(shown.explanations, exposure.name, exposures)
    return replace(shown, answers=shown.answers.exposed(exposures), explanations=why)


def answers_in(shown: Shown, ids: Sequence[str]) -> list[dict[str, Any]]:
    """A JSON object for each ID, with all that was `shown`. Without a match it predicts None."""
    answers = [{"id": text.replace(KEY_JOINER, " / "), "prediction": None} for text in ids]
    rows = np.flatnonzero(shown.has_answer).tolist()
    why = {name: by_row.tolist() for name, by_row in shown.explanations.items()}
    for number, (row, place) in enumerate(zip(rows, shown.answers.places.tolist(), strict=True)):
        answer: dict[str, Any] = answers[row]
        answer["prediction"] = shown.answers.values[place]
        answer["probabilities"] = {
            name: chances[place] for name, chances in shown.answers.probabilities.items()
        }
        if shown.answers.weighs_classes:
            answer[WEIGHTED] = True
        if why:
            answer["base"] = why["base"][number]
            answer["why"] = {
                key.removeprefix("why:"): why[key][number] for key in why if key != "base"
            }
    return answers
