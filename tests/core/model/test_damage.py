"""Whatever is done to a stored part or a settings file, the outcome is a result or one message."""

import json
import warnings

import numpy as np
import pytest

from support import one_line_error
from support.tables import files_of, fit, joint, table_of
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.model.storage import load_model
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_svg
from vertree.core.render.summary import summary
from vertree.scenarios.predict import evaluate, predict

REPLACEMENTS = [None, -1, 0, 7, 10**30, 1e308, "", "x", [], [[]], {}, True]


def damaged(value):
    """Copies with one place changed. Only the ends of a list are tried."""
    yield from REPLACEMENTS
    if isinstance(value, list) and value:
        yield from (value[:-1], value + value[-1:])
        for place in {0, len(value) - 1}:
            yield from ([*value[:place], new, *value[place + 1 :]] for new in damaged(value[place]))
    elif isinstance(value, dict):
        for key in list(value)[:1] if "0" in value else value.keys() - {"reading", "settings"}:
            yield {other: inner for other, inner in value.items() if other != key}
            yield from (value | {key: new} for new in damaged(value[key]))


@pytest.mark.parametrize("party", ["coordinator", "pooled"])
@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.quick("True-coordinator")
def test_a_hand_edited_part_gives_a_result_or_one_message(tmp_path, party, regression):
    rows = np.arange(60)
    label = (
        rows % 4 + (rows > 30) / 2
        if regression
        else [f"k{row % 4 + (row > 30) > 1}" for row in rows]
    )
    table = table_of(label, size=rows, kind=[f"v{row % 4}" for row in rows])
    fit(table, max_depth=2, test_fraction=0.2, prune="cost_complexity", alpha=0).save(tmp_path)
    path, files, refused = tmp_path / party / "model.json", files_of(table, {"pooled": [0, 1]}), 0
    for values in damaged(json.loads(path.read_text())):
        path.write_text(json.dumps(values))
        try:
            with warnings.catch_warnings(action="ignore"):
                model = load_model(tmp_path)
                json.dumps(summary(model))
                as_svg(name_tree(model))
                if model.pooled:
                    predict(model, files, Question()).predictions.csv()
                    evaluate(model, files, Question())
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("party", ["coordinator", "owner2"])
@pytest.mark.wide
def test_so_do_the_parts_from_which_a_partners_tests_follow(tmp_path, party):
    rows = np.arange(60)
    label, kinds = rows % 4 + (rows > 30) > 1, [f"v{row % 4}" for row in rows]
    table = table_of(label, size=rows, kind=kinds)
    joint(table, {"owner1": [], "owner2": [0, 1]}, protocol="mpc", max_depth=2).model.save(tmp_path)
    path, refused = tmp_path / party / "model.json", 0
    for values in damaged(json.loads(path.read_text())):
        path.write_text(json.dumps(values))
        try:
            model = load_model(tmp_path)
            json.dumps(summary(model))
            as_svg(name_tree(model))
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    "text", ["[" * 10**5, '{"format": ' + "9" * 5000 + "}", '{"format": [1]}'], ids=len
)
def test_monstrous_json_gives_one_line(tmp_path, text):
    (tmp_path / "model.json").write_text(text)
    assert "damaged" in one_line_error("show", tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a" + ".a" * 30_000 + " = 1", "nests more than 32"),
        ("[a" + ' . "b c"' * 30_000 + "]", "nests more than 32"),
        ("a = " + "[" * 10**5, "nests more than 32"),
        ("a = " + "{a = " * 100 + "1" + "}" * 100, "nests more than 32"),
        ("seed = " + "9" * 5000, "64 bits"),
        ("seed = 0x" + "f" * 5000, "64 bits"),
        ("#" * 2**21, "too long"),
        ("x" * 10**5 + " = 1", "unknown key"),
    ],
    ids=lambda value: value[:12],
)
def test_monstrous_toml_gives_one_line(tmp_path, text, cause):
    (tmp_path / "scenario.toml").write_text(text)
    line = one_line_error("run", tmp_path / "scenario.toml")
    assert cause in line and len(line) < 400
