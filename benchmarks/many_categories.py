"""A table for a single tree, whose columns have many categories that every class orders."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

ROWS = 2000
CATEGORIES = 300
CLASSES = 10


def write_scenario(folder: Path) -> Path:
    """Write two owners' files and their scenario, and return its path. Release 0.2.0 reads it too.

    Each of three columns has a value that is typical of the row's class in half of the rows.
    """
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=ROWS)
    values = random.integers(CATEGORIES, size=(3, ROWS))
    values = np.where(
        random.random(values.shape) < 0.5, values // CLASSES * CLASSES + labels, values
    )
    first, second, third = np.char.add("v", values.astype(str))
    ids = np.arange(ROWS)
    bank = {"id": ids, "x0": first, "y": np.char.add("c", labels.astype(str))}
    pq.write_table(pa.table(bank), folder / "bank.parquet")
    pq.write_table(pa.table({"id": ids, "x1": second, "x2": third}), folder / "shop.parquet")
    owners = {
        "bank": {"data": "bank.parquet", "id": "id", "label": "y"},
        "shop": {"data": "shop.parquet", "id": "id"},
    }
    scenario = {"protocol": "mpc", "tree": {"max_bins": 256}, "owners": owners}
    (folder / "scenario.toml").write_text(tomli_w.dumps(scenario))
    return folder / "scenario.toml"
