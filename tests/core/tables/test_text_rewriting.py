import io
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.rewrite import rewritten

ARFF_HEAD = "@relation r\n@attribute a string\n@attribute b numeric\n@data\n"


def test_arff_keeps_its_separators_weights_and_comments(tmp_path):
    (path := tmp_path / "t.arff").write_text(ARFF_HEAD + "'it\\'s'\t1,{2} % c\n,z , 25,\n")
    edited = rewritten(path, ReadSettings(), {(0, "b"): 1, (1, "a"): 0})
    assert edited.decode() == ARFF_HEAD + "'it\\'s'\t25,{2} % c\n,'it\\'s' , 25,\n"


def test_one_of_several_merged_cells_changes_alone(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], ["north", 1], [None, 2], [None, 3], ["south", 4]):
        book.active.append(row)
    book.active.merge_cells("A2:A4")
    book.save(path := tmp_path / "t.xlsx")
    edited = rewritten(path, ReadSettings(), {(0, "a"): 3, (3, "a"): 2})
    column = openpyxl.load_workbook(io.BytesIO(edited)).active["A"]
    assert [cell.value for cell in column] == ["a", "south", "north", "north", "north"]


def test_far_dates_from_spark_are_kept(tmp_path):
    table = pa.table({"a": [datetime(9999, 12, 31), datetime(1500, 1, 1)], "b": [1, 2]})
    pq.write_table(table, path := tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    edited = pq.read_table(io.BytesIO(rewritten(path, ReadSettings(), {(0, "b"): 1})))
    assert edited.to_pydict() == table.to_pydict() | {"b": [2, 2]}


@pytest.mark.parametrize("name", ["t.xls", "t.ods", "t.sav", "t.dta.gz", "t.sas7bdat", ""])
def test_other_formats_and_folders_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot be edited in its own format; save it as"):
        rewritten(tmp_path / name, ReadSettings(), {})


def test_a_range_index_is_refused(tmp_path):
    pd.DataFrame({"b": [1, 2]}).rename_axis("a").to_parquet(path := tmp_path / "t.parquet")
    with pytest.raises(InputError, match="pandas index as a range"):
        rewritten(path, ReadSettings(), {(0, "a"): 1})
