"""The benchmarks' table, and timing vertree on it through its command line."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from sklearn.datasets import make_classification

_SCRATCH = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Timing:
    fit: float
    total: float
    cpu: float
    """For vertree, of the whole job with start-up, reading and alignment. For peers, of the fit."""
    cost: Any = None


@dataclass(frozen=True)
class Spent:
    """CPU seconds and bytes sent, of all parties together."""

    cpu: float
    bytes: float

    def __str__(self) -> str:
        return f"{self.cpu:.1f} CPU s, {self.bytes / 1e6:.1f} MB"


@dataclass(frozen=True)
class BoostingCost:
    """What a boosting job spends once, and what it spends on each tree."""

    set_up: Spent
    each_tree: Spent

    @classmethod
    def between(cls, first: Spent, last: Spent, trees: int) -> "BoostingCost":
        """Work the costs out from what was spent after the first tree, and after all `trees`."""
        per_tree = Spent(
            (last.cpu - first.cpu) / (trees - 1), (last.bytes - first.bytes) / (trees - 1)
        )
        return cls(Spent(first.cpu - per_tree.cpu, first.bytes - per_tree.bytes), per_tree)

    def of(self, trees: int) -> Spent:
        """Return what a whole job of that many trees spends."""
        once = self.set_up
        per_tree = self.each_tree
        return Spent(once.cpu + trees * per_tree.cpu, once.bytes + trees * per_tree.bytes)


@dataclass(frozen=True)
class Workload:
    rows: int
    owners: int = 3
    depth: int = 6
    columns: int = 30
    classes: int = 2
    unmatched: int = 0
    """Further rows of each owner but the first, under IDs that the first lacks."""

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return _arrays(self.rows, self.columns, self.classes)

    @property
    def folder(self) -> Path:
        """A folder with each owner's Parquet file, a pooled file and a scenario, written on first
        use."""
        sizes = self.rows, self.columns, self.classes, self.owners, self.unmatched
        folder = Path(_SCRATCH.name, "-".join(map(str, sizes)))
        if not folder.exists():
            folder.mkdir()
            self._write(folder)
        return folder

    def run(self, protocol: str, *flags: str, kernel: bool = True, repeats: int = 3) -> Timing:
        words = ["run", str(self.folder / "scenario.toml"), "--protocol", protocol, *flags]
        return median(
            [timed([*words, "--max-depth", str(self.depth)], kernel) for _ in range(repeats)]
        )

    def boosting_cost(self, protocol: str, trees: int = 4, kernel: bool = True) -> BoostingCost:
        """Measure the set-up and the cost of a tree, from a job of one tree and one of `trees`."""
        jobs = (
            self.run(protocol, *boosting(count), kernel=kernel, repeats=1) for count in (1, trees)
        )
        first, last = (Spent(job.cpu, job.cost["bytes"]) for job in jobs)
        return BoostingCost.between(first, last, trees)

    def fit(self, *flags: str) -> Timing:
        words = ["fit", str(self.folder / "pooled.parquet"), "--label", "y", *flags]
        return median([timed([*words, "--max-depth", str(self.depth)]) for _ in range(3)])

    def _write(self, folder: Path) -> None:
        values, labels = self.arrays()
        named = {f"x{number}": values[:, number] for number in range(self.columns)}
        pq.write_table(pa.table(named | {"y": labels}), folder / "pooled.parquet")
        owners = {}
        for number, hand in enumerate(np.array_split(list(named), self.owners)):
            ids = np.arange(self.rows + (self.unmatched if number else 0))
            columns = {"id": ids} | {name: named[name][ids % self.rows] for name in hand.tolist()}
            label = {} if number else {"label": "y"}
            table = pa.table(columns | dict.fromkeys(label.values(), labels))
            pq.write_table(table, folder / f"owner{number}.parquet")
            owners[f"owner{number}"] = {"data": f"owner{number}.parquet", "id": "id", **label}
        (folder / "scenario.toml").write_text(tomli_w.dumps({"owners": owners}))


def _arrays(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(
        rows, columns, n_informative=15, n_redundant=5, n_classes=classes, random_state=0
    )


def boosting(trees: int) -> list[str]:
    """Return the command-line flags for boosting that many rounds."""
    return ["--learner", "boost", "--trees", str(trees)]


def timed(words: list[str], kernel: bool = True, python: str = sys.executable) -> Timing:
    """Run a command of the vertree that this `python` has, and return what it took."""
    environment = os.environ | {"VERTREE_NO_KERNEL": "" if kernel else "1"}
    command = [python, "-P", "-m", "vertree", *words, "--json"]
    start = time.perf_counter()
    before = os.times()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    total = time.perf_counter() - start
    after = os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    cost = json.loads(done.stdout).get("cost")
    return Timing(cost["seconds"]["fit"] if cost else total, total, cpu, cost)


def median(timings: Sequence[Timing], measure: str = "fit") -> Timing:
    return sorted(timings, key=attrgetter(measure))[len(timings) // 2]


def peak_memory(timing: Timing) -> str:
    return f"{max(party['peak_memory'] for party in timing.cost['parties'].values()) / 1e9:.2f} GB"


@contextmanager
def sampled_memory() -> Iterator[list[int]]:
    """Yields a list that fills with the sizes of all child processes, less their mapped files."""
    samples = [0]
    is_over = threading.Event()

    def sample() -> None:
        while not is_over.wait(0.05):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    memory = child.memory_info()
                    samples.append(memory.rss - memory.shared)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        is_over.set()


def run_sections(*available: Callable[[], None]) -> None:
    """Run the sections that the command line names, or else all of them."""
    sections = {section.__name__: section for section in available}
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"there is no section {min(unknown)}; choose from {', '.join(sections)}")
    for name in sys.argv[1:] or sections:
        sections[name]()


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def many_classes(as_text: bool, rows: int = 20_000, classes: int = 1000) -> Path:
    """A Parquet file with ten columns of 30 values, on which the label `y` partly depends."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    typical = random.integers(30, size=(10, classes))[:, labels]
    values = np.where(
        random.random(typical.shape) < 0.5, typical, random.integers(30, size=typical.shape)
    )
    named = {
        f"x{number}": np.char.add("v", column.astype(str)) if as_text else column
        for number, column in enumerate(values)
    }
    path = Path(_SCRATCH.name, f"classes-{as_text}.parquet")
    pq.write_table(pa.table(named | {"y": np.char.add("c", labels.astype(str))}), path)
    return path
