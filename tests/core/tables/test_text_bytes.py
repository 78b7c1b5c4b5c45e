import bz2
import gzip
import io
import zipfile
from contextlib import suppress

import pytest

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.system import files
from vertree.core.system.files import read_bytes, read_text, unpacked_name
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.rewrite import rewritten


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(output := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".zip": lambda data: zipped({"t.csv": data})}


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="t.csv"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return saved


def labels(path, **settings):
    return read_table(path, ReadSettings(label="y", **settings)).label.texts()


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("shift_jis", ["大", "小"]),
        ("cp932", ["①", "表"]),
        ("cp1251", ["Киев", "Омск"]),
        ("cp1252", ["€ü", "é"]),
        ("cp850", ["ü", "é"]),
        ("latin-1", ["ü", "é"]),
        ("GBK", ["是", "否"]),
    ],
)
def test_the_setting_names_the_encoding(saved, encoding, words):
    path = saved("x,y\r\n0,\r\n1,{}\r\n2,{}\r\n".format(*words).encode(encoding))
    assert labels(path, encoding=encoding) == ["", *words]
    with pytest.raises(InputError, match=r't.csv, line 3: .* encoding = "cp1252" .* Excel'):
        labels(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16le", "utf-16be"])
def test_a_byte_order_mark_outranks_the_setting(saved, encoding):
    assert labels(saved("\ufeffy,x\né,1\n".encode(encoding)), encoding="cp1251") == ["é"]


def test_a_wrong_setting_is_named(saved):
    with pytest.raises(InputError, match=r"line 2: .* in place of 'cp1252'"):
        labels(saved(b"x,y\r1,\x81\r"), encoding="cp1252")


@pytest.mark.parametrize(
    ("content", "encoding"), [(b"a\n\n\xe9", None), (b"\xef\xbb\xbfa\n\n\xe9", "utf-8")]
)
def test_no_setting_is_offered_where_none_would_help(saved, content, encoding):
    with pytest.raises(InputError, match=r"line 3: the text is not utf-8; save the file as UTF-8$"):
        read_text(saved(content), encoding)


@pytest.mark.parametrize("name", ["klingon", "", "zlib", "rot13", "idna", "undefined", "a\0"])
def test_an_unknown_encoding_is_one_error(saved, name):
    with pytest.raises(InputError, match=r"^encoding: .* is not known"):
        labels(saved(b"x,y\n1,a\n"), encoding=name)


@pytest.mark.parametrize("suffix", PACKERS)
def test_packed_files_are_read_within_limits(saved, monkeypatch, suffix):
    monkeypatch.setattr(files, "_SMALL_BYTES", 10**4)
    content = b"x,y\n" + b"".join(b"%d,a\n" % number for number in range(9000))
    path = saved(PACKERS[suffix](content), "t.csv" + suffix.upper())
    assert (read_bytes(path), unpacked_name(path)) == (content, "t.csv")
    with pytest.raises(InputError, match="the limit of 200 times its size"):
        read_bytes(saved(PACKERS[suffix](b"1" * 10**6), "bomb" + suffix))
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 20_000)
    with pytest.raises(InputError, match="the limit of 20,000 bytes"):
        read_bytes(path)


@pytest.mark.parametrize("suffix", PACKERS)
def test_damaged_packing_is_an_input_error(saved, suffix):
    content = b"x,y\n1,a\n2,b\n"
    whole = PACKERS[suffix](content)
    with pytest.raises(InputError, match="cannot read"):
        read_bytes(saved(whole[:-9], "t" + suffix))
    for at in range(len(whole)):
        path = saved(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :], "t" + suffix)
        with suppress(InputError):
            assert read_bytes(path) == content


def test_the_member_of_a_zip_decides_the_format(saved):
    arff = "@relation r\n@attribute y {a,b}\n@data\nb\n"
    path = saved(zipped({"d/": "", "d/t.arff": arff, "__MACOSX/d/._t.arff": "?"}), "export.zip")
    assert (unpacked_name(path), labels(path)) == ("t.arff", ["b"])
    assert unpacked_name(saved(zipped({"-": arff}), "u.arff.zip")) == "u.arff"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({}), "holds no file"),
        (zipped({"a.csv": "", "b.csv": ""}), "holds 2 files, such as 'a.csv', 'b.csv'"),
        (zipped({"a.csv": ""}, zipfile.ZIP_BZIP2), "unpack it first"),
    ],
    ids=["empty", "two", "method"],
)
def test_a_zip_without_one_plain_table_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_bytes(saved(content, "t.zip"))


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize(
    ("encoding", "mark"), [("shift_jis", ""), ("utf-16be", "\ufeff"), ("utf-8", "\ufeff")]
)
def test_rewriting_keeps_the_encoding_and_packing(saved, suffix, encoding, mark):
    path = saved(PACKERS[suffix](f"{mark}x,y\r\n表,a\r\n小,b\r\n".encode(encoding)), "t" + suffix)
    edited = saved(rewritten(path, ReadSettings(encoding=encoding), {(0, "x"): 1}), "u" + suffix)
    assert read_bytes(edited) == f"{mark}x,y\r\n小,a\r\n小,b\r\n".encode(encoding)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('x y\n"p" 1 "a b"\n"q" 2 c\n', 'x y\n"p" 1 c\n"q" 2 c\n'),
        ("w x y\n1  a\n2 3 b\n", "w x y\n1  b\n2 3 b\n"),
        (" w   x  y\n 1  20  a \n 2   3  b\n", " w   x  y\n 1  20  b \n 2   3  b\n"),
        ('x,y\n"1\n2",a\nx,y\n3,b\n\nThe end\n', 'x,y\n"1\n2",b\nx,y\n3,b\n\nThe end\n'),
    ],
)
def test_rewriting_keeps_the_layout(saved, before, after):
    settings = ReadSettings(label="y", id=[""] * ('"p"' in before))
    assert rewritten(saved(before.encode()), settings, {(0, "y"): 1}) == after.encode()
