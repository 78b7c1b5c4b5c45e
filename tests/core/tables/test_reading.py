import gzip
import io
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import shared
from support.tables import fit, public
from vertree.core.errors import InputError
from vertree.core.prepare.dataset import Dataset
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings
from vertree.core.system import files
from vertree.core.tables.read.ids import describe_ids
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import ColumnType
from vertree.core.tables.write import table_csv

CLEAN = """id,city,income,seen,y
1,Zürich,1234.5,2024-01-31,yes
2,Köln,20.25,2024-02-01,no
3,None,,2023-12-25,yes
"""
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", saved=None, **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(
            tmp_path / name, ReadSettings(**{"id": "id", "label": "y"} | settings), saved
        )

    return read


def cells(table):
    return [
        list(table.ids),
        *((column.type.kind, column.texts()) for column in (*table.columns, table.label)),
    ]


def column_of(read, *texts, **settings):
    rows = "".join(f"{at};{text};k\n" for at, text in enumerate(texts))
    return read(f"id;x;y\n{rows}", **settings).columns[0]


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(output := io.BytesIO())
    return output.getvalue()


NATIVE = {
    "id": [1, 2, 3],
    "city": ["Zürich", "Köln", "None"],
    "income": [1234.5, 20.25, None],
    "seen": [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 25)],
    "y": ["yes", "no", "yes"],
}


def parquet(columns):
    pq.write_table(pa.table(columns), output := io.BytesIO())
    return output.getvalue()


VARIANTS = {
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "pipes.csv": CLEAN.replace(",", "|"),
    "decimal commas.csv": SEMICOLONS.replace("1234.5", "1.234,5").replace("20.25", "20,25"),
    "thousands.csv": CLEAN.replace("1234.5", '"1,234.50"'),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "titles.csv": "Export of 2024,,,,\nconfidential\n\n" + CLEAN,
    "empty rows and columns.csv": CLEAN.replace("\n", ",,\n,,,,,,\n\n"),
    "padded.csv": CLEAN.replace(",", " , "),
    "header case.csv": CLEAN.replace("id,", "ID,").replace(",y\n", ",Y\n"),
    "float ids.csv": CLEAN.replace("\n1,", "\n1.0,").replace("\n2,", "\n 2 ,"),
    "missing word.csv": CLEAN.replace(",,", ",N/A,"),
    "us dates.csv": CLEAN.replace("2024-01-31", "1/31/2024")
    .replace("2024-02-01", "2/1/2024")
    .replace("2023-12-25", "12/25/2023"),
    "dotted dates.csv": CLEAN.replace("2024-01-31", "31.01.2024")
    .replace("2024-02-01", "01.02.2024")
    .replace("2023-12-25", "25 Dec 2023"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "book.xlsx": workbook(["Export"], [], list(NATIVE), *zip(*NATIVE.values(), strict=True)),
    "t.parquet": parquet(NATIVE),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_saved_gives_the_clean_table(read, name):
    assert cells(read(VARIANTS[name], name)) == cells(read(CLEAN))


def test_the_clean_table_is_read_rightly(read):
    assert cells(read(CLEAN)) == [
        ["1", "2", "3"],
        ("category", ["Zürich", "Köln", "None"]),
        ("number", ["1234.5", "20.25", ""]),
        ("date", ["2024-01-31", "2024-02-01", "2023-12-25"]),
        ("category", ["yes", "no", "yes"]),
    ]


def test_a_file_without_a_header(read):
    body = CLEAN.split("\n", 1)[1]
    assert cells(read(body, header=False, id="1", label="5")) == cells(read(CLEAN))
    assert cells(read(body, columns=list(NATIVE))) == cells(read(CLEAN))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([*range(20), "12 kg"], r"t.csv, line 22, column 'x': '12 kg' is not a number"),
        (["<5", *range(5, 25)], r"line 2, column 'x': '<5' is not a number"),
        (["AA", "Aa", "aa"], "differ only in case; list the column under keep_case"),
        (["01/02/2024", "03/04/2024"], "day or the month first; set dates"),
        (["1,234", "2,500"], "decimals or thousands; set decimal"),
        (["x" * 200_000], "longer than the limit"),
        (["a;b"], "line 2: 3 cells belong here, not 4"),
        (['"open', "b", "c"], "line 2: a quotation mark is never closed"),
    ],
)
def test_a_doubtful_cell_is_named(read, texts, message):
    with pytest.raises(InputError, match=message):
        column_of(read, *texts)


def test_settings_settle_what_the_file_cannot(read):
    assert column_of(read, "AA", "Aa", keep_case="x").categories == ("AA", "Aa")
    assert len(column_of(read, "AA", "Aa", fold_case="x").categories) == 1
    assert column_of(read, "01/02/2024", dates="day_first").texts() == ["2024-02-01"]
    assert column_of(read, "1,234", decimal="comma").texts() == ["1.234"]
    assert column_of(read, 0, 5, "0.0", missing={"x": [0]}).texts() == ["", "5", ""]
    assert column_of(read, "NA", "EU", missing=[]).texts() == ["NA", "EU"]
    assert column_of(read, "a.", "b", rename={"x": {"a.": "a"}}).texts() == ["a", "b"]
    assert column_of(read, "01", "2", categorical="x").categories == ("01", "2")


