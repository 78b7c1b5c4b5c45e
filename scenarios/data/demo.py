"""The demo: the Wisconsin breast cancer table (Wolberg, Street and Mangasarian), as if a clinic,
a laboratory and an imaging centre each held some of its columns, for most of the patients."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.data.builtin import bundled
from vertree.scenarios.data.split import SCENARIO_FILE, cut, write_scenario

_MEASURES = {
    "clinic": ("texture", "smoothness", "symmetry", "fractal dimension"),
    "lab": ("compactness", "concavity", "concave points"),
    "imaging": ("radius", "perimeter", "area"),
}
_ONE_ABSENT_IN = 30

LABEL_OWNER = "clinic"
ID_COLUMN = "patient"


def write_demo(folder: Path) -> Path:
    """Write the three owners' files and their scenario, and return the scenario's path."""
    table = bundled("breast_cancer")
    assert table.label is not None
    table = replace(
        table,
        ids=np.array([f"P{number:04}" for number in range(1, len(table) + 1)], object),
        id_names=(ID_COLUMN,),
        label=replace(table.label, name="diagnosis"),
    )
    places = {
        owner: [
            place
            for place, column in enumerate(table.columns)
            if any(word in column.name for word in words)
        ]
        for owner, words in _MEASURES.items()
    }
    portions = cut(table, ReadSettings(), places)
    rows = np.arange(len(table))
    for number, (name, portion) in enumerate(portions.items()):
        known = rows[rows % _ONE_ABSENT_IN != number]
        portions[name] = replace(portion, table=portion.table.take(known))
    write_scenario(folder, portions, 0, test_fraction=0.25, tree={"max_depth": 4})
    return folder / SCENARIO_FILE


def reasons_of(partner: str) -> dict[str, tuple[str, ...]]:
    """Return the names that a partner publishes for explanations, each with its three columns."""
    return {
        measure: (f"mean {measure}", f"{measure} error", f"worst {measure}")
        for measure in _MEASURES[partner]
    }
