"""Storing, naming and drawing."""

import stat
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from support import tool
from support.tables import FULL, fit, joint, random_table, table_of
from vertree.core.errors import InputError
from vertree.core.model.pooled_prediction import leaves_of
from vertree.core.model.storage import load_model
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_dot, as_svg
from vertree.core.render.summary import summary
from vertree.core.render.text import as_rules, as_text
from vertree.core.system.folders import new_folder

HOSTILE = '<script>"\\N[red]\x1b[2J&\n'


def test_a_saved_model_loads_whole_and_is_private(tmp_path):
    model = joint(random_table(1, rows=100, columns=4), test_fraction=0.3).model
    model.save(tmp_path / "run")
    assert summary(load_model(tmp_path / "run")) == summary(model)
    assert {stat.S_IMODE(it.stat().st_mode) for it in tmp_path.rglob("*")} == {0o600, 0o700}


@pytest.mark.parametrize(
    ("protocol", "needed"), [("shuffle", ["owner2"]), ("mpc", ["owner2", "coordinator"])]
)
def test_each_part_holds_only_its_own_names(tmp_path, protocol, needed):
    table = table_of(
        list("pqqq") * 9, first=["red", "red", "blue", "blue"] * 9, second=["up", "down"] * 18
    )
    joint(table, protocol=protocol).model.save(tmp_path)
    words = ('"first"', '"red"', '"p"', '"second"', '"up"')
    held = {
        it.parent.name: [word for word in words if word in it.read_text()]
        for it in tmp_path.glob("*/model.json")
    }
    assert held == {"coordinator": [], "owner1": list(words[:3]), "owner2": list(words[3:])}
    model = load_model(*(tmp_path / party for party in needed))
    assert "second = up" in as_text(name_tree(model))


def test_parts_of_different_jobs_refuse_to_combine(tmp_path):
    for run in "ab":
        joint(random_table(1)).model.save(tmp_path / run)
    with pytest.raises(InputError, match="different jobs"):
        load_model(tmp_path / "a" / "owner1", tmp_path / "b" / "owner2")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:50], "damaged"),
        (lambda text: text.replace('"format":3', '"format":4'), "format 4.*upgrade"),
        (lambda text: text.replace('"shape":[', '"shape":[0,'), "damaged"),
    ],
)
def test_a_damaged_part_is_named(tmp_path, damage, message):
    fit(random_table(1)).save(tmp_path)
    path = tmp_path / "coordinator" / "model.json"
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


def test_a_failed_job_leaves_earlier_output_alone(tmp_path):
    (tmp_path / "result.json").write_text("old")
    with pytest.raises(KeyError), new_folder(tmp_path, True, "result.json") as draft:
        (draft / "result.json").write_text("new")
        raise KeyError
    assert [it.read_text() for it in tmp_path.iterdir()] == ["old"]


def test_unseen_and_missing_values_take_the_largest_branch():
    model = fit(table_of(list("aabbb"), x=list("ppqqq")), **FULL)
    later = table_of(list("aaa"), x=["p", "new", None])
    assert leaves_of(model, later).tolist() == [0, 1, 1]
    model = fit(table_of(list("aaabb"), x=[1, 2, 3, 4, 5]), **FULL)
    assert leaves_of(model, table_of(list("aa"), x=[np.nan, 9])).tolist() == [0, 1]


def test_a_long_set_of_categories_is_whole_only_in_rules():
    root = name_tree(
        fit(table_of(list("ab") * 500, x=[f"v{at % 200}" for at in range(1000)]), **FULL)
    )
    assert len(as_text(root)) < 500 and "v100," in as_rules(root)


def hostile_tree():
    values = [HOSTILE, "b"] * 5
    return name_tree(fit(table_of(values, **{HOSTILE: values})))


def test_users_text_stays_text():
    root = hostile_tree()
    assert "\x1b" not in as_text(root) + as_rules(root)
    assert len(as_rules(root).splitlines()) == 2
    svg = ElementTree.fromstring(as_svg(root))
    assert {it.tag.rpartition("}")[2] for it in svg.iter()} == {
        "svg",
        "title",
        "rect",
        "text",
        "path",
    }
    assert any(it.text.startswith('<script>"\\N[red]') for it in svg.iter() if it.text)


def test_graphviz_shows_users_text_as_it_is():
    done = subprocess.run(
        [tool("dot"), "-Tsvg"],
        input=as_dot(hostile_tree()).encode(),
        capture_output=True,
        check=True,
    )
    assert r'<script>"\N[red]\x1b[2J&\n' in ElementTree.fromstring(done.stdout).itertext()
