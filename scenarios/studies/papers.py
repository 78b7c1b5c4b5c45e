"""Two papers' tables, worked out again and set beside the printed figures."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vertree.core.errors import InputError
from vertree.core.fit import pooled
from vertree.core.hiding import search
from vertree.core.hiding.rules import Rule
from vertree.core.hiding.trees import RecipientTree
from vertree.core.prepare.dataset import Dataset
from vertree.core.render.summary import Json
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.tables.read.formats import format_of, read_raw
from vertree.core.tables.read.reader import read_table, tidied
from vertree.core.tables.table import Column, ColumnType, Table
from vertree.core.unrealization.growing import fit_unrealized, gini_values
from vertree.core.unrealization.sets import Algorithm, Universe, unrealize
from vertree.core.unrealization.stored import UnrealizedTable
from vertree.scenarios.reports import plots
from vertree.scenarios.studies.hiding import paper_metrics
from vertree.scenarios.studies.unrealizing import sizes

# Outlook (sunny, overcast, rain), wind (weak, strong) and play (yes, no).
WORKED_UNIVERSE = Universe((3, 2, 2))
WORKED_ROWS = ((0, 0, 1), (0, 1, 1), (1, 0, 0), (2, 0, 0), (2, 0, 0), (2, 1, 1), (1, 1, 0))

METHODS = ("ID3", "MID3", "CART", "MCART")
PRINTED_MILLISECONDS = {
    100: (2.14, 2.07, 1.97, 1.54),
    200: (2.52, 2.35, 2.25, 1.96),
    300: (2.94, 2.43, 2.36, 2.15),
    400: (3.13, 2.83, 2.75, 2.45),
    500: (3.36, 2.95, 2.84, 2.52),
    600: (3.54, 3.23, 3.19, 2.76),
}

SPECT_RULE = "attr13 = t and attr22 = f and attr10 = f and attr5 = t and attr15 = t"
SPECT_SETTINGS = TreeSettings(learner="c45", binary=True, min_leaf=1, max_depth=0, max_bins=0)
_SPECT_KEYS = ("correct", "kappa", "mae", "rmse", "rae", "rrse")
_SPECT_PRINTED = {
    "before": {
        "c45": (182, 0.834, 0.0352, 0.1328, 0.29296, 0.48866),
        "cart": (182, 0.834, 0.0326, 0.1276, 0.21529, 0.46976),
    },
    "after": {
        "c45": (181, 0.795, 0.0406, 0.1425, 0.26831, 0.52442),
        "cart": (181, 0.795, 0.0379, 0.1377, 0.25064, 0.50686),
    },
}


def worked_example(algorithm: Algorithm) -> list[dict[str, int]]:
    """Return the sizes of the sets after each row of the paper's worked example."""
    rows = WORKED_UNIVERSE.places(list(np.array(WORKED_ROWS).T))
    return [sizes(unrealize(rows[: n + 1], WORKED_UNIVERSE, algorithm)) for n in range(len(rows))]


def unrealization(path: Path, bins: int) -> Json:
    """The un-realization paper's sizes and times, from the first rows of Pima at `path`."""
    reading = ReadSettings(label=tidied(read_raw(path, ReadSettings())).columns[-1].name)
    table = read_table(path, reading).labelled()
    if len(table) < max(PRINTED_MILLISECONDS):
        raise InputError(f"{path} has {len(table)} labelled rows; the paper uses 600 of Pima's")
    samples = [_sample(table.take(np.arange(rows)), reading, bins) for rows in PRINTED_MILLISECONDS]
    return {
        "worked_example": {"ua": worked_example("ua"), "mua": worked_example("mua")},
        "samples": samples,
    }


