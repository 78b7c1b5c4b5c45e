"""Several rows for each person: no division parts them, so a partner of noise gets no lift."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import vertree as package
from support import one_line_error, sweep, vertree, vertree_json
from support.sites import Sites
from support.tables import settings_of
from vertree.core.crypto.secret import Secret
from vertree.core.errors import InputError, RefusalError, VertreeWarning
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use, schedule
from vertree.core.prepare.grading import grade_borders
from vertree.core.prepare.guards import Guards
from vertree.core.prepare.special_columns import read_for_training
from vertree.core.settings.reading import ReadSettings
from vertree.parties.site import LabelUse
from vertree.scenarios import train
from vertree.scenarios.data.split import cut
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.reports.model_report import write_report_in

KEY = ["month", "customer"]
BOOST = {"learner": "boost", "trees": 10}


def snapshots(seed=0, customers=400, has_signal=False):
    """Return the bank's and the shop's six months of each customer, whose label never changes."""
    random = np.random.default_rng(seed)
    risk, *noise = random.normal(size=(5, customers))
    people = pd.DataFrame({"customer": range(customers)})
    bank = people.assign(y=risk + random.normal(size=customers) > 0)
    shop = people.assign(**{f"n{number}": values for number, values in enumerate(noise)})
    if has_signal:
        shop["risk"] = risk
    months = pd.DataFrame({"month": [f"2024-0{month}-01" for month in range(1, 7)]})
    bank = bank.merge(months, how="cross")
    return bank.assign(bill=random.normal(size=len(bank))), shop.merge(months, how="cross")


def owners_of(bank, shop, **reading):
    labelled = ReadSettings(id=KEY, label="y", **reading)
    return [
        OwnerSetup(name="bank", data=pa.table(bank), reading=labelled),
        OwnerSetup(name="shop", data=pa.table(shop), reading=ReadSettings(id=KEY)),
    ]


def dataset_of(frame, reading=None, guards=None, **settings):
    reading = ReadSettings(**{"id": KEY, "label": "y"} | (reading or {}))
    return Dataset.read(pa.table(frame), settings_of(**settings), reading, guards=guards)


def stay_together(values, groups):
    return pd.Series(values).groupby(np.asarray(groups)).nunique().max() == 1


def finding(seed, has_signal=False, settings=None, **reading):
    job = settings_of(**BOOST, **(settings or {"test_fraction": 0.25}), seed=seed)
    owners = owners_of(*snapshots(seed, has_signal=has_signal), **reading)
    return train.fit_scenario(job, owners).verdict["finding"]


def test_noise_seems_to_help_only_if_groups_are_switched_off():
    assert [finding(0), finding(0, group=False)] == ["none", "lift"]


@pytest.mark.wide
@pytest.mark.parametrize("settings", [{"test_fraction": 0.25}, {"folds": 3}])
def test_over_forty_seeds_noise_seldom_gets_a_lift_and_a_signal_nearly_always(settings):
    noise, signal = (
        sum(finding(seed, has_signal, settings) == "lift" for seed in range(40))
        for has_signal in (False, True)
    )
    assert noise <= 4 and signal >= 36


@pytest.mark.parametrize("guards", [None, Guards(lot_key=Secret(b"k" * 32))])
@pytest.mark.parametrize("tree", [{"prune": "cost_complexity"}, BOOST | {"early_stopping": 2}])
def test_no_division_parts_a_group_whatever_the_order_of_rows_and_key(tree, guards):
    bank, _ = snapshots(customers=150)
    bank = bank.sample(frac=0.6, random_state=0)
    dataset = dataset_of(bank, None, guards, test_fraction=0.25, folds=3, **tree)
    mirrored = dataset_of(
        bank[::-1], {"id": KEY[::-1]}, guards, test_fraction=0.25, folds=3, **tree
    )
    for fold in schedule(dataset.settings):
        uses = dataset.sampler.uses(fold)
        subsamples = dataset.sampler.subsamples(fold)
        assert stay_together(uses, bank.customer) and stay_together(subsamples, bank.customer)
        assert (uses == mirrored.sampler.uses(fold)[::-1]).all()
        assert (Use.SET_ASIDE in uses) == ("early_stopping" in tree)
        is_held = uses == Use.HELD_OUT
        assert bank.customer[is_held].groupby(subsamples[is_held]).nunique().min() >= 5


def test_the_halves_that_grade_categories_go_by_group():
    bank, _ = snapshots()
    dataset = dataset_of(bank, **BOOST)
    halves = grade_borders(dataset, dataset.usable, dataset.sampler.uses(Fold())).map_of_row
    assert stay_together(halves, bank.customer) and len(set(halves)) == 2


def test_a_key_whose_rows_all_stand_alone_is_divided_as_without_groups():
    bank = snapshots()[0].assign(customer=range(2400))
    by_default, without = (
        dataset_of(bank, {"group": group}, test_fraction=0.3) for group in (None, False)
    )
    assert (by_default.sampler.uses(Fold()) == without.sampler.uses(Fold())).all()
    assert by_default.reading.group is None and not by_default.notes


@pytest.mark.parametrize(
    ("spell", "reading"),
    [
        (lambda home: home, {}),
        (lambda home: home.map("h{:.0f}".format, na_action="ignore"), {"ignore": "home"}),
        (lambda home: pd.to_datetime(home, unit="D"), {}),
        (lambda home: home, {"ordinal": {"home": [*range(200)]}}),
    ],
)
def test_an_ordinary_column_groups_and_is_not_learnt_from_and_blanks_stand_alone(spell, reading):
    bank, _ = snapshots()
    home = (bank.customer // 2).where(bank.customer >= 20)
    dataset = dataset_of(bank.assign(home=spell(home)), reading | {"group": "Home"}, folds=2)
    uses = dataset.sampler.uses(Fold(1))
    assert [column.name for column in dataset.table.columns] == ["bill"]
    assert stay_together(uses, home) and 30 < (uses[home.isna()] == Use.HELD_OUT).sum() < 90
    assert dataset.notes == ["the table: 120 of 2,400 rows have no 'home', so each stands alone"]
    assert LabelUse.of(dataset).settings == ["group"]


def test_cutting_a_table_keeps_its_groups():
    bank, _ = snapshots()
    bank["home"] = bank.customer // 2
    for group in (None, False, "home", "month"):
        reading = ReadSettings(id=KEY, label="y", group=group)
        table, _ = read_for_training(pa.table(bank), reading)
        (portion,) = cut(table, reading, {"bank": [0]}).values()
        again = Dataset.read(portion.arrow(), settings_of(folds=2), portion.reading)
        whole = dataset_of(bank, {"group": group}, folds=2)
        assert (again.sampler.uses(Fold(1)) == whole.sampler.uses(Fold(1))).all()


LATER = {"hold_out": {"month": "> 15 April 2024"}}


def test_hold_out_may_test_a_column_of_the_key_and_keeps_each_group_to_one_side():
    bank, _ = snapshots()
    dataset = dataset_of(bank, LATER)
    uses = dataset.sampler.uses(Fold())
    held = bank[uses == Use.HELD_OUT]
    trained = bank[uses == Use.TRAINING]
    assert (len(trained), len(held)) == (300 * 4, 100 * 2)
    assert trained.month.max() < "2024-05" < held.month.min()
    assert set(trained.customer).isdisjoint(held.customer)
    assert stay_together(dataset.sampler.subsamples(Fold())[held.index], held.customer)
    assert "left out 400 training rows and 600 that hold_out picks" in dataset.notes[0]
    deployed = dataset_of(bank[::-1], LATER, Guards(lot_key=Secret(b"k" * 32)))
    assert (deployed.sampler.uses(Fold())[::-1] == uses).all()
    ungrouped = dataset_of(bank, LATER | {"group": False})
    assert (ungrouped.sampler.uses(Fold()) == (bank.month >= "2024-05")).all()
    by_number = dataset_of(bank, {"hold_out": {"customer": "< 100"}})
    assert (by_number.sampler.uses(Fold()) == (bank.customer < 100)).all()
    assert not any("left out" in note for note in by_number.notes)
    with pytest.raises(RefusalError, match="groups are too few for hold_out"):
        dataset_of(bank.assign(region=bank.customer % 2), LATER | {"group": "region"})


def test_if_few_groups_return_then_all_that_hold_out_picks_is_tested():
    bank, _ = snapshots()
    is_later = bank.month >= "2024-05"
    bank = bank[np.where(is_later, bank.customer >= 280, bank.customer < 300)]
    uses = dataset_of(bank, LATER).sampler.uses(Fold())
    assert ((uses == Use.HELD_OUT) == (bank.month >= "2024-05")).all()
    assert ((uses == Use.TRAINING) == (bank.customer < 280)).all()


def test_out_of_time_a_signal_gets_a_lift_and_noise_does_not():
    job = settings_of(**BOOST)
    noise, signal = (
        train.fit_scenario(job, owners_of(*snapshots(has_signal=has_signal), **LATER)).verdict
        for has_signal in (False, True)
    )
    assert (noise["finding"], signal["finding"]) == ("none", "lift")
    assert "No customer was both trained on and held out" in noise["text"]


def test_few_or_unequal_groups_are_pointed_out():
    bank, shop = snapshots()
    few = train.fit_scenario(settings_of(folds=2), owners_of(bank, shop, group="month"))
    assert few.verdict["finding"] == "untested" and "number only 6" in few.notes[0]
    stopping = dataset_of(bank, {"group": "month"}, **BOOST, early_stopping=2)
    with pytest.raises(RefusalError, match="the 10 groups needed for early stopping") as refusal:
        stopping.sampler.uses(Fold())
    assert "month" not in str(refusal.value)
    unequal = dataset_of(bank.assign(home=bank.customer.clip(199)), {"group": "home"}, folds=2)
    assert "50% of the rows have the 'home' '199'" in unequal.notes[0]


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"group": "custommer"}, "no column 'custommer'.*did you mean 'customer'"),
        ({"group": "y"}, "other than the label"),
        ({"group": "month", "label": None}, "for the owner that has the label"),
        ({"weight": "month"}, "other than the ID"),
    ],
)
def test_a_bad_column_is_named(reading, message):
    with pytest.raises(InputError, match=message):
        dataset_of(snapshots(customers=10)[0], reading)


@pytest.mark.wide
def test_a_run_out_of_time_equals_the_pooled_fit():
    owners = owners_of(*snapshots(customers=150, has_signal=True), **LATER)
    settings = settings_of(protocol="mpc", learner="boost", trees=2)
    joint = train.train(settings, owners, in_memory)
    pooled = train.fit_scenario(settings, owners)
    assert (joint.trees, joint.verdict, joint.rows) == (pooled.trees, pooled.verdict, pooled.rows)


@pytest.mark.parametrize("protocol", sweep(["mpc", "plain"], quick=["mpc"]))
def test_a_run_equals_the_pooled_fit(protocol):
    bank, shop = snapshots(customers=150, has_signal=True)
    owners = owners_of(bank, shop.assign(code=(shop.customer % 50).map("c{}".format))[60:])
    settings = settings_of(protocol=protocol, learner="boost", trees=2, test_fraction=0.3)
    joint = train.train(settings, owners, in_memory)
    pooled = train.fit_scenario(settings, owners)
    assert (joint.trees, joint.verdict, joint.rows) == (pooled.trees, pooled.verdict, pooled.rows)
    assert joint.group == "customer" and joint.rows["partners"] == {"shop": 840}


def test_the_output_names_the_group_and_each_partners_matches(tmp_path):
    bank, shop = snapshots(has_signal=True)
    text = 'join = "left"\ntest_fraction = 0.25\n'
    for name, frame in {"shop": shop[600:], "bank": bank, "mall": shop[:1200]}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
        text += f'[owners.{name}]\ndata = "{name}.csv"\nid = {KEY}\n'
        text += 'label = "y"\n' if name == "bank" else ""
    scenario = tmp_path / "s.toml"
    scenario.write_text(text)
    printed = vertree("fit", scenario, "--max-depth", 2, "--out", tmp_path / "m").stdout
    for output in (printed, (tmp_path / "m/report.html").read_text()):
        assert "Rows with the same customer were held out together" in output
        assert "2,400 rows, shop has 1,800 (75%), mall has 1,200 (50%)." in output
        assert "from being matched at all" in output and "compare --partners" in output
    described = vertree_json("fit", scenario, "--group", "false", "--join", "inner")
    assert "group" not in described and "matched at all" not in described["verdict"]["text"]
    assert described["rows"]["partners"] == {"shop": 1800, "mall": 1200}
    with pytest.warns(VertreeWarning, match="number only 6"):
        assert package.run(scenario, group="month", max_depth=1, test_fraction=0.5).group == "month"


@pytest.mark.parametrize("protocol", sweep(["mpc", "shuffle"], quick=["mpc"]))
def test_a_deployed_partner_must_allow_a_group_outside_the_key(tmp_path, protocol):
    sites = Sites(tmp_path)
    bank, shop = snapshots(customers=120)
    for name, frame in {"bank": bank.assign(home=bank.customer // 2), "shop": shop[60:]}.items():
        frame.to_csv(tmp_path / name / "data.csv", index=False)
        sites.configs[name]["datasets"]["training"] = {"data": "data.csv", "id": KEY}
    dataset = sites.configs["bank"]["datasets"]["training"]
    dataset["label"] = "y"
    sites.write("bank")
    sites.write("shop")
    config = sites.path("notary")
    with sites.serving():
        sites.coordinator(protocol=protocol, test_fraction=0.25, tree={"max_depth": 1})
        trained = vertree("coordinator", "train", config)
        assert "720 rows, shop has 660 (91.7%)" in trained.stdout
        assert "as 1st unnamed" in trained.stdout
        assert vertree_json("coordinator", "evaluate", config)["rows"]["partners"] == {"shop": 660}
        (part,) = tmp_path.glob("bank/state/models/main/*/model.json")
        assert "Rows with the same customer" in write_report_in(part.parent).read_text()
        assert "customer" not in trained.stdout + trained.stderr
        for path in tmp_path.glob("notary/state/**/*.json*"):
            assert "customer" not in path.read_text()
        dataset["group"] = "home"
        sites.write("bank")
        assert "allow.group = [true]" in one_line_error("coordinator", "train", config)
        sites.configs["shop"]["policy"]["allow"] = {"group": [True]}
        sites.write("shop")
        vertree("coordinator", "train", config)


def test_an_estimator_takes_groups():
    bank, shop = snapshots()
    model = package.VerticalTreeClassifier(max_depth=2, prune="cost_complexity")
    columns = shop[["n0", "n1"]]
    assert model.fit(columns, bank.y, groups=bank.customer).result_.group == "groups"
    assert len(model.predict(columns[:3])) == 3
    with pytest.raises(InputError, match="groups has shape"):
        model.fit(columns, bank.y, groups=[1, 2])
