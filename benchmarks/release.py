"""This checkout beside release 0.2.0 under `mpc`, in turns, against the targets for large tables.

RELEASE=CHECKOUT python benchmarks/release.py [SECTION...]

CHECKOUT is one of 0.2.0 with its own `.venv`, and a section is one of the functions at the end.
A job has 2 owners and grows 50 trees of depth 4, and its CPU time is that of all processes.
`million` needs 25 GB in the folder for temporary files. long_tables.py, serving.py and the section
`ss_xgb` of speed.py have the other targets.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import many_categories
import numpy as np
import pyarrow.parquet as pq
from workload import Timing, Workload, boosting, print_row, run_sections, sampled_memory, timed

from vertree.core.model.predictions import Question
from vertree.core.model.storage import load_model
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import Reports
from vertree.scenarios.predict import predict

TREES = 50
NARROW = Workload(100_000, owners=2)
WIDE = Workload(100_000, owners=2, columns=300)
FORTY_COLUMNS = "--max-columns", "40"


@dataclass(frozen=True)
class Cost:
    """What a job spends, over all parties."""

    cpu: float
    bytes: float
    trips: float

    @classmethod
    def of(cls, job: Timing) -> "Cost":
        return cls(job.cpu, job.cost["bytes"], job.cost["trips"])

    def __str__(self) -> str:
        return f"{self.cpu:.1f} CPU s, {self.bytes / 1e9:.2f} GB, {self.trips:,.0f} trips"

    def over(self, other: "Cost") -> str:
        """Give the three ratios to another job's cost."""
        return (
            f"{self.cpu / other.cpu:.2f}× the CPU, {self.bytes / other.bytes:.2f}× the bytes, "
            f"{self.trips / other.trips:.2f}× the trips"
        )


def released_python() -> str:
    if "RELEASE" not in os.environ:
        sys.exit("set RELEASE to a checkout of 0.2.0 that has its own .venv")
    return str(Path(os.environ["RELEASE"], ".venv/bin/python"))


def boost(
    workload: Workload, *flags: str, trees: int = TREES, python: str = sys.executable
) -> Timing:
    words = ["run", str(workload.folder / "scenario.toml"), *boosting(trees), *flags]
    return timed(words, python=python)


def boost_and_watch(title: str, workload: Workload, *flags: str) -> Cost:
    """Boost with this checkout, and print the cost and the largest process."""
    workload.folder.touch()  # The files are written now, and not while memory is sampled.
    with sampled_memory() as samples:
        job = boost(workload, *flags)
    resident = max(party["peak_memory"] for party in job.cost["parties"].values())
    memory = f"{resident / 1e9:.1f} GB resident, {max(samples) / 1e9:.1f} GB without mapped files"
    print_row(title, Cost.of(job), f"{job.total:.0f} s", memory)
    return Cost.of(job)


