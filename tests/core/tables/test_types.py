"""What a column's cells are taken to mean, in training and in a later file."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from vertree.core.errors import InputError
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.read.reader import table_of
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import ColumnType, duration_text


def raw_of(*columns, **fields):
    cells = [
        Cells(name, data if isinstance(data, pa.Array) else pa.array(data), position)
        for position, (name, data) in enumerate(columns)
    ]
    return RawTable("t", cells, np.arange(2, len(cells[0].data) + 2), **fields)


def table(data, saved=None, declared=None, **settings):
    cells = Cells("x", data if isinstance(data, pa.Array) else pa.array(data), 0, **declared or {})
    raw = RawTable("t", [cells], np.arange(2, len(data) + 2), delimiter=",")
    return table_of(raw, ReadSettings(**settings), saved and {"x": saved})


def column(data, saved=None, declared=None, **settings):
    return table(data, saved, declared, **settings).label_and_columns[0]


def ids(data):
    return list(table(data, id="x").ids)


@pytest.mark.parametrize(
    "data", [[False, True], ["False", "True"], ["FALSE", "1"], ["0.0", "true"], [0, 1], [0.0, 1.0]]
)
def test_booleans_are_zero_and_one(data):
    assert column(data, column([0, 1]).type).values.tolist() == [0, 1]
    trained = column(["False", "True"], keep_case="x")
    find = category_finder(trained.categories, keep_case=True)
    assert [find(text) for text in column(data, trained.type).texts()] == [0, 1]


def test_mixed_spellings_of_booleans_are_two_values():
    assert column(["True", "1", "0", "False", "1.0"]).texts() == [
        *("True", "True", "False", "False", "True")
    ]


def test_a_per_cent_is_a_hundredth():
    read = column(["40%", "5.6 %", "-7%", "1e2%", ""])
    assert read.texts() == ["0.4", "0.056", "-0.07", "1", ""]
    assert read.type.percent_sign
    assert not column(["0.4"], read.type).type.percent_sign
    assert column(["12,5%"]).texts() == ["0.125"]
    assert column(["999%", "5%"], missing=["999"]).texts() == ["", "0.05"]
    with pytest.raises(InputError, match="'5%' is not a number"):
        column(["1", "2", "3", "5%"])


def test_a_type_that_names_no_rules_keeps_the_first():
    assert column(["40%"], ColumnType(kind="number")).texts() == ["40"]
    assert column(pa.array([5], pa.duration("ms")), ColumnType(kind="number")).texts() == ["5"]
    assert column(["3/15/55"], ColumnType(kind="date")).texts() == ["2055-03-15"]
    assert column([r"\N"], ColumnType(kind="category")).texts() == [r"\N"]


@pytest.mark.parametrize(
    "data",
    [
        *(
            pa.array([timedelta(hours=36), timedelta(hours=-1), None], pa.duration(unit))
            for unit in ("s", "ms", "us", "ns")
        ),
        ["1 days 12:00:00", "-1 days +23:00:00", ""],
        ["1 day, 12:00:00", "-1 day, 23:00:00", "NA"],
        ["36:00:00", "-1:00:00", ""],
        ["P1DT12H", "-PT1H", ""],
        ["1.5 days", "-60\u00a0mins", ""],
    ],
)
def test_durations_are_seconds_and_are_shown_with_a_unit(data):
    read = column(data)
    assert read.values[:2].tolist() == [129_600, -3600]
    assert read.texts() == ["1.5 days", "-1 hour", ""]


@pytest.mark.parametrize(
    ("texts", "days"),
    [
        (["P10D", "P2W", "-P1D", "P0D"], [10, 14, -1, 0]),
        (["P1Y", "P12M", "P1Y2M3DT12H", "PT720M"], [365.25, 365.25, 429.625, 0.5]),
        (
            ["1 year", "1 year 2 mons 3 days 12:00:00", "-1 mons +1 day"],
            [365.25, 429.625, -29.4375],
        ),
    ],
)
def test_periods_are_durations(texts, days):
    read = column(texts)
    assert read.type.kind == "duration"
    assert (read.values / 86_400).tolist() == days


@pytest.mark.parametrize(
    "texts", [["P10D", "P10A", "P12B"], ["10+ years", *(f"{count} years" for count in range(40))]]
)
def test_codes_and_bands_that_look_like_periods_are_categories(texts):
    assert column(texts).type.kind == "category"


def test_a_model_that_knew_periods_as_categories_keeps_them():
    assert column(["P10D"], ColumnType(kind="category")).texts() == ["P10D"]


def test_durations_read_back_as_they_are_shown():
    seconds = [0, 0.000_001, 59.5, 61, 3600, -90_061.25, 120_571_000]
    assert column([*map(duration_text, seconds)]).values.tolist() == seconds


def test_a_bare_number_is_no_duration():
    with pytest.raises(InputError, match="'3' is not a duration with a unit"):
        column([3], column(["3 days"]).type)
    with pytest.raises(InputError, match="is not a number"):
        column([timedelta(days=3)], column([3]).type)


def test_a_label_keeps_the_names_of_its_classes():
    assert column(["24 hours", "2 weeks"], label="x").texts() == ["24 hours", "2 weeks"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jan-2011", "2011-01-01"),
        ("September 2011", "2011-09-01"),
        ("Dec-11", "2011-12-01"),
        ("2011-03", "2011-03-01"),
        ("03/2011", "2011-03-01"),
        ("03.2011", "2011-03-01"),
        ("2011M03", "2011-03-01"),
        ("31JAN2024:10:05:09", "2024-01-31 10:05:09"),
        ("31OCT24:10:05:09.250", "2024-10-31 10:05:09.250000"),
        ("2024-01-31 10:00:00 UTC", "2024-01-31 10:00:00"),
        ("2024-01-31 10:00:00 EST", "2024-01-31 15:00:00"),
        ("2024-01-31 10:00 AEST", "2024-01-31"),
        ("2024-01-31 10:00:00 +0100 CET", "2024-01-31 09:00:00"),
        ("2024-07-31 10:00:00 Europe/Berlin", "2024-07-31 08:00:00"),
        ("2024-01-31 10:00:00 America/New_York", "2024-01-31 15:00:00"),
        ("2024-01-31T10:00:00+05:30", "2024-01-31 04:30:00"),
        ("2024-01-31T10:00:00.123456789Z", "2024-01-31 10:00:00.123457"),
        (" 2024-01-31T1005Z", "2024-01-31 10:05:00"),
        (" 2024-01-31T10", "2024-01-31 10:00:00"),
        ("Wed, 31 Jan 2024 10:00:00 GMT", "2024-01-31 10:00:00"),
        ("Wed Jan 31 10:00:00 PST 2024", "2024-01-31 18:00:00"),
        ("1/31/2024 12:30 AM", "2024-01-31 00:30:00"),
        ("January 31st, 2024 1:30:05 PM", "2024-01-31 13:30:05"),
        ("31.01.24", "2024-01-31"),
        ("1.2.2024", "2024-02-01"),
        ("0001-01-01", "0001-01-01"),
        ("31/12/9999", "9999-12-31"),
        ("9999-12-31 23:59:59.999999", "9999-12-31 23:59:59"),
    ],
)
def test_dates(text, expected):
    read = column([text, ""])
    assert (read.type.kind, read.texts()) == ("date", [expected, ""])


@pytest.mark.parametrize(
    "texts",
    [
        ["1.2.10", "1.2.11", "2.1.30"],
        ["10.11.12", "10.12.10", "11.10.14"],
        ["1.0.3", "1.2.10", "1.2.13", "2.14.1"],
        ["2023.1.2", "2024.3.1"],
        ["10.0.1904", "6.1.7601", "6.3.9600"],
        ["2011-12", "2012-13", "2010-11"],
        ["Marketing 2020", "Junior 2021"],
    ],
)
def test_versions_and_codes_are_not_dates(texts):
    assert column(texts).texts() == texts
    assert column(texts).type.kind == "category"


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["3/15/55", "3/15/85"], "line 2.* may be in 1955 or 2055; set century"),
        (["24-01-15", "24-02-20"], "may start with the year; set dates"),
        (["2024-01-31 10:00 IST"], "'IST'.* under zones"),
        (["2024-01-31", "2024-02-30"], "line 3.* is not a date"),
        (["2024-01-31 10:00", "2024-01-31 25:00"], "line 3.* is not a date"),
        (pa.array([10**12], pa.timestamp("s")), "not in the years 1 to 9999"),
    ],
)
def test_a_doubtful_date_is_named(texts, message):
    with pytest.raises(InputError, match=message):
        column(texts)


def test_settings_settle_dates():
    assert column(["3/15/55", "3/15/05"], century=1930).texts() == ["1955-03-15", "2005-03-15"]
    assert column(["24-01-15"], dates="year_first").texts() == ["2024-01-15"]
    assert column(["2024-01-31 10:00 IST"], zones={"IST": "+05:30"}).values[0] == (
        datetime(2024, 1, 31, 4, 30, tzinfo=UTC).timestamp()
    )


def test_other_years_settle_the_century():
    assert column(["3/15/1950", "3/15/55"]).texts()[1] == "1955-03-15"
    assert column(["3/15/99", "3/15/01"]).texts() == ["1999-03-15", "2001-03-15"]
    for trained in (column(["3/15/30"], century=1900), column([date(1940, 1, 1)])):
        assert column(["3/15/20"], trained.type).texts() == ["1920-03-15"]
    with pytest.raises(InputError, match="set century"):
        column(["3/15/65"], column([date(2020, 1, 1)]).type)


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("%y-%m-%d", "24-01-31", "2024-01-31"),
        ("%Y-%d-%m", "2024-02-01", "2024-01-02"),
        ("%m.%d.%Y", "01.02.2024", "2024-01-02"),
        ("%Y%m%d", "20240131", "2024-01-31"),
        ("%Y-%m-%d %H:%M %Z", "2024-01-31 10:00 CET", "2024-01-31 09:00:00"),
        ("%Y-%m-%dT%H:%M:%S%z", "2024-01-31T10:00:00-0200", "2024-01-31 12:00:00"),
    ],
)
def test_a_declared_format_rules(declared, text, expected):
    declared = {"kind": "date", "date_format": declared}
    assert column([text, None], declared=declared).texts() == [expected, ""]
    with pytest.raises(InputError, match="not a date in the declared format"):
        column([text, "31 Jan 2024"], declared=declared)


def test_codes_that_are_spelled_differently_stay_apart():
    codes = ["250.0", "250.00", "250", "401.0"]
    assert column(codes, categorical="x").texts() == codes
    assert column(codes, order={"x": ["250.0"]}).texts() == codes
    find = category_finder(["250.0", "250.00", "401.0", "007"], keep_case=False)
    assert [*map(find, ["250.00", "250", "401", "7"])] == [1, None, 2, None]


def test_words_for_missing():
    assert column(["1.5", r"\N", r"\N"]).texts() == ["1.5", "", ""]
    for data in ([1, np.inf], pa.array([1, np.inf], pa.float32()), ["1", "inf"]):
        assert column(data, missing=["inf"]).texts() == ["1", ""]
    with pytest.raises(InputError, match="'-inf' is not a finite number"):
        column([1, -np.inf], missing=["inf"])


def test_serial_numbers_of_which_some_have_letters_are_text():
    tickets = [f"{'' if number % 4 else 'PC '}{17_000 + number}" for number in range(20)]
    assert column(tickets).type.kind == "category"
    with pytest.raises(InputError, match="'4 kg' is not a number"):
        column([f"{number}{'' if number % 4 else ' kg'}" for number in range(1, 30)])


def test_a_stray_far_down_a_long_column_is_found():
    with pytest.raises(InputError, match=r"line 70002.*'inf' is not a number"):
        column([*map(str, range(70_000)), "inf"])
    assert column(["1"] * 2000 + ["2,5"]).values[-1] == 2.5
    late = column(["1.5"] * 70_000 + ["", "nan", "2"] * 30_000 + ["NA", "3"])
    assert late.missing.sum() == 60_001 and np.nansum(late.values) == 165_003


@pytest.mark.parametrize(
    ("texts", "fix"),
    [
        (["<1", "1.5", ">100", "2.5"], "--rename 'x:<1=0.5' --rename 'x:>100=101'"),
        (["< 0,2", "1,5", "< 0,2"], "--rename 'x:< 0,2=0,1'"),
        (["<=5", "6", "7", "8"], "--rename 'x:<=5=5'"),
    ],
)
def test_a_lab_value_gets_a_fix_that_keeps_its_place(texts, fix):
    with pytest.raises(InputError) as error:
        column(texts)
    assert str(error.value).endswith(fix)


def test_ordinal_values_are_ranks():
    stages = {"x": ["I", "II", "X"]}
    read = column(["X", "i", "", "II"], ordinal=stages)
    assert read.ordered and read.values[[0, 1, 3]].tolist() == [2, 0, 1]
    later = table(["II", "IV"], read.type)
    assert later.columns[0].texts() == ["II", ""] and "'IV'" in later.notes[0]
    with pytest.raises(InputError, match=r"line 3.*'IV' is not listed under ordinal"):
        column(["I", "IV"], ordinal=stages)
    label = column(["X", "I"], ordinal=stages, label="x")
    assert (label.ordered, label.categories) == (False, ("I", "II", "X"))
    with pytest.raises(InputError, match="each value of 'x' once"):
        parse(ReadSettings, {"ordinal": {"x": ["I", "I"]}})


def test_a_frames_categories():
    data = pa.array(["NA", "007", None]).dictionary_encode()
    plain = column(data, declared={"kind": "category"})
    assert plain.texts() == column(["NA", "007", ""], plain.type).texts() == ["NA", "007", ""]
    ordered = column(data, declared={"kind": "ordinal", "categories": ("NA", "1", "007")})
    assert ordered.values[:2].tolist() == [0, 2]


def test_a_dictionary_is_not_expanded():
    codes = pa.array(np.arange(200_000, dtype=np.int32) % 2)
    data = pa.DictionaryArray.from_arrays(codes, ["a" * 100_000, "b" * 100_000, "unused"])
    read = column(data)
    assert len(read.categories) == 2 and read.values[:3].tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="the IDs pass the limit"):
        ids(data)


def test_ids_as_r_writes_them():
    assert ids(["99999", "1e+05", "1.2e+07"]) == ["99999", "100000", "12000000"]
    for rounded in ("1.23457e+11", "1.23e+11", "1E+11", "1e+18"):
        with pytest.raises(InputError, match="lost digits"):
            ids([rounded])
    raw = raw_of(("", ["p1", "p2"]), ("x", ["1", "2"]))
    assert list(table_of(raw, ReadSettings(id="")).ids) == ["p1", "p2"]
    with pytest.raises(InputError, match="the first column has a name"):
        table(["1"], id="")


def test_columns_that_are_not_read_may_share_a_name():
    raw = raw_of(("note", ["a"]), ("x", ["1"]), ("note", ["b"]))
    assert [read.name for read in table_of(raw, ReadSettings(ignore="note")).columns] == ["x"]
    assert len(table_of(raw, ReadSettings(), {"x": ColumnType(kind="number")}).columns) == 1
    with pytest.raises(InputError, match="2 columns named 'note'"):
        table_of(raw, ReadSettings())


def test_row_numbers_and_weights_follow_their_rows():
    raw = raw_of(("x", ["5", "6", "7"]), weights=np.array([0.5, 1, 2]))
    taken = table_of(raw, ReadSettings()).take(np.array([2, 0]))
    assert (list(taken.ids), taken.ids[0], taken.weights.tolist()) == (["3", "1"], "3", [2, 0.5])


def test_typing_does_not_import_pandas():
    program = """
import sys
import numpy as np
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.arrow import strings
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.read.reader import table_of
texts = ["p1", "1.5", "5%", "2024-01-31", "31 Jan 2024 10:00 CET", "Köln.", "True", "3 days"]
columns = [Cells(f"c{at}", strings([text]), at) for at, text in enumerate(texts)]
table_of(RawTable("t", columns, np.array([2])), ReadSettings(id="c0"))
sys.exit("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
