"""The smallest memory limit that admits a local job, against what the job then takes.

python benchmarks/memory.py

A check admits a step if its estimate fits beside what is already in use. So the smallest limit
that admits a job is the largest sum of the two. It should be from 1 to 3 times the peak, and the
exit status says whether it was. The parties are threads of one new process, so they count together.
"""

import multiprocessing
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from workload import Workload, print_row

from vertree.core.settings.toml import load
from vertree.core.system import memory, workspace
from vertree.scenarios import train as runs
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.scenario import Scenario

ROWS = {"mpc": 20_000, "shuffle": 400_000, "plain": 400_000, "paillier": 20_000}


def in_use() -> int:
    """Return this process's bytes in memory, without mapped files, which the kernel can drop."""
    usage = psutil.Process().memory_info()
    return usage.rss - usage.shared


def admitted_and_peak(folder: Path, protocol: str) -> tuple[float, int]:
    """Run one job, and return the smallest limit that admits it and its peak, in bytes."""
    require_memory = memory.require_memory
    limits = []
    samples = []

    def record(needed: float, advice: str) -> None:
        limits.append(in_use() + needed)

    def sample() -> None:
        while True:
            samples.append(in_use())
            time.sleep(0.005)

    for module in list(sys.modules.values()):
        if vars(module).get("require_memory") is require_memory:
            module.require_memory = record
    workspace.MOST_IN_MEMORY = 0  # Under a tight limit, mpc's matrix goes into a file.
    threading.Thread(target=sample, daemon=True).start()
    scenario = load(Scenario, folder / "scenario.toml")
    scenario = scenario.changed(protocol=protocol, tree={"max_depth": 4})
    runs.train(scenario.settings, runs.setups_of(scenario), in_memory)
    return max(limits), max(samples)


def main() -> None:
    print_row("protocol", "rows", "smallest limit", "peak", "ratio")
    ratios = []
    for protocol, rows in ROWS.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            limit, peak = pool.submit(admitted_and_peak, Workload(rows).folder, protocol).result()
        ratios.append(limit / peak)
        sizes = (f"{size / 1e6:,.0f} MB" for size in (limit, peak))
        print_row(protocol, f"{rows:,}", *sizes, f"{ratios[-1]:.2f}")
    sys.exit(0 if all(1 <= ratio <= 3 for ratio in ratios) else 1)


if __name__ == "__main__":
    main()
