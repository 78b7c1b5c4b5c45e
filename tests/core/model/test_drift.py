"""Later files that differ from training's."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import one_line_error, vertree, vertree_json
from support.sites import Sites
from support.tables import files_of, fit, joint, settings_of, table_of
from vertree import VerticalTreeClassifier
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.errors import InputError, VertreeWarning
from vertree.core.model.column_profiles import profiles_of
from vertree.core.model.drift import compare_with_training
from vertree.core.model.parts import OwnerPart, UsedColumn
from vertree.core.model.predictions import Question
from vertree.core.model.rereading import read_later
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import quiet
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.predict import predict
from vertree.scenarios.train import fit_scenario

ROWS = np.arange(400)
KINDS, SIZES = np.array(["north", "south"], object)[ROWS % 2], (ROWS % 7).astype(float)
LABELS = np.where((KINDS == "north") & (SIZES > 2), "yes", "no")


def later(kinds=KINDS, sizes=SIZES, **changes):
    model = joint(table_of(LABELS, size=SIZES, kind=KINDS)).model
    tables = files_of(table_of(LABELS[: len(kinds)], size=sizes[: len(kinds)], kind=kinds), 2)
    files = {name: (data, ReadSettings(**changes)) for name, (data, _) in tables.items()}
    return predict(model, files, Question(), backend=in_memory).notes


def test_the_same_file_brings_no_note():
    assert later() == ()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"kinds": np.where(ROWS % 2, "S", "N")}, "'kind': 400 of 400 rows have a value .* 'N'"),
        ({"kinds": np.where(ROWS % 6, KINDS, "N")}, "'kind': 67 of 400"),
        ({"kinds": np.where(ROWS % 2, KINDS, None)}, "'kind': 200 of 400 rows are missing"),
        ({"sizes": SIZES * np.nan}, "'size': 400 of 400 rows are missing"),
    ],
)
def test_a_recoded_or_blanked_column_is_an_error_unless_accepted(cells, message):
    with pytest.raises(InputError, match=f"{message}.*accept_drift"):
        later(**cells)
    (note,) = later(**cells, accept_drift=("KIND", "size"))
    assert re.search(message, note)


def test_a_few_new_values_are_a_note_even_if_they_are_the_whole_batch():
    assert "8 of 400" in later(np.where(ROWS % 50, KINDS, "east"))[0]
    assert "2 of 2" in later(np.array(["east", "west"]))[0]


def test_as_many_gaps_and_new_values_as_training_suggests_are_no_error():
    def sample(seed):
        rng = np.random.default_rng(seed)
        towns = np.array([f"t{town}" for town in rng.zipf(1.3, 500)], object)
        return table_of(towns == "t1", town=np.where(rng.random(500) < 0.3, None, towns))

    part = fit(sample(0)).owners["pooled"]
    for seed in range(1, 50):
        (note,) = compare_with_training(part, sample(seed), ()).notes
        assert int(note.split(": ")[1].split()[0]) > 40


def test_only_the_owners_own_operator_hears_which_column(tmp_path):
    with Sites(tmp_path).serving() as sites:
        train_model(sites.coordinator(), quiet)
        path = tmp_path / "shop" / "data.csv"
        header, *lines = path.read_text().splitlines()
        path.write_text("\n".join([header, *(line.split(",")[0] + ",,," for line in lines)]))
        with pytest.raises(InputError, match="shop refused the job: it cannot use its data"):
            use_model(sites.coordinator(), Prediction, Question())
    assert re.search(
        "columns 'c3', 'c4', 'c5': 300 of 300 rows are missing", sites.log("shop")[-1]["text"]
    )


def test_estimators_warn_or_raise():
    frame = pd.DataFrame({"size": SIZES, "kind": KINDS})
    model = VerticalTreeClassifier().fit(frame, LABELS)
    with pytest.warns(VertreeWarning, match="1 of 1 rows have a value"):
        model.predict(frame[:1].assign(kind="east"))
    with pytest.raises(InputError, match="accept_drift"):
        model.predict(frame.assign(kind="east"))
    with pytest.warns(VertreeWarning):
        model.set_params(accept_drift="*").predict(frame.assign(kind="east"))


@pytest.mark.parametrize(
    ("then", "now", "same"),
    [("{}%", "0.{}", True), ("0.{}", "{}%", True), ("{}%", "{}", False), ("{}", "{}%", False)],
)
def test_per_cent_signs_may_come_and_go_only_if_the_scale_stays(tmp_path, then, now, same):
    for name, form in (("then", then), ("now", now)):
        rows = (f"{form.format(10 + row)},{'low' if row < 40 else 'high'}" for row in range(80))
        (tmp_path / f"{name}.csv").write_text("\n".join(["x,y", *rows]))
    vertree("fit", tmp_path / "then.csv", "--label", "y", "--max-bins", 0, "--out", tmp_path / "m")
    command = "evaluate", tmp_path / "m", "--data", tmp_path / "now.csv"
    if same:
        assert vertree_json(*command)["metrics"]["test"]["accuracy"] == 1
    else:
        assert "column 'x': 80 of 80 rows are on another scale" in one_line_error(*command)


def test_a_later_file_in_utf_8_is_not_read_in_the_encoding_of_training(tmp_path):
    (tmp_path / "old.csv").write_text("town,y\n" + "Zürich,a\nBern,b\nBern,b\n" * 9, "cp1252")
    vertree("fit", "old.csv", "--label", "y", "--encoding", "cp1252", "--out", "m", cwd=tmp_path)
    predict = ("predict", "m", "--data", "new.csv")
    (tmp_path / "new.csv").write_text("town\nZürich\n", "cp1252")
    expected = vertree(*predict, cwd=tmp_path).stdout
    (tmp_path / "new.csv").write_text("town\nZürich\n", "utf-8")
    assert "is valid UTF-8" in one_line_error(*predict, cwd=tmp_path)
    assert vertree(*predict, "--encoding", "utf-8", cwd=tmp_path).stdout == expected
    assert expected.split()[-1].endswith("a")


def customers(rows, seed, **changed):
    """Return a table of customers, in which some columns are `changed` by a function of all."""
    rng = np.random.default_rng(seed)
    cells = {
        "age": rng.integers(18, 80, rows).astype(float),
        "hours": rng.normal(40, 6, rows).round(),
        "balance": rng.lognormal(6, 1, rows).round() * (rng.random(rows) > 0.05),
        "since": np.where(rng.random(rows) < 0.6, -1.0, rng.integers(60, 400, rows)),
        "counter": rng.integers(1, 99, rows).astype(float),
        "stamp": rng.integers(202201, 202213, rows).astype(float),
        "region": rng.choice(np.array(["north", "south", "west"], object), rows),
        "called": rng.choice(np.array(["Jan", "Feb", "May"], object), rows),
    }
    cells |= {name: change(cells) for name, change in changed.items()}
    return table_of(np.arange(rows) % 2 == 0, **cells)


def part_for(table):
    """Return as much of an owner's part as the comparison reads, with every column in use."""
    columns = {
        column.name: UsedColumn(type=column.type, bins=[(name,) for name in column.categories])
        for column in table.columns
    }
    return OwnerPart.model_construct(columns=columns, profiles=profiles_of(table, columns))


