"""IDs as people type them, and files with several rows for each."""

import random
from decimal import Decimal
from itertools import permutations

import phonenumbers
import pyarrow as pa
import pytest

from vertree.core.errors import InputError
from vertree.core.prepare.id_habits import IdStyle, match_notes
from vertree.core.prepare.keys import Key, paired_ids, paired_orders
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.arrow import strings
from vertree.core.tables.read.phones import international
from vertree.core.tables.read.phones import parse as parse_phone
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.write import id_columns, table_csv


def read(cells, saved=None, **settings):
    cells = cells if isinstance(cells, dict) else {"id": cells}
    return read_table(pa.table(cells), parse(ReadSettings, {"id": "id"} | settings), saved)


SPELLINGS = {
    ("email", "ann@x.org"): ["Ann@X.org", " ann@x.org ", "mailto:ann@x.org", "A Lee <Ann@x.org>"],
    ("email", "zoë+a.b@x.org"): ["ZOE\u0308+a.b@x.org"],
    ("digits", "12345"): ["0012345", "12-345", "12 345", "12345.0", 12345, "１２３４５", "12,345"],
    ("digits", "0"): ["000"],
    ("text", "ab 01"): ["AB 01", "Ab  01"],
    ("text", "strasse"): ["Straße", "STRASSE"],
    ("phone", "+447700900123"): [
        *("07700 900123", "+44 7700 900123", "+44 (0)7700-900123", "0044 7700900123"),
        *(7700900123, 447700900123.0, "tel:+44-7700-900123"),
    ],
    ("phone", "+442079460000x12"): ["020 7946 0000 ext. 12"],
    ("phone", "+390236618300"): ["+39 02 3661 8300"],
}


@pytest.mark.parametrize(("kind", "matched"), SPELLINGS)
def test_each_spelling_is_matched_as_one_and_shown_as_written(kind, matched):
    for cell in SPELLINGS[kind, matched]:
        table = read([cell], id_kind=kind, region="gb")
        assert list(table.ids) == [matched]
        assert id_columns(table) == {"id": [cell if isinstance(cell, str) else str(int(cell))]}


def test_a_phone_number_is_written_without_a_guard():
    assert table_csv(read(["+44 7700 900123"], id_kind="phone")) == "id\n+44 7700 900123\n"


def test_a_key_has_a_kind_for_each_column():
    cells = {"site": ["007", "7"], "mail": ["A@x.org", "a@x.org"]}
    table = read(cells, id=["site", "mail"], id_kind={"Mail": "email"})
    assert list(table.ids) == ["007\x1fa@x.org", "7\x1fa@x.org"]
    assert id_columns(table.take([-1, 0])) == {"site": ["7", "007"], "mail": ["a@x.org", "A@x.org"]}


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["a@x", "none"], {"id_kind": "email"}, r"'none' is not an e-mail.*1 of 2.*skip_bad_ids"),
        (["1", "1.5"], {"id_kind": "digits"}, "'1.5' is not a whole number"),
        (["07700 900123"], {"id_kind": "phone"}, "set region"),
        (["12"], {"id_kind": "phone", "region": "GB", "skip_bad_ids": True}, "check id_kind"),
        (["a@x", "A@x"], {"id_kind": "email"}, "duplicate ID 'A@x'.*one with 'a@x'.*set latest"),
        (["1"], {"id_kind": "mail"}, "should be 'phone', 'email', 'digits' or 'text'"),
        (["1"], {"id_kind": "phone", "region": "UK"}, "such as GB"),
        (["1"], {"id_kind": {"idd": "text"}}, "'idd', which is not under id"),
        (["1"], {"skip_bad_ids": True}, "needs an id_kind"),
        (["1"], {"latest": "month"}, "no column 'month'"),
        (["7.0", "9100000000001002.0"], {}, "'9100000000001002.0' has lost digits"),
        (["9100000000001002,0"], {"id_kind": "digits"}, "has lost digits"),
    ],
)
def test_a_fault_is_named(cells, settings, message):
    with pytest.raises(InputError, match=message):
        read(cells, **settings)


def test_long_ids_that_no_float_has_rounded_are_kept():
    assert list(read(["9007199254740991.0"]).ids) == ["9007199254740991"]
    assert list(read([Decimal("9100000000000001.0")]).ids) == ["9100000000000001"]


@pytest.mark.parametrize(
    ("kind", "good"),
    [("email", "a@x"), ("digits", "7"), ("text", "a"), ("phone", "+447700900123")],
)
def test_bad_ids_are_skipped_with_a_note(kind, good):
    table = read({"id": ["", good, None], "x": [1, 2, 3]}, id_kind=kind, skip_bad_ids=True)
    assert (list(table.ids), table.columns[0].texts()) == ([good], ["2"])
    assert "left out the rows with such IDs, 2 of 3" in table.notes[0]


@pytest.mark.parametrize(
    "regions",
    [
        ["GB", "US", "CA", "IT", "AR", "BR", "RU", "IN", None],
        pytest.param(sorted(phonenumbers.SUPPORTED_REGIONS), marks=pytest.mark.wide),
    ],
)
def test_the_quick_way_with_phone_numbers_agrees_with_the_library(regions):
    rng = random.Random(0)
    for region in regions:
        texts = []
        for kind in phonenumbers.supported_types_for_region(region or "DE"):
            example = phonenumbers.example_number_for_type(region or "DE", kind)
            national = phonenumbers.national_significant_number(example)
            code = example.country_code
            texts += [phonenumbers.format_number(example, form) for form in range(4)]
            for start in ("", "0", "00", "1", "8", "9", "015", code, f"+{code} ", f"+{code} (0)"):
                noise = "".join(rng.choices("0123456789", k=len(national)))
                for rest in (national, national[1:], national[3:], f"{national}1", noise):
                    texts.append(f"{start}{rest}")
        found = international(strings(texts), region).to_pylist()
        assert found == [parse_phone(text, region) or None for text in texts], region


