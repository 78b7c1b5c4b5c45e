"""How a later file is read, so that its columns mean what they meant in training."""

from codecs import BOM_UTF8
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.model.column_profiles import likeness_of_training
from vertree.core.model.drift import compare_with_training
from vertree.core.model.explanations import published_by
from vertree.core.model.exposures import with_exposures
from vertree.core.model.parts import OwnerPart
from vertree.core.prepare.counts import checked_counts, checked_exposures
from vertree.core.prepare.groups import default_group
from vertree.core.prepare.noise import Noise, Randomiser, check_noisy_names, noisy_number_error
from vertree.core.prepare.special_columns import read_for_training, typed_column
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.files import read_bytes
from vertree.core.tables.read.arrow import is_utf8
from vertree.core.tables.read.databases import fetched
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import Column, ColumnType, Table


def read_later(
    part: OwnerPart,
    data: Path | pa.Table,
    changes: ReadSettings,
    labelled: bool,
    by: str | None = None,
    noise: Noise | None = None,
) -> Table:
    """The columns that the model uses, read as in training but for `changes`, and compared.

    If `labelled`, the label owner also reads its label, any row weights and groups, and the column
    to evaluate `by`. It leaves out the rows without a label or with a weight of 0.

    Columns get the noise of training, and any that has been set since. Only a deployed owner has a
    source of `noise`. Any other's follows from the model's seed.
    """
    reading, types = reading_for(part, changes, labelled)
    if isinstance(data, Path) and "encoding" not in changes.model_fields_set:
        _check_inherited(data, reading.encoding)
    data = fetched(data, reading.query)  # The weights are read from the same rows.
    table = read_table(data, reading, types, part.owner)
    if part.label and part.label.exposure:
        table = with_exposures(table, part.label.exposure, data, reading)
    published_by(part, changes, table.origin)  # A fault must show before any row is charged.
    if table.label:
        table = _with_groups(table, part.owner, data, reading)
        if by is not None:
            table = replace(table, by=_read_by(table, part.owner, data, reading, by))
        table = _with_weights(table, part, data, reading)
    randomiser = later_randomiser(part, table, changes, noise)
    table = randomiser.applied_to(table)
    if table.label:
        table = _weighty_rows(table.labelled())
    if table.exposure:  # A fault is found before any job begins.
        checked_exposures(table, np.arange(len(table)))
    if table.label and part.label and part.label.is_count:
        checked_counts(table, np.arange(len(table)))
    # Whether a job stops must follow from the noisy values alone. New noise is no fault in a file.
    newly_noisy = [name for name, used in randomiser.alphabets.items() if used not in part.noise]
    return compare_with_training(part, table, (*reading.accept_drift, *newly_noisy))


def later_randomiser(
    part: OwnerPart, table: Table, changes: ReadSettings, noise: Noise | None
) -> Randomiser:
    """Return what adds noise to this later table. The other arguments are as for `read_later`."""
    noise = noise or Noise(part.seed)
    check_noisy_names(changes.noise, (*table.header, *part.known_names), table.origin)
    # Nobody is held out of a later table.
    reading = reading_for(part, changes, labelled=False)[0].changed(hold_out={})
    is_regression = part.label is not None and not part.label.classes
    if table.label and is_regression and noise.covers(table.label.name, reading):
        raise noisy_number_error(table.label.name, table.origin)
    # A later file may have so few rows that its own categories and cuts would give them away.
    return Randomiser(table, reading, noise, part.noise, partial(likeness_of_training, part))


def _with_weights(
    table: Table, part: OwnerPart, data: Path | pa.Table, reading: ReadSettings
) -> Table:
    """Give the table the weights in the model's weight column, if the file has that.

    A column that is named in its place must be there. A file's own weights come before both.
    """
    name = reading.weight
    is_inherited = name == part.reading.weight
    if name is None or (is_inherited and table.weights is not None):
        return table
    if is_inherited and category_key(name) not in map(category_key, table.header):
        return _noted(table, f"has no column {quoted(name)} of weights, so its rows count equally")
    if is_inherited and part.label and part.label.profile and not part.label.profile.is_weighted:
        return _noted(
            table,
            "has weights, but its rows count equally, as they did in this older model's metrics; "
            "train again for weighted ones",
        )
    only_weights = _settings_for(table, reading, name).changed(weight=name)
    return replace(table, weights=read_for_training(data, only_weights, part.owner)[0].weights)


