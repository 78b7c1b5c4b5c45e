import numpy as np
import pytest

from vertree.core.errors import InputError
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.special_columns import hold_out_tests, read_for_training
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings

TABLE = """id,y,opened,amount,region,stage,exposure
a,no,2023-12-31,1.5,north,I,2
b,yes,2024-01-01,2.5,South,II,0.5
c,no,2024-02-03,,south,III,0
d,yes,,10,,,1
"""
READING = ReadSettings(id="id", label="y", ordinal={"stage": ("I", "II", "III")})


@pytest.fixture
def read(tmp_path):
    def read(*tests, text=TABLE, **settings):
        (tmp_path / "t.csv").write_text(text)
        reading = READING.changed(hold_out=hold_out_tests(tests), **settings)
        return read_for_training(tmp_path / "t.csv", reading)

    return read


def names(table):
    return [column.name for column in table.columns]


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        (["opened >= 2024-01-01"], "bc"),
        (["OPENED>2024-01-01"], "c"),
        (["opened < 31 January 2024"], "ab"),
        (["amount <= 2.5"], "ab"),
        (["amount != 2.5"], "ad"),
        (["amount == 1e1"], "d"),
        (["region = SOUTH"], "bc"),
        (["region != north"], "bc"),
        (["stage > I"], "bc"),
        (["stage > I", "amount > 0"], "b"),
    ],
)
def test_the_rows_that_pass_every_test_are_held_out_and_a_gap_passes_none(read, tests, expected):
    table, held = read(*tests)
    assert "".join(table.ids[held]) == expected


def test_a_value_is_read_as_the_columns_cells_are(read):
    text = "id;y;opened;amount;stage\na;no;13/01/2024;1,25;I\nb;yes;03/02/2024;1,75;II\n"
    for test in ("opened > 01/02/2024", "opened > 2024-02-01", "amount > 1,5", "amount > 1.5"):
        assert read(test, text=text)[1].tolist() == [False, True]


def test_weights_are_not_learnt_from_and_a_tested_column_is_unless_ignored(read):
    table, _ = read("opened > 2024-01-01", weight="Exposure")
    assert table.weights.tolist() == [2, 0.5, 0, 1]
    assert names(table) == ["opened", "amount", "region", "stage"]
    table, held = read("opened > 2024-01-01", weight="exposure", ignore=("opened", "exposure"))
    assert names(table) == ["amount", "region", "stage"] and np.flatnonzero(held).tolist() == [2]


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        (["opened"], "takes a column, a comparison and a value"),
        (["opened >= "], "write a comparison and a value"),
        (["opend > 3"], "no column 'opend' for hold_out; did you mean 'opened'"),
        (["y = yes"], "other than the label"),
        (["opened > soon"], "'soon' is not a date"),
        (["opened > 01/02/2024"], "not a date with one meaning, such as 2024-01-31$"),
        (["amount => 3"], "'> 3' is not a number, such as 2.5$"),
        (["amount > NA"], "'NA' is not a number"),
        (["region > north"], "categories have no order"),
        (["region != nort"], "no value 'nort'; did you mean 'north'"),
        (["stage > IV"], "no value 'IV'"),
        (["amount > 1", "amount < 3"], "one test of 'amount', and has two"),
    ],
)
def test_a_bad_test_is_named(read, tests, message):
    with pytest.raises(InputError, match=message):
        read(*tests)


@pytest.mark.parametrize(
    ("weight", "cell", "message"),
    [
        ("exposure", "-1", "the weight of ID 'b' is missing or negative"),
        ("exposure", "", "the weight of ID 'b' is missing or negative"),
        ("exposure", "heavy", "not (a number|numbers)"),
        ("opened", "1", "the weights in 'opened' are not numbers"),
        ("exposur", "1", "did you mean 'exposure'"),
        ("", "1", "no column '' for weight"),
    ],
)
def test_a_bad_weight_is_named(read, weight, cell, message):
    with pytest.raises(InputError, match=message):
        table, _ = read(text=TABLE.replace("0.5", cell), weight=weight)
        Dataset(table, TrainingSettings(), READING)


def test_a_column_does_not_silently_replace_a_files_own_weights(tmp_path):
    path = tmp_path / "t.arff"
    path.write_text("@relation t\n@attribute w real\n@attribute y {a,b}\n@data\n1,a,{3}\n2,b\n")
    with pytest.raises(InputError, match="weights of its own"):
        read_for_training(path, ReadSettings(label="y", weight="w"))


@pytest.mark.parametrize(
    ("group", "test", "expected"),
    [("opened", "opened >= 2024-01-01", "bc"), ("amount", "amount > 2", "bd")],
)
def test_the_column_of_groups_is_tested_by_its_order(read, group, test, expected):
    table, held = read(test, group=group)
    assert "".join(table.ids[held]) == expected