def by_rows(rows, **settings):
    cells = dict(zip(("id", "month", "x"), zip(*rows, strict=True), strict=True))
    return read(cells, **{"latest": "month"} | settings)


@pytest.mark.parametrize(
    ("early", "late", "settings"),
    [
        ("9", "10", {}),
        ("2023-12", "2024-01", {"ignore": "month"}),
        ("31/12/2023", "13/01/2024", {"categorical": "month"}),
        ("Dec 2023", "Apr 2024", {}),
        ("spring", "autumn", {"ordinal": {"month": ["spring", "autumn"]}}),
    ],
)
def test_latest_keeps_the_last_row_in_any_order(early, late, settings):
    rows = [("a@x", early, 1), ("A@x", late, 2), ("a@x", late, 2), ("a@x", "", 3)]
    for shuffled in permutations(rows):
        table = by_rows([*shuffled, ("b@x", "", 4)], id_kind="email", **settings)
        assert (id_columns(table)["id"], table.columns[-1].texts()) == (["A@x", "b@x"], ["2", "4"])
        assert "left out 3 of 5 rows, among them 1 without a 'month'" in table.notes[0]


@pytest.mark.parametrize("month", ["3", ""])
def test_last_rows_that_differ_are_refused_until_a_column_breaks_the_tie(month):
    rows = [("a", month, 2), ("a", month, 1), ("b", "1", 5)]
    with pytest.raises(InputError, match=r"ID 'a' has two last rows.*differ in 'x'"):
        by_rows(rows)
    assert by_rows(rows, latest=["month", "x"]).columns[-1].texts() == ["2", "5"]


def test_latest_needs_an_order_but_a_later_file_without_repeats_needs_no_column():
    with pytest.raises(InputError, match="list its values under ordinal"):
        by_rows([("a", "spring", 1), ("a", "autumn", 2)])
    assert list(read(["a", "b"], saved={}, latest="month").ids) == ["a", "b"]


def orders(*names):
    keys = [Key(f"owner{at}", key, [""] * len(key)) for at, key in enumerate(names)]
    return paired_orders(keys, 0)[1:]


def test_columns_are_paired_by_name_and_the_rest_by_position():
    assert orders("abc", "cab", "xyz", "xya") == [[1, 2, 0], [0, 1, 2], [2, 0, 1]]
    with pytest.raises(InputError, match="owner1 and owner2 list the same columns"):
        orders("ab", "xy", "yx")


def test_numbered_columns_are_paired_by_position():
    one = read({"1": ["a"], "2": ["b"]}, id=["1", "2"])
    other = read({"1": ["b"], "2": ["a"]}, id=["2", "1"])
    assert [list(ids) for ids in paired_ids([one, other], 0)] == [["a\x1fb"]] * 2


NUMBERS = random.Random(0).sample(range(400_000), 600)


def notes(form, other_form):
    """Each owner has 400 people, of whom 200 are the other's too."""
    ids = {"a": [*map(form, NUMBERS[:400])], "b": [*map(other_form, NUMBERS[200:])]}
    styles = {name: IdStyle.of(read(texts)) for name, texts in ids.items()}
    return match_notes(styles, "a", {"b": len({*ids["a"]} & {*ids["b"]})}, are_few=False)


@pytest.mark.parametrize(
    ("form", "other_form", "kind"),
    [
        ("{:06}", "{}", "digits"),
        ("12-{:06}", "12{:06}", "digits"),
        ("p{}@x.org", "P{}@x.org", "email"),
        ("07700{:06}", "+44 7700 {:06}", "phone"),
        ("AB{}", "ab{}", "text"),
    ],
)
def test_a_likely_cause_is_named_and_tidy_files_raise_no_alarm(form, other_form, kind):
    for pair in permutations((form.format, other_form.format)):
        assert f'id_kind = "{kind}"' in notes(*pair)[0]
    assert not notes(form.format, form.format)
    assert kind == "email" or not notes(other_form.format, other_form.format)


def test_alone_an_owner_suspects_its_zeros_only_if_they_fit_the_count():
    style = IdStyle.of(read([f"{number:03}" for number in range(400)]))
    assert [habit.trait for habit in style.suspects(300, 400)] == ["zeros"]
    assert not style.suspects(400, 400) and not style.suspects(240, 400)


@pytest.mark.parametrize(
    ("spelling", "offers_phone"), [("07700 9{:05}", True), ("077009{:05}", True), ("{:011}", False)]
)
def test_digits_that_may_be_national_phone_numbers_are_offered_that_kind(spelling, offers_phone):
    spellings = {"a": spelling, "b": "4477009{:05}"}
    styles = {
        name: IdStyle.of(read([form.format(number) for number in range(50)]))
        for name, form in spellings.items()
    }
    (note,) = match_notes(styles, "a", {"b": 0}, are_few=True)
    assert ('id_kind = "phone" and a region' in note) == offers_phone
    assert "no leading zeros" not in styles["a"].pattern
