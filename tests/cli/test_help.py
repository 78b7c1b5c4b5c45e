"""A command's help lists the flags that it takes, and no others."""

import re

import pytest

from support import one_line_error, vertree

BOOSTING = "--trees --learning-rate --l2 --early-stopping"
IDLE = {
    "demo": "--task --target-bins --protocol",
    "split": "--accept-drift --max-depth",
    "fit": "--key-bits",
    "audit": "--positive",
    "hide": f"--weight --hold-out --positive --accept-drift --max-bins --target-bins {BOOSTING}",
    "unrealize": f"--weight --hold-out --target-bins {BOOSTING}",
    "predict": "--label --weight --hold-out --ignore --max-depth",
    "evaluate": "--probabilities --explain --weight --hold-out",
    "serve": "--probabilities --explain --json",
    "coordinator train": "--probabilities --explain --threshold --job",
}
WHOLE = {
    "coordinator": "",
    "coordinator predict": (
        "--dataset --model --probabilities --explain --threshold --without --json"
    ),
    "coordinator evaluate": "--dataset --model --job --by --segments --without --json",
    "coordinator serve": "--dataset --model --threshold --without --check",
    "coordinator jobs": "--model --json",
    "coordinator use": "--job --model --json",
    "reproduce hiding": "--data --json",
    "reproduce unrealization": "--data --bins --out --json",
}
VALUES = {
    "--id": "id",
    "--id-kind": "digits",
    "--region": "GB",
    "--latest": "b",
    "--label": "y",
    "--positive": "yes",
    "--weight": "b",
    "--exposure": "years",
    "--group": "false",
    "--hold-out": "b>2",
    "--ignore": "note",
    "--categorical": "a",
    "--encoding": "cp1252",
    "--missing": "?",
    "--rename": "c:p=r",
    "--order": "y=no,yes",
    "--ordinal": "c=r,q",
    "--keep-case": "c",
    "--fold-case": "y",
    "--decimal": "point",
    "--dates": "day_first",
    "--century": "1930",
    "--zones": "IST=+05:30",
    "--accept-drift": "a",
    "--learner": "cart",
    "--task": "classification",
    "--criterion": "entropy",
    "--max-depth": "2",
    "--min-leaf": "2",
    "--max-bins": "3",
    "--class-weight": "balanced",
    "--prune": "cost_complexity",
    "--alpha": "0.01",
    "--owners": "2",
    "--imbalance": "1",
    "--seed": "1",
    "--algorithm": "mua",
    "--out": "out",
}
NEED_OTHER_INPUT = {"--sheet", "--query", "--columns", "--set", "--rule", "--keep", "--max-cells"}
NEED_OTHER_INPUT |= {"--correlation"}  # It excludes --imbalance.
SWITCHES = {"--overwrite", "--json", "--list", "--tables", "--header", "--binary", "--skip-bad-ids"}


def listed(command):
    text = vertree(*command.split(), "--help").stdout
    return re.findall(r"^  (--[a-z0-9-]+)", text.partition("Options:")[2], re.M)


@pytest.mark.parametrize("command", IDLE)
def test_flags_without_effect_are_not_listed(command):
    flags = listed(command)
    assert flags and not set(flags) & set(IDLE[command].split())


@pytest.mark.parametrize("command", WHOLE)
def test_an_action_lists_only_its_own_flags(command):
    assert listed(command) == WHOLE[command].split()


def test_another_actions_flag_is_refused():
    assert "--max-depth" in one_line_error("coordinator", "predict", "c.toml", "--max-depth", 2)


@pytest.mark.parametrize("command", ["split", "hide", "unrealize"])
def test_the_listed_flags_are_taken(tmp_path, command):
    rows = (
        f"{at},{at % 2},{1 + at % 3},{'pq'[at % 5 > 2]},x,{'yes' if at % 2 else 'no'},1\n"
        for at in range(30)
    )
    (tmp_path / "t.csv").write_text("id,a,b,c,note,y,years\n" + "".join(rows))
    words = []
    for flag in set(listed(command)) - NEED_OTHER_INPUT:
        words += [flag] if flag in SWITCHES else [flag, VALUES[flag]]
    assert vertree(command, "t.csv", *words, cwd=tmp_path).stdout.startswith("{")
