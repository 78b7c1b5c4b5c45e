"""How often `vertree hide` succeeds, on every leaf of a full CART tree whose sibling is a leaf.

python benchmarks/hiding.py DATA_FOLDER
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import repeat
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from vertree.core.hiding.search import CannotHideError
from vertree.core.hiding.trees import RecipientTree
from vertree.core.render.summary import summary
from vertree.core.settings.training import TreeSettings
from vertree.scenarios.scenario import OwnerFile
from vertree.scenarios.studies.hiding import Subject

TABLES = {"spect-original.arff": "class", "vote.arff": "Class", "diabetes.arff": "class"}


class Hidden(NamedTuple):
    others_kept: bool
    cells: int
    kappa_lost: float


@cache
def subject(path: Path) -> Subject:
    file = OwnerFile.model_construct(data=path, label=TABLES[path.name])
    return Subject.of({"table": file}, TreeSettings(max_depth=0, min_leaf=1))


def kappa(tree: RecipientTree) -> float:
    return float(summary(tree.model)["metrics"]["train"]["kappa"])


def attempt(path: Path, rule: str) -> Hidden | None:
    try:
        verdict = subject(path).hide([rule])
    except CannotHideError:
        return None
    lost = kappa(subject(path).tree) - kappa(verdict.tree)
    return Hidden(not verdict.lost, len(verdict.edits), lost)


def line(name: str, outcomes: list[Hidden | None], seconds: float) -> str:
    hidden = [outcome for outcome in outcomes if outcome]
    cells = [outcome.cells for outcome in hidden]
    return (
        f"| {name} | {len(outcomes)} | {len(hidden) / len(outcomes):.0%} "
        f"| {sum(outcome.others_kept for outcome in hidden) / len(outcomes):.0%} "
        f"| {median(cells):g} / {max(cells)} "
        f"| {fmean(outcome.kappa_lost for outcome in hidden):.4f} | {seconds:.0f} |"
    )


def main(folder: Path) -> None:
    print(
        "| Table | Rules | Hidden | All other splits kept | Cells, median / most | Kappa lost | s |"
    )
    everything = []
    first_start = time.perf_counter()
    for name in TABLES:
        start = time.perf_counter()
        rules = [
            node.rule()
            for node in subject(folder / name).tree.nodes.values()
            if node.parent and not any(child.children for child in node.parent.children)
        ]
        with ProcessPoolExecutor() as pool:
            outcomes = list(pool.map(attempt, repeat(folder / name), rules))
        print(line(name, outcomes, time.perf_counter() - start), flush=True)
        everything += outcomes
    print(line("all", everything, time.perf_counter() - first_start))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
