"""The audit on three tables, with one tree and with boosting, under every protocol.

python benchmarks/leaks.py DATA_FOLDER [adult] [credit] [diabetes]

It fails unless every attack by a partner or the coordinator is within noise of its baseline under
mpc, and at least one clearly succeeds under each other protocol.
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
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.audit.findings import audit
from vertree.scenarios.local.messages import OwnerSetup

ROWS = 2000
"""How many rows of the two large tables are used. The small one is used whole."""
TREES = 20
"""The number of trees on the two large tables. The small one has the default 50."""
KEPT = 0.7
LEAST_GAIN = 0.05
STANDARD_ERRORS = 4
"""Some fifty scores under mpc are compared, on fresh masks, so luck can pass three errors."""
ON_MATCHES = ("matched_ids", "own_matched_ids", "leaf_matches", "predicted_matches", "token_ids")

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


def scores(halves: Halves, settings: JobSettings, kept: float) -> dict[tuple[str, str], Any]:
    """Return the scores by party and attack, when each owner keeps a random fraction
    of the rows."""
    chance = np.random.default_rng(0)
    owners = []
    for name, frame in zip(("labels", "partner"), halves, strict=True):
        rows = frame.assign(id=np.arange(len(frame)))[chance.random(len(frame)) < kept]
        reading = ReadSettings(id=("id",), label="y" if "y" in frame else None)
        data = pa.Table.from_pandas(rows, preserve_index=False)
        owners.append(OwnerSetup(name=name, data=data, reading=reading))
    found = audit(settings, owners)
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
    if worst := score.get("most_exposed"):
        text += f" (worst column {worst['attack']:.2f} / {worst['baseline']:.2f})"
    return text + (f" ({score['wrong']} wrong)" if score.get("wrong") else "")


def main(folder: Path, names: list[str]) -> None:
    missed = []
    for name, learner in product(names or TABLES, ("cart", "boost")):
        halves = TABLES[name](folder)
        columns = {}
        for protocol in ("mpc", "shuffle", "paillier", "plain"):
            if (protocol, learner) == ("shuffle", "boost"):
                continue
            trees = {"trees": TREES} if learner == "boost" and len(halves[0]) == ROWS else {}
            settings = JobSettings().with_settings(protocol=protocol, learner=learner, **trees)
            # Lists are easiest to read when all IDs match, and only some must for the join to leak.
            found = scores(halves, settings, 1) | {
                key: score
                for key, score in scores(halves, settings, KEPT).items()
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
    main(Path(sys.argv[1]), sys.argv[2:])
