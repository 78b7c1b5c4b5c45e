"""Bytes as text. A byte order mark or the user names the encoding, and nothing is guessed."""

import codecs
from pathlib import Path

import webencodings

from vertree.core.errors import InputError, quoted

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decode(path: Path, content: bytes, encoding: str | None) -> tuple[str, codecs.CodecInfo]:
    """Return the text of the file `path`, whose bytes are `content`, and the codec that read it.

    A byte order mark outranks `encoding`, which is the user's setting. None stands for a file
    that has no such setting, and is in UTF-8. A byte that does not fit is an `InputError`.
    """
    chosen = webencodings.UTF8 if encoding is None else _named(encoding)
    try:
        text, used = webencodings.decode(content, chosen, errors="strict")
    except UnicodeError as error:
        # The error counts from the end of the byte order mark.
        unread = len(error.object) - error.start if isinstance(error, UnicodeDecodeError) else 0
        before, used = webencodings.decode(content[: len(content) - unread], chosen)
        line = 1 + before.count("\n") + before.count("\r") - before.count("\r\n")
        if encoding is None or content.startswith(_BYTE_ORDER_MARKS):
            fix = "save the file as UTF-8"
        elif used.name == "utf-8":
            fix = (
                'set encoding = "cp1252" (--encoding cp1252) if Excel saved it on Western '
                "Windows, or else the file's own encoding, such as cp1251 or shift_jis"
            )
        else:
            fix = f"set encoding (--encoding) to the file's own, in place of {quoted(encoding)}"
        raise InputError(f"{path}, line {line}: the text is not {used.name}; {fix}") from None
    return text, used.codec_info


def in_utf8(path: Path, content: bytes, encoding: str) -> bytes:
    """Return the text that `decode` gives, as UTF-8 without a byte order mark."""
    text, codec = decode(path, content, encoding)
    if codec.name == "utf-8":
        return content.removeprefix(codecs.BOM_UTF8)
    return text.encode(errors="backslashreplace")  # UTF-7 can hold half of a surrogate pair.


def encode_like(original: bytes, text: str, codec: codecs.CodecInfo) -> bytes:
    """Encode `text` in the `codec` that read `original`, with its byte order mark if it has one."""
    mark = "\ufeff" if original.startswith(_BYTE_ORDER_MARKS) else ""
    return codec.encode(mark + text)[0]


def _named(name: str) -> webencodings.Encoding:
    """Return an encoding by its name on the web, or in Python, which knows DOS's code pages."""
    try:
        encoding = webencodings.lookup(name) or webencodings.Encoding(name, codecs.lookup(name))
        # This fails for Python's codecs that are not for files of text, such as zlib and idna.
        "a".encode(encoding.codec_info.name, "replace")
    except (LookupError, ValueError):
        raise InputError(
            f"encoding: {quoted(name)} is not known; use a name such as utf-8, cp1252 or shift_jis"
        ) from None
    return encoding
