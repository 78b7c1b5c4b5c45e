"""Randomised response, which an owner applies to a table as soon as it has read it.

Bins, folds, profiles and drift checks all follow from the noisy table, so nothing that a job can
choose gives a second look at a true value. A row's draw is a keyed function of its ID, the column's
alphabet and the row's true symbol. Were the symbol left out, a change between two files would show
only in the rows that are kept, and so prove both of their values true.
"""

import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from vertree.core.crypto.encoding import encode
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import digests_after
from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.prepare.alphabets import UNLISTED, Alphabet
from vertree.core.prepare.keys import reordered
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Ints
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import Column, Table

_TAG_WORDS = 3
"""An ID's keyed hash fills so many of an AES block's four 32-bit words, and a symbol the last."""


class Noise:
    """The source of an owner's noise. This one, for local jobs, follows from a public seed."""

    caveat: str | None = "a local job's noise follows from its seed, and protects nothing"
    relisting = "train again"
    """How an operator has a column's symbols chosen afresh."""

    def __init__(self, seed: int = 0, standing: Iterable[tuple[str, float]] = ()) -> None:
        """`standing` has columns, each with an ε, that get noise in whichever table has them."""
        self._seed = seed
        self.standing = tuple(standing)

    def covers(self, column: str, reading: ReadSettings) -> bool:
        """Say whether a column of this name gets noise, in a table that is read so."""
        return category_key(column) in map(category_key, (*reading.noise, *dict(self.standing)))

    def key(self) -> Secret:
        """Return the key from which all draws follow."""
        return Secret(hashlib.sha256(encode("noise", self._seed)).digest())

    def settled(self, proposed: Alphabet) -> Alphabet:
        """Return the alphabet to use for the column and ε of the `proposed` one."""
        return proposed


class Randomiser:
    """Applies an owner's noise to the columns of one table, and of further rows of that table."""

    def __init__(
        self,
        table: Table,
        reading: ReadSettings,
        noise: Noise,
        trained: Sequence[Alphabet] = (),
        sample_for: Callable[[Column], Column] = lambda column: column,
    ) -> None:
        """Settle each noisy column's alphabet. `trained` has those of a model that is to be used.

        Any other is chosen from the `sample_for` its column. A column that has an ε from several
        places gets the smallest.
        """
        self._trained = {
            (category_key(alphabet.column), alphabet.is_label): alphabet for alphabet in trained
        }
        self._sample_for = sample_for
        self._noise = noise
        inherited = ((alphabet.column, alphabet.epsilon) for alphabet in trained)
        self._epsilons: dict[str, float] = {}
        for name, epsilon in (*reading.noise.items(), *noise.standing, *inherited):
            key = category_key(name)
            self._epsilons[key] = min(epsilon, self._epsilons.get(key, math.inf))
        self._refuse_steering(table, reading)
        self.alphabets = {
            column.name: self._alphabet_for(table, column)
            for column in (*table.label_and_columns, table.by)
            if column and category_key(column.name) in self._epsilons
        }
        """By the name of each column that gets noise."""
        self._key = noise.key() if self.alphabets else None

    def applied_to(self, table: Table) -> Table:
        """Return the table with noise in place of the true values, and with notes that say so."""
        if (key := self._key) is None:
            return table
        tags = _tags_of(table, key)
        notes = [f"{table.origin}: {self._summary()}"]

        def noisy(column: Column) -> Column:
            if (alphabet := self.alphabets.get(column.name)) is None:
                return column
            symbols = alphabet.symbols_of(column)
            if unlisted := int((symbols == UNLISTED).sum()):
                notes.append(self._note_on_unlisted(table, alphabet, unlisted))
                symbols[symbols == UNLISTED] = alphabet.filled
            responses = _responses(symbols, tags, alphabet, key)
            if alphabet.is_label:  # A row without a label takes no part, as if the file lacked it.
                responses[column.missing] = alphabet.filled
            return alphabet.column_of(responses, column)

        return replace(
            table,
            columns=tuple(map(noisy, table.columns)),
            label=table.label and noisy(table.label),
            by=table.by and noisy(table.by),
            notes=(*table.notes, *dict.fromkeys(notes)),
        )

    def _refuse_steering(self, table: Table, reading: ReadSettings) -> None:
        """Refuse noise on a column that picks or weighs rows, which its true values would do."""
        names_by_setting: Mapping[str, Iterable[object]] = {
            "id": table.id_names,
            "latest": reading.latest,
            "weight": [reading.weight],
            "exposure": [reading.exposure],
            "group": [reading.group],
            "hold_out": reading.hold_out,
        }
        for setting, names in names_by_setting.items():
            for name in names:
                if isinstance(name, str) and category_key(name) in self._epsilons:
                    raise InputError(
                        f"{table.origin}: noise cannot cover {quoted(name)}, since {setting} needs "
                        "its true values; take it out of one of the two"
                    )

    def _alphabet_for(self, table: Table, column: Column) -> Alphabet:
        epsilon = self._epsilons[category_key(column.name)]
        is_label = column is table.label
        if of_model := self._trained.get((category_key(column.name), is_label)):
            proposed = of_model.model_copy(update={"epsilon": epsilon})
        else:
            proposed = Alphabet.of(self._sample_for(column), epsilon, is_label)
        alphabet = self._noise.settled(proposed)
        if not alphabet.fits(column):
            raise InputError(
                f"{table.origin}: {quoted(column.name)} had another type or order when its noise "
                f"was first drawn; read it as before, or {self._noise.relisting}"
            )
        return alphabet

    def _note_on_unlisted(self, table: Table, alphabet: Alphabet, rows: int) -> str:
        """Word a note on the rows whose value is no symbol. For a label, raise an `InputError`."""
        found = f"{table.origin}: {rows:,} of {len(table):,} rows have a {quoted(alphabet.column)}"
        if alphabet.is_label:
            raise InputError(
                f"{found} that was no class when its noise was first drawn; map it with rename, or "
                f"{self._noise.relisting}"
            )
        return (
            f"{found} outside the {alphabet.filled} that its noise lists, which counts as missing"
        )

    def _summary(self) -> str:
        rates = ", ".join(
            f"{alphabet.keep_rate:.0%} of {quoted(name)} "
            f"(ε = {alphabet.epsilon:g}, {alphabet.size} values)"
            for name, alphabet in self.alphabets.items()
        )
        clauses = [f"noise keeps {rates}"]
        if any(alphabet.is_label for alphabet in self.alphabets.values()):
            clauses.append("every figure is measured against the noisy label")
        if self._noise.caveat:
            clauses.append(self._noise.caveat)
        return "; ".join(clauses)


