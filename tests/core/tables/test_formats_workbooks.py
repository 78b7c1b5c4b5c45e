import io
import struct
from datetime import date, datetime
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.formats import read_raw
from vertree.core.tables.read.reader import read_table

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.xlsx", reader=read_table, **settings):
        (tmp_path / name).write_bytes(content)
        return reader(tmp_path / name, ReadSettings(**settings))

    return read


def texts(table):
    return {column.name: column.texts() for column in table.columns}


def zipped(parts):
    with ZipFile(output := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return output.getvalue()


def book_of(*rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    return book


def parts_of(book):
    book.save(output := io.BytesIO())
    with ZipFile(output) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def xlsx(*rows, merged=()):
    return zipped(parts_of(book_of(*rows, merged=merged)))


def with_rows(xml):
    """The parts of a workbook with a header x, y and then rows given as XML."""
    parts = parts_of(book_of(["x", "y"]))
    parts[SHEET] = parts[SHEET].replace("</sheetData>", f"{xml}</sheetData>")
    return parts


def ods(*rows):
    def cell(text):
        if text.startswith("<"):
            return text
        number = f'"float" office:value="{int(text)}"' if text.isdigit() else '"string"'
        shown = f"<text:p>{text}</text:p>"
        return f"<table:table-cell office:value-type={number}>{shown}</table:table-cell>"

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="s">{body}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<m/>", "content.xml": content})


def xls(cells, merged):
    """A BIFF8 stream in a compound file. `cells` maps a row and a column to a value."""

    def record(kind, body=b""):
        return struct.pack("<HH", kind, len(body)) + body

    def cell(place, value):
        start = struct.pack("<HHH", *place, 0)
        if isinstance(value, str):
            return record(0x204, start + struct.pack("<HB", len(value), 0) + value.encode())
        return record(0x203, start + struct.pack("<d", value))

    def entry(name, kind, child, start, size):
        spelled = f"{name}\0".encode("utf-16-le")
        return struct.pack(
            "<64sHBBiii36xiQ", spelled, len(spelled), kind, 1, -1, -1, child, start, size
        )

    def substream(kind, body):
        return record(0x809, struct.pack("<HH12x", 0x600, kind)) + body + record(0x0A)

    def workbook(offset):
        return substream(0x05, record(0x85, struct.pack("<IHBB", offset, 0, 1, 0) + b"s"))

    sheet = b"".join(map(cell, cells, cells.values())) + record(
        0xE5, struct.pack("<5H", 1, *merged)
    )
    stream = (workbook(len(workbook(0))) + substream(0x10, sheet)).ljust(4096, b"\0")
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10i", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    chains = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    sectors = header.ljust(512, b"\xff") + chains.ljust(512, b"\xff") + directory.ljust(512, b"\0")
    return sectors + stream


def test_values_of_each_type(read):
    rows = [[1.5, "a", date(2024, 1, 31), 7], [None, None, datetime(2024, 2, 1, 8, 30), "seven"]]
    assert texts(read(xlsx(list("abcd"), *rows, ["#N/A", 1, None, "7"]), categorical="d")) == {
        "a": ["1.5", "", ""],
        "b": ["a", "", "1"],
        "c": ["2024-01-31", "2024-02-01 08:30:00", ""],
        "d": ["7", "seven", "7"],
    }


def test_rows_and_positions_are_the_sheets_own(read):
    rows = [[], [], [None, None, "x", "y"], [None, None, 1, 2], [], [None, None, 3, 4]]
    raw = read(xlsx(*rows), reader=read_raw)
    assert (raw.sheet, raw.lines.tolist(), raw.find("y").position) == ("Sheet", [4, 6], 3)
    assert raw.find("y").data.to_pylist() == [2, 4]


def test_merged_cells_are_filled_except_titles_and_footnotes(read):
    rows = [["Export"], ["id", "region", "x"], [1, "north", 5], [2], [3, "south", 6], ["Source"]]
    table = read(xlsx(*rows, merged=["A1:C1", "B3:B4", "C3:C4", "A6:C6"]), id="id")
    assert texts(table) == {"region": ["north", "north", "south"], "x": ["5", "5", "6"]}
    assert "such as row 6" in table.notes[-1]


@pytest.mark.parametrize("settings", [{}, {"categorical": "id"}, {"ignore": "z", "label": "z"}])
def test_a_header_merged_over_two_rows(read, settings):
    rows = [["id", "Pressure", None, "z"], [None, "high", "low"], [1, 120, 80, 0], [2, 130, 85, 1]]
    found = texts(read(xlsx(*rows, merged=["A1:A2", "B1:C1", "D1:D2"]), **settings))
    assert (found["id"], found["high"], found["low"]) == (["1", "2"], ["120", "130"], ["80", "85"])


def test_a_hidden_sheet_is_read_only_by_name(read):
    book = book_of(["id", "x"], [1, 2])
    book.create_sheet("cover").append(["Figures", 2024])
    book["Sheet"].sheet_state, book.active = "hidden", 1
    content = zipped(parts_of(book))
    with pytest.raises(InputError, match=r"no visible sheet with 'id'.*set sheet"):
        read(content, id="id")
    assert texts(read(content, id="id", sheet="Sheet")) == {"x": ["2"]}
    with pytest.raises(InputError, match="did you mean 'cover'"):
        read(content, sheet="covr")


def test_the_sheet_with_the_named_columns_is_found(read):
    book = book_of(["Read me"])
    book.create_sheet("empty")
    for row in (["id", "x"], [1, 2]):
        (book["data"] if "data" in book else book.create_sheet("data")).append(row)
    assert texts(read(zipped(parts_of(book)), id="id")) == {"x": ["2"]}
    with pytest.raises(InputError, match="several sheets"):
        read(zipped(parts_of(book)))


def test_an_id_keeps_the_zeros_of_its_format(read):
    book = book_of(["id", "x"], [7, 1], [123456, 2], ["A1", 3], [8, 4])
    for row in (2, 3, 4):
        book.active.cell(row, 1).number_format = "00000"
    assert list(read(zipped(parts_of(book)), id="id").ids) == ["00007", "123456", "A1", "8"]


def test_dates_before_1900(read):
    days = [[date(1850, 3, 15), -2], [datetime(1899, 1, 1, 6, 30), -3], [date(1950, 1, 1), 4]]
    assert texts(read(xlsx(["born", "x"], *days))) == {
        "born": ["1850-03-15", "1899-01-01 06:30:00", "1950-01-01"],
        "x": ["-2", "-3", "4"],
    }


def test_an_error_cell_is_no_gap(read):
    with pytest.raises(InputError, match="row 22, column 'x': '#DIV/0!' is not a number"):
        read(xlsx(["x"], *([number] for number in range(20)), ["#DIV/0!"]))


@pytest.mark.parametrize(
    "formula", ["<f>1+1</f>", "<f>1+1</f><v></v>", '<f t="shared" si="0"/><v/>']
)
def test_a_formula_without_a_result(read, formula):
    with pytest.raises(InputError, match="cell B2: the formula has no stored result"):
        read(zipped(with_rows(f'<row r="2"><c r="A2"><v>1</v></c><c r="B2">{formula}</c></row>')))


def test_stored_results_and_unknown_styles(read):
    row = '<row><c s="99"><f>1+1</f><v>2</v></c><c t="str"><f>""</f><v></v></c></row>'
    assert texts(read(zipped(with_rows(row)))) == {"x": ["2"], "y": [""]}


def test_an_open_document_spreadsheet(read):
    tall = (
        '<table:table-cell table:number-rows-spanned="2" office:value-type="string">'
        "<text:p>north</text:p></table:table-cell>"
    )
    rows = [["id", "region", "x"], ["007", tall, "1"], ["12", "<table:covered-table-cell/>", "2"]]
    table = read(ods(*rows), "t.ods", id="id")
    assert list(table.ids) == ["007", "12"]
    assert texts(table) == {"region": ["north", "north"], "x": ["1", "2"]}
    with pytest.raises(InputError, match="row 3: the formula has no stored result"):
        read(ods(["x"], ["1"], ['<table:table-cell table:formula="of:=1+1"/>']), "t.ods")


def test_a_workbook_of_excel_97(read):
    cells = {(0, 0): "x", (0, 1): "region", (1, 0): 1.5, (1, 1): "north", (2, 0): 2}
    table = read(xls(cells, merged=(1, 2, 1, 1)), "t.xls")
    assert texts(table) == {"x": ["1.5", "2"], "region": ["north", "north"]}


@pytest.mark.parametrize("name", ["t.xls", "t.xlsb", "t.ods"])
def test_a_web_page_with_a_workbooks_name(read, name):
    with pytest.raises(InputError, match="is not a workbook"):
        read(b"<html><table><tr><td>1</td></tr></table></html>", name)


@pytest.mark.parametrize("cell", ["XFD1048576", "A2000000000"])
def test_a_far_cell_is_refused_in_one_line(read, capfd, cell):
    row = f'<row r="{cell.lstrip("AXFD")}"><c r="{cell}"><v>1</v></c></row>'
    with pytest.raises(InputError, match="delete any cells far from the table"):
        read(zipped(with_rows(row)))
    assert not capfd.readouterr().err


def test_a_cell_repeated_over_a_whole_sheet_is_refused(read):
    cell = '<table:table-cell table:number-columns-repeated="16000" office:value="1"/>'
    with ZipFile(io.BytesIO(ods([cell]))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    repeated = b'<table:table-row table:number-rows-repeated="1000000">'
    parts["content.xml"] = parts["content.xml"].replace(b"<table:table-row>", repeated)
    with pytest.raises(InputError, match="needs more than the limit"):
        read(zipped(parts), "t.ods")


def test_one_long_string_in_many_cells_is_refused(read):
    parts = with_rows('<row><c t="s"><v>0</v></c><c t="s"><v>0</v></c></row>' * 50_000)
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{MAIN}"><si><t>{"x" * 30_000}</t></si></sst>'
    with pytest.raises(InputError, match="needs more than the limit of 800 MB"):
        read(zipped(parts))


@pytest.mark.parametrize("footer", [[["Total", 3, None]], [[], ["Printed on Monday"]]])
def test_a_footer_is_left_out_with_a_note(read, footer):
    book = book_of(["id", "x", "y"], ["p1", 1, "a"], ["p2", 2, "b"], *footer)
    book.save(content := io.BytesIO())
    table = read(content.getvalue(), id="id")
    assert list(table.ids) == ["p1", "p2"]
    assert f"left out 1 footer row(s), from row {3 + len(footer)}" in table.notes[0]
