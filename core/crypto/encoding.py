"""One spelling in bytes for everything that is hashed into a key or signed."""

from typing import Any

import numpy as np

Part = str | int | bytes | np.integer[Any]


def encode(*parts: Part) -> bytes:
    """Join the parts so that different sequences of parts never give the same bytes.

    Each part becomes a type tag, its length in eight bytes, and its content. Equal integers give
    equal bytes whatever their type, and a `bool` counts as 0 or 1. Other types raise `TypeError`.
    """
    pieces = []
    for part in parts:
        if isinstance(part, str):
            tag = b"s"
            content = part.encode(errors="surrogatepass")
        elif isinstance(part, bytes):
            tag = b"b"
            content = part
        elif isinstance(part, int | np.integer):
            number = int(part)
            tag = b"i"
            content = number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True)
        else:
            raise TypeError(f"only text, bytes and integers are encoded, not {type(part).__name__}")
        pieces += [tag, len(content).to_bytes(8, "big"), content]
    return b"".join(pieces)
