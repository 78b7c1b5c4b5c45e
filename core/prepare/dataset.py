"""One party's whole file, made ready for growing trees."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, RefusalError, quoted, suggestion
from vertree.core.prepare.alphabets import Alphabet
from vertree.core.prepare.binning import Bins, make_bins, shapes_for
from vertree.core.prepare.folds import Sampler
from vertree.core.prepare.groups import group_notes, on_wrong_side, wrong_side_note
from vertree.core.prepare.guards import Guards
from vertree.core.prepare.labels import (
    QUANTITIES,
    ClassLabels,
    Labels,
    is_number,
    labels_of,
    looks_like_count,
    positive_among,
)
from vertree.core.prepare.noise import Noise, Randomiser, check_noisy_names, noisy_number_error
from vertree.core.prepare.precision import precision_notes
from vertree.core.prepare.sample import Sample
from vertree.core.prepare.special_columns import directions_of, read_for_training
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.threads import ALL_THREADS, Threads
from vertree.core.tables.reasons import published_names
from vertree.core.tables.spelling import category_finder, category_key
from vertree.core.tables.table import Column, Table
from vertree.core.tree.histogram import FINE_BINS, ColumnShape

ABSENT = -1
"""Among a job's rows, one that this party's file lacks. Its values all count as missing."""
_NARROW_OVERLAP = 4
"""If fewer than one in so many of an owner's rows match, its file's quantiles may not be theirs."""


@dataclass(frozen=True)
class BinnedColumns:
    """A party's columns as bin numbers. They never see a label, so they serve any target."""

    columns: tuple[Column, ...]
    cuts: tuple[Bins, ...]
    bins: tuple[Ints, ...]
    """For each column, the (rows,) bins in the narrowest unsigned type."""
    shapes: tuple[ColumnShape, ...]
    """What the coordinator may know of each column."""

    def take(self, rows: Ints) -> "BinnedColumns":
        """Return a copy with the bins of only these rows. An `ABSENT` row gets the missing bin."""
        # Index −1 finds the missing bin that is put at the end.
        padded = (
            np.append(bins, bins.dtype.type(cut.shape.missing))
            for bins, cut in zip(self.bins, self.cuts, strict=True)
        )
        return replace(self, bins=tuple(bins[rows] for bins in padded))


