"""What python-calamine does not tell about .xlsx and .ods files, taken from their XML.

That is: formulas without results, numbers that are shown with leading zeros, dates before 1900,
and merged cells, which it gives for .xlsx only by parsing a sheet twice, and for .ods not at all.
Parsing every cell in Python would take far longer than the read, so the bytes are searched.
"""

import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from io import BytesIO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

Area = tuple[int, int, int, int]
"""The top row, left column, bottom row and right column, from 0 and inclusive."""

_CELL_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d+):([A-Z]{1,3})(\d+)["']""")
_CELL_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_CELL_NAME = re.compile(rb"""\sr=["'](\w+)["']""")
_BUILT_IN_DATE_FORMATS = dict.fromkeys(("14", "15", "16", "17", "22"), "yyyy")
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|\\.')
_ODS_TABLE = re.compile(rb"<table:table\s[^<>]*>")
_ODS_FORMULA = re.compile(rb"""table:formula=(?:"[^"]*"|'[^']*')""")
_ODS_PADDED = re.compile(rb"<table:table-cell([^<>]*)>(?=\s*<text:p>0\d+</text:p>)")
_ODS_VALUE = re.compile(rb'\soffice:value(-type)?="[^"]*"')


@dataclass
class Findings:
    """What was found in a workbook, by the name of the sheet."""

    merged: dict[str, list[Area]] = field(default_factory=dict)
    bare_formulas: dict[str, str] = field(default_factory=dict)
    """Words that point to the first formula without a stored result."""
    mended_copy: bytes | None = None
    """The workbook with zero-padded numbers and early dates turned into text, if it has any."""


def examine(content: bytes, sheets: Collection[str]) -> Findings | None:
    """Return the findings on the named `sheets`, or None for a binary workbook (.xls or .xlsb)."""
    if not content.startswith(b"PK"):
        return None
    package = _Package(content)
    findings = Findings()
    if "content.xml" in package.members:
        _examine_ods(package, sheets, findings)
    elif book := package.find("workbook.xml"):
        _examine_xlsx(package, book, sheets, findings)
    else:
        return None
    findings.mended_copy = package.copy() if package.replaced else None
    return findings


class _Package:
    """A zip archive whose members are found as Excel finds them, in any case."""

    def __init__(self, content: bytes) -> None:
        self._archive = ZipFile(BytesIO(content))
        self.members = {name.replace("\\", "/").lower(): name for name in self._archive.namelist()}
        self.replaced: dict[str, bytes] = {}

    def find(self, base_name: str) -> str | None:
        return next((name for name in self.members if posixpath.basename(name) == base_name), None)

    def read(self, name: str) -> bytes:
        return self._archive.read(self.members[name])

    def elements(self, name: str | None, path: str) -> list[ElementTree.Element]:
        return ElementTree.fromstring(self.read(name)).findall(path) if name else []

    def copy(self) -> bytes:
        with ZipFile(output := BytesIO(), "w") as archive:
            for name, spelled in self.members.items():
                archive.writestr(spelled, self.replaced.get(name) or self.read(name))
        return output.getvalue()


def _examine_xlsx(package: _Package, book: str, sheets: Collection[str], found: Findings) -> None:
    folder = posixpath.dirname(book)
    targets = {
        link.get("Id"): posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))
        for link in package.elements(package.find("workbook.xml.rels"), "{*}Relationship")
    }
    widths, date_styles = _styles(package)
    in_1904 = any(
        properties.get("date1904") in ("1", "true")
        for properties in package.elements(book, "{*}workbookPr")
    )
    epoch = datetime(1904, 1, 1) if in_1904 else datetime(1899, 12, 30)

    def padded(style: bytes, digits: bytes) -> bytes:
        return digits.partition(b".")[0].zfill(widths[style])

    def early_date(_: bytes, days: bytes) -> bytes:
        try:
            moment = epoch + timedelta(seconds=round(float(days) * 86_400))
        except OverflowError:
            return days
        return str(moment).removesuffix(" 00:00:00").encode()

    for sheet in package.elements(book, "{*}sheets/{*}sheet"):
        if (name := sheet.get("name", "")) not in sheets:
            continue
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        part = targets[link].lstrip("/").lower()
        xml = package.read(part)
        if not (opening := re.search(rb"<(\w+:|)sheetData\b", xml)):
            continue
        prefix = opening[1]
        start = opening.end()
        end = xml.rfind(b"sheetData")
        found.merged[name] = [
            (int(top) - 1, _column_number(left), int(bottom) - 1, _column_number(right))
            for left, top, right, bottom in _CELL_RANGE.findall(xml, end)
        ]
        if place := _bare_formula(xml, prefix, start, end):
            found.bare_formulas[name] = place
        mended = _as_text(xml, prefix, widths, rb"-?\d+(?:\.0+)?", padded)
        # calamine takes a negative date for a time of day.
        mended = _as_text(mended, prefix, date_styles, rb"-\d+(?:\.\d+)?", early_date)
        if mended is not xml:
            package.replaced[part] = mended


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1


