from datetime import datetime
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.formats import read_raw
from vertree.core.tables.read.frames import raw_of_arrow
from vertree.core.tables.read.reader import read_table
from vertree.scenarios.deploy.bundles import Bundle
from vertree.scenarios.scenario import Scenario


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.parquet"


def read(path, **settings):
    table = read_table(path, ReadSettings(**settings))
    return {"ids": list(table.ids)} | {column.name: column.texts() for column in table.columns}


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def test_int96_times_keep_their_century(path):
    times = pa.array([datetime(9999, 12, 31), datetime(1500, 1, 1)], pa.timestamp("us"))
    write(path, {"t": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path)["t"] == ["9999-12-31", "1500-01-01"]


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 11, 3), pd.Index(["5", "8"])])
@pytest.mark.parametrize(("name", "asked"), [("key", "key"), (None, "index"), (None, "")])
def test_a_pandas_index_is_an_id(path, index, name, asked):
    frame = pd.DataFrame({"x": [1, 2]}, index.rename(name))
    frame.to_parquet(path)
    assert read(path, id=asked) == {"ids": ["5", "8"], "x": ["1", "2"]}
    in_memory = raw_of_arrow("frame", pa.table(frame), [asked])
    assert list(map(str, in_memory.find(asked).data.to_pylist())) == ["5", "8"]


@pytest.mark.parametrize("index", [None, [7, 3, 4]])
def test_an_unnamed_index_is_no_feature(path, index):
    pd.DataFrame({"x": [1, 2, 3]}, index).to_parquet(path)
    assert read(path) == {"ids": ["1", "2", "3"], "x": ["1", "2", "3"]}


def test_a_range_index_is_not_dealt_to_reordered_rows(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "site": list("bab")}, pd.RangeIndex(3, name="id"))
    pq.write_to_dataset(pa.table(frame), tmp_path, partition_cols=["site"])
    with pytest.raises(InputError, match="has no column 'id'"):
        read(tmp_path, id="id")


@pytest.mark.parametrize("by_arrow", [True, False])
def test_uuids_are_text(path, by_arrow):
    ids = [UUID(int=1), UUID(int=2**127)]
    table = pa.table({"id": pa.array([uuid.bytes for uuid in ids], pa.uuid()), "x": [1, 2]})
    pq.write_table(table, path, store_schema=by_arrow)
    assert read(path, id="id")["ids"] == list(map(str, ids))


def test_only_a_declared_dictionary_has_a_kind(path):
    grades = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"grade": grades, "zip": pd.Categorical(["1", "2"]), "x": ["1", "2"]})
    frame.to_parquet(path, row_group_size=1)
    assert [(cells.kind, cells.categories) for cells in read_raw(path, ReadSettings()).columns] == [
        ("ordinal", ("low", "mid", "high")),
        ("category", ()),
        (None, ()),
    ]


def test_a_partitioned_folder(tmp_path):
    write(tmp_path / "site=007/part-10.parquet", {"x": [2.5], "t": ["b"]})
    write(tmp_path / "site=007/part-2.parquet", {"t": [None], "x": [1]})
    write(tmp_path / "site=__HIVE_DEFAULT_PARTITION__/000000_0", {"x": [3], "t": ["c"]})
    delta = {"use_dictionary": False, "column_encoding": {"t": "DELTA_BYTE_ARRAY"}}
    write(tmp_path / "site=a%2Fb/0.parquet", {"x": [4], "t": ["b"]}, **delta)
    for marker in ("_SUCCESS", "site=007/.part-2.parquet.crc"):
        (tmp_path / marker).touch()
    assert read(tmp_path, categorical="site") == {
        "ids": ["1", "2", "3", "4"],
        "x": ["1", "2.5", "3", "4"],
        "t": ["", "b", "c", "b"],
        "site": ["007", "007", "", "a/b"],
    }


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda folder: write(folder / "b.parquet", {"z": [1]}), "has a column 'x'"),
        (lambda folder: write(folder / "b.parquet", {"x": ["a"]}), "disagree on a column's type"),
        (lambda folder: (folder / "b.parquet").touch(), "b.parquet is not a Parquet file"),
        (lambda folder: (folder / "_delta_log").mkdir(), "Delta Lake table"),
        (lambda folder: (folder / "a.parquet").unlink(), "folder without Parquet files"),
    ],
)
def test_a_folder_that_is_not_one_table(tmp_path, other, message):
    write(tmp_path / "a.parquet", {"x": [1]})
    other(tmp_path)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_a_bundle_holds_a_folder(tmp_path):
    for site in "ab":
        write(tmp_path / f"rows/site={site}/0.parquet", {"id": [site], "y": [site]})
    write(tmp_path / "lab.parquet", {"id": ["a", "b"], "x": [1, 2]})
    owners = {
        "clinic": {"data": tmp_path / "rows", "id": "id", "label": "y"},
        "lab": {"data": tmp_path / "lab.parquet", "id": "id"},
    }
    out = tmp_path / "out"
    Bundle(Scenario.model_validate({"owners": owners}), None, {}).write(out, out)
    assert read(out / "clinic/data/rows") == read(tmp_path / "rows")
    assert read(out / "lab/data/lab.parquet") == read(tmp_path / "lab.parquet")
    assert 'data = "data/rows"' in (out / "clinic/config.toml").read_text()


def test_a_repeated_long_value_is_held_once(path):
    long = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * 100_000])
    write(path, {"a": long}, store_schema=False)
    assert read_raw(path, ReadSettings()).columns[0].data.nbytes < 200_000


def test_a_small_file_may_not_stand_for_a_huge_table(path):
    write(path, {"a": pa.nulls(5_000_000, pa.int8())})
    with pytest.raises(InputError, match="the limit for a file of its size is 400 MB"):
        read(path)
