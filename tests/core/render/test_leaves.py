"""Leaves show their rate and are shaded by it, and a picture cuts no text."""

import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
from rich.cells import cell_len

from support import vertree
from support.tables import FULL, fit, joint, table_of
from vertree.core.errors import InputError
from vertree.core.model.storage import load_model
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_dot, as_svg
from vertree.core.render.text import as_text, percentage

LABELS = ["0"] * 49 + ["1"] + ["0"] * 26 + ["1"] * 24
"""Both leaves predict 0, and 2% of the first and 48% of the second are 1."""
X = [1] * 50 + [2] * 50
TABLE = table_of(LABELS, x=X, same=[0] * 100)


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def fill_behind(svg, text):
    parts = list(ElementTree.fromstring(svg))
    # The first three parts are the title, the background and the key's heading.
    (place,) = (
        place for place, part in enumerate(parts) if text in (part.text or "") and place > 2
    )
    return next(part.get("fill") for part in parts[place::-1] if part.tag.endswith("rect"))


def luminance(colour):
    parts = [part / 255 for part in bytes.fromhex(colour[1:])]
    red, green, blue = (((part + 0.055) / 1.055) ** 2.4 for part in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("form", [as_text, as_svg, as_dot])
def test_leaves_of_one_class_show_their_rates(form):
    drawn = form(name_tree(fit(TABLE)))
    assert re.findall(r"(?:weighted )?P\(1\) = [\d.]+%", drawn) == ["P(1) = 2%", "P(1) = 48%"]


def test_a_sealed_tree_takes_the_coordinators_part_and_the_label_owners(tmp_path):
    joint(TABLE, protocol="mpc").model.save(tmp_path)
    with pytest.raises(InputError, match="The model is sealed"):
        name_tree(load_model(tmp_path / "owner1"))
    assert "P(2nd unnamed) = 48%" in as_text(name_tree(load_model(tmp_path / "coordinator")))
    root = name_tree(load_model(tmp_path / "owner1", tmp_path / "coordinator"))
    assert re.findall(r"P\(.*", as_text(root)) == ["P(1) = 2%", "P(1) = 48%"]


def test_the_label_owners_part_is_enough_under_shuffle(tmp_path):
    joint(TABLE, protocol="shuffle").model.save(tmp_path)
    root = name_tree(load_model(tmp_path / "owner1"))
    assert re.findall("→ (.*)", as_text(root)) == ["0, P(1) = 2%", "0, P(1) = 48%"]
    assert fill_behind(as_svg(root), "= 2%") != fill_behind(as_svg(root), "= 48%")
    assert "P(2nd unnamed) = 48%" in as_text(name_tree(load_model(tmp_path / "coordinator")))


@pytest.mark.wide
def test_the_rate_is_of_the_class_named_positive_and_rules_can_be_hidden(tmp_path):
    words = ({"0": "survived", "1": "died"}[label] for label in LABELS)
    rows = (f"{x},{word}\n" for x, word in zip(X, words, strict=True))
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(rows))
    table = tmp_path / "t.csv", "--label", "y"
    vertree("fit", *table, "--positive", "Died", "--out", tmp_path / "m")
    assert re.findall(r"P\(.*", vertree("show", tmp_path / "m").stdout) == [
        "P(died) = 2%",
        "P(died) = 48%",
    ]
    rule = vertree("show", tmp_path / "m", "--format", "rules").stdout.splitlines()[1]
    vertree("hide", *table, "--rule", rule, "--max-cells", 100, "--out", tmp_path / "hidden.csv")


def test_with_more_classes_it_is_the_predicted_classes_probability():
    root = name_tree(fit(table_of(list("aaaabcccbb"), x=[1] * 5 + [2] * 5)))
    assert re.findall("→ (.*)", as_text(root)) == [
        "a (5 rows, 1 wrong), P = 80%",
        "c (5 rows, 2 wrong), P = 60%",
    ]


@pytest.mark.parametrize("form", [as_text, as_svg, as_dot])
def test_a_weighted_rate_says_so(form):
    # Balanced, a 1 weighs 3: so 3 of 52, and 72 of 98.
    drawn = form(name_tree(fit(TABLE, class_weight="balanced")))
    assert "weighted P(1) = 5.77%" in drawn and "weighted P(1) = 73.5%" in drawn


def test_only_a_pure_leaf_reads_all_or_nothing():
    fractions = (0, 1e-9, 0.00123, 0.9996, 1 - 1e-9, 1)
    assert [*map(percentage, fractions)] == ["0%", "0.001%", "0.123%", "99.96%", "99.999%", "100%"]


def test_a_higher_rate_is_darker_in_both_pictures_and_the_key_spans_them():
    root = name_tree(fit(TABLE))
    svg = as_svg(root)
    dot = as_dot(root)
    light = fill_behind(svg, "= 2%")
    dark = fill_behind(svg, "= 48%")
    assert luminance(light) > 0.9 and (luminance(dark) + 0.05) / 0.05 > 7 and luminance(dark) < 0.4
    assert [text.text for text in elements(svg, "text")[:3]] == ["Leaves: P(1)", "0%", "48%"]
    assert re.findall(r'= \d+%".*fillcolor="(#\w+)"', dot) == [light, dark]
    assert f'high [label="48%", style=filled, fillcolor="{dark}"]' in dot


def test_a_regressions_leaves_are_shaded_by_value():
    values = [10.5] * 5 + [20.5] * 5 + [90.5] * 5
    svg = as_svg(name_tree(fit(table_of(values, x=values))))
    low, middle, high = (luminance(fill_behind(svg, f"{mean} (")) for mean in (10.5, 20.5, 90.5))
    assert low > middle > high


def test_a_boosted_trees_leaves_are_grey_below_zero_and_orange_above():
    dot = as_dot(name_tree(fit(TABLE, learner="boost", trees=1)))
    fills = dict(re.findall(r'n\d+ \[label="([+-]).*fillcolor="#(\w+)"', dot))
    (red, _, blue), (other_red, _, other_blue) = (bytes.fromhex(fills[sign]) for sign in "-+")
    assert red < blue and other_red > other_blue


def test_long_names_and_sets_are_whole_and_nothing_overlaps():
    name = "balance_" * 12
    other = "客户登记的常住地址" * 6
    labels = [f"group {row % 10} " + "with complications " * 3 + "伴有并发症" for row in range(600)]
    columns = {
        name: [f"district {row % 150} 区" for row in range(600)],
        other: [row % 2 for row in range(600)],
    }
    root = name_tree(fit(table_of(labels, **columns), **FULL))
    svg = as_svg(root)
    texts = elements(svg, "text")
    written = "".join(text.text for text in texts).replace(" ", "")
    for node in root.depth_first():
        assert node.test.replace(" ", "") in written
        assert (node.column or node.prediction).replace(" ", "") in written
    assert max(len(node.test) for node in root.depth_first()) > 1000
    assert max(cell_len(text.text) for text in texts) < 100
    _, _, width, height = map(int, ElementTree.fromstring(svg).get("viewBox").split())
    places = [(int(text.get("x")), int(text.get("y")), 7.2 * cell_len(text.text)) for text in texts]
    assert all(x + across < width and 12 < y < height for x, y, across in places)
    for (x, y, across), (other_x, other_y, other_across) in combinations(places, 2):
        assert abs(y - other_y) >= 12 or x + across <= other_x or other_x + other_across <= x
