import csv
import io
import random

import pytest

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read import records
from vertree.core.tables.read.delimited import read_delimited

CLEAN = [["id", "x", "y"], ["1", "2.5", "a"], ["2", "3.5", "b"]]
TEXT = "id,x,y\n1,2.5,a\n2,3.5,b\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="t.csv", **settings):
        (tmp_path / name).write_bytes(text.encode())
        return read_delimited(tmp_path / name, ReadSettings(**{"label": "y"} | settings))

    return read


def rows(raw):
    columns = [[cells.name, *map(str.strip, cells.data.to_pylist())] for cells in raw.columns]
    return [list(row) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "cell",
    [
        "4 Mill Lane\nFlat 9, York, UK",
        "4 Mill Lane, York\nFlat 9, UK",
        'said "no"\n\n\nand left',
        "a\nb,c,d\ne",
    ],
)
def test_a_quoted_cell_holds_line_ends(read, cell, end):
    doubled = cell.replace('"', '""')
    raw = read(f'id,x,y\n1,"{doubled}",a\n\n2,ok,b\n'.replace("\n", end))
    assert rows(raw)[1:] == [["1", cell, "a"], ["2", "ok", "b"]]
    assert list(raw.lines) == [2, 4 + cell.count("\n")]


@pytest.mark.parametrize(
    "body",
    [
        '1,"open,a\n2,3,b\n',
        '1,2,"open',
        '1,"open,a\n2,3,b\n3,"quoted",c\n',
        '1,"open,a\n2,3,b\n3,5",c\n',
        '1,",a\n2,",b\n',
        '1, ", a\n2, ", b\n',
        '1,5" nail,"open\n2,3,b\n',
    ],
)
def test_a_stray_quotation_mark_swallows_no_rows(read, body):
    with pytest.raises(InputError, match="line 3: a quotation mark is never closed"):
        read("id,x,y\n0,1,a\n" + body)


def test_quotation_marks_within_a_cell_or_after_padding(read):
    raw = read('id,x,y\n1,5" nail,a\n2, "b, c" ,b\n3,"Big" Jim,"d, ""e"""\n')
    assert rows(raw)[1:] == [["1", '5" nail', "a"], ["2", "b, c", "b"], ["3", "Big Jim", 'd, "e"']]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("seed", range(10))
def test_what_the_csv_module_writes_is_read_with_its_lines(read, monkeypatch, delimiter, seed):
    monkeypatch.setattr(records, "_BLOCK_BYTES", 16)
    draw = random.Random(seed)
    marks = ["a", "é", " ", '"', delimiter, *"\n" * (seed % 2)]
    output, table, lines = io.StringIO(), [CLEAN[0]], []
    quoting = draw.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(output, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerow(CLEAN[0])
    for number in range(60):
        output.write(draw.choice(["", "", "\n", " \n", delimiter * 4 + "\n"]))
        lines.append(output.getvalue().count("\n") + 1)
        row = [str(number), *("".join(draw.choices(marks, k=draw.randrange(6))) for _ in "xy")]
        writer.writerow(row + [""] * (draw.randrange(3) if seed > 5 else 0))
        table.append([cell.strip() for cell in row])
    raw = read(output.getvalue())
    assert (rows(raw), list(raw.lines)) == (table, lines)


@pytest.mark.parametrize(("row", "count"), [("7,8", 2), ("7,8,a,b", 4), ('7,"8,a"', 2), ("7", 1)])
@pytest.mark.parametrize("after", ["", "9,9,a\n"])
def test_a_misfit_far_down_is_named_by_its_line(read, row, count, after):
    text = 'Title\n\nid,x,y\n1,"two\nlines",a\n\n' + "2,3,b\n" * 200_000 + f"{row}\n{after}"
    with pytest.raises(InputError, match=f"line 200007: 3 cells belong here, not {count}$"):
        read(text)


def test_exports_joined_end_to_end(read):
    raw = read(TEXT + "\ufeff" + TEXT + '"id","x","y"\n')
    assert (rows(raw), list(raw.lines)) == (CLEAN + CLEAN[1:], [2, 3, 5, 6])


@pytest.mark.parametrize(
    ("footer", "count", "line"),
    [
        ("\nTotal paid: 5\n", 1, 5),
        ("(2 rows)", 1, 4),
        ("Source: the registry, 2024\n", 1, 4),
        ("-----\nEnd\n", 2, 4),
        (",,\nPrinted on Monday,,\nPage 1,,\n", 2, 5),
        ("\nCounts are rounded, so sums, means, and shares may differ\n", 1, 5),
        ("Total,6,\n", 1, 4),
    ],
)
def test_a_footer_is_left_out_with_a_note(read, footer, count, line):
    raw = read(TEXT + footer)
    assert rows(raw) == CLEAN
    assert f"left out {count} footer row(s), from line {line}" in raw.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        TEXT + "\n3,4\n",
        TEXT + "Note\n3,4,a\n",
        "id,x,y\nAnn Lee,1,a\nBo Park,2,b\nCy Ro",
        "id,x,y\n\np1,1,a\n\np2,2,b\n\np3,3",
    ],
)
def test_a_row_cut_short_is_no_footer(read, text):
    with pytest.raises(InputError, match="3 cells belong here"):
        read(text)


