"""Phone numbers in the international form, such as +447700900123, by the `phonenumbers` library.

The library parses one number at a time. Numbers that are plainly written are therefore put through
its own patterns by Arrow, and only the others are parsed.
"""

import numpy as np
import phonenumbers
import pyarrow as pa
import pyarrow.compute as pc
from phonenumbers import PhoneMetadata

from vertree.core.system.arrays import Flags
from vertree.core.tables.read.arrow import (
    distinct,
    flags,
    from_numpy,
    is_filled,
    lengths_of,
    matches,
    only_where,
    strings,
)
from vertree.core.tables.read.text_bytes import may_hold

_PUNCTUATION = " ().-"
_PLAIN = r"^\+?[0-9(][0-9 ().-]{2,40}[0-9]$"


def international(text: pa.Array, region: str | None) -> pa.Array:
    """Return (n,) texts in the international form, with null for any that is no phone number.

    A number without a country's code is taken to be of `region`.
    """
    is_plain = matches(text, _PLAIN)
    digits = text
    for mark in _PUNCTUATION:
        if may_hold(digits, mark):
            digits = pc.replace_substring(digits, mark, "")
    has_plus = flags(pc.starts_with(digits, "+"))
    digits = pc.utf8_ltrim(digits, "+")
    starts, start_of_row = distinct(pc.utf8_slice_codeunits(digits, 0, 3))
    codes = np.array([_country_code(start or "") for start in starts.to_pylist()])[start_of_row]
    codes[~(is_plain & has_plus)] = 0

    numbers = pa.nulls(len(text), text.type)
    for code in np.unique(codes[codes > 0]).tolist():
        chosen = codes == code
        national = pc.utf8_slice_codeunits(digits.filter(from_numpy(chosen)), len(str(code)))
        numbers = _filled_in(numbers, chosen, _with_code(national, _metadata_of(code)))
    if region and (home := PhoneMetadata.metadata_for_region(region)):
        chosen = is_plain & ~has_plus
        chosen &= ~matches(digits, f"^(?:{home.international_prefix}|{home.country_code})")
        numbers = _filled_in(numbers, chosen, _with_code(digits.filter(from_numpy(chosen)), home))

    others = ~is_filled(numbers) & is_filled(text)
    parsed = strings(parse(cell, region) for cell in text.filter(from_numpy(others)).to_pylist())
    return _filled_in(numbers, others, only_where(parsed, lengths_of(parsed) > 0))


def parse(text: str, region: str | None) -> str:
    """Return one number in the international form with any extension, or "" if it is none.

    Only its length is checked, since the ranges that are in use change between releases.
    """
    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return ""
    verdict = phonenumbers.is_possible_number_with_reason(number)
    if verdict != phonenumbers.ValidationResult.IS_POSSIBLE:
        return ""
    written = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    return f"{written}x{number.extension}" if number.extension else written


def _country_code(start: str) -> int:
    """Return the country's code with which these three characters begin, or 0."""
    if not (start.isascii() and start.isdigit()) or start.startswith("0"):
        return 0
    codes = (int(start[:length]) for length in (1, 2, 3))
    return next((code for code in codes if code in phonenumbers.COUNTRY_CODE_TO_REGION_CODE), 0)


def _metadata_of(code: int) -> PhoneMetadata:
    region = phonenumbers.region_code_for_country_code(code)
    metadata = PhoneMetadata.metadata_for_region_or_calling_code(code, region)
    assert metadata is not None
    return metadata


def _with_code(national: pa.Array, country: PhoneMetadata) -> pa.Array:
    """Return (n,) national numbers in the international form, with null for any in doubt."""
    assert country.general_desc and country.country_code
    main = _metadata_of(country.country_code).general_desc  # Several regions may share a code.
    assert main
    significant = national
    if prefix := country.national_prefix_for_parsing:
        significant = pc.replace_substring_regex(national, f"^(?:{prefix})", "", max_replacements=1)
    lengths = lengths_of(significant)
    is_sure = matches(significant, f"^(?:{country.general_desc.national_number_pattern})$")
    is_sure &= np.isin(lengths, country.general_desc.possible_length)
    is_sure &= np.isin(lengths, main.possible_length)
    if country.national_prefix_transform_rule:
        # Any prefix but the usual one may stand for digits that the library would put in.
        removed = lengths_of(national) - lengths
        usual = country.national_prefix or ""
        is_sure &= (removed == 0) | (removed == len(usual)) & flags(pc.starts_with(national, usual))
    numbers = pc.binary_replace_slice(significant, 0, 0, f"+{country.country_code}")
    return only_where(numbers, is_sure)


def _filled_in(numbers: pa.Array, chosen: Flags, values: pa.Array) -> pa.Array:
    """Return `numbers` with `values` at the places that the (n,) `chosen` marks."""
    return pc.replace_with_mask(numbers, from_numpy(chosen), values) if chosen.any() else numbers
