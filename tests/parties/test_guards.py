"""What would pass a policy that only looked at one job's terms."""

import shutil

import numpy as np
import pandas as pd
import pytest

from support import vertree
from support.sites import OWNERS, Sites
from vertree.coordinator.deployed import train_model, use_model
from vertree.coordinator.tabulation import Tabulator
from vertree.core.crypto.identity import Identity
from vertree.core.errors import InputError
from vertree.core.model.parts import new_job_id
from vertree.core.model.predictions import Question
from vertree.core.prepare.folds import Sampler
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.check import refuse
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.terms import Terms
from vertree.core.settings.base import parse
from vertree.core.system.progress import quiet
from vertree.parties import alignment
from vertree.parties.policy import Policy
from vertree.parties.roles import Roles

either_join = pytest.mark.parametrize("protocol", ["mpc", "plain"])


def train(sites, **settings):
    return train_model(sites.coordinator(**{"tree": {"max_depth": 2}} | settings), quiet)


def predict(sites, kind=Prediction, **question):
    return use_model(sites.coordinator(), kind, Question(**question))


def change_policies(sites, **policy):
    for name in OWNERS:
        sites.configs[name]["policy"] |= policy
        sites.write(name)


def change_bank(sites, columns, **reading):
    path = sites.folder / "bank" / "data.csv"
    dataset = sites.configs["bank"]["datasets"]
    pd.read_csv(path, dtype=str).assign(**columns).to_csv(path, index=False)
    dataset["training"] |= reading
    sites.write("bank")


def test_without_a_policy_an_owner_boosts_under_mpc_and_shows_no_table(tmp_path):
    sites = Sites(tmp_path)
    for name in OWNERS:
        del sites.configs[name]["policy"]
        sites.write(name)
    change_bank(sites, {"kind": ["no", "yes"] * 150}, label="kind")
    with sites.serving():
        assert train(sites, tree={"learner": "boost", "trees": 2}).part.protocol == "mpc"
        vertree("approve", sites.path("shop"), "--yes", "--dominant")
        predict(sites)
        with pytest.raises(InputError, match="allows mpc, not shuffle"):
            train(sites, protocol="shuffle")
        with pytest.raises(InputError, match="not id3; use protocol shuffle, paillier or plain"):
            train(sites, tree={"learner": "id3"})


def test_a_job_cannot_make_classes_of_a_number(tmp_path):
    with Sites(tmp_path, max_classes=40).serving() as sites:
        change_bank(sites, {"price": np.arange(300) % 40}, label="price")
        with pytest.raises(InputError, match="its dataset is for regression"):
            train(sites, protocol="shuffle", tree={"task": "classification"})
        change_bank(sites, {}, task="classification")
        assert train(sites, protocol="shuffle").part.target.classes == 40


def test_tables_show_no_rare_class_or_level(tmp_path, monkeypatch):
    with Sites(tmp_path).serving() as sites:
        del sites.configs["bank"]["policy"]["min_class_rows"]
        change_bank(sites, {"kind": ["rare"] * 4 + ["a", "b"] * 148}, label="kind")
        for protocol in ("shuffle", "mpc"):
            with pytest.raises(InputError, match="min_class_rows = 5"):
                train(sites, protocol=protocol)
        change_bank(sites, {"price": 1.05 ** np.arange(300)}, label="price")
        tables = []

        def tabulate(*given, real=Tabulator.tabulate):
            tables.append(real(*given))
            return tables[-1]

        monkeypatch.setattr(Tabulator, "tabulate", tabulate)
        train(sites, protocol="shuffle")
    sizes = np.bincount(tables[0].rows.classes)
    assert sizes.min() >= 5 and len(sizes) > 5


@either_join
@pytest.mark.parametrize(
    ("key", "value"), [("weight", "w"), ("hold_out", {"w": "> 8"}), ("class_weight", {"a": 2})]
)
def test_partners_consent_to_what_the_label_owners_dataset_adds(tmp_path, protocol, key, value):
    with Sites(tmp_path).serving() as sites:
        columns = {"w": 1 + np.arange(300) % 10, "kind": ["a", "b"] * 150}
        change_bank(sites, columns, label="kind", **{key: value})
        with pytest.raises(InputError, match=rf"shop refused.* allow.{key} = \[true\]"):
            train(sites, protocol=protocol)
        change_policies(sites, allow={key: [True]})
        assert train(sites, protocol=protocol).part.protocol == protocol


def test_few_trainings_may_show_tables(tmp_path):
    with Sites(tmp_path).serving() as sites:
        for _ in range(3):
            train(sites, protocol="shuffle")
        with pytest.raises(InputError, match="table_jobs"):
            train(sites, protocol="plain")
        assert train(sites).part.protocol == "mpc"


def test_another_name_or_copy_of_a_file_has_no_budget_of_its_own(tmp_path):
    with Sites(tmp_path, jobs_per_dataset=1).serving() as sites:
        train(sites)
        for name in OWNERS:
            shutil.copy(tmp_path / name / "data.csv", tmp_path / name / "copy.csv")
            datasets = sites.configs[name]["datasets"]
            datasets["again"] = datasets["training"] | {"data": "copy.csv"}
            sites.write(name)
        with pytest.raises(InputError, match="jobs_per_dataset"):
            train(sites, dataset="again")


@either_join
def test_prediction_has_its_own_budget_in_rows(tmp_path, protocol):
    with Sites(tmp_path, jobs_per_dataset=1, predicted_rows=950).serving() as sites:
        train(sites, protocol=protocol)
        for _ in range(3):
            predict(sites)
        with pytest.raises(InputError, match="offered 900 rows, and 300 more"):
            predict(sites)


