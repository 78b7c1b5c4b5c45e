"""The checks that spare slower ones must agree with them."""

import random

import pyarrow as pa
import pytest

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.arrow import is_utf8
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.read.text_bytes import may_repeat


@pytest.mark.parametrize("type_", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("length", range(20))
def test_a_repeated_text_is_found_whatever_its_neighbours(length, type_):
    twice = "abcdefghijklmnopqrst"[:length]
    text = pa.array([twice, "1", "22", twice, "é" * 11], type_)
    assert may_repeat(text)
    assert not may_repeat(text[1:])


def test_ids_that_differ_only_in_the_middle_are_distinct():
    ids = [f"hospital-{number}-admission" for number in range(3)]
    assert list(read_table(pa.table({"id": ids}), ReadSettings(id="id")).ids) == ids


def test_ids_stored_as_floats():
    def ids(*values):
        return list(read_table(pa.table({"id": values}), ReadSettings(id="id")).ids)

    assert ids(1e14, -0.0, -7.0) == ["100000000000000", "0", "-7"]
    assert ids(1.0, 1.5) == ["1", "1.5"]
    for value, cause in ((1e15, "lost digits"), (None, "is empty"), (1.0, "duplicate ID")):
        with pytest.raises(InputError, match=cause):
            ids(1.0, value)


def test_arrow_takes_for_utf8_just_what_python_does():
    rng, edges = random.Random(0), b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xed\xf0\xf4\xf5"
    for _ in range(5000):
        content = b"a" * rng.randrange(40) + bytes(rng.choices(edges, k=rng.randrange(5)))
        assert is_utf8(content) == (content.decode(errors="ignore").encode() == content)
