"""A request's rows as the model takes them, and its answers as JSON."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.model.exposures import explained
from vertree.core.model.parts import Exposure, OwnerPart
from vertree.core.model.predictions import WEIGHTED
from vertree.core.model.rereading import reading_for
from vertree.core.model.sealed import bins_of
from vertree.core.prepare.counts import checked_exposures
from vertree.core.prepare.keys import key_kinds
from vertree.core.protocols.mpc.prediction import Shown
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.read.ids import IdError
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import KEY_JOINER, Table

Cell = bool | int | float | str | None

_ROUND_THOUSANDS = re.compile(r"[0-9]{1,3}[.,]000")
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
    exposures: Floats | None = None
    """The (rows,) exposures, if the model was trained with them."""


class RowReader:
    """Reads a request's rows with the types that training gave the label owner's columns."""

    def __init__(self, part: OwnerPart, changes: ReadSettings, table: Table) -> None:
        """`table` is the label owner's file, which has the values of rows that bring only an ID."""
        self._part = part
        reading, self._types = reading_for(part, changes, labelled=False)
        # Every row of a request gets an answer, so none may be left out.
        self._reading = reading.changed(latest=(), skip_bad_ids=False)
        self._id_kinds = key_kinds(table)
        self._id_names = table.id_names
        self._stored = bins_of(part, table)
        self._exposure = part.label.exposure if part.label else None
        self._stored_exposures = checked_exposures(table, np.arange(len(table)))
        self._row_of = {text: row for row, text in enumerate(table.ids)}

    def read(self, rows: Sequence[Mapping[str, Cell]]) -> Applicants:
        """Read a request's rows, or raise an `InputError` that names the row and the cause."""
        if self._exposure is None:
            return self._read_values(rows)
        name = self._exposure.name
        applicants = self._read_values(
            [{key: row[key] for key in row if key != name} for row in rows]
        )
        return replace(applicants, exposures=self._exposures_in(rows, applicants.ids, name))

    def _exposures_in(
        self, rows: Sequence[Mapping[str, Cell]], ids: Sequence[str], name: str
    ) -> Floats:
        """Return each row's exposure. One that brings only an ID has that of the file."""
        exposures = []
        for number, (row, text) in enumerate(zip(rows, ids, strict=True), 1):
            exposure = row.get(name)
            if len(row) == len(self._id_names) and text in self._row_of:
                exposure = float(self._stored_exposures[self._row_of[text]])
            if isinstance(exposure, bool | str | None) or not 0 < exposure < 1e308:
                raise InputError(
                    f"row {number}: the exposure {quoted(name)} must be a number above 0; "
                    "give 1 for the rate"
                )
            exposures.append(exposure)
        return np.array(exposures, float)

    def _read_values(self, rows: Sequence[Mapping[str, Cell]]) -> Applicants:
        for number, row in enumerate(rows, 1):
            self._check(row, f"row {number}")
        cells = {name: self._column(name, rows) for name in (*self._id_names, *self._types)}
        try:
            table = read_table(pa.table(cells), self._reading, self._types, "the request")
        except IdError as error:
            raise InputError(error.fact) from None
        if len(table) != len(rows):
            raise InputError("a row of the request is blank, or repeats another")
        for column in table.columns:
            if column.type.dates not in (None, "year_first", self._types[column.name].dates):
                raise InputError(f"write the dates in {quoted(column.name)} as YYYY-MM-DD")
        ids = [self._id_of(row, read) for row, read in zip(rows, table.ids, strict=True)]
        bins = bins_of(self._part, table)
        for number, row in enumerate(rows):
            if self._types and len(row) == len(self._id_names):
                if ids[number] not in self._row_of:
                    raise InputError(
                        f"row {number + 1} has only an ID, which the label owner's file lacks"
                    )
                bins[:, number] = self._stored[:, self._row_of[ids[number]]]
        return Applicants(ids, list(table.shown_ids) if table.id_kinds else ids, bins)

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

    def _check(self, row: Mapping[str, Cell], where: str) -> None:
        known = (*self._id_names, *self._part.column_names)
        if unknown := row.keys() - known:
            name = min(unknown)
            raise InputError(f"{where}: unknown column {quoted(name)}; {suggestion(name, known)}")
        if any(_SURROGATE.search(value) for value in row.values() if isinstance(value, str)):
            raise InputError(f"{where} has text that is not Unicode")
        for name in self._id_names:
            if isinstance(row.get(name), bool | float | None):
                raise InputError(f"{where}: {quoted(name)} must hold the ID, as text")
        if len(row) == len(self._id_names):  # Its values will come from the file.
            return
        for name, kind in self._types.items():
            if name not in row:
                raise InputError(f"{where} lacks {quoted(name)}; give null if it is missing")
            value = row[name]
            is_number = (
                isinstance(value, int | float)
                and not isinstance(value, bool)
                and abs(value) < 1e308
            )
            if kind.kind == "number" and value is not None and not is_number:
                raise InputError(f"{where}: {quoted(name)} must be a finite number or null")

    def _column(self, name: str, rows: Sequence[Mapping[str, Cell]]) -> pa.Array:
        cells = [row.get(name) for row in rows]
        if name in self._types and self._types[name].kind == "number":
            return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def exposed(shown: Shown, exposure: Exposure, requests: Sequence[Applicants]) -> Shown:
    """Turn the rates that were `shown` for these requests' rows into their expected counts."""
    by_request = [request.exposures for request in requests if request.exposures is not None]
    exposures = np.concatenate(by_request)[shown.has_answer]
    why = explained(shown.explanations, exposure.name, exposures)
    return replace(shown, answers=shown.answers.exposed(exposures), explanations=why)


def answers_in(shown: Shown, ids: Sequence[str]) -> list[dict[str, Any]]:
    """A JSON object for each ID, with all that was `shown`. Without a match it predicts None."""
    answers = [{"id": text.replace(KEY_JOINER, " / "), "prediction": None} for text in ids]
    rows = np.flatnonzero(shown.has_answer).tolist()
    why = shown.explanations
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
