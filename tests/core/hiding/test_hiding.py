import gzip
import io
import re
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.tree import DecisionTreeClassifier

from support import need, one_line_error, shared, tool, vertree, vertree_json
from support.tables import FULL, groups, numbers
from vertree.core.hiding import search
from vertree.core.hiding.rules import Goal, Rule, Verdict
from vertree.core.hiding.trees import RecipientTree
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TreeSettings
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.rewrite import rewritten
from vertree.core.tables.write import table_csv
from vertree.scenarios.studies.papers import SPECT_RULE, SPECT_SETTINGS

ARFF_HEAD = "@relation r\n@attribute a {'x, y',z}\n@attribute b real\n@data\n"
WEKA = Path("/usr/share/java/weka.jar")
SPECT_FLAGS = [
    "--label",
    "class",
    "--learner",
    "c45",
    "--binary",
    "--min-leaf",
    "1",
    "--max-depth",
    "0",
]


def noisy(rows=300):
    rng = np.random.default_rng(1)
    values = rng.integers(0, 20, (rows, 4))
    return numbers(values, values[:, 0] + values[:, 1] + rng.normal(0, 4, rows) > 19)


def twigs(tree):
    return [
        Rule.at(way, tree)
        for way, node in tree.nodes.items()
        if way and not any(child.children for child in node.parent.children)
    ]


@pytest.fixture(scope="module")
def spect(tmp_path_factory):
    out = tmp_path_factory.mktemp("spect") / "shared.arff"
    source = shared("spect-original.arff")
    return (
        source,
        out,
        vertree_json("hide", source, *SPECT_FLAGS, "--rule", SPECT_RULE, "--out", out),
    )


def test_the_papers_rule_is_hidden_as_in_the_paper(spect):
    source, out, report = spect
    changed = sum(a != b for a, b in zip(source.read_bytes(), out.read_bytes(), strict=True))
    assert changed == len(report["cells"]) <= 4
    assert report["local"] and report["parents_are_leaves"]
    after = report["metrics"]["after"]
    assert [
        (metrics["correct"], round(metrics["kappa"], 3), round(metrics["mae"], 4))
        for metrics in after.values()
    ] == [
        (181, 0.795, 0.0406),
        (181, 0.795, 0.0379),
    ]


@pytest.mark.parametrize(
    ("learner", "mae"), [("J48 -U -B -M 1", "0.0406"), ("SimpleCart -U -M 1", "0.0379")]
)
def test_weka_agrees(spect, learner, mae):
    need(WEKA.exists(), "Weka is not installed")
    command = [
        tool("java"),
        "-cp",
        WEKA,
        *f"weka.classifiers.trees.{learner} -no-cv -t".split(),
        spect[1],
    ]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.search(
        r"Correctly Classified Instances +(\d+).*Kappa statistic +(\S+).*?error +(\S+)", text, re.S
    )
    assert found.groups() == ("181", "0.795", mae)


def test_dropping_the_attributes_name_is_not_enough():
    tree = RecipientTree.on(
        read_table(shared("spect-original.arff"), ReadSettings(label="class")), SPECT_SETTINGS
    )
    goal = Goal(tree, SPECT_SETTINGS, [Rule.named(SPECT_RULE, tree)])
    leak = Verdict(goal, {(26, "attr15"): 184}).leak
    assert leak.way[-1][0] == "attr16"


@pytest.mark.wide
def test_scikit_learn_finds_no_leaf_like_two_hidden_rules():
    settings = TreeSettings(**FULL)
    tree = RecipientTree.on(noisy(), settings)
    rules = [rule for rule in twigs(tree) if rule.rows.sum() == 1][:4:3]
    verdict = search.hide(tree, settings, rules, {"x3"}, 60)
    assert len(rules) == 2 and verdict.kept >= 0.9
    assert all(column != "x3" for _, column in verdict.edits)
    table = verdict.tree.table
    values = np.column_stack([column.values for column in table.columns])
    leaves = groups(
        DecisionTreeClassifier(random_state=0).fit(values, table.label.values).apply(values)
    )
    assert not leaves & {frozenset(np.flatnonzero(rule.rows).tolist()) for rule in rules}


