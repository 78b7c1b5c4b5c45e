"""The audit on three tables, with one tree and with boosting, under every protocol.

python benchmarks/leaks.py DATA_FOLDER [adult] [credit] [diabetes]
python benchmarks/leaks.py DATA_FOLDER coalitions
python benchmarks/leaks.py DATA_FOLDER jobs

It fails unless every attack by a partner or the coordinator is within noise of its baseline under
mpc, and at least one clearly succeeds under each other protocol. It also fails if one job's
figures tell a label owner that chooses its inputs more than is promised.

`coalitions` and `jobs` deal Adult's columns to four owners. The first measures each coalition, and
fails where `mpc` gives one more or less than docs/security.md says. The second pools several jobs.
"""

import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.datasets import load_diabetes
from workload import print_row

from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.audit.attacks import Attack
from vertree.scenarios.audit.findings import audit, configured, findings
from vertree.scenarios.audit.recording import record
from vertree.scenarios.local.messages import OwnerSetup

ROWS = 2000
"""How many rows of the two large tables are used. The small one is used whole."""
TREES = 20
"""The number of trees on the two large tables. The small one has the default 50."""
KEPT = 0.7
"""For who matched, each owner keeps this fraction of the rows. Otherwise all IDs match."""
LEAST_GAIN = 0.05
STANDARD_ERRORS = 4
"""Some fifty scores under mpc are compared, on fresh masks, so luck can pass three errors."""
ON_MATCHES = ("matched_ids", "own_matched_ids", "leaf_matches", "predicted_matches", "token_ids")
TRIALS = 100
PROMISED = {
    "chosen_classes": 0.05,
    "chosen_leaves": 0.05,
    "chosen_figures": 0.05,
    "learning_curve": 0.05,
    "padded_figures": 0.05,
    "figure_values": 0.02,
    "counted_matches": 0.05,
    "compared_partners": 0.05,
    "compared_settings": 0.05,
    "compared_values": 0.02,
    "profiled_matches": 0.05,
    "profiled_values": 0.02,
}
"""The most that each attack on one job may gain under mpc, on 500 rows."""
CHOSEN = (*PROMISED, "repeated_figures", "copied_columns", "guessed_ids", "edited_leaves")
KEPT_OF_FOUR = 0.85
JOBS = (1, 5, 20)
UNMASKS = {
    "labels+coordinator": ("matches", "customers", "bins", "unmatched_bins", "splits"),
    "labels+first": ("matches", "bins", "splits"),
    "coordinator+first": ("labels", "matches", "customers", "bins", "splits"),
    "coordinator+further": ("matches", "customers", "splits"),
    "labels+further": (),
    "first+further": (),
    "further+last": (),
}
"""What each coalition gets in full under mpc. Of the rest it must get no more than chance."""
HINTED = ("coordinator+further", "labels")
"""The exception, since that owner's splits say something of the labels."""

Halves = tuple[pd.DataFrame, pd.DataFrame]
"""The label owner's columns with the label `y`, and the partner's, for the same rows."""


def adult(folder: Path) -> Halves:
    table = pd.read_csv(
        folder / "adult.data", header=None, na_values="?", skipinitialspace=True, nrows=ROWS
    )
    table = table.add_prefix("x").rename(columns={"x14": "y"})
    return table.iloc[:, [*range(7), 14]], table.iloc[:, 7:14]


def credit(folder: Path) -> Halves:
    guest, host = (
        pd.read_csv(folder / f"default_credit_hetero_{side}.csv", index_col="id")
        for side in ("guest", "host")
    )
    return guest[:ROWS], host.loc[guest.index[:ROWS]].add_prefix("host_")


def diabetes(_: Path) -> Halves:
    table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "y"})
    return table.iloc[:, [*range(5), 10]], table.iloc[:, 5:10]


TABLES: dict[str, Callable[[Path], Halves]] = {
    load.__name__: load for load in (adult, credit, diabetes)
}


