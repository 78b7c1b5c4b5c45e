import pytest

from support.sites import Sites
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.crypto.identity import Identity
from vertree.core.errors import AbortError, InputError, VertreeError
from vertree.core.model.parts import new_job_id
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import Dataset
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.check import refuse
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.protocol import PROTOCOLS, Protocol
from vertree.core.protocols.terms import Terms
from vertree.core.settings.base import parse
from vertree.core.system.progress import quiet
from vertree.parties.admission import DeployedAdmission
from vertree.parties.deployed import DeployedSite
from vertree.parties.owner import Owner
from vertree.parties.policy import Policy
from vertree.parties.roles import Roles


def train(sites, **settings):
    return train_model(sites.coordinator(**settings), quiet)


@pytest.mark.parametrize(
    ("policy", "job", "message"),
    [
        ({"protocols": ["shuffle"]}, {"protocol": "plain"}, "allows shuffle, not plain"),
        ({}, {"tree": {"max_depth": 0}}, "max_depth up to 6, not unlimited"),
        ({}, {"protocol": "plain", "tree": {"max_bins": 0}}, "max_bins up to 32, not unlimited"),
        ({}, {"tree": {"max_depth": 7}}, "max_depth up to 6, not 7"),
        ({}, {"tree": {"min_leaf": 4}}, "min_leaf from 5, not 4"),
        ({}, {"tree": {"learner": "boost", "trees": 51}}, "trees up to 50, not 51"),
        ({}, {"tree": {"learner": "boost", "l2": 0}}, r"allow.l2 = \[0.0\]"),
        ({}, {"protocol": "plain", "tree": {"learner": "boost"}}, "allow.learner"),
        ({}, {"protocol": "shuffle", "tree": {"learner": "id3"}}, "allow.learner"),
        ({}, {"protocol": "shuffle", "tree": {"criterion": "entropy"}}, "allow.criterion"),
        ({}, {"tree": {"class_weight": "balanced"}}, "allow.class_weight"),
        ({}, {"tree": {"prune": "pessimistic"}}, "allow.prune"),
        ({}, {"join": "left"}, r'allow.join = \["left"\]'),
        ({}, {"tree": {"task": "regression"}}, "its dataset is for classification"),
        ({}, {"seed": 1}, "allows seed 0"),
        ({}, {"folds": 5}, "allows folds 0"),
        ({}, {"test_fraction": 0.2501}, "test_fraction 0.0 or 0.25"),
        (
            {"min_rows": 301},
            {"protocol": "shuffle"},
            "300 IDs are common",
        ),
        ({}, {"dataset": "other"}, "no dataset called other"),
    ],
)
def test_a_job_outside_policy_is_refused_and_the_owner_serves_on(tmp_path, policy, job, message):
    with Sites(tmp_path, **policy).serving() as sites:
        with pytest.raises(InputError, match=f"bank refused the job: .*{message}"):
            train(sites, **job)
        for name in ("bank", "shop"):
            sites.configs[name]["policy"] = {
                "protocols": ["shuffle"],
                "max_depth": 0,
                "max_bins": 0,
                "min_class_rows": 0,
            }
            sites.write(name)
        assert (
            train(sites, protocol="shuffle", tree={"max_depth": 0, "max_bins": 0})
            .part.trees[0]
            .shape.count(0)
            > 10
        )


@pytest.mark.parametrize(
    ("coordinator", "allowed"),
    [
        ("notary", {"plain", "paillier", "shuffle", "mpc"}),
        ("Bank ", {"plain", "paillier"}),
        ("shop", {"plain"}),
    ],
)
def test_a_coordinator_must_be_independent_enough(tmp_path, coordinator, allowed):
    consent = {"coordinating_owners": ["bank", "shop"], "table_jobs": 9}
    with Sites(tmp_path, {"notary": coordinator}, **consent).serving() as sites:
        for protocol in ("mpc", "plain", "paillier", "shuffle"):
            if protocol in allowed:
                assert (
                    train(sites, protocol=protocol, tree={"max_depth": 1}).part.protocol == protocol
                )
            else:
                with pytest.raises(
                    InputError, match="third party coordinate, or use paillier and let bank"
                ):
                    train(sites, protocol=protocol)
        if coordinator == "shop":
            with pytest.raises(InputError, match="held-out rows' labels"):
                train(sites, protocol="plain", test_fraction=0.25)
            with pytest.raises(InputError, match="would see the predictions"):
                use_model(sites.coordinator(), Prediction, Question())


def test_the_count_of_jobs_outlives_a_restart(tmp_path):
    sites = Sites(tmp_path, jobs_per_dataset=1)
    with sites.serving():
        train(sites)
    with sites.serving(), pytest.raises(InputError, match="jobs_per_dataset"):
        train(sites)