@pytest.mark.wide
def test_a_rule_that_fills_its_parent_is_hidden_by_moving_rows():
    settings = TreeSettings(**FULL)
    tree = RecipientTree.on(noisy(), settings)
    rule = next(rule for rule in twigs(tree) if not rule.can_stay_in_parent)
    verdict = search.hide(tree, settings, [rule], (), 60)
    assert not verdict.is_local and verdict.kept >= 0.9
    hidden = set(np.flatnonzero(rule.rows).tolist())
    for rows in map(set, verdict.tree.rows.values()):
        assert len(rows & hidden) <= 0.8 * len(rows | hidden)


def test_what_cannot_be_hidden_writes_nothing(tmp_path):
    (tmp_path / "t.csv").write_text(table_csv(noisy()))
    table = (tmp_path / "t.csv", "--label", "y", "--id", "id", "--max-depth", 2)
    rule = vertree("hide", *table, "--list").stdout.splitlines()[0]
    hide = ("hide", *table, "--out", tmp_path / "out.csv", "--rule")
    failed = vertree(*hide, rule, "--keep", "x0", "--keep", "x1", status=1)
    assert "marked --keep" in failed.stderr
    assert "the nearest are 'x" in one_line_error(*hide, "x0 <= 99")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_scenario_gets_each_owners_edited_file(tmp_path):
    (tmp_path / "t.csv").write_text(table_csv(noisy()))
    vertree(
        "split", "t.csv", "--label", "y", "--id", "id", "--owners", 2, "--out", "s", cwd=tmp_path
    )
    tree = RecipientTree.on(noisy(), TreeSettings(**FULL))
    flags = ("--max-depth", 0, "--min-leaf", 1)
    rule = next(rule.text for rule in twigs(tree) if rule.rows.sum() == 1)
    report = vertree_json(
        "hide", "s/scenario.toml", *flags, "--rule", rule, "--out", "o", cwd=tmp_path
    )
    before, after = (
        re.split(
            "[,\n]", "".join((tmp_path / folder / f"owner{n}.csv").read_text() for n in (1, 2))
        )
        for folder in "so"
    )
    assert sum(a != b for a, b in zip(before, after, strict=True)) == len(report["cells"]) > 0
    assert rule not in vertree("hide", "o/scenario.toml", *flags, "--list", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("name", "pack", "before", "after"),
    [
        (
            "t.csv",
            lambda text: text.encode("utf-16"),
            'Title\r\na;b\r\n"x;\n""";1,50\r\n\r\né; 2\r\n',
            'Title\r\na;b\r\n"x;\n"""; 2\r\n\r\n"x;\n"""; 2\r\n',
        ),
        ("t.csv", lambda text: text.encode("cp1252"), "a,b\né,1\n,2", "a,b\né,2\né,2"),
        (
            "t.arff",
            str.encode,
            ARFF_HEAD + "'x, y', 1\n% c\nz,2\n",
            ARFF_HEAD + "'x, y', 2\n% c\n'x, y',2\n",
        ),
    ],
)
def test_rewriting_text_changes_no_other_byte(tmp_path, name, pack, before, after):
    edits = {(0, "b"): 1, (1, "a"): 0}
    reading = ReadSettings(encoding="cp1252")  # A byte order mark outranks it.
    (tmp_path / name).write_bytes(pack(before))
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(pack(before)))
    assert rewritten(tmp_path / name, reading, edits) == pack(after)
    assert gzip.decompress(rewritten(tmp_path / f"{name}.gz", reading, edits)) == pack(after)


def test_rewriting_keeps_the_types_of_excel_and_parquet(tmp_path):
    book = openpyxl.Workbook()
    edits = {(0, "b"): 1, (1, "b"): 0}
    for row in (["a", "b"], ["x", 1], ["y", 2.5]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    edited = openpyxl.load_workbook(
        io.BytesIO(rewritten(tmp_path / "t.xlsx", ReadSettings(), edits))
    )
    assert list(edited.active.values) == [("a", "b"), ("x", 2.5), ("y", 1)]
    pq.write_table(
        pa.table({"a": ["x", "y"], "b": pa.array([1, 2], pa.int8())}), tmp_path / "t.parquet"
    )
    edited = pq.read_table(io.BytesIO(rewritten(tmp_path / "t.parquet", ReadSettings(), edits)))
    assert edited == pa.table({"a": ["x", "y"], "b": pa.array([2, 1], pa.int8())})
