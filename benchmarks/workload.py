"""The benchmarks' table, and timing vertree on it through its command line."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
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
class Workload:
    rows: int
    owners: int = 3
    depth: int = 6
    columns: int = 30
    classes: int = 2

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return _arrays(self.rows, self.columns, self.classes)

    @property
    def folder(self) -> Path:
        """With a Parquet file for each owner, a pooled one, and a scenario."""
        folder = Path(_SCRATCH.name, f"{self.rows}-{self.columns}-{self.classes}-{self.owners}")
        if not folder.exists():
            folder.mkdir()
            self._write(folder)
        return folder

    def run(self, protocol: str, *flags: str, kernel: bool = True, repeats: int = 3) -> Timing:
        words = ["run", str(self.folder / "scenario.toml"), "--protocol", protocol, *flags]
        return median(
            [timed([*words, "--max-depth", str(self.depth)], kernel) for _ in range(repeats)]
        )

    def fit(self) -> Timing:
        words = ["fit", str(self.folder / "pooled.parquet"), "--label", "y"]
        return median([timed([*words, "--max-depth", str(self.depth)]) for _ in range(3)])

    def _write(self, folder: Path) -> None:
        values, labels = self.arrays()
        named = {f"x{at}": values[:, at] for at in range(self.columns)}
        pq.write_table(pa.table(named | {"y": labels}), folder / "pooled.parquet")
        owners = {}
        for number, hand in enumerate(np.array_split(list(named), self.owners)):
            own = {"id": np.arange(self.rows)} | {name: named[name] for name in hand.tolist()}
            label = {} if number else {"label": "y"}
            table = pa.table(own | dict.fromkeys(label.values(), labels))
            pq.write_table(table, folder / f"owner{number}.parquet")
            owners[f"owner{number}"] = {"data": f"owner{number}.parquet", "id": "id", **label}
        (folder / "scenario.toml").write_text(tomli_w.dumps({"owners": owners}))


@cache
def _arrays(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(
        rows, columns, n_informative=15, n_redundant=5, n_classes=classes, random_state=0
    )


def timed(words: list[str], kernel: bool = True) -> Timing:
    environment = os.environ | {"VERTREE_NO_KERNEL": "" if kernel else "1"}
    command = [sys.executable, "-P", "-m", "vertree", *words, "--json"]
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    total, after = time.perf_counter() - start, os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    cost = json.loads(done.stdout).get("cost")
    return Timing(cost["seconds"]["fit"] if cost else total, total, cpu, cost)


def median(timings: list[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.fit)[len(timings) // 2]


def peak_memory(timing: Timing) -> str:
    return f"{max(party['peak_memory'] for party in timing.cost['parties'].values()) / 1e9:.2f} GB"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