def owners_of(frames: dict[str, pd.DataFrame], kept: float) -> list[OwnerSetup]:
    """Give each owner a random fraction of the rows of its frame."""
    chance = np.random.default_rng(0)
    owners = []
    for name, frame in frames.items():
        rows = frame.assign(id=np.arange(len(frame)))[chance.random(len(frame)) < kept]
        reading = ReadSettings(id=("id",), label="y" if "y" in frame else None)
        data = pa.Table.from_pandas(rows, preserve_index=False)
        owners.append(OwnerSetup(name=name, data=data, reading=reading))
    return owners


def scores(
    halves: Halves, settings: JobSettings, kept: float, attacks: dict[str, Attack]
) -> dict[tuple[str, str], Any]:
    """Return the scores by party and attack, when each owner keeps a random fraction of rows."""
    owners = owners_of(dict(zip(("labels", "partner"), halves, strict=True)), kept)
    found = findings(record(settings, owners), attacks)
    if found["faults"]:
        sys.exit(f"an attack failed: {found['faults']}")
    return {
        (party, attack): score
        for party, by_attack in found["parties"].items()
        for attack, score in by_attack.items()
        if isinstance(score, dict)
    }


def text_of(score: Any) -> str:
    text = f"{score['attack']:.3f} / {score['baseline']:.3f}"
    if "granted" in score:
        text += f", granted {score['granted']:.3f}"
    if worst := score.get("most_exposed"):
        reached = worst.get("granted", worst["attack"])
        text += f" (worst column {reached:.2f} / {worst['baseline']:.2f})"
    return text + (f" ({score['wrong']} wrong)" if score.get("wrong") else "")


