"""What measuring and using a deep tree sends, in bytes for each row and leaf."""

import numpy as np
import pytest

from support import wide
from support.tables import assert_same, files_of, fit, joint, numbers
from vertree.core.model.predictions import Question
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import predict

DEEP = {"max_depth": 0, "min_leaf": 1, "max_bins": 8, "test_fraction": 0.25}


def noise(rows, regression=False):
    rng = np.random.default_rng(0)
    return numbers(
        rng.normal(size=(rows, 8)), rng.normal(size=rows) if regression else rng.random(rows) < 0.5
    )


@pytest.mark.parametrize(
    ("protocol", "regression"), [("shuffle", False), wide("shuffle", True), wide("plain", True)]
)
def test_measuring_does_not_cost_rows_times_leaves(protocol, regression):
    table = noise(8000, regression)
    result = joint(table, 2, protocol=protocol, **DEEP)
    assert_same(result.model, fit(table, protocol=protocol, **DEEP))
    leaves, rows = (
        result.model.shapes[0].count(0),
        len(table) if regression else result.rows["test"],
    )
    sent = sum(result.cost["bytes_by_phase"]["evaluation"].values())
    assert leaves > 1500 and sent < 0.15 * rows * leaves


@pytest.mark.parametrize(("protocol", "most"), [("shuffle", 2.1), ("mpc", 1.5)])
def test_probabilities_cost_at_most_a_byte_for_each_leaf_and_owner(protocol, most, monkeypatch):
    # The PSI costs the same for any rows and leaves, and is left out.
    monkeypatch.setattr("vertree.core.protocols.mpc.prediction.FEWEST_ANSWERS", 2000)
    table, reports = noise(1500), []
    model = joint(table, 2, protocol=protocol, **DEEP).model

    def backend(*given):
        reports.append(in_memory(*given))
        return reports[-1]

    predict(model, files_of(table, 2), Question(probabilities=True), backend=backend)
    leaves, sent = model.shapes[0].count(0), reports[0].coordinator.traffic.by_phase
    assert leaves > 251 and sum(sent["prediction"].values()) < most * len(table) * leaves