class Dataset:
    """All of a party's rows, matched or not, less the columns that identify them."""

    def __init__(
        self,
        table: Table,
        settings: TrainingSettings,
        reading: ReadSettings,
        held: Flags | None = None,
        guards: Guards | None = None,
        alphabets: tuple[Alphabet, ...] = (),
    ) -> None:
        """`held` marks the rows that the label owner's `hold_out` picks.

        The table already has any noise, over these `alphabets`: only `read` adds it.
        """
        self.settings = settings
        self.alphabets = alphabets
        self.reading = reading.changed(group=table.group.name) if table.group else reading
        """The settings that the file was read by, with any group that was chosen by default."""
        self.notes = list(table.notes)
        self.table = replace(
            table, columns=tuple(column for column in table.columns if self._keeps(table, column))
        )
        self._file: Table | None = None
        self.sample: Sample | None = None
        """At the label owner, any sample that `table` has been cut down to."""
        guards = guards or Guards()
        self.guards = guards
        self.usable = self._usable_rows()
        """The rows that can take part: at the label owner, those with a label and a weight."""
        if held is not None and table.group:
            self._keep_groups_to_one_side(table.group, held)
        self.labels = (
            labels_of(table, self.usable, settings.tree, guards.fewest_rows)
            if table.label
            else None
        )
        if self.labels and 0 < settings.sample_rows < len(self.usable):
            sampled_rows = self._cut_to_sample(self.labels)
            held = None if held is None else held[sampled_rows]
        table = self.table
        self._check_positive()
        self._directions = directions_of(self.table, reading, settings.tree)
        self._hint_at_regression()
        self._note_shared_bins()
        if self.labels:
            self.notes += precision_notes(
                table, self.labels, self.usable, settings.tree.is_boosting
            )
        if self.labels and len(self.usable) < 2 * settings.tree.min_leaf:
            self.notes.append(
                f"too few rows for any split; lower min_leaf from {settings.tree.min_leaf}"
            )
        if held is not None and settings.test_fraction:
            raise RefusalError("hold_out takes the place of test_fraction, so set that to 0")
        self.holds_out = held is not None or bool(settings.test_fraction)
        self.sampler = Sampler(table.ids, self.usable, settings, held, guards.lot_key, table.group)
        if self.holds_out or settings.folds:
            self.notes += group_notes(table, self.usable, is_default=reading.group is None)
        self._binned: BinnedColumns | None = None

    @classmethod
    def read(
        cls,
        data: Path | pa.Table,
        settings: TrainingSettings,
        reading: ReadSettings,
        name: str = "the table",
        guards: Guards | None = None,
    ) -> "Dataset":
        """Read a dataset from a file, or from a table in memory that messages call `name`."""
        table, held = read_for_training(data, reading, name)
        if table.label and reading.reasons:
            raise InputError(
                f"{table.origin}: only a partner has reasons; explanations show each of the label "
                "owner's columns by itself"
            )
        published_names(table, reading)  # It refuses reasons that do not fit the file.
        check_noisy_names(reading.noise, table.header, table.origin)
        noise = (guards and guards.noise) or Noise(settings.seed)
        label = table.label
        if label and noise.covers(label.name, reading):
            labelled = label.take(np.flatnonzero(~label.missing))
            if is_number(labelled, settings.tree):
                raise noisy_number_error(label.name, table.origin)
        randomiser = Randomiser(table, reading, noise)
        alphabets = tuple(randomiser.alphabets.values())
        return cls(randomiser.applied_to(table), settings, reading, held, guards, alphabets)

    @property
    def file(self) -> Table:
        """All the rows that were read, whether or not `table` is only a sample of them."""
        return self.table if self._file is None else self._file

    @property
    def population(self) -> int:
        """The number of rows that any sample stands for, and else 0."""
        return self.sample.population if self.sample else 0

    @property
    def positive(self) -> int | None:
        """The number of the class that was named positive or obviously is, if there is one."""
        label = self.table.label
        if label is None or not isinstance(self.labels, ClassLabels):
            return None
        return positive_among(self.labels.names, label.type.keep_case, self.reading.positive)

    def varied(self, changes: Mapping[str, object]) -> "Dataset":
        """Return the same rows and bins, under changes to the tree that affect neither."""
        if not changes:
            return self
        dataset = copy(self)
        dataset.settings = self.settings.changed(tree=changes)
        dataset.sampler = self.sampler.under(dataset.settings)
        return dataset

    def binned(self, in_job: int | None = None, threads: Threads = ALL_THREADS) -> BinnedColumns:
        """Return the bins of `table`'s rows. `in_job` is about how many of the file's rows match.

        The bins are cut from the whole file at the first call, and later calls return the same
        ones.
        """
        tree = self.settings.tree
        is_narrow = in_job is not None and in_job * _NARROW_OVERLAP < len(self.file)

        def binned(number: int) -> tuple[Bins, Ints]:
            column = self.file.columns[number]
            cut = make_bins(column, self._most_bins(column, is_narrow), tree.is_boosting)
            return cut, cut.of(self.table.columns[number].values)

        if self._binned is None:
            columns = threads.for_rows(len(self.file)).map(binned, range(len(self.file.columns)))
            cuts = tuple(cut for cut, _ in columns)
            bins = tuple(bins for _, bins in columns)
            shapes = tuple(map(self._described, shapes_for(tree, cuts), bins, self._directions))
            self._binned = BinnedColumns(self.table.columns, cuts, bins, shapes)
        return self._binned

    def _cut_to_sample(self, labels: Labels) -> Ints:
        """Keep only the sample that `sample_rows` asks for, and return its places in the file."""
        file = self.table
        settings = self.settings
        guards = self.guards
        sampler = Sampler(file.ids, self.usable, settings, None, guards.lot_key, file.group)
        lots = sampler.lots_for_sample()
        self._file = file
        self.sample = Sample.draw(file, self.usable, labels, lots, settings.sample_rows)
        self.table = self.sample.of(file)
        self.usable = np.arange(len(self.table))
        # A number may take so few values in the sample that it would pass for classes.
        task = "classification" if isinstance(labels, ClassLabels) else "regression"
        tree = settings.tree.changed(task=task)
        self.labels = labels_of(self.table, self.usable, tree, guards.fewest_rows)
        self.notes.append(self.sample.note(file.origin))
        return self.sample.rows

    def _most_bins(self, column: Column, is_narrow: bool) -> int:
        """A column gets fine bins where its owner could not choose well by itself."""
        tree = self.settings.tree
        is_hard = is_narrow if column.ordered else tree.is_boosting
        is_fine = is_hard and tree.regroup is not False and 0 < tree.max_bins < FINE_BINS
        return FINE_BINS - 1 if is_fine else tree.max_bins

    def _note_shared_bins(self) -> None:
        """Add a note for each column whose rarest categories the model cannot tell apart."""
        tree = self.settings.tree
        for column in self.file.columns:
            most = self._most_bins(column, is_narrow=False)
            if column.ordered or not 0 < most < len(column.categories):
                continue
            repeats = np.sort(np.bincount(column.values + 1)[1:])[::-1]
            if (categories := np.count_nonzero(repeats)) <= most:
                continue
            remedy = "merge related values into fewer"
            if most == tree.max_bins:
                remedy = "raise max_bins, or boost with regroup under mpc, which tells them apart"
            self.notes.append(
                f"{self.table.origin}: column {quoted(column.name)} has {categories:,} categories, "
                f"so the {repeats[most - 1 :].sum():,} rows of the rarest "
                f"{categories - most + 1:,} share one bin; {remedy}"
            )

    def _described(self, shape: ColumnShape, bins: Ints, direction: int) -> ColumnShape:
        """Add to a column's shape what its (rows,) bins show, if the learner has a use for it."""
        may_lack_rows = self.settings.join == "left" and not self.labels
        if self.settings.tree.is_boosting and not may_lack_rows:
            shape = replace(shape, is_complete=bool(bins.max() < shape.missing))
        return replace(
            shape, direction=direction, is_fine=0 < self.settings.tree.max_bins < shape.missing
        )

    def _check_positive(self) -> None:
        """Refuse a `positive` setting that names no class.

        A model that stored a misspelt class would otherwise fail only when it is used.
        """
        name = self.reading.positive
        label = self.table.label
        if name is None or label is None:
            return
        if not isinstance(self.labels, ClassLabels):
            raise InputError(f"positive needs classes; the label {quoted(label.name)} is a number")
        if category_finder(self.labels.names, label.type.keep_case)(name) is None:
            hint = suggestion(name, self.labels.names)
            raise InputError(f"positive: there is no class {quoted(name)}; {hint}")

    def _hint_at_regression(self) -> None:
        """Add a note if the task was guessed, and what looks like a count became classes."""
        label = self.table.label
        labels = self.labels
        if label is None or not isinstance(labels, ClassLabels):
            return
        is_guessed = self.settings.tree.task == "auto" and label.type.kind in QUANTITIES
        if is_guessed and looks_like_count(label.values[self.usable]):
            self.notes.append(
                f"the label {quoted(label.name)} has whole numbers, which became "
                f"{len(labels.names)} classes; if it is a count or an amount, set "
                'task = "regression" (--task regression), or for a count loss = "poisson" '
                '(--learner boost --loss poisson), and otherwise task = "classification"'
            )

    def _usable_rows(self) -> Ints:
        table = self.table
        usable = np.ones(len(self.table), bool)
        if table.label:
            self._leave_out(usable, table.label.missing, "have no label")
        if table.label and table.weights is not None:
            if (faulty := usable & ~(np.isfinite(table.weights) & (table.weights >= 0))).any():
                raise InputError(
                    f"{table.origin}: the weight of ID {quoted(table.ids[faulty.argmax()])} "
                    "is missing or negative; a weight of 0 leaves a row out"
                )
            self._leave_out(usable, table.weights == 0, "have a weight of zero")
        if not usable.any():
            wanted = "a label" if table.weights is None else "a label and a weight above zero"
            raise InputError(f"{table.origin} has no row with {wanted}")
        return np.flatnonzero(usable)

    def _keep_groups_to_one_side(self, group: Column, held: Flags) -> None:
        """Leave out the rows by which `hold_out` would test a group that the model trains on."""
        lots = Sampler(self.table.ids, self.usable, self.settings, None, group=group).group_lots
        is_wrong = on_wrong_side(group, self.usable, held, lots)
        if not is_wrong.any():
            return
        self.usable = self.usable[~is_wrong[self.usable]]
        if not held[self.usable].any():
            # Other parties hear of a refusal, so it does not name the column.
            raise RefusalError(
                "the groups are too few for hold_out to keep each to one side; set group to "
                "another column, or to false"
            )
        self.notes.append(wrong_side_note(self.table, held, is_wrong))

    def _leave_out(self, usable: Flags, rows: Flags, because: str) -> None:
        if count := int((usable & rows).sum()):
            how_many = f"{count:,} of {len(usable):,} rows"
            self.notes.append(f"{self.table.origin}: left out {how_many} that {because}")
        usable &= ~rows

    def _keeps(self, table: Table, column: Column) -> bool:
        if not identifies_rows(column, self.reading):
            return True
        self.notes.append(
            f"{table.origin}: left out column {quoted(column.name)}, whose text differs in "
            "nearly every row; list it under categorical to use it"
        )
        return False


def identifies_rows(column: Column, reading: ReadSettings) -> bool:
    """Return whether a column's text differs in nearly every row, like a name or a second ID.

    A tree would use such a column to learn its training rows by heart. A column that the file or
    the settings declare to be categorical never counts as one.
    """
    if column.ordered or column.declared:
        return False
    filled = column.values[column.values >= 0]
    if len(filled) < 10 or np.count_nonzero(np.bincount(filled)) < 0.95 * len(filled):
        return False
    return category_key(column.name) not in map(category_key, reading.categorical)