def _styles(package: _Package) -> tuple[dict[bytes, int], list[bytes]]:
    """Return the number of digits of each style with a format like 00000, and the date styles."""
    part = package.find("styles.xml")
    formats = _BUILT_IN_DATE_FORMATS | {
        declared.get("numFmtId", ""): declared.get("formatCode", "")
        for declared in package.elements(part, "{*}numFmts/{*}numFmt")
    }
    widths = {}
    date_styles = []
    for index, style in enumerate(package.elements(part, "{*}cellXfs/{*}xf")):
        code = formats.get(style.get("numFmtId", ""), "")
        if zeros := re.fullmatch("(00+)(;@)?", code):
            widths[b"%d" % index] = len(zeros[1])
        elif re.search("[dyDY]", _FORMAT_LITERAL.sub("", code)):
            date_styles.append(b"%d" % index)
    return widths, date_styles


def _bare_formula(xml: bytes, prefix: bytes, start: int, end: int) -> str | None:
    # One letter is found 20 times as fast as a tag, and most sheets without formulas have no f.
    if xml.find(b"f", start, end) < 0:
        return None
    pattern = rb"<~f\b[^<>]*(?:/>|>[^<]*</~f>)\s*+(?:<~v\s*/>|<~v>\s*</~v>)?\s*</~c>"
    for formula in re.compile(pattern.replace(b"~", prefix)).finditer(xml, start, end):
        cell = xml[xml.rfind(b"<", 0, formula.start()) : formula.start()]
        # The type "str" with no value is a stored result: the empty text.
        if _is_number_cell(cell):
            name = _CELL_NAME.search(cell)
            return f"cell {name[1].decode()}" if name else "a cell"
    return None


def _is_number_cell(tag: bytes) -> bool:
    declared = _CELL_TYPE.search(tag)
    return not declared or declared[1] == b"n"


def _as_text(
    xml: bytes,
    prefix: bytes,
    styles: Collection[bytes],
    number: bytes,
    spell: Callable[[bytes, bytes], bytes],
) -> bytes:
    """Turn each cell of `styles` that matches `number` into the text `spell(style, value)`."""

    def text_cell(cell: re.Match[bytes]) -> bytes:
        start, style, end, value = cell.groups()
        if not _is_number_cell(start + end):
            return cell[0]
        tag = _CELL_TYPE.sub(b"", b'%bs="%b"%b' % (start, style, end))
        return b'%b t="str"><%bv>%b<' % (tag, prefix, spell(style, value))

    from_style_on = (
        rb"""s=["'](%b)["']([^<>/]*+)>\s*(?:<~f\b[^<>]*(?:/>|>[^<]*</~f>)\s*)?<~v>(%b)<"""
    ).replace(b"~", prefix) % (b"|".join(styles), number)
    # This search stops at far fewer places than the one from the start of each cell.
    if not styles or not re.search(from_style_on, xml):
        return xml
    return re.sub(rb"(<%bc\b[^<>]*\s)%b" % (prefix, from_style_on), text_cell, xml)


def _examine_ods(package: _Package, sheets: Collection[str], found: Findings) -> None:
    xml = package.read("content.xml")
    tables = list(_ODS_TABLE.finditer(xml))
    ends = [*(table.start() for table in tables[1:]), len(xml)]
    for table, end in zip(tables, ends, strict=False):
        walk = _OdsWalk()
        # Cells have no coordinates, so they are counted, but only as far as is needed.
        bare = _bare_ods_formula(xml, table.end(), end)
        last = max(table.start(), bare or xml.rfind(b"-spanned=", table.start(), end))
        walk.parser.Parse(xml[table.start() : xml.index(b"<", last + 1)])
        if walk.name in sheets:
            found.merged[walk.name] = walk.merged
            if bare:
                found.bare_formulas[walk.name] = f"row {walk.row + 1}"
    if re.search(rb"<text:p>0\d+<", xml):
        package.replaced["content.xml"] = _ODS_PADDED.sub(
            lambda cell: (
                b'<table:table-cell office:value-type="string"%b>' % _ODS_VALUE.sub(b"", cell[1])
            ),
            xml,
        )


def _bare_ods_formula(xml: bytes, start: int, end: int) -> int | None:
    for formula in _ODS_FORMULA.finditer(xml, start, end):
        opening = xml.rfind(b"<", 0, formula.start())
        tag_end = xml.index(b">", formula.end())
        # LibreOffice stores an empty text as a paragraph, without a type.
        has_text = xml[tag_end + 1 : tag_end + 80].lstrip().startswith(b"<text:p")
        if not has_text and b"value-type" not in xml[opening:tag_end]:
            return opening
    return None


class _OdsWalk:
    """Follows the position in one table as its XML is fed to `parser`, and notes merged areas."""

    def __init__(self) -> None:
        self.name = ""
        self.merged: list[Area] = []
        self.row = 0
        self._next_row = 0
        self._column = 0
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        def count(what: str) -> int:
            return int(attributes.get(f"table:number-{what}", 1))

        if tag == "table:table":
            self.name = attributes.get("table:name", "")
        elif tag == "table:table-row":
            self.row = self._next_row
            self._column = 0
            self._next_row += count("rows-repeated")
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            row = self.row
            column = self._column
            height = count("rows-spanned")
            width = count("columns-spanned")
            if height * width > 1:
                self.merged.append((row, column, row + height - 1, column + width - 1))
            self._column += count("columns-repeated")
