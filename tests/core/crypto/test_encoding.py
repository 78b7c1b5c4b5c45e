import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from vertree.core.crypto.encoding import encode


def decode(data):
    readers = {
        b"s": lambda content: content.decode(errors="surrogatepass"),
        b"b": bytes,
        b"i": lambda content: int.from_bytes(content, "big", signed=True),
    }
    parts = []
    while data:
        end = 9 + int.from_bytes(data[1:9], "big")
        parts.append(readers[data[:1]](data[9:end]))
        data = data[end:]
    return parts


@given(st.lists(st.text() | st.binary() | st.integers()))
@example(["", b"", 0, "\ud800", -128, 127, 128, 255, 256, -(2**63), 2**64, 7**500])
def test_the_parts_can_be_read_back_so_no_two_lists_share_an_encoding(parts):
    assert decode(encode(*parts)) == parts


def test_boundaries_and_types_count():
    lookalikes = [(), ("",), (b"",), ("", ""), ("ab",), ("a", "b"), ("1",), (b"1",), (1,), (49,)]
    lookalikes += [(b"\x01",), (-1,), (255,), (encode("a", "b"),)]
    assert len({encode(*parts) for parts in lookalikes}) == len(lookalikes)


@pytest.mark.parametrize("kind", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_equal_integers_are_equal_in_any_type(kind):
    for number in (np.iinfo(kind).min, 0, 1, np.iinfo(kind).max):
        assert encode(np.dtype(kind).type(number)) == encode(number)


@pytest.mark.parametrize("part", [1.0, np.float64(1), None, (1,), np.array([1]), bytearray(1)])
def test_other_types_are_refused(part):
    with pytest.raises(TypeError, match=type(part).__name__):
        encode("label", part)