def chosen_inputs(name: str, halves: Halves) -> list[str]:
    """Print what a label owner reaches by choosing its inputs, and list the broken promises."""
    hardly_vary = ("chosen_classes", "chosen_leaves", "padded_figures")
    options = {attack: {"trials": TRIALS} for attack in PROMISED if attack not in hardly_vary}
    attacks = configured(options | {"repeated_figures": {"trials": TRIALS // 10}})
    found = scores(halves, JobSettings(), 1, {attack: attacks[attack] for attack in CHOSEN})
    print(f"\n{name}, a label owner that chooses its inputs under mpc: attack / baseline")
    for (_, attack), score in found.items():
        print_row(attack, text_of(score))
    return [
        f"{name}, {attack}"
        for (_, attack), score in found.items()
        if score["attack"] - score["baseline"]
        > PROMISED.get(attack, 1) + score["standard_error"] * 2
    ]


def other_trials() -> None:
    """Print the attacks on figures for larger files, and for a value that one person in ten has."""
    is_flagged = np.random.default_rng(0).random(3000) < 0.1
    halves = (
        pd.DataFrame({"x": 0, "y": np.arange(3000) % 2}),
        pd.DataFrame({"flag": is_flagged * 1}),
    )
    print("\na partner with one rare flag, under mpc: attack / baseline")
    for attack, rows, trials in (
        ("figure_values", 500, 3 * TRIALS),
        ("chosen_figures", 2000, 10),
        ("chosen_figures", 6000, 3),
    ):
        chosen = configured({attack: {"rows": rows, "trials": trials}})[attack]
        (score,) = scores(halves, JobSettings(), 1, {attack: chosen}).values()
        print_row(attack, f"{rows:,} rows", text_of(score))


def four_owners(folder: Path) -> list[OwnerSetup]:
    """Deal Adult's columns in turn, so that each owner has some that bear on the label."""
    table = pd.concat(adult(folder), axis=1)
    columns = table.drop(columns="y")
    names = ("labels", "first", "further", "last")
    frames = {name: columns.iloc[:, place::4] for place, name in enumerate(names)}
    return owners_of(frames | {"labels": frames["labels"].assign(y=table["y"])}, KEPT_OF_FOUR)


def measure_coalitions(folder: Path) -> None:
    """Print what each coalition learns from one job, under each protocol."""
    owners = four_owners(folder)
    coalitions = [name.split("+") for name in UNMASKS]
    missed = []
    for protocol, learner in [("mpc", "boost"), *product(PROTOCOLS.builtin, ["cart"])]:
        trees = {"trees": TREES} if learner == "boost" else {}
        settings = JobSettings().with_settings(protocol=protocol, learner=learner, **trees)
        found = audit(settings, owners, coalitions=coalitions)
        print(f"\n{protocol}, {learner}: attack / baseline")
        print_row("coalition", *found["aims"])
        for name, unmasked in UNMASKS.items():
            by_aim = {aim: found["parties"][name].get(aim) for aim in found["aims"]}
            print_row(name, *(text_of(score) if score else "" for score in by_aim.values()))
            for aim, score in by_aim.items():
                if protocol != "mpc" or not score or (name, aim) == HINTED:
                    continue
                noise = STANDARD_ERRORS * score.get("standard_error", 0)
                is_chance = score["attack"] <= score["baseline"] + noise
                if not (score["attack"] == 1 if aim in unmasked else is_chance):
                    missed.append(f"{name}, {learner}, {aim}")
    if missed:
        sys.exit(f"not as promised: {'; '.join(missed)}")


def measure_jobs(folder: Path) -> None:
    """Print what the parties, and the coalitions that cannot unmask, gain from more jobs."""
    owners = four_owners(folder)
    attacks = {name: attack for name, attack in configured({}).items() if attack.pools_jobs}
    coalitions = [name.split("+") for name in UNMASKS if "further" in name]
    for protocol in ("mpc", "shuffle"):
        settings = JobSettings().with_settings(protocol=protocol, test_fraction=0.25)
        first, *further = (record(settings.changed(seed=seed), owners) for seed in range(JOBS[-1]))
        columns = [findings(first, attacks, further[: jobs - 1], coalitions) for jobs in JOBS]
        print(f"\n{protocol}, one tree: attack / baseline")
        print_row("party", "attack", *(f"{jobs} jobs" for jobs in JOBS))
        for party, by_attack in columns[0]["parties"].items():
            for attack in (name for name, score in by_attack.items() if isinstance(score, dict)):
                texts = (text_of(found["parties"][party][attack]) for found in columns)
                print_row(party, attack, *texts)


def main(folder: Path, names: list[str]) -> None:
    missed = [
        miss for name in names or TABLES for miss in chosen_inputs(name, TABLES[name](folder))
    ]
    other_trials()
    attacks = {name: attack for name, attack in configured({}).items() if name not in CHOSEN}
    for name, learner in product(names or TABLES, ("cart", "boost")):
        halves = TABLES[name](folder)
        columns = {}
        for protocol in ("mpc", "shuffle", "paillier", "plain"):
            if (protocol, learner) == ("shuffle", "boost"):
                continue
            trees = {"trees": TREES} if learner == "boost" and len(halves[0]) == ROWS else {}
            settings = JobSettings().with_settings(protocol=protocol, learner=learner, **trees)
            # Lists are easiest to read when all IDs match, and only some must for the join to leak.
            found = scores(halves, settings, 1, attacks) | {
                key: score
                for key, score in scores(halves, settings, KEPT, attacks).items()
                if key[1] in ON_MATCHES
            }
            columns[protocol] = found
            gains = [
                (
                    score["attack"] - score["baseline"],
                    STANDARD_ERRORS * score.get("standard_error", 0),
                )
                for (party, attack), score in found.items()
                if party != "labels" and (protocol == "mpc" or attack not in ON_MATCHES)
            ]
            if protocol == "mpc":
                holds = all(gain <= noise for gain, noise in gains)
            else:  # An open join always shows who matched, so that does not count.
                holds = any(gain > max(noise, LEAST_GAIN) for gain, noise in gains)
            missed += [] if holds else [f"{name}, {learner}, {protocol}"]
        print(f"\n{name}, {learner}: attack / baseline")
        print_row("party", "attack", *columns)
        for key in sorted({key for by_attack in columns.values() for key in by_attack}):
            print_row(
                *key,
                *(
                    text_of(by_attack[key]) if key in by_attack else ""
                    for by_attack in columns.values()
                ),
            )
    if missed:
        sys.exit(f"not as promised: {'; '.join(missed)}")


if __name__ == "__main__":
    if sys.argv[2:] == ["coalitions"]:
        measure_coalitions(Path(sys.argv[1]))
    elif sys.argv[2:] == ["jobs"]:
        measure_jobs(Path(sys.argv[1]))
    else:
        main(Path(sys.argv[1]), sys.argv[2:])
