"""`coordinator check`: its lines make the job pass, and it shows nothing of a partner's rows."""

import json
import tomllib

import pandas as pd
import pytest

from support import one_line_error, vertree
from support.sites import Sites
from vertree.coordinator.checking import check_training, check_use
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.errors import RefusalError
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.serve import Service
from vertree.core.system.progress import quiet

THREE = {"bank": range(2), "shop": range(2, 4), "telco": range(4, 6)}


def set_policy(sites, name, lines):
    """Write an owner's config, with these lines of text as its policy."""
    sites.configs[name].pop("policy", None)
    sites.write(name)
    with sites.path(name).open("a") as config:
        config.write("\n".join(["", "[policy]", *lines]))


def lines_of(objections):
    return {name: sorted({o.line for o in found} - {""}) for name, found in objections.items()}


@pytest.mark.wide
def test_the_printed_lines_make_a_tuned_job_pass(tmp_path):
    sites = Sites(tmp_path, hands=THREE)
    data = tmp_path / "bank" / "data.csv"
    added = {"grade": [f"c{row % 11}" for row in range(300)], "w": 2, "home": list(range(100)) * 3}
    pd.read_csv(data, dtype=str).assign(**added).to_csv(data, index=False)
    sites.configs["bank"]["datasets"]["training"] |= {
        "label": "grade",
        "weight": "w",
        "group": "home",
    }
    for name in THREE:
        set_policy(sites, name, [])
    flags = "--max-depth=1", "--min-leaf=2", "--seed=3", "--join=left", "--test-fraction=0.3"
    with sites.serving():
        sites.coordinator()
        config = sites.path("notary")
        refusal = one_line_error("coordinator", "train", config, *flags)
        assert "that needs min_leaf = 2" in refusal and "vertree coordinator check" in refusal
        blocks = vertree("coordinator", "check", config, *flags, status=2).stdout.split("\n\n")
        assert not list(tmp_path.glob("*/state/jobs/*"))
        for name, block in zip(THREE, blocks, strict=True):
            set_policy(sites, name, [block])
        assert tomllib.loads(blocks[2]) == {
            "min_leaf": 2,
            "seeds": [0, 3],
            "test_fractions": [0, 0.25, 0.3],
            "evaluators": ["shop"],
            "max_classes": 11,
            "allow": {"join": ["left"], "weight": [True], "group": [True]},
        }
        assert "weight" not in blocks[0] and "evaluators" not in blocks[1]
        checked = vertree("coordinator", "check", config, *flags, "--json")
        assert json.loads(checked.stdout) == {"objections": {name: [] for name in THREE}}
        vertree("coordinator", "train", config, *flags)


def test_a_line_keeps_what_the_policy_allows_and_budgets_have_theirs(tmp_path):
    sites = Sites(tmp_path, {"notary": "bank"}, THREE)
    policy = ['groups = [["bank", "telco"]]', "allow.l2 = [2.0]", "table_jobs = 0", "trees = 2"]
    set_policy(sites, "bank", [])
    set_policy(sites, "shop", policy)
    with sites.serving():
        sites.hands = ["bank", "shop"]
        config = sites.coordinator(protocol="plain", tree={"learner": "boost", "trees": 3, "l2": 3})
        assert lines_of(check_training(config))["shop"] == [
            "allow.l2 = [2.0, 3.0]",
            'allow.learner = ["boost"]',
            'coordinating_owners = ["bank"]',
            'groups = [["bank", "telco"], ["bank", "shop"]]',
            'protocols = ["mpc", "plain"]',
            "table_jobs = 1",
            "trees = 3",
        ]


def test_a_check_does_not_depend_on_a_partners_rows(tmp_path):
    with Sites(tmp_path, min_rows=1000).serving() as sites:
        config = sites.coordinator(seed=1)
        objections = check_training(config)
        (tmp_path / "shop" / "data.csv").write_bytes(b"\0 no table")
        assert check_training(config) == objections
    assert lines_of(objections) == {"bank": ["seeds = [0, 1]"], "shop": ["seeds = [0, 1]"]}
    assert not {"offered", "aligned"} & {entry["event"] for entry in sites.log("shop")}


def test_one_owners_fault_hides_nobody_elses_objections(tmp_path):
    with Sites(tmp_path).serving() as sites:
        config = sites.coordinator(seed=1)
        data = tmp_path / "bank" / "data.csv"
        data.write_text(data.read_text().replace("\n7,", "\nsecret,").replace("\n8,", "\nsecret,"))
        objections = check_training(config)
        assert "its own log says why" in objections["bank"][0].reason
        assert "secret" not in str(objections)
        assert lines_of(objections) == {"bank": ["seeds = [0, 1]"], "shop": ["seeds = [0, 1]"]}
        sites.configs["bank"]["datasets"]["other"] = sites.configs["bank"]["datasets"].pop(
            "training"
        )
        sites.write("bank")
        objections = check_training(config)
    assert "no dataset called training" in objections["bank"][0].reason
    assert objections["shop"][0].line == "seeds = [0, 1]"
    assert "unchecked" in objections["shop"][1].reason


def test_the_use_of_a_model_is_checked_too(tmp_path):
    with Sites(tmp_path, approval="each", predicted_rows=299).serving() as sites:
        config = sites.coordinator(tree={"max_depth": 1})
        train_model(config, quiet)
        question = Question(probabilities=True)
        served = lines_of(check_use(config, Service, question))
        assert served["shop"] == ["probabilities = true", "serving = true"]
        objections = check_use(config, Prediction, question)
        assert "vertree approve CONFIG --model main" in str(objections["shop"])
        for name, lines in lines_of(objections).items():
            assert lines == ["predicted_rows = 300", "probabilities = true"]
            set_policy(sites, name, [*lines, 'approval = "automatic"'])
        assert not any(check_use(config, Prediction, question).values())
        use_model(config, Prediction, question)
        with pytest.raises(RefusalError, match="that needs predicted_rows = 600"):
            use_model(config, Prediction, question)
