"""What reading and typing a CSV file costs: CPU beside pandas, and memory beside the file's size.

It also times a million e-mail addresses and phone numbers, with and without their `id_kind`.

python benchmarks/reading.py [ROWS]
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.formats import read_raw
from vertree.core.tables.read.reader import read_table

ROUNDS = 7
CPU_TARGET = 2
MEMORY_TARGET = 12
ID_ROWS = 1_000_000
EMAIL_TARGET = 2


def write_mixed(path: Path, rows: int) -> None:
    """30 columns: an ID, 12 of decimals, 6 of integers, 8 of categories, 2 of dates, a label."""
    random = np.random.default_rng(0)
    words = ["north", "south", "east", "west", "Zürich", "Leeds, UK", "other", ""]
    columns = {"id": np.char.add("P", np.arange(rows).astype(str))}
    for number in range(12):
        values = random.normal(50, 20, rows).round(3)
        columns[f"decimal{number}"] = np.where(random.random(rows) < 0.02, np.nan, values)
    for number in range(6):
        columns[f"integer{number}"] = random.integers(0, 10 ** (number + 1), rows)
    for number in range(8):
        columns[f"category{number}"] = random.choice(words, rows)
    for number in range(2):
        columns[f"date{number}"] = np.datetime64("2015-01-01") + random.integers(0, 3650, rows)
    columns["y"] = random.choice(["yes", "no"], rows)
    pd.DataFrame(columns).to_csv(path, index=False)


def cpu_seconds(work: Callable[[], object]) -> float:
    """The CPU time of all the process's threads during `work`."""
    start = time.process_time()
    work()
    return time.process_time() - start


def peak_bytes(path: Path) -> int:
    """The most memory that this process has held once it has read `path`."""
    read_table(path, ReadSettings(label="y"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def report_memory(folder: Path) -> None:
    """Compare a new process that reads a narrow file with one that reads two rows."""
    peaks = []
    path = folder / "narrow.csv"
    for pairs in (1, 2**21):
        path.write_bytes(b"x,y\n" + b"1,a\n2,b\n" * pairs)
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            peaks.append(pool.submit(peak_bytes, path).result())
    ratio = (peaks[1] - peaks[0]) / path.stat().st_size
    print(f"narrow file: {ratio:.1f} bytes of memory for each of its own (target {MEMORY_TARGET})")


def report_cpu(folder: Path, rows: int) -> None:
    """Time the readers in turn, so that a busy machine slows them alike."""
    write_mixed(path := folder / "mixed.csv", rows)
    settings = ReadSettings(id=("id",), label="y")
    readers: dict[str, Callable[[], object]] = {
        "pandas.read_csv": lambda: pd.read_csv(path),
        "reading": lambda: read_raw(path, settings),
        "reading and typing": lambda: read_table(path, settings),
    }
    rounds = [{name: cpu_seconds(read) for name, read in readers.items()} for _ in range(ROUNDS)]
    seconds = {name: median(times[name] for times in rounds) for name in readers}
    print(f"{rows:,} rows of 30 cells, median of {ROUNDS} (target {CPU_TARGET} times pandas):")
    for name, spent in seconds.items():
        print(f"  {name:20}{spent:6.2f} CPU-seconds{spent / seconds['pandas.read_csv']:6.2f} times")


def report_ids(folder: Path) -> None:
    """Time a file of nothing but IDs, typed in several ways, as text and as their kind."""
    numbers = np.random.default_rng(0).permutation(ID_ROWS).tolist()
    forms = {
        "email": ["Ann.Lee{:06}@Example.com", "ann.lee{:06}@example.com", "LEE{:06}@EXAMPLE.ORG"],
        "phone": ["07700 {:06}", "+44 7700 {:06}", "+44 (0)7700-{:06}"],
    }
    print(f"{ID_ROWS:,} IDs, median of {ROUNDS} (target for e-mail {EMAIL_TARGET} times):")
    for kind, spellings in forms.items():
        path = folder / f"{kind}.csv"
        ids = (spellings[number % len(spellings)].format(number) for number in numbers)
        path.write_text("id\n" + "\n".join(ids) + "\n")
        readings = [ReadSettings(id=("id",)), ReadSettings(id=("id",), id_kind=kind, region="GB")]
        rounds = [
            [cpu_seconds(partial(read_table, path, reading)) for reading in readings]
            for _ in range(ROUNDS)
        ]
        plain, normalised = map(median, zip(*rounds, strict=True))
        print(
            f"  {kind:8}{plain:6.2f} CPU-seconds without id_kind,{normalised:6.2f} with it:"
            f"{normalised / plain:6.2f} times"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report_memory(Path(scratch))
        report_ids(Path(scratch))
        report_cpu(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 500_000)