def test_a_config_must_name_organisations(tmp_path):
    sites = Sites(tmp_path)
    del sites.configs["bank"]["organisation"]
    sites.write("bank")
    with pytest.raises(InputError, match="organisation: must be set"):
        DeployedSite(sites.path("bank"), print)


def test_a_new_dataset_is_scored_without_a_restart(tmp_path):
    with Sites(tmp_path).serving() as sites:
        train(sites, model="risk", protocol="shuffle")
        for name, rows in (("bank", 6), ("shop", 4)):
            lines = (tmp_path / name / "data.csv").read_text().splitlines()
            (tmp_path / name / "march.csv").write_text("\n".join(lines[:rows]))
            sites.configs[name]["datasets"]["march"] = {"data": "march.csv"}
            sites.write(name)
        config = sites.coordinator(model="risk", dataset="march")
        with pytest.raises(InputError, match="no probabilities"):
            use_model(config, Prediction, Question(probabilities=True))
        use_model(config, Prediction, Question())
    (path,) = tmp_path.glob("*/state/predictions/*")
    assert path.is_relative_to(tmp_path / "bank")
    assert [line.endswith(",") for line in path.read_text().splitlines()[1:]] == [False] * 3 + [
        True
    ] * 2
    disclosed = [entry["text"] for entry in sites.log("shop") if entry["event"] == "disclosed"]
    assert "shuffled lists" in disclosed[2] and "each row's outcome" in disclosed[-1]


def test_no_cell_or_traceback_crosses_the_wire(tmp_path, monkeypatch):
    with Sites(tmp_path).serving() as sites:
        data = tmp_path / "shop" / "data.csv"
        clean = data.read_text()
        data.write_text(clean.replace("\n7,", "\nsecret,").replace("\n8,", "\nsecret,"))
        with pytest.raises(InputError) as refused:
            train(sites)
        data.write_text(clean)
        binned = Dataset.binned  # If the bank failed too, the job might end before the shop does.
        monkeypatch.setattr(
            Dataset,
            "binned",
            lambda dataset, *rest: binned(dataset, *rest) if dataset.labels else {}["secret"],
        )
        with pytest.raises(VertreeError) as failed:
            train(sites)
    assert "secret" not in f"{refused.value} {failed.value}"
    assert sum("secret" in entry["text"] for entry in sites.log("shop")) == 2
    assert not any("duplicate" in entry["text"] for entry in sites.log("bank"))


def test_a_replaced_coordinator_does_not_pass_for_its_successor(tmp_path):
    with Sites(tmp_path, {"notary": "bank"}).serving() as sites:
        Identity.create().save(tmp_path / "third")
        for name in ("bank", "shop"):
            pin = {"certificate": "../third/certificate.pem", "organisation": "third"}
            sites.configs[name]["coordinator"] = pin
            sites.write(name)
        with pytest.raises(InputError, match="needs a restart"):
            train(sites)


def test_an_abort_that_overtakes_the_storing_leaves_no_part(tmp_path, monkeypatch):
    with Sites(tmp_path).serving() as sites:
        start = Owner.start
        links = []

        def keep(admission, part, keep=DeployedAdmission.keep):
            for link in links:
                link.close("a test", AbortError("a test"))
            keep(admission, part)

        monkeypatch.setattr(Owner, "start", lambda *given: links.append(given[2]) or start(*given))
        monkeypatch.setattr(DeployedAdmission, "keep", keep)
        with pytest.raises(VertreeError, match="a test"):
            train(sites)
    assert not list(tmp_path.rglob("model.json"))


def test_a_protocol_that_names_nobody_needs_a_third_party(monkeypatch):
    bare = Protocol(owner_half="", coordinator_half="", seen_by_role={}, discloses={})
    monkeypatch.setitem(PROTOCOLS._loaded, "bare", bare)
    terms = Terms(
        job=new_job_id(),
        owners=("bank", "shop"),
        work=Training(settings=JobSettings(protocol="bare")),
    )
    organisations = {"bank": "bank", "shop": "shop"}
    refuse(Roles(terms, "bank", "bank", organisations, "notary").objections(Policy()))
    for insider in organisations:
        with pytest.raises(InputError, match="which bare does not allow"):
            refuse(Roles(terms, "bank", "bank", organisations, insider).objections(Policy()))


def test_a_policy_cannot_name_an_unknown_protocol():
    with pytest.raises(InputError, match="did you mean 'shuffle'"):
        parse(Policy, {"protocols": ["shufle"]})