def _with_groups(table: Table, owner: str, data: Path | pa.Table, reading: ReadSettings) -> Table:
    """Give the table the groups by which its intervals go, as a training's do."""
    if not isinstance(name := reading.group, str):
        return replace(table, group=default_group(table) if name is None else None)
    if category_key(name) not in map(category_key, table.header):
        return _noted(table, f"has no column {quoted(name)} of groups, so its intervals go by rows")
    only_groups = _settings_for(table, reading, name).changed(group=name)
    return replace(table, group=read_for_training(data, only_groups, owner)[0].group)


def _read_by(
    table: Table, owner: str, data: Path | pa.Table, reading: ReadSettings, name: str
) -> Column:
    """Read the column to evaluate by. One that the model uses keeps its type from training."""
    if category_key(name) not in map(category_key, table.header):
        raise InputError(
            f"{table.origin} has no column {quoted(name)} to evaluate by; "
            f"{suggestion(name, table.header)}"
        )
    if all(category_key(name) != category_key(column.name) for column in table.columns):
        table = read_table(data, _settings_for(table, reading, name), name=owner)
    return typed_column(table, name, reading, "by")


def _settings_for(table: Table, reading: ReadSettings, name: str) -> ReadSettings:
    """Return settings that read the table's rows again, with the column `name` and no other."""
    header = set(map(category_key, table.header))
    latest = tuple(column for column in reading.latest if category_key(column) in header)

    def is_wanted(column: str) -> bool:
        return column == "*" or category_key(column) in map(category_key, (name, *latest))

    missing = reading.missing
    if isinstance(missing, dict):
        missing = {column: words for column, words in missing.items() if is_wanted(column)}
    kept = {"label", "encoding", "header", "columns", "sheet", "query"}
    kept |= {"decimal", "dates", "century", "zones"}
    kept |= {"id", "id_kind", "region", "skip_bad_ids"}  # With latest, they choose the rows.
    return ReadSettings(
        **reading.model_dump(include=kept, exclude_unset=True),
        missing=missing,
        latest=latest,
        categorical=tuple(filter(is_wanted, reading.categorical)),
        keep_case=tuple(filter(is_wanted, reading.keep_case)),
        fold_case=tuple(filter(is_wanted, reading.fold_case)),
        order={column: values for column, values in reading.order.items() if is_wanted(column)},
        ordinal={column: values for column, values in reading.ordinal.items() if is_wanted(column)},
        rename={column: new for column, new in reading.rename.items() if is_wanted(column)},
        ignore=tuple(column for column in table.header if column and not is_wanted(column)),
    )


def _weighty_rows(table: Table) -> Table:
    """Check any weights, and leave out the rows whose weight is 0."""
    if table.weights is None or not len(table):
        return table
    if (faulty := ~(np.isfinite(table.weights) & (table.weights >= 0))).any():
        raise InputError(
            f"{table.origin}: the weight of ID {quoted(table.ids[faulty.argmax()])} "
            "is missing or negative; a weight of 0 leaves a row out"
        )
    rows = np.flatnonzero(table.weights)
    if not len(rows):
        raise InputError(f"{table.origin} has no row with a label and a weight above zero")
    note = "has weights, by which its rows count in the metrics"
    if weightless := len(table) - len(rows):
        note += f"; left out {weightless:,} of {len(table):,} rows that have a weight of zero"
    return _noted(table.take(rows), note)


def _noted(table: Table, predicate: str) -> Table:
    return replace(table, notes=(*table.notes, f"{table.origin} {predicate}"))


def _check_inherited(path: Path, encoding: str) -> None:
    """Most encodings would take UTF-8's bytes without a word, and turn Zürich into ZÃ¼rich."""
    if encoding == ReadSettings().encoding or not path.is_file():
        return
    content = read_bytes(path)
    if is_utf8(content) and not (content.isascii() or content.startswith(BOM_UTF8)):
        raise InputError(
            f"{path} is valid UTF-8, but the model was trained on {encoding}; "
            "set encoding (--encoding) to the one that this file has"
        )


def reading_for(
    part: OwnerPart, changes: ReadSettings, labelled: bool
) -> tuple[ReadSettings, dict[str, ColumnType]]:
    """The settings and the columns' types by which `read_later` reads."""
    given = changes.model_dump(exclude_unset=True, include=set(ReadSettings.model_fields))
    types = {name: column.type for name, column in part.columns.items()}
    given["label"] = None
    if given.get("header"):
        given.setdefault("columns", ())
    if labelled and part.label:
        types[part.label.name], given["label"] = part.label.type, part.label.name
    given["rename"] = {
        name: part.reading.rename.get(name, {}) | changes.rename.get(name, {})
        for name in part.reading.rename | changes.rename
    }
    return part.reading.changed(**given), types