def test_spellings_of_a_word_are_one_value(read):
    assert column_of(read, "Yes", "yes", "YES", "yes", "no").texts() == [*["yes"] * 4, "no"]


def test_full_width_letters_are_the_same_word(read):
    assert column_of(read, "high", "ｈｉｇｈ", "high").categories == ("high",)


def test_a_stray_full_stop_gets_a_note(read):
    assert "has both 'high.' and 'high'" in read("id,y\n1,high\n2,high.\n").notes[0]


def test_a_formula_without_a_result_is_not_taken_for_missing(read):
    with pytest.raises(InputError, match="cell B2: the formula has no stored result"):
        read(workbook(["id", "x", "y"], [1, "=1+1", "k"], [2, 3, "k"]), "t.xlsx")


def test_a_saved_type_outranks_the_cells(read):
    saved = {"x": ColumnType(kind="category")}
    assert column_of(read, "007", saved=saved, label=None).categories == ("007",)
    with pytest.raises(InputError, match="'few' is not a number"):
        column_of(read, "few", saved={"x": ColumnType(kind="number")}, label=None)


def test_ids_are_text(read):
    ids = ["007", "7", "1234567890123456789", "1234567890123456788"]
    assert list(read("id,y\n" + "".join(f"{text},k\n" for text in ids)).ids) == ids
    assert len(read("site,id,y\na,1,k\nb,1,k\n", id=["site", "id"])) == 2
    with pytest.raises(InputError, match="duplicate ID '7' on lines 2 and 3"):
        read("id,y\n7,k\n7.0,k\n")
    with pytest.raises(InputError, match="lost digits"):
        read("id,y\n1.23457E+18,k\n")
    assert describe_ids(["P007", "P120"]) == "4 characters, prefix 'P', upper case, leading zeros"


def test_unlabelled_rows_and_names_are_left_out_with_notes(read):
    rows = "".join(f"{at},name{at},{at % 3},{'ab'[at % 2] if at else ''}\n" for at in range(30))
    table = read(f"id,name,x,y\n{rows}").labelled()
    dataset = Dataset(table, TrainingSettings(), ReadSettings())
    assert "left out 1 of 30 rows" in table.notes[0]
    assert "left out column 'name'" in dataset.notes[-1]
    assert fit(table).owners["pooled"].column_names == ("x",)


def test_written_text_is_no_formula_and_reads_back(read):
    table = read('id,=x,y\n1,=1+1,@a\n2,"a;b",-\n3,\'=q,+b\n')
    written = table_csv(table)
    assert "'=1+1" in written and ",=" not in written and ",@" not in written
    assert cells(read(written)) == cells(table)


def test_limits_give_a_quick_refusal(read, monkeypatch):
    with pytest.raises(InputError, match="20,002 columns; the limit"):
        read("id,y," + ",".join(f"c{at}" for at in range(20_000)) + "\n1,k")
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 10**6)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(gzip.compress(b"1" * 10**7), "bomb.csv.gz")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.arff", "t.csv.gz", "t.csv"])
@pytest.mark.parametrize("content", [b"", b"\x00\x01\x02 junk"])
def test_a_damaged_file_is_named(read, name, content):
    with pytest.raises(InputError, match=name):
        read(content, name)


ARFF_SHAPES = {
    "spect.test": (187, 23), "spect-original": (187, 23), "spect-modified": (187, 23),
    "diabetes": (768, 9), "contact-lenses": (24, 5), "weather.nominal": (14, 5),
    "weather.numeric": (14, 5), "iris": (150, 5), "vote": (435, 17), "breast-cancer": (286, 10),
    "hypothyroid": (3772, 30), "mushroom": (8124, 23), "credit-g": (1000, 21),
    "segment": (2310, 20), "car": (1728, 7), "tic-tac-toe": (958, 10), "kr-vs-kp": (3196, 37),
    "nursery": (12960, 9), "cpu": (209, 7),
}  # fmt: skip


@pytest.mark.parametrize(("name", "shape"), ARFF_SHAPES.items())
def test_public_arff_files_load_as_they_are(name, shape):
    table = public(f"{name}.arff")
    assert (len(table), len(table.columns) + 1) == shape


@pytest.mark.parametrize(
    ("name", "header", "shape"),
    [
        ("adult.data", False, (32561, 15)),
        ("adult.test", False, (16281, 15)),
        ("SPECT.test", False, (187, 23)),
        ("bank-full.csv", True, (45211, 17)),
        ("winequality-red.csv", True, (1599, 12)),
    ],
)
def test_public_text_files_load_as_they_are(name, header, shape):
    table = read_table(shared(name), ReadSettings(header=header))
    assert (len(table), len(table.columns)) == shape
