"""Un-realizing a user's table, with the paper's analysis and an attack on the result."""

import time
from dataclasses import asdict
from pathlib import Path

from vertree.core.fit import pooled
from vertree.core.prepare.dataset import Dataset
from vertree.core.render.summary import Json
from vertree.core.settings.training import TreeSettings
from vertree.core.unrealization.growing import fit_unrealized, gini_values
from vertree.core.unrealization.sets import Algorithm, Unrealized, recover
from vertree.core.unrealization.stored import UnrealizedTable, large
from vertree.scenarios.results import Result, local_cost, row_counts


def study(dataset: Dataset, algorithm: Algorithm) -> tuple[UnrealizedTable, Json]:
    """Un-realize a dataset. Returns the sets to store, and the JSON of `vertree unrealize`."""
    stored, rows = UnrealizedTable.of(dataset, algorithm)
    sets = stored.sets()
    original = gini_values(pooled.fit(dataset)[0])
    unreal = gini_values(fit_unrealized(stored, dataset.settings.tree)[0])
    return stored, {
        "algorithm": algorithm,
        "rows": rows.total(),
        "sizes": sizes(sets),
        "recovered": (recover(sets) & rows).total() / rows.total(),
        "same_tree": original == unreal,
        "gini": {"original": [*map(asdict, original)], "unrealized": [*map(asdict, unreal)]},
    }


def sizes(sets: Unrealized) -> dict[str, int]:
    """The number of tuples in the universe and in each set."""
    return {
        "universe": sets.universe.size,
        "du": sets.du.total(),
        "dp": sets.dp.size(sets.universe),
        "dropped": sets.dropped.size(sets.universe),
    }


def size_rows(counted: dict[str, int]) -> list[list[str]]:
    """What `sizes` counted, as a table of text."""
    names = {"universe": "universe", "du": "Du", "dp": "Dp", "dropped": "dropped duplicates"}
    return [["set", "tuples"], *([names[key], large(count)] for key, count in counted.items())]


def fit(folder: Path, settings: TreeSettings) -> Result:
    """Grow a tree from the un-realized sets that are stored in `folder`."""
    start = time.perf_counter()
    cpu_start = time.process_time()
    model, trained = fit_unrealized(UnrealizedTable.load(folder), settings)
    cost = local_cost(start, cpu_start, trained.seconds)
    return Result(model, row_counts(model), cost, ())