@either_join
def test_a_model_has_one_threshold_unless_more_are_listed(tmp_path, protocol):
    with Sites(tmp_path).serving() as sites:
        change_bank(sites, {"kind": ["no", "yes"] * 150}, label="kind")
        train(sites, protocol=protocol)
        predict(sites, threshold=0.2)
        predict(sites, Evaluation)
        predict(sites, threshold=0.2)
        for other, named in ((0.21, 0.21), (None, 0.5)):
            with pytest.raises(InputError, match=rf"threshold 0.2, .*thresholds = \[{named}\]"):
                predict(sites, threshold=other)
        change_policies(sites, thresholds=[0.21, 0.5])
        predict(sites, threshold=0.21)
        predict(sites)
        change_bank(sites, {}, positive="no")
        with pytest.raises(InputError, match="another positive class"):
            predict(sites, threshold=0.2)


@either_join
def test_regression_values_need_consent(tmp_path, protocol):
    with Sites(tmp_path).serving() as sites:
        change_bank(sites, {"price": np.arange(300) / 7}, label="price")
        train(sites, protocol=protocol)
        # Under mpc an evaluation shows no row's value.
        for kind in [Prediction] if protocol == "mpc" else [Prediction, Evaluation]:
            with pytest.raises(InputError, match="values = true"):
                predict(sites, kind)
        change_policies(sites, values=True)
        predict(sites)


def test_a_threshold_among_many_classes_shows_scores_and_so_needs_consent(tmp_path):
    with Sites(tmp_path).serving() as sites:
        change_bank(sites, {"kind": ["a", "b", "c"] * 100}, label="kind", positive="a")
        train(sites, tree={"learner": "boost", "trees": 1, "max_depth": 1})
        with pytest.raises(InputError, match="probabilities = true"):
            predict(sites, threshold=0.2)


def test_a_job_includes_every_peer_unless_the_group_is_listed(tmp_path):
    with Sites(tmp_path).serving() as sites:
        Identity.create().save(tmp_path / "third")
        third = {"certificate": "../third/certificate.pem", "organisation": "third"}
        sites.configs["bank"]["peers"]["third"] = third
        sites.write("bank")
        with pytest.raises(InputError, match=r'groups = \[\["bank", "shop"\]\]'):
            train(sites)
        change_policies(sites, groups=[["shop", "bank"]])
        train(sites)


def test_nobody_learns_the_common_rows_of_a_job_with_too_few(tmp_path, monkeypatch):
    told = []
    monkeypatch.setattr(alignment, "job_rows", lambda *given: told.append(given))
    with Sites(tmp_path).serving() as sites:
        sites.configs["shop"]["policy"]["min_rows"] = 301
        sites.write("shop")
        with pytest.raises(InputError, match="300 IDs are common"):
            train(sites, protocol="shuffle")
    assert not told


@pytest.mark.parametrize(("held", "cause"), [("> 98", "train"), ("> 291", "are held out")])
def test_mpc_checks_min_rows_on_the_rows_that_train_and_are_held_out(tmp_path, held, cause):
    with Sites(tmp_path, allow={"hold_out": [True]}).serving() as sites:
        change_bank(sites, {"day": np.arange(300)}, hold_out={"day": held})
        with pytest.raises(InputError, match=f"too few matched rows {cause}"):
            train(sites)


def test_who_is_held_out_does_not_follow_from_the_ids_and_stays_the_same(tmp_path, monkeypatch):
    divisions = []

    def uses(sampler, fold, real=Sampler.uses):
        guess = Sampler(sampler._ids, sampler._usable, sampler._settings, None)
        divisions.append((real(sampler, fold), real(guess, fold)))
        return divisions[-1][0]

    monkeypatch.setattr(Sampler, "uses", uses)
    with Sites(tmp_path, folds=[2], allow={"prune": ["cost_complexity"]}).serving() as sites:
        for _ in range(2):
            train(
                sites,
                test_fraction=0.25,
                folds=2,
                tree={"max_depth": 1, "prune": "cost_complexity"},
            )
    assert max(np.mean(division == guessed) for division, guessed in divisions) < 0.8
    assert len({division.tobytes() for division, _ in divisions}) == 6


def test_partners_consent_by_name_to_a_label_owner_that_coordinates(tmp_path):
    with Sites(tmp_path, {"notary": "bank"}).serving() as sites:
        with pytest.raises(InputError, match=r'shop refused.*coordinating_owners = \["bank"\]'):
            train(sites, protocol="paillier")
        change_policies(sites, coordinating_owners=["bank"])
        train(sites, protocol="paillier", tree={"max_depth": 1})


def test_mpcs_three_roles_are_in_three_organisations_and_further_owners_name_the_evaluator():
    terms = Terms(
        job=new_job_id(), owners=("telco", "bank", "shop"), work=Training(settings=JobSettings())
    )
    apart = {name: name for name in terms.owners}
    for me in terms.owners:
        with pytest.raises(InputError, match="runs both bank and telco"):
            refuse(
                Roles(terms, me, "bank", apart | {"telco": "Bank"}, "notary").objections(Policy())
            )
    further = Roles(terms, "shop", "bank", apart, "notary")
    with pytest.raises(InputError, match=r'evaluators = \["bank", "telco"\]'):
        refuse(further.objections(Policy(evaluators=("bank",))))
    refuse(further.objections(Policy(evaluators=("telco",))))


@pytest.mark.parametrize(
    ("key", "message"), [("lerner", "did you mean 'learner'"), ("seed", "policy's own seeds")]
)
def test_a_policy_cannot_allow_an_unknown_or_bounded_setting(key, message):
    with pytest.raises(InputError, match=message):
        parse(Policy, {"allow": {key: [1]}})
