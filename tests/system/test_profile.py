"""`profile`: its figures, its names, and what each party is told."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import wide
from support.tables import settings_of
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios import inquiries
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup


def owners_of(frames, **readings):
    """`readings` has further settings by owner. A column `w` holds weights."""
    return [
        OwnerSetup(
            name=name,
            data=pa.table(frame),
            reading=ReadSettings(
                id="id",
                **{key: at for key, at in {"label": "y", "weight": "w"}.items() if at in frame},
                **readings.get(name, {}),
            ),
        )
        for name, frame in frames.items()
    ]


def market(rows=900, label="two", is_weighted=False):
    """Columns with few values, so that each value is a bin. Each partner lacks some rows."""
    random = np.random.default_rng(rows)
    mine, late, noise = random.integers(6, size=(3, rows))
    code = random.integers(25, size=rows)
    signal = 0.3 * mine + late + code % 2 + random.normal(size=rows)
    labels = {"two": signal > 6, "three": np.digitize(signal, [3, 5]), "number": signal}
    ids = pd.DataFrame({"id": range(rows)})
    bank = ids.assign(y=labels[label], mine=np.where(noise == 1, np.nan, mine), year=ids.id % 3)
    if is_weighted:
        bank["w"] = random.choice([0.003, 1.7, 40], rows)
    return {
        "shop": ids.assign(late=np.where(signal > 7, np.nan, late), same=1)[50:],
        "bank": bank,
        "telco": ids.assign(code=[f"c{at}" for at in code], noise=noise)[:-103],
    }


def plain_figures(values, labels, weights):
    """The textbook's two formulas, with half a row in an empty cell."""
    table = pd.crosstab(values.astype(str).fillna("gap"), labels, weights, aggfunc="sum").fillna(0)
    joint = table.to_numpy() / table.to_numpy().sum()
    ratios = joint / np.outer(joint.sum(axis=1), joint.sum(axis=0))
    gain = (joint[joint > 0] * np.log2(ratios[joint > 0])).sum()
    if table.shape[1] != 2:
        return None, gain
    good, bad = (table.replace(0, 0.5) / table.sum()).to_numpy().T
    return ((good - bad) * np.log(good / bad)).sum(), gain


def two_digits(value):
    return None if value is None else round(float(f"{value:.2g}"), 6)


@pytest.mark.parametrize(
    ("label", "join", "is_weighted"),
    [
        ("two", "inner", False),
        ("two", "left", True),
        ("three", "inner", True),
        ("number", "left", False),
        wide("two", "inner", True),
        wide("two", "left", False),
    ],
)
def test_the_figures_are_those_of_a_plain_calculation(label, join, is_weighted):
    frames = market(label=label, is_weighted=is_weighted)
    owners = owners_of(frames, bank={"hold_out": {"year": "= 2"}})
    found = inquiries.profile(settings_of(join=join), owners, in_memory)
    assert found.finding == inquiries.profile(settings_of(join=join), owners, None).finding

    bank = frames["bank"].query("year != 2")
    bank = bank.assign(w=bank.w / bank.w.mean() if is_weighted else 1.0)
    if label == "number":
        bank = bank.assign(y=pd.qcut(bank.y, 4, labels=False))
    rows = bank.merge(frames["shop"], how=join).merge(frames["telco"], how=join)
    assert found.rows == len(rows) and len(found.columns) == 6
    for column in found.columns:
        assert column["column"] in frames[column["owner"]]
        expected = plain_figures(rows[column["column"]], rows.y, rows.w)
        figures = column["information_value"], column["information_gain"]
        assert figures == tuple(map(two_digits, expected))
    strengths = [column.strength for column in found.finding.columns]
    assert found.columns[0]["column"] == "late" and strengths == sorted(strengths, reverse=True)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_narrow_overlap_is_cut_at_its_own_quantiles_and_categories_stay_apart(is_weighted):
    random = np.random.default_rng(0)
    wealth = np.arange(6000.0)
    code = random.integers(60, size=6000)
    ids = pd.DataFrame({"id": range(6000)})
    chance = 0.1 + 0.4 * (wealth % 600 > 300) + 0.4 * (code % 2)
    bank = ids.assign(y=random.random(6000) < chance, region=[f"r{at}" for at in code // 2 * 2])
    shop = ids.assign(wealth=np.where(code == 7, np.nan, wealth), code=[f"c{at}" for at in code])
    if is_weighted:
        bank["w"] = random.choice([1, 2.5], 6000)
    owners = owners_of({"bank": bank[-600:], "shop": shop})
    settings = settings_of(learner="boost", max_bins=4)
    found = inquiries.profile(settings, owners, in_memory)
    assert found.finding == inquiries.profile(settings, owners, None).finding
    by_name = {column["column"]: column for column in found.columns}
    rows = bank[-600:].merge(shop)
    weights = rows.w / rows.w.mean() if is_weighted else np.ones(600)
    value, gain = plain_figures(rows.code, rows.y, weights)
    assert by_name["code"]["information_value"] == two_digits(value)
    _, gain = plain_figures(pd.qcut(rows.wealth, 4, labels=False), rows.y, weights)
    assert by_name["wealth"]["information_gain"] == pytest.approx(gain, rel=0.1)
