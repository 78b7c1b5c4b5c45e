import pytest

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.formats import read_raw
from vertree.core.tables.read.reader import read_table

HEADER = "@relation r\n@attribute a numeric\n@attribute y {p,q}\n@data\n"


@pytest.fixture
def read(tmp_path):
    def read(text, reader=read_raw, encoding="utf-8"):
        (tmp_path / "t.arff").write_bytes(text.encode(encoding))
        return reader(tmp_path / "t.arff", ReadSettings(encoding=encoding))

    return read


def values(raw):
    return [cells.data.to_pylist() for cells in raw.columns]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "1,p\n2,q",
        HEADER + "1\tp\n2   q\n",
        HEADER + "1,p,\n,2,,q,\n",
        HEADER + "1,p % isn't read\n% 3,p\n\n2,q%too\n",
        HEADER + "'1','p'\n\"2\", \"q\"\n",
        HEADER + "{0 1}\n{0 2, 1 q}\n",
        (HEADER + "1,p\n2,q\n").replace("\n", "\r"),
        "@RELATION\t'r s'\n@Attribute\ta\tREAL [0,5] % c\n@attribute 'y'{p q,}\n@DATA %c\n1,p\n2,q",
    ],
)
def test_spellings_that_weka_accepts(read, text):
    raw = read(text)
    assert values(raw) == [["1", "2"], ["p", "q"]]
    assert [(cells.name, cells.kind) for cells in raw.columns] == [
        ("a", "number"),
        ("y", "category"),
    ]
    assert raw.weights is None


def test_escapes_and_question_marks(read):
    rows = [
        r"'C:\data'",
        r"'a\tb\\'",
        r"'it\'s, 5%'",
        r"'\101\%'",
        r"C:\temp",
        "'?'",
        "?",
        "a\xa0b",
    ]
    raw = read("@relation r\n@attribute z string\n@data\n" + "\n".join(rows))
    assert values(raw) == [["C:data", "a\tb\\", "it's, 5%", "A%", r"C:\temp", "?", None, rows[-1]]]


def test_weights_and_lines(read):
    raw = read(HEADER + "1,p,{2.5}\n\n{1 q}, {3}\n{}\n{} {0}\n")
    assert values(raw) == [["1", "0", "0", "0"], ["p", "q", "p", "p"]]
    assert raw.weights.tolist() == [2.5, 3, 1, 0]
    assert raw.lines.tolist() == [5, 7, 8, 9]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("yy-MM-dd", "%y-%m-%d"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "%Y-%m-%dT%H:%M:%S.%f%z"),
        ("\"d MMMM yyyy h 'o''clock' a\"", "%d %B %Y %I o'clock %p"),
        ("", None),
    ],
)
def test_a_declared_date_format(read, declared, expected):
    cells = read(f"@relation r\n@attribute t date {declared}\n@data\n?\n").columns[0]
    assert (cells.kind, cells.date_format) == ("date", expected)


def test_the_encoding_setting_applies(read):
    text = "@relation r\n@attribute y {高,低}\n@data\n低\n高\n"
    assert read(text, read_table, "shift_jis").columns[0].texts() == ["低", "高"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,p\n2,r\n", "line 6, column 'y': 'r' is a value that its attribute does not"),
        (HEADER + ",p\n", "line 5: 2 values belong here, not 1; write"),
        (HEADER + "1,p,7\n", "line 5: 2 values belong here, not 3"),
        (HEADER + "1,'p\n", "line 5: a quotation mark is never closed"),
        (HEADER + "1,p,{-1}\n", "line 5: the row's weight '-1'"),
        (HEADER + "{1 q, 0 1}\n", "line 5: '0' is no index here"),
        (HEADER + "{2 q}\n", "line 5: '2' is no index here"),
        (HEADER + "{0 1, 1 q\n", "line 5: a sparse row must be"),
        (HEADER.replace("numeric", "relational"), "line 2: attribute 'a' has the type"),
        (HEADER.replace("numeric", "date yyyy-ww"), "line 2: 'ww' in the date format"),
        (HEADER.replace("@data", ""), "ends before @data"),
        (HEADER, "has no rows"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, read_table)


def test_sparse_rows_may_not_stand_for_a_huge_table(read):
    header = "".join(f"@attribute a{index} numeric\n" for index in range(5_000))
    with pytest.raises(InputError, match="the limit for a file of its size is 400 MB"):
        read(f"@relation r\n{header}@data\n" + "{}\n" * 50_000)