def notes_on(table, trained=None, accepted=(), is_evaluation=False):
    part = part_for(trained or customers(3000, 0))
    table = table if is_evaluation else replace(table, label=None)
    return compare_with_training(part, table, accepted).notes


def filled(name, value, every=1):
    return {name: lambda cells: np.where(np.arange(len(cells[name])) % every, cells[name], value)}


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (filled("age", -999), "'age': 600 of 600 rows have the value -999"),
        (filled("age", 99, every=5), "'age': 120 of 600 rows have the value 99"),
        (filled("balance", 0), "'balance': 600 of 600 rows have the value 0"),
        (filled("balance", 0, every=3), r"'balance': 2\d\d of 600 rows have the value 0"),
        (filled("region", "west"), "'region': 600 of 600 rows have the value 'west'"),
        ({"balance": lambda cells: cells["balance"] * 100}, "'balance': .* in another unit"),
        ({"hours": lambda cells: cells["hours"] / 1000}, "'hours': .* in another unit"),
        (
            {"age": lambda cells: cells["hours"], "hours": lambda cells: cells["age"]},
            "'age': .* those of 'hours'",
        ),
    ],
)
def test_a_gross_fault_is_an_error_unless_accepted(changed, message):
    table = customers(600, 1, **changed)
    with pytest.raises(InputError, match=f"{message}.*accept_drift"):
        notes_on(table)
    assert re.search(message, " ".join(notes_on(table, accepted=changed)))