@pytest.mark.parametrize(
    ("last", "kept"),
    [("Total,3,", False), ("Grand total,,", False), ("Total,3,4", True), ("Total,,b", True)],
)
def test_a_total_below_names_is_told_from_a_firm_of_that_name(read, last, kept):
    raw = read(f"firm,x,y\nAcme Oil,1,a\nBorealis,2,b\n{last}\n")
    assert (len(raw.lines), len(raw.notes)) == ((3, 0) if kept else (2, 1))


def test_a_last_row_with_only_its_id_is_kept(read):
    assert rows(read("id,x,y\np1,1,a\n\np2,,\n"))[-1] == ["p2", "", ""]


@pytest.mark.parametrize("name", ["t.txt", "t.csv"])
@pytest.mark.parametrize(
    "text",
    [
        '"id" "x" "y"\n1 2.5 "a"\n2 3.5 "b"\n',
        "id x y\n1 2.5 a\n2 3.5 b",
        '  id    x  y \n   1  2.5  "a"\n   \n   2  3.5  b  \n',
    ],
)
def test_spaces_separate_cells(read, text, name):
    assert rows(read(text, name)) == CLEAN


def test_spaces_around_an_empty_cell_and_within_quotes(read):
    assert rows(read('id x y\n1  a\n2 "b  c" \n'))[1:] == [["1", "", "a"], ["2", "b  c", ""]]
    assert rows(read('id   x  y\n1 "b  c" a\n'))[1:] == [["1", "b  c", "a"]]
    assert rows(read("1 2\n3 4\n", "t.dat", header=False, label=None))[1] == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("y\nvery good\nvery bad\n", "y"),
        ("blood type\nA pos\nB neg\n", None),
        ("blood type\nA pos\nB neg\n", "blood type"),
        ("the x,a y b\nx a,c d e\nx b,f g h\n", None),
    ],
)
def test_spaces_within_values_separate_nothing(read, text, label):
    assert rows(read(text, label=label)) == [line.split(",") for line in text.splitlines()]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('"","x","y"\n"p1",1,"a"\n"p2",2,"b"\n', [""]),
        ('"x" "y"\n"p1" 1 "a"\n"p2" 2 "b"\n', []),
        ('"x","y"\n"p1",1,"a"\n"p2",2,"b"\n', []),
        ("x\ty\np1\t1\ta\np2\t2\tb\n", [""]),
    ],
)
def test_row_names_from_r_are_an_unnamed_first_column(read, text, key):
    assert rows(read(text, id=key)) == [["", "x", "y"], ["p1", "1", "a"], ["p2", "2", "b"]]


def test_row_names_beside_a_single_column(read):
    assert rows(read(",x\np1,1\np2,2\n", id=[""], label=None))[:2] == [["", "x"], ["p1", "1"]]


def test_a_short_header_alone_shifts_no_column(read):
    with pytest.raises(InputError, match=r'line 2: 3 cells belong here, not 4; .* set id = ""'):
        read("id,x,y\n1,2,5,a\n2,3,5,b\n")
    assert rows(read('"id","x","y"\n"1",2.5,"a",\n"2",3.5,"b",\n')) == CLEAN


def test_an_endless_first_row_is_refused(read):
    with pytest.raises(InputError, match="the first row does not end within the limit"):
        read("y," + "ab," * 2**20)
    with pytest.raises(InputError, match="line 1: a cell is longer than the limit"):
        read("y," + "a" * 200_000 + "\n1,2\n")
