"""`profile`: its figures, its names, and what each party is told."""

import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import vertree as package
from support import one_line_error, vertree, vertree_json, wide
from support.mpc_views import COORDINATOR, LABEL_OWNER, PARTIES, World, trained
from support.sites import Sites
from support.tables import settings_of
from vertree.core.assessment.information import BORDERS, FIGURES
from vertree.core.crypto.masked.values import Masked
from vertree.core.errors import InputError, VertreeError
from vertree.core.model import strengths
from vertree.core.model.findings import Profiled
from vertree.core.protocols.mpc import disclosures
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios import inquiries
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.reports.model_report import write_report_in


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
    ranks = [column.strength for column in found.finding.columns]
    assert found.columns[0]["column"] == "late" and ranks == sorted(ranks, reverse=True)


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


def test_a_partner_may_have_no_column_or_an_empty_one_and_a_count_may_be_mostly_zero():
    frames = market(label="number")
    frames["bank"] = frames["bank"][["id"]].assign(y=(frames["bank"].y - 7).clip(lower=0))
    frames["shop"]["same"] = np.nan
    frames["telco"] = frames["telco"][["id"]]
    found = inquiries.profile(settings_of(), owners_of(frames), in_memory)
    assert found.finding == inquiries.profile(settings_of(), owners_of(frames), None).finding
    assert found.columns[0]["column"] == "late" and "cut near its quartiles" in str(found.notes)


@pytest.mark.parametrize(
    ("rows", "rate", "values"), [(200, 0.5, 32), (3000, 0.02, 32), (90, 0.3, 2)]
)
def test_noise_is_not_taken_for_a_signal(rows, rate, values):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.integers(values, size=(rows, 200))).add_prefix("n")
    bank = pd.DataFrame({"id": range(rows), "y": random.random(rows) < rate})
    owners = owners_of({"bank": bank, "shop": noise.assign(id=range(rows))})
    found = inquiries.profile(settings_of(), owners, None).finding
    assert found.columns[0].information_value > 0.3
    assert sum(column.is_beyond_chance for column in found.columns) <= 2


@pytest.mark.parametrize("is_weighted", [False, True])
def test_nor_is_it_with_several_rows_for_each_person_or_with_weights(is_weighted):
    random = np.random.default_rng(0)
    person = np.arange(3000) // (1 if is_weighted else 10)
    risk = random.normal(size=3000)[person]
    noise = pd.DataFrame(random.integers(8, size=(3000, 200))[person]).add_prefix("n")
    bank = pd.DataFrame({"id": range(3000), "y": risk + random.normal(0, 0.5, 3000) > 0})
    bank = bank.assign(**{"w": random.lognormal(size=3000)} if is_weighted else {"person": person})
    frames = {"bank": bank, "shop": noise.assign(id=range(3000), risk=risk)}
    owners = owners_of(frames, bank={} if is_weighted else {"group": "person"})
    found = inquiries.profile(settings_of(), owners, None).finding
    telling = [column.column for column in found.columns if column.is_beyond_chance]
    assert telling[0] == "risk" and len(telling) <= 3


def write_scenario(folder, frames):
    text = ""
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
        text += f'[owners.{name}]\ndata = "{name}.csv"\nid = "id"\n'
        text += 'label = "y"\n' if "y" in frame else ""
    (folder / "s.toml").write_text(text)
    return folder / "s.toml"


def test_the_command_names_every_column_and_sets_noise_apart(tmp_path):
    scenario = write_scenario(tmp_path, market())
    telling, chance = vertree("profile", scenario, "--out", tmp_path / "out").stdout.split("Noise")
    assert "The strongest column is shop's late." in telling and "same" in chance
    saved = json.loads((tmp_path / "out/result.json").read_text())
    assert saved["columns"] == package.profile(scenario, pooled=True).columns
    assert "No more than chance" in (tmp_path / "out/report.html").read_text()
    assert "needs protocol mpc" in one_line_error("profile", scenario, "--protocol", "plain")
    for named in ([], ["--protocol", "mpc"]):
        refusal = one_line_error("profile", scenario, "--max-bins", 0, *named)
        assert "mpc serves max_bins up to" in refusal and "use protocol" not in refusal


@pytest.mark.parametrize("backend", [in_memory, None])
@pytest.mark.parametrize(
    ("reasons", "cause"),
    [
        ({"History": ["lat"]}, "reasons lists 'lat', which is not a column"),
        ({"A": ["late"], "B": ["LATE"]}, "under both 'A' and 'B'"),
        ({" ": ["late"]}, "a name in reasons is empty"),
    ],
)
def test_reasons_are_checked_against_the_file(reasons, cause, backend):
    with pytest.raises(InputError, match=cause):
        inquiries.profile(settings_of(), owners_of(market(200), shop={"reasons": reasons}), backend)


@pytest.mark.parametrize("backend", [in_memory, None])
@pytest.mark.parametrize(("marked", "cause"), [(0, "the label is the same"), (9, "a class has no")])
def test_one_class_is_refused(marked, cause, backend):
    frames = market(200)
    frames["bank"]["y"] = frames["bank"].id < marked
    with pytest.raises(VertreeError, match=cause):
        inquiries.profile(settings_of(), owners_of(frames), backend)