@pytest.mark.parametrize(
    "changed",
    [
        filled("counter", 100),
        filled("counter", 1),
        filled("stamp", 202301),
        filled("called", "May"),
        filled("region", "west", every=2),
        filled("since", 200, every=2),
        {"age": lambda cells: cells["age"] + 15},
        {"balance": lambda cells: cells["balance"] * 2},
    ],
)
def test_ordinary_drift_is_a_note_with_the_psi(changed):
    (name,) = changed
    assert re.search(rf"'{name}' \(PSI \d+\.\d\d\)", notes_on(customers(600, 1, **changed))[-1])


def test_a_columns_psi_has_the_textbook_value():
    def regions(north):
        return table_of(ROWS < 9, region=np.where(north > ROWS, "north", "south").astype(object))

    # (0.8 − 0.5) ln(0.8 / 0.5) + (0.2 − 0.5) ln(0.2 / 0.5) = 0.416
    (note,) = notes_on(regions(320), regions(200))
    assert note.endswith("'region' (PSI 0.42)")


@pytest.mark.parametrize("rows", [1, 5, 30, 100, 30_000])
def test_a_batch_from_the_same_population_brings_no_note(rows):
    assert notes_on(customers(rows, rows)) == ()


def test_a_placeholder_in_a_few_rows_is_a_note():
    (note,) = notes_on(customers(8, 1, **filled("age", -999)))
    assert "'age': 8 of 8 rows have the value -999" in note


def test_an_evaluation_may_take_one_segment_but_no_foreign_value():
    segment = customers(600, 1, **filled("region", "west"), **filled("balance", 0))
    assert "'region' (PSI" in notes_on(segment, is_evaluation=True)[-1]
    with pytest.raises(InputError, match="have the value -999"):
        notes_on(customers(600, 1, **filled("age", -999)), is_evaluation=True)


def notes_at_label_owner(table):
    trained = customers(3000, 0, flag=lambda cells: 1.0 * (cells["age"] > 40))
    part = part_for(trained).model_copy(update={"label": "present"})
    return " ".join(compare_with_training(part, replace(table, label=None), ()).notes)


def test_the_label_owner_may_predict_for_one_region_or_product():
    flags = {"flag": lambda cells: 1.0 * (cells["age"] > 40)}
    no_flags = {"flag": lambda cells: 0.0 * cells["age"]}
    west = filled("region", "west")
    notes = notes_at_label_owner(customers(600, 1, **flags, **west, **filled("balance", 0)))
    assert "'region' (PSI" in notes
    assert "'balance' (PSI" in notes
    notes = notes_at_label_owner(customers(600, 1, **no_flags))
    assert "'flag': 600 of 600 rows have the value 0" in notes
    for changed, fault in [
        (no_flags | filled("balance", 0), "column 'balance': 600 of 600 rows have the value 0"),
        (flags | west | filled("age", -999), "column 'age': 600 of 600 rows have the value -999"),
        (flags | filled("region", "east"), "a value that training never saw"),
        (flags | filled("called", "May") | filled("balance", 0), "column 'balance'"),
    ]:
        with pytest.raises(InputError, match=fault):
            notes_at_label_owner(customers(600, 1, **changed))


