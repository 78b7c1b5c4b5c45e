"""One spelling for each ID of a known kind, however people typed it."""

import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.settings.reading import IdKind
from vertree.core.tables.read.arrow import lengths_of, matches, only_where, strings
from vertree.core.tables.read.text_bytes import may_hold
from vertree.core.tables.spelling import spelling_key

_ADDRESS = r"^[^@\s<>:;,]+@[^@\s<>:;,]+$"
_WRAPPED_ADDRESS = r"^(?:mailto:(.*)|[^<>@]*<(.*)>)$"
_SEPARATORS = r"[\s\p{Z}\p{Pd}.,/']"
_THOUSANDS = r"^[1-9]\d{0,2}[.,]\d{3}$"


def normalised(text: pa.Array, kind: IdKind, region: str | None) -> pa.Array:
    """Return (n,) trimmed texts as they are matched, with null for any that is not of the kind."""
    match kind:
        case "email":
            return _addresses(text)
        case "digits":
            return _digits(text)
        case "text":
            return _folded(text)
        case "phone":
            from vertree.core.tables.read.phones import international  # It is slow to import.

            return international(text, region)


def expected(kind: IdKind, region: str | None) -> str:
    """Return what an ID of this kind must be, in words that can follow "is not"."""
    phone = f"a phone number in {region}" if region else "a phone number with + and a country code"
    return {
        "email": "an e-mail address",
        "digits": "a whole number",
        "text": "an ID",
        "phone": phone if region else f'{phone} (for others set region, such as "GB")',
    }[kind]


def _is_ascii(text: pa.Array) -> bool:
    return pc.all(pc.string_is_ascii(text)).as_py() is not False


def _addresses(text: pa.Array) -> pa.Array:
    """Dots and +tags stay, since only some providers ignore them."""
    text = (
        pc.ascii_lower(text) if _is_ascii(text) else pc.utf8_normalize(pc.utf8_lower(text), "NFC")
    )
    if may_hold(text, "<:"):
        text = pc.replace_substring_regex(text, _WRAPPED_ADDRESS, r"\1\2")
    return only_where(text, matches(text, _ADDRESS))


def _digits(text: pa.Array) -> pa.Array:
    if not _is_ascii(text):
        text = pc.utf8_normalize(text, "NFKC")
    is_fraction = matches(text, r"^\d+[.,]\d+$") & ~matches(text, _THOUSANDS)
    fits = matches(text, rf"^\d(\d|{_SEPARATORS})*$") & ~is_fraction
    digits = pc.utf8_ltrim(pc.replace_substring_regex(text, _SEPARATORS, ""), "0")
    return only_where(pc.utf8_lpad(digits, 1, "0"), fits)


def _folded(text: pa.Array) -> pa.Array:
    if _is_ascii(text):
        text = pc.replace_substring_regex(pc.ascii_lower(text), r"\s+", " ")
    else:  # Arrow has no case folding, by which STRASSE is Straße.
        text = strings(spelling_key(cell or "") for cell in text.to_pylist())
    return only_where(text, lengths_of(text) > 0)