def test_a_deployed_label_owner_gets_steps_by_number_or_published_name(tmp_path):
    sites = Sites(tmp_path, jobs_per_dataset=7, min_class_rows=5)
    frames = market(2000)
    frames["shop"] = frames["shop"].merge(frames["telco"]).assign(later=lambda shop: shop.late // 2)
    reading = {"bank": {"label": "y"}, "shop": {"reasons": {"Payment history": ["late", "noise"]}}}
    for name, settings in reading.items():
        frames[name].to_csv(tmp_path / name / "data.csv", index=False)
        sites.configs[name]["datasets"]["training"] = {"data": "data.csv", "id": "id", **settings}
        sites.write(name)
    with sites.serving():
        sites.coordinator(protocol="mpc")
        command = ("coordinator", "profile", sites.path("notary"))
        assert "allows max_bins up to 32" in one_line_error(*command, "--max-bins", 64)
        exact = vertree_json(*command)["columns"]
        frames["bank"].assign(y=frames["bank"].id < 54).to_csv(tmp_path / "bank/data.csv")
        assert "min_class_rows = 5" in one_line_error(*command)
        assert "jobs_per_dataset = 9" in one_line_error(*command)
    assert len(exact) == 7 and all(column["column"] == column["number"] for column in exact)
    (folder,) = tmp_path.glob("*/state/findings/*")
    told = Profiled.model_validate_json((folder / "finding.json").read_text())
    of_partner = [column for column in told.columns if column.owner == "shop"]
    assert [(column.column, column.information_value) for column in of_partner[:2]] == [
        ("Payment history", 1.0),
        (5, 1.0),
    ]
    assert {column.number for column in of_partner} <= {1, 3, 5}
    assert all(column.information_gain is column.gain_by_chance is None for column in of_partner)
    (mine,) = (column for column in told.columns if column.column == "mine")
    on_all_rows = plain_figures(frames["bank"].mine, frames["bank"].y, np.ones(2000))
    assert (mine.information_value, mine.information_gain) == tuple(map(two_digits, on_all_rows))
    assert "Payment history (column 1)" in write_report_in(folder).read_text()
    assert "the names in its reasons" in next(tmp_path.glob("shop/state/*log*")).read_text()


def told_of(marked, shop, join="inner", offered=2000):
    """The label owner's copy, if its label marks these IDs."""
    bank = pd.DataFrame({"id": range(offered)}).assign(y=lambda bank: bank.id.isin(marked))
    owners = owners_of({"bank": bank, "shop": shop.assign(id=range(len(shop)))})
    found = inquiries.profile(settings_of(join=join), owners, None).finding
    assert found.columns[0].is_beyond_chance
    return found.for_label_owner().columns


def test_a_label_that_marks_a_few_people_is_told_nothing_of_them():
    people = np.arange(2000)
    shop = pd.DataFrame({"three": people < 3, "twenty": people < 20, "forty": people < 40})
    assert not told_of(range(20), shop)
    assert not told_of([*range(3), *range(100, 130)], shop[["three"]])
    assert not told_of([*range(20), *range(2000, 2100)], shop, "left", offered=2100)
    assert 3 in [column.number for column in told_of(range(40), shop)]


def test_the_label_owners_copy_holds_no_more_than_the_verdicts_that_it_is_charged_as():
    assert [*map(strengths.most_told, (0, 35, 100, 300, 1000))] == [0, 35, 15, 12, 9]
    assert len(strengths.GAIN_STEPS) == len(strengths.VALUE_STEPS)
    random = np.random.default_rng(0)
    marked = np.arange(2000) < 1000
    shop = pd.DataFrame(marked[:, None] ^ (random.random((2000, 100)) < 0.1)).add_prefix("n")
    told = told_of(range(1000), shop)
    numbers = [column.number for column in told]
    assert len(told) == 2000 // 200 and numbers == sorted(numbers)  # Equal steps show no order.
    assert math.log2(math.comb(100, 15) * 7**15) <= 3 * 35


def test_the_coordinator_gets_only_the_figures_and_no_length_depends_on_a_secret(monkeypatch):
    opened = []

    def recorded(masked, what, reveal=Masked.reveal):
        value = reveal(masked, what)
        if value.is_here:
            opened.append((what.name, value.value))
        return value

    settings = {"profile": True, "test_fraction": 0.25}
    other = trained(World(scrambled=1), settings, [LABEL_OWNER], draw=1)
    monkeypatch.setattr(Masked, "reveal", recorded)
    run = trained(World(), settings, [LABEL_OWNER])
    (_, enough), (_, rows), (_, have_enough), *bits = opened
    assert [*enough, *rows, *have_enough] == [1, run.finding.rows, 1]
    assert {name for name, _ in bits} == {disclosures.COLUMN_FIGURES.name}
    # The bits are those of each figure's place in the list, and so say no more than the figure.
    places = sum((1 - is_below) << bit for bit, (_, is_below) in enumerate(reversed(bits)))
    figures = [(one.information_gain, one.information_value) for one in run.finding.columns]
    assert sorted(zip(*FIGURES[places], strict=True)) == sorted(figures)
    assert len(bits) == len(BORDERS).bit_length()

    def outline(run, party):
        skipped = ("Open", "Offer", "Agree", disclosures.CONCLUSIONS.name)
        named = ((getattr(one, "name", one.DESCRIPTOR.name), one) for one in run.received(party))
        return [(name, one) for name, one in named if name not in skipped]

    for party in PARTIES:
        lengths = (
            [(name, one.ByteSize()) for name, one in outline(job, party)] for job in (run, other)
        )
        assert next(lengths) == next(lengths)
    assert run.finding != other.finding and len(outline(run, COORDINATOR)) > 50
    padded = ("Positions", "PaddedColumn")
    rests = (
        [one for name, one in outline(job, LABEL_OWNER) if name not in padded]
        for job in (run, other)
    )
    assert next(rests) == next(rests)