def unrealization_plots(found: Json) -> dict[str, str]:
    """SVG plots, by name, of what `unrealization` found."""

    def over_rows(title: str, read: Callable[[Json], dict[str, float]]) -> str:
        series: dict[str, dict[float, list[float]]] = {}
        for sample in found["samples"]:
            for name, value in read(sample).items():
                series.setdefault(name, {})[sample["rows"]] = [value]
        return plots.lines(title, "rows", series)

    def set_sizes(sample: Json) -> dict[str, float]:
        ua = sample["ua"]
        mua = sample["mua"]
        return {
            "Dp, UA": ua["dp"],
            "Dp, MUA": mua["dp"],
            "Dp and dropped, MUA": mua["dp"] + mua["dropped"],
            "Du": ua["du"],
        }

    return {
        "times": over_rows("Milliseconds, measured", lambda sample: sample["milliseconds"]),
        "printed-times": over_rows(
            "Milliseconds, as printed", lambda sample: sample["printed_milliseconds"]
        ),
        "sizes": over_rows("Tuples", set_sizes),
    }


def hiding(path: Path) -> Json:
    """The hiding paper's metrics before and after its rule is hidden in SPECT at `path`."""
    tree = RecipientTree.on(_spect(path), SPECT_SETTINGS)
    rules = [Rule.named(SPECT_RULE, tree)]
    verdict = search.hide(tree, SPECT_SETTINGS, rules, (), search.default_cell_limit(tree))
    tables = {"before": tree.table, "after": verdict.tree.table}
    return {
        "rule": SPECT_RULE,
        "cells_changed": len(verdict.edits),
        "metrics": {when: paper_metrics(table, SPECT_SETTINGS) for when, table in tables.items()},
        "printed": {
            when: {name: dict(zip(_SPECT_KEYS, row, strict=True)) for name, row in printed.items()}
            for when, printed in _SPECT_PRINTED.items()
        },
    }


def _sample(table: Table, reading: ReadSettings, bins: int) -> Json:
    found: Json = {"rows": len(table), "milliseconds": {}, "same_trees": True, "same_gini": True}
    found["printed_milliseconds"] = dict(
        zip(METHODS, PRINTED_MILLISECONDS[len(table)], strict=True)
    )
    pairs: tuple[tuple[str, Algorithm], ...] = (("id3", "ua"), ("cart", "mua"))
    for learner, algorithm in pairs:
        tree = TreeSettings(min_leaf=1, max_depth=0).changed(learner=learner, max_bins=bins)
        dataset = Dataset(table, TrainingSettings(tree=tree), reading)
        stored, _ = UnrealizedTable.of(dataset, algorithm)
        found[algorithm] = sizes(stored.sets())
        models = []
        growers = {"": partial(pooled.fit, dataset), "M": partial(fit_unrealized, stored, tree)}
        for prefix, grow in growers.items():
            runs = [grow() for _ in range(5)]
            fastest = min(trained.seconds for _, trained in runs)
            found["milliseconds"][prefix + learner.upper()] = 1e3 * fastest
            models.append(runs[0][0])
        found["same_trees"] &= models[0].whole()[0].same_tree(models[1].whole()[0])
        found["same_gini"] &= gini_values(models[0]) == gini_values(models[1])
    return found


def _spect(path: Path) -> Table:
    """Read SPECT's test table as the paper codes it: t and p for UCI's 1, and f and n for its 0."""
    if format_of(path) == "arff":
        table = read_table(path, ReadSettings(label="class"))
    else:
        table = read_table(path, ReadSettings(header=False, label="1"))
        assert table.label is not None

        def recoded(column: Column, name: str, values: tuple[str, str]) -> Column:
            codes = (column.values != 1).astype(int)
            return Column(name, ColumnType(kind="category"), codes, values, declared=True)

        columns = (
            recoded(column, f"attr{number}", ("t", "f"))
            for number, column in enumerate(table.columns, 1)
        )
        table = replace(
            table, columns=tuple(columns), label=recoded(table.label, "class", ("p", "n"))
        )
    if (len(table), len(table.columns)) != (187, 22):
        raise InputError(f"{path} is not SPECT's test table, which has 187 rows of 22 attributes")
    return table