def in_turns(title: str, words: list[str], target: str, turns: int = 3) -> None:
    """Run a command with both releases, and print the turn with the median ratio of CPU time."""
    pairs = [
        (Cost.of(timed(words)), Cost.of(timed(words, python=released_python())))
        for _ in range(turns)
    ]
    pairs.sort(key=lambda pair: pair[0].cpu / pair[1].cpu)
    ours, theirs = pairs[turns // 2]
    print_row(title, ours, f"0.2.0: {theirs}", ours.over(theirs), f"target: {target}")


@cache
def released_on_the_wide_table() -> Cost:
    """Scale 0.2.0's cost to 50 trees, from a job of 2 and one of 10."""
    first, last = (
        np.array([*vars(Cost.of(boost(WIDE, trees=trees, python=released_python()))).values()])
        for trees in (2, 10)
    )
    cost = Cost(*first + (last - first) / (10 - 2) * (TREES - 2))
    print_row("0.2.0, 100,000 × 300, scaled", cost)
    return cost


@cache
def forty_of_the_wide_table() -> Cost:
    return boost_and_watch("100,000 × 300, 40 kept", WIDE, *FORTY_COLUMNS)


def held_out_auc(workload: Workload, *flags: str) -> float:
    """Return the AUC of the pooled reference, whose model is the one that `run` grows."""
    words = [
        "fit",
        str(workload.folder / "pooled.parquet"),
        "--label",
        "y",
        "--test-fraction",
        "0.2",
    ]
    command = [sys.executable, "-m", "vertree", *words, *boosting(TREES), *flags, "--json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return found["metrics"]["test"]["auc"]


def bytes_to_predict(model: Path, later: Path) -> int:
    """Return the traffic of a prediction, which the command does not print."""
    sent = []

    def metered(*job: Any) -> Reports:
        reports = as_processes(*job)
        sent.append(reports.coordinator.traffic.bytes)
        return reports

    files = {path.stem: (path, ReadSettings()) for path in later.glob("owner*.parquet")}
    predict(load_model(model), files, Question(), backend=metered)
    return sent[0]


def narrow() -> None:
    words = ["run", str(NARROW.folder / "scenario.toml"), *boosting(TREES)]
    in_turns("100,000 × 30", words, "0.5× the CPU, 0.67× the bytes, 1× the trips")


def wide() -> None:
    ours = boost_and_watch("100,000 × 300", WIDE)
    print_row(ours.over(released_on_the_wide_table()), "target: 0.5× the CPU, and 4 GB")


def forty() -> None:
    ratios = forty_of_the_wide_table().over(released_on_the_wide_table())
    lost = held_out_auc(WIDE) - held_out_auc(WIDE, *FORTY_COLUMNS)
    print_row(ratios, f"{lost:+.4f} AUC lost", "target: 0.2× the CPU, 0.33× the bytes, 0.002 AUC")


def million() -> None:
    longer = Workload(1_000_000, owners=2, columns=300)
    ours = boost_and_watch("1,000,000 × 300, 40 kept", longer, *FORTY_COLUMNS)
    print_row(ours.over(forty_of_the_wide_table()), "target: 12× the CPU, and 4 GB")


def subsample() -> None:
    """A tree's cost is a tenth of what 11 trees take beyond one."""
    workload = Workload(1_000_000, owners=2)

    def for_each_tree(*flags: str) -> float:
        one, eleven = (boost(workload, *flags, trees=trees).cost["parties"] for trees in (1, 11))
        return sum(eleven[name]["cpu_seconds"] - one[name]["cpu_seconds"] for name in one) / 10

    whole = for_each_tree()
    quarter = for_each_tree("--subsample", "0.25")
    ratio = f"{quarter / whole:.2f}× the CPU"
    print_row(
        "a tree on 1,000,000 rows", f"{whole:.2f} CPU s", f"on a quarter: {ratio}", "target: 0.5×"
    )


def answers() -> None:
    """The models score 20,000 rows, and are trained on the first 2,000."""
    later = Workload(20_000, owners=2).folder
    training = later / "training"
    training.mkdir()
    for path in later.glob("owner*.parquet"):
        pq.write_table(pq.read_table(path)[:2000], training / path.name)
    scenario = shutil.copy(later / "scenario.toml", training)
    sent = []
    for trees in (50, 500):
        model = later / f"model-{trees}"
        timed(["run", str(scenario), *boosting(trees), "--out", str(model)])
        words = ["predict", str(model), "--scenario", str(later / "scenario.toml")]
        words += ["--out", str(later / "answers.csv"), "--overwrite"]
        plain, explained = (
            min((timed(words + flags) for _ in range(3)), key=lambda job: job.cpu)
            for flags in ([], ["--explain"])
        )
        sent.append(bytes_to_predict(model, later))
        ratio = f"explained: {explained.cpu / plain.cpu:.2f}× the CPU"
        print_row(
            f"predict, {trees} trees",
            f"{plain.cpu:.1f} CPU s",
            f"{sent[-1] / 1e6:.0f} MB",
            ratio,
            "target: 2×",
        )
    print_row(f"500 trees send {sent[1] / sent[0]:.1f}× the bytes of 50", "target: 10×")


def categories() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        words = ["run", str(many_categories.write_scenario(Path(scratch)))]
        in_turns("CART on 300 categories", words, "0.25× the CPU and the bytes", turns=1)


if __name__ == "__main__":
    run_sections(narrow, wide, forty, million, subsample, answers, categories)
