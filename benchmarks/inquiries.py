"""What the steps before a training cost: `match`, `profile` and `compare`.

python benchmarks/inquiries.py [match] [profile] [compare]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from workload import Timing, peak_memory, print_row, timed

from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import tokens_of
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.reader import read_only_ids

IDS = 1_000_000
DEPTHS = (3, 4, 5, 6)
SCENARIO = """
test_fraction = 0.25
tree = { learner = "boost", trees = 10 }
owners.bank = { data = "bank.csv", id = "id", label = "y" }
owners.shop = { data = "shop.csv", id = "id" }
"""


def write_files(folder: Path, rows: int, columns: int) -> None:
    """Write a scenario whose two owners have so many columns each, and share 90% of their IDs."""
    random = np.random.default_rng(0)
    people = rows + rows // 10
    values = random.normal(size=(people, 2 * columns)).round(3)
    table = pd.DataFrame(values).add_prefix("x")
    ids = pd.Series(random.permutation(people)).map("customer-{:08}".format)
    labels = (values.sum(axis=1) + random.normal(size=people) > 0).astype(int)
    bank = table.iloc[:, :columns].assign(id=ids, y=labels)
    bank[:rows].to_csv(folder / "bank.csv", index=False)
    table.iloc[:, columns:].assign(id=ids)[-rows:].to_csv(folder / "shop.csv", index=False)
    (folder / "scenario.toml").write_text(SCENARIO)


def job_in(folder: Path, command: str, *flags: str) -> Timing:
    """Run a command on the folder's scenario, and return what it took."""
    return timed([command, str(folder / "scenario.toml"), *flags])


def match(folder: Path) -> None:
    """Time the whole command, beside one process that reads and hashes both files' IDs."""
    write_files(folder, IDS, columns=2)
    print_row("match, s", "Reading and hashing, s", "Ratio", "Target")
    for _ in range(3):
        start = time.perf_counter()
        for name in ("bank.csv", "shop.csv"):
            tokens_of(read_only_ids(folder / name, ReadSettings(id=("id",))).ids, Secret.fresh())
        bare = time.perf_counter() - start
        wall = job_in(folder, "match").total
        print_row(f"{wall:.2f}", f"{bare:.2f}", f"{wall / bare:.2f}", "2")


def profile(folder: Path) -> None:
    """Profile 100,000 rows of 300 columns."""
    write_files(folder, 100_000, columns=150)
    job = job_in(folder, "profile")
    print_row("profile, CPU s", "GB sent", "Largest process")
    print_row(f"{job.cost['cpu_seconds']:.1f}", f"{job.cost['bytes'] / 1e9:.1f}", peak_memory(job))


def compare(folder: Path) -> None:
    """Set one comparison of four depths beside four runs."""
    write_files(folder, 10_000, columns=15)
    together = job_in(folder, "compare", "--try", f"max_depth={','.join(map(str, DEPTHS))}").cost
    apart = [job_in(folder, "run", "--max-depth", str(depth)).cost for depth in DEPTHS]
    print_row("", "compare", "Four runs", "Ratio")
    for key in ("trips", "bytes", "cpu_seconds"):
        total = sum(cost[key] for cost in apart)
        print_row(key, f"{together[key]:,.0f}", f"{total:,.0f}", f"{together[key] / total:.0%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (match, profile, compare)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