def test_an_estimator_takes_a_familiar_value_in_every_row_of_any_owners_column():
    frame = pd.DataFrame(
        {"other": ROWS % 3, "kind": np.where(ROWS % 2, "a", "b"), "debt": ROWS % 40}
    )
    labels = (frame.kind == "a") & (frame.debt > 9)
    owners = {"bank": ["other"], "shop": ["kind", "debt"]}
    model = VerticalTreeClassifier(owners, max_depth=2, max_bins=64).fit(frame, labels)
    with pytest.warns(VertreeWarning, match="have the value 'a'"):
        assert list(model.predict(frame.assign(kind="a"))) == list(frame.debt > 9)
    with pytest.warns(VertreeWarning, match="have the value 0"):
        assert not model.predict(frame.assign(debt=0)).any()
    with pytest.raises(InputError, match="have the value -999"):
        model.predict(frame.assign(debt=-999))


def test_both_a_weighted_sample_and_its_population_pass():
    # Nearly all the population has no balance, and the sample has few such rows.
    sample = customers(3000, 0)
    balance = next(column for column in sample.columns if column.name == "balance")
    weighted = replace(sample, weights=np.where(balance.values == 0, 19.0, 1.0))
    population = customers(600, 1, **filled("balance", 0, every=2))
    assert notes_on(population, weighted) == notes_on(customers(600, 1), weighted) == ()
    with pytest.raises(InputError, match="have the value 0"):
        notes_on(population, sample)


def test_a_part_without_distributions_compares_only_gaps_and_categories():
    part = part_for(customers(300, 0))
    for name, profile in part.profiles.items():
        part.profiles[name] = profile.model_copy(update={"distribution": None})
    table = customers(300, 1, **filled("age", -999), **filled("region", "west"))
    assert compare_with_training(part, replace(table, label=None), ()).notes == ()


def test_one_error_names_all_of_a_partners_columns_that_turned_to_a_placeholder():
    cells = {"a": ROWS % 3.0, "b": ROWS % 5.0, "c": SIZES, "d": ROWS % 2.0}
    model = joint(table_of(LABELS, **cells)).model
    broken = {name: np.full(400, -999.0) for name in "cd"}
    files = files_of(table_of(LABELS, **cells | broken), 2)
    with pytest.raises(InputError, match="columns 'c', 'd': 400 of 400 rows have the value -999"):
        predict(model, files, Question(), backend=in_memory)


@pytest.mark.parametrize(("epsilon", "zeros"), [(1, 0), (2, 0), (4, 0), (4, 0.3)])
def test_another_unit_is_an_error_in_a_column_with_noise(epsilon, zeros):
    def incomes(seed, rows, factor=1):
        rng = np.random.default_rng(seed)
        income = rng.lognormal(10, 0.5, rows) * (rng.random(rows) >= zeros)
        return pa.table({"id": range(rows), "income": income * factor, "y": income > 25_000})

    reading = ReadSettings(id="id", label="y", noise={"income": epsilon})
    owner = OwnerSetup(name="bank", data=incomes(0, 2000), reading=reading)
    part = fit_scenario(settings_of(max_depth=1), [owner]).model.owners["bank"]
    for factor in (100, 0.001):
        slipped = incomes(1, 1000, factor)
        with pytest.raises(InputError, match=r"'income': apart from noise.*another unit"):
            read_later(part, slipped, ReadSettings(), labelled=False)
    accepted = read_later(part, slipped, ReadSettings(accept_drift="income"), labelled=False)
    assert "another unit" in accepted.notes[-1]
    for seed, (rows, factor) in enumerate([(40, 1), (100, 1.2), (1000, 1.3), (1000, 0.8)]):
        table = read_later(part, incomes(seed, rows, factor), ReadSettings(), labelled=False)
        assert not any("another unit" in note for note in table.notes)