def check_noisy_names(names: Iterable[str], known: Collection[str], origin: str) -> None:
    """Raise an `InputError` for a name that is not `known`, which would leave its column bare."""
    for name in names:
        if category_key(name) not in map(category_key, known):
            raise InputError(
                f"{origin} has no column {quoted(name)} for noise; {suggestion(name, known)}"
            )


def noisy_number_error(label: str, origin: str) -> InputError:
    """Return the refusal of noise on a regression's label, which would bias every prediction."""
    return InputError(
        f"{origin}: noise on a label needs classes, and {quoted(label)} is a number; give it a few "
        'classes and set task = "classification", or take it out of noise'
    )


def _tags_of(table: Table, key: Secret) -> NDArray[np.uint32]:
    """Return a keyed hash of each ID, as (rows, `_TAG_WORDS`), however a key's parts are listed."""
    names = [category_key(name) for name in table.id_names]
    ids = reordered(table.ids, sorted(range(len(names)), key=names.__getitem__))
    keyed = hashlib.blake2b(key=key.derive("people").reveal(), digest_size=4 * _TAG_WORDS)
    return np.frombuffer(digests_after(keyed, ids), "<u4").reshape(-1, _TAG_WORDS)


def _responses(symbols: Ints, tags: NDArray[np.uint32], alphabet: Alphabet, key: Secret) -> Ints:
    """Return the (rows,) noisy symbols for the true ones.

    Each ε and each alphabet has its own key. With one key, a row that two of them treat differently
    would show which of its two responses is true.
    """
    numbers = (number.hex() for number in (alphabet.epsilon, *alphabet.tops, *alphabet.medians))
    name = category_key(alphabet.column)
    column_key = key.derive("column", name, alphabet.size, *numbers, *alphabet.categories)
    blocks = np.column_stack([tags, symbols]).astype("<u4")
    # AES serves as a pseudorandom function of each block by itself.
    function = Cipher(algorithms.AES(column_key.reveal()), modes.ECB()).encryptor()
    lots, picks = np.frombuffer(function.update(blocks.tobytes()), "<u8").reshape(-1, 2).T
    # A row that is drawn afresh may get any symbol, its true one too.
    redraw_rate = alphabet.size * alphabet.keep_rate * math.exp(-alphabet.epsilon)
    is_redrawn = lots / 2.0**64 <= redraw_rate
    return np.where(is_redrawn, (picks % np.uint64(alphabet.size)).astype(np.int64), symbols)
