"""The coordinator's lasting counts, in one SQLite file that all its processes share."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vertree.core.crypto.tokens import Pseudonyms
from vertree.core.errors import VertreeError
from vertree.core.system.arrays import Ints

LEDGER_FILE = "answers.sqlite"
DAYS_COUNTED = 365

_DAY_SECONDS = 86_400
_PATIENCE_SECONDS = 120
_SET_UP_RETRIES = 4
_RETRY_SECONDS = 0.1
_BUCKET_BITS = 12
"""Answers are stored in buckets, by their pseudonym's first bits. A batch of a million rows then
takes a few thousand statements, and one request still reads and writes little."""
_ANSWER = np.dtype([("pseudonym", "<u8"), ("day", "<u2")])
_SET_UP = """
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 8388608;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS answers (bucket INTEGER PRIMARY KEY, entries BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS shortfalls (
    name TEXT PRIMARY KEY, matches REAL NOT NULL, barred_until REAL NOT NULL
);
"""


@dataclass(frozen=True)
class Shortfall:
    """How far a run of rows has fallen behind the matches that it should have had."""

    matches: float = 0.0
    barred_until: float = 0.0
    """In seconds since 1970."""


class Ledger:
    """Holds the day of each answer about each pseudonym. Use it inside a `transaction`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explaining():
            path.touch(mode=0o600)
            # A service opens its ledger on one thread, and hands it to another.
            self._database = sqlite3.connect(
                path, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._set_up()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other processes out during the block, and then store all its changes or none.

        They outlive this process at once, and a power cut after the next `flush`.
        """
        with self._explaining(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def flush(self) -> None:
        """Force the stored changes onto the disk."""
        with self._explaining():
            self._database.execute("PRAGMA wal_checkpoint")

    def close(self) -> None:
        """Let go of the file."""
        self._database.close()

    def answers_about(self, people: Pseudonyms) -> Ints:
        """Count the last year's answers about each of these sorted pseudonyms, as (people,)."""
        counts = np.zeros(len(people), np.int64)
        for bucket, members in _buckets_of(people):
            earlier = np.sort(self._recent(bucket)["pseudonym"])
            asked = people[members]
            counts[members] = earlier.searchsorted(asked, "right") - earlier.searchsorted(asked)
        return counts

    def charge(self, people: Pseudonyms) -> None:
        """Record one answer, given today, for each of these sorted pseudonyms."""
        answers = np.empty(len(people), _ANSWER)
        answers["pseudonym"] = people
        answers["day"] = _today()
        for bucket, members in _buckets_of(people):
            entries = self._recent(bucket).tobytes() + answers[members].tobytes()
            self._database.execute("REPLACE INTO answers VALUES (?, ?)", (bucket, entries))

    def shortfall(self, name: str) -> Shortfall:
        """Return the shortfall that is stored under this name, which at first is none."""
        query = "SELECT matches, barred_until FROM shortfalls WHERE name = ?"
        return Shortfall(*self._database.execute(query, (name,)).fetchone() or ())

    def set_shortfall(self, name: str, shortfall: Shortfall) -> None:
        """Store a shortfall under this name."""
        row = name, shortfall.matches, shortfall.barred_until
        self._database.execute("REPLACE INTO shortfalls VALUES (?, ?, ?)", row)

    def _set_up(self) -> None:
        # If two jobs turn a new file to WAL at once, SQLite fails one without waiting.
        for _ in range(_SET_UP_RETRIES):
            with suppress(sqlite3.OperationalError):
                self._database.executescript(_SET_UP)
                return
            time.sleep(_RETRY_SECONDS)
        self._database.executescript(_SET_UP)

    def _recent(self, bucket: int) -> NDArray[np.void]:
        """Return the bucket's answers that still count."""
        query = "SELECT entries FROM answers WHERE bucket = ?"
        (stored,) = self._database.execute(query, (bucket,)).fetchone() or (b"",)
        answers = np.frombuffer(stored, _ANSWER)
        counts = answers["day"] >= _today() - DAYS_COUNTED
        return answers if counts.all() else answers[counts]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise VertreeError(f"cannot count answers in {self._path}: {error}") from None


def _today() -> int:
    return int(time.time() // _DAY_SECONDS)


def _buckets_of(people: Pseudonyms) -> Iterator[tuple[int, slice]]:
    """Yield each bucket that these sorted pseudonyms fall into, with the slice that does."""
    buckets = people >> np.uint64(64 - _BUCKET_BITS)
    if len(people):
        starts = (np.flatnonzero(buckets[1:] != buckets[:-1]) + 1).tolist()
        for start, stop in pairwise([0, *starts, len(people)]):
            yield int(buckets[start]), slice(start, stop)
