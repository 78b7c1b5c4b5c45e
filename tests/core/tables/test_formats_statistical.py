from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.formats import read_raw
from vertree.core.tables.read.reader import read_table

WRITERS = {
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "t.dta": pyreadstat.write_dta,
    "t.xpt": pyreadstat.write_xport,
    "t.sas7bdat": pyreadstat.write_sas7bdat,
}


def columns(path, **settings):
    return {cells.name: cells for cells in read_raw(path, ReadSettings(**settings)).columns}


@pytest.mark.parametrize("name", WRITERS)
def test_numbers_text_and_times(tmp_path, name):
    frame = {
        "id": [100000, 7],
        "x": [0.1, None],
        "city": ["Köln", ""],
        "born": [date(1955, 3, 15), None],
        "seen": [datetime(2024, 1, 31, 13, 5, 9), datetime(1959, 12, 31)],
    }
    WRITERS[name](pd.DataFrame(frame), tmp_path / name)
    table = read_table(tmp_path / name, ReadSettings(id="id"))
    assert list(table.ids) == ["100000", "7"]
    assert [(column.type.kind, column.texts()) for column in table.columns] == [
        ("number", ["0.1", ""]),
        ("category", ["Köln", ""]),
        ("date", ["1955-03-15", ""]),
        ("date", ["2024-01-31 13:05:09", "1959-12-31"]),
    ]


@pytest.mark.parametrize(
    ("name", "shown_as", "stored", "expected"),
    [
        ("t.dta", "%tdDD/NN/CCYY", 366, datetime(1961, 1, 1)),
        ("t.dta", "%tw", 53, datetime(1961, 1, 8)),
        ("t.dta", "%tm", -1, datetime(1959, 12, 1)),
        ("t.dta", "%tq", 5, datetime(1961, 4, 1)),
        ("t.xpt", "MONYY7.", 31, datetime(1960, 2, 1)),
        ("t.xpt", "DATETIME22.3", 1.5, datetime(1960, 1, 1, 0, 0, 1, 500_000)),
        ("t.xpt", "TIME8.", 100_000, timedelta(seconds=100_000)),
        ("t.xpt", "DOLLAR8.", 5, 5),
        *(("t.xpt", name, 5, 5) for name in ("YEARSF.", "DATEGRP8.", "TIMEF.", "HOURS2.", "TODO.")),
        ("t.xpt", "YYMMDDN8.", 1, datetime(1960, 1, 2)),
        ("t.xpt", "E8601DA10.", 1, datetime(1960, 1, 2)),
        ("t.xpt", "WEEKDATX.", 1, datetime(1960, 1, 2)),
        ("t.xpt", "TIMEAMPM.", 60, timedelta(minutes=1)),
        ("t.dta", "%10.0g", 5, 5),
        ("t.sav", "MOYR8", 18 * 86_400, datetime(1582, 11, 1)),
    ],
)
def test_a_display_format_tells_a_time(tmp_path, name, shown_as, stored, expected):
    frame = pd.DataFrame({"t": [float(stored)]})
    WRITERS[name](frame, tmp_path / name, variable_format={"t": shown_as})
    assert columns(tmp_path / name)["t"].data.to_pylist() == [expected]


def test_a_portable_file(tmp_path):
    frame = {"ID": [100000, 7], "X": [0.5, None], "CITY": ["Bonn", ""]}
    frame["BORN"] = [date(1955, 3, 15), None]
    pyreadstat.write_por(pd.DataFrame(frame), path := tmp_path / "t.por")
    table = read_table(path, ReadSettings(id="id", encoding="cp1252"))
    assert list(table.ids) == ["100000", "7"]
    texts = [column.texts() for column in table.columns]
    assert texts == [["0.5", ""], ["Bonn", ""], ["1955-03-15", ""]]
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="is not an SPSS portable file, or is damaged"):
        columns(path)


def test_spss_labels_and_user_missing_values(tmp_path):
    frame = {"id": [1, 2, 3], "pain": [3, 1, 9], "age": [40, 90, 998], "sex": ["f", "m", "x"]}
    pyreadstat.write_sav(
        pd.DataFrame(frame),
        path := tmp_path / "t.sav",
        variable_value_labels={
            "id": {1: "Ann", 2: "Bo", 3: "Cy"},
            "pain": {1: "none", 2: "mild", 3: "bad", 9: "refused"},
            "age": {0: "under 1", 90: "90 or more"},
            "sex": {"f": "female", "m": "male"},
        },
        missing_ranges={"pain": [9], "age": [{"lo": 997, "hi": 999}], "sex": ["x"]},
        variable_measure={"pain": "ordinal"},
    )
    found = columns(path, id="id")
    assert {name: cells.data.to_pylist() for name, cells in found.items()} == {
        "id": [1, 2, 3],
        "pain": ["bad", "none", None],
        "age": [40, 90, None],
        "sex": ["female", "male", None],
    }
    assert (found["pain"].kind, found["pain"].categories) == ("ordinal", ("none", "mild", "bad"))


def test_stata_labels_and_extended_missing_values(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"job": [1, 2, 3, "a"]}),
        path := tmp_path / "t.dta",
        variable_value_labels={"job": {1: "nurse", 2: "other", 3: "other", "a": "refused"}},
        missing_user_values={"job": ["a"]},
    )
    assert columns(path)["job"].data.to_pylist() == ["nurse", "other (2)", "other (3)", None]


def test_stata_single_precision(tmp_path):
    pd.DataFrame({"x": np.float32([0.1])}).to_stata(path := tmp_path / "t.dta", write_index=False)
    assert read_table(path, ReadSettings()).columns[0].texts() == ["0.1"]


def test_a_transport_file_needs_its_encoding(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"city": ["K#ln"]}), path := tmp_path / "t.xpt")
    path.write_bytes(path.read_bytes().replace(b"K#ln", "Köln".encode("cp1252")))
    with pytest.raises(InputError, match="set encoding"):
        columns(path)
    assert columns(path, encoding="cp1252")["city"].data.to_pylist() == ["Köln"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short(tmp_path, name):
    WRITERS[name](pd.DataFrame({"x": np.arange(5000) / 7}), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-9001])
    with pytest.raises(InputError, match="is damaged"):
        columns(path)


@pytest.mark.parametrize("name", ["t.sav", "t.dta"])
def test_a_quantity_stays_one_in_a_later_file_of_labelled_values(tmp_path, name):
    write = pyreadstat.write_sav if name == "t.sav" else pyreadstat.write_dta
    path, labels = tmp_path / name, {"visits": {0: "none", 9: "9 or more"}}
    write(pd.DataFrame({"visits": range(10)}), path, variable_value_labels=labels)
    saved = {"visits": read_table(path, ReadSettings()).columns[0].type}
    write(pd.DataFrame({"visits": [9, 0]}), path, variable_value_labels=labels)
    assert read_table(path, ReadSettings(), saved).columns[0].values.tolist() == [9, 0]
