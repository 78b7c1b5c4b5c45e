"""What deployed owners are told of the matches, and the budgets on answers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from support import one_line_error, vertree
from support.service import Service, bank_and_shop, write_shop
from support.sites import OWNERS
from vertree.coordinator import budgets, ledger
from vertree.coordinator.budgets import Budgets, Partner
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.errors import InputError, VertreeError
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.settings.base import parse
from vertree.core.system.progress import quiet
from vertree.parties.job import Outlet
from vertree.parties.policy import Policy
from vertree.wire.convert import read_numbers
from vertree.wire.envelopes import encode, kind_of
from vertree.wire.generated.mpc_pb2 import RowsAsked

either_join = pytest.mark.parametrize("protocol", ["mpc", "plain"])
DAY = 86_400


def train(sites, **settings):
    return train_model(sites.coordinator(**{"tree": {"max_depth": 2}} | settings), quiet)


def offer(sites, ids, model="main", **question):
    """Have the bank's rows of these IDs predicted. Returns the job and the predictions by ID."""
    rows = sites.bank.iloc[np.array(ids) % 300][["income", "town"]].assign(id=ids)
    rows.to_csv(sites.folder / "bank" / "new.csv", index=False)
    for name, data in zip(OWNERS, ("new.csv", "data.csv"), strict=True):
        sites.configs[name]["datasets"]["new"] = {"data": data}
        sites.write(name)
    config = sites.coordinator(dataset="new", model=model)
    job = use_model(config, Prediction, Question(**question))
    return job, pd.read_csv(sites.folder / f"bank/state/predictions/new-{job.job}.csv", index_col=0)


def logged(sites, name, job):
    return {entry["event"]: entry["text"] for entry in sites.log(name) if entry["job"] == job}


def test_the_13th_answer_is_refused_across_models_a_batch_the_service_and_restarts(tmp_path):
    sites = bank_and_shop(tmp_path)
    sites.configs["shop"]["policy"] = {"serving": True}
    with Service(sites).owners() as service:
        for model in ("main", "other"):
            train(sites, model=model)
            vertree("approve", sites.path("shop"), "--model", model, "--yes", "--dominant")
            for _ in range(2):
                assert offer(sites, [7], model)[1].prediction.notna().all()
        with service.coordinator():
            assert [service.ask({"id": 7})[0] for _ in range(4)] == [200] * 4
    with Service(sites).owners() as service, service.coordinator():
        assert offer(sites, [7], "other")[1].prediction.notna().all()
        assert service.ask({"id": 7}, {"id": 7, "income": 1, "town": "a"})[0] == 422
        with ThreadPoolExecutor(8) as pool:
            statuses = pool.map(lambda _: service.ask({"id": 7})[0], range(8))
            assert sorted(statuses) == [200] * 3 + [429] * 5
    with Service(sites).owners() as service, service.coordinator():
        status, reply = service.ask({"id": 7})
        assert status == 429 and "answers_per_person" in reply["detail"]
        for model in ("main", "other"):
            with pytest.raises(InputError, match="shop's answers_per_person = 12"):
                offer(sites, [7], model)
        status, reply = service.ask({"id": 8}, {"id": 7}, {"id": 250})
        rows = [(row["prediction"] is not None, "refused" in row) for row in reply["predictions"]]
        assert (status, rows) == (200, [(True, False), (False, True), (False, False)])
    assert len(list(tmp_path.glob("bank/state/predictions/*"))) == 5


@either_join
@pytest.mark.parametrize("join", ["inner", "left"])
def test_a_batch_answers_all_but_the_spent_and_lists_those(tmp_path, protocol, join):
    sites = bank_and_shop(tmp_path, answers_per_person=2)
    question = {"probabilities": True, "explain": protocol == "mpc"}
    with Service(sites).owners():
        train(sites, protocol=protocol, join=join)
        _, before = offer(sites, [250, 3, 2, 1], **question)
        offer(sites, [2, 250])
        job, after = offer(sites, [250, 3, 2, 1], **question)
        with pytest.raises(InputError, match="no answer for 2 of 2 rows"):
            offer(sites, [1, 2])
    assert before.prediction.notna().tolist() == [join == "left", True, True, True]
    assert after.loc[2].isna().all() and after.drop(2).equals(before.drop(2))
    assert "no answer for 1 of 4 rows" in job.notes[0]
    assert (tmp_path / f"bank/state/withheld/new-{job.job}.csv").read_text().split() == ["id", "2"]


@either_join
@pytest.mark.parametrize("join", ["inner", "left"])
def test_guessed_ids_get_nothing_and_cost_their_rows_but_no_persons_answers(
    tmp_path, protocol, join
):
    sites = bank_and_shop(tmp_path, answers_per_person=1, predicted_rows=1500)
    with Service(sites).owners():
        train(sites, protocol=protocol, join=join)
        with pytest.raises(InputError, match="under half as many"):
            offer(sites, range(1000))
        assert not list(tmp_path.glob("bank/state/predictions/*"))
        assert offer(sites, range(300))[1].prediction[:200].notna().all()
        with pytest.raises(InputError, match="offered 1,300 rows, and 300 more"):
            offer(sites, range(1000, 1300))


def test_guesses_add_up_over_small_batches_and_in_the_service(tmp_path):
    with Service(sites := bank_and_shop(tmp_path)).owners() as service:
        train(sites)
        for start in (1000, 1020):
            offer(sites, range(start, start + 20))
        for ids in (range(1040, 1060), [1], [1060]):
            with pytest.raises(InputError, match="under half as many"):
                offer(sites, ids)

        def ask(customer):
            return service.ask({"id": customer, "income": 1, "town": "a"})[0]

        with service.coordinator():
            assert {ask(999) for _ in range(50)} == {200}
            statuses = [ask(customer) for customer in range(1000, 1050)]
            assert statuses[:40] == [200] * 40 and statuses[-1] == ask(1) == 429


def test_a_partner_with_one_row_cannot_tell_whether_that_person_is_scored(tmp_path, monkeypatch):
    received = []

    def receive(channel, kind, real=Outlet.receive):
        received.append((channel, real(channel, kind)))
        return received[-1][1]

    def view_of_shop(ids):
        received.clear()
        lines = len(sites.log("shop"))
        try:
            refusal = offer(sites, ids)[0].notes
        except InputError as error:
            refusal = [str(error)]
        kinds = [(channel, kind_of(message), message) for channel, message in received]
        (bank,) = (channel for channel, kind, _ in kinds if kind == "Withheld")
        messages = [
            (kind, message.matched if kind == "Matched" else len(encode(message)))
            for channel, kind, message in kinds
            if channel is not bank and kind != "Agree"
        ]
        log = [(entry["event"], entry["text"]) for entry in sites.log("shop")[lines:]]
        return " ".join(refusal)[:9], (messages, log)

    with Service(sites := bank_and_shop(tmp_path, answers_per_person=1)).owners():
        train(sites)
        write_shop(sites, sites.spend, ids=[7])
        monkeypatch.setattr(Outlet, "receive", receive)
        others = list(range(1000, 1019))
        endings, views = zip(*(view_of_shop([first, *others]) for first in (7, 7, 8)), strict=True)
    assert endings == ("shop has ", "no answer", "under hal")
    assert views[0] == views[1] == views[2]


def test_mpc_tells_owners_their_matches_to_the_nearest_ten_and_checks_the_exact_number(tmp_path):
    with Service(sites := bank_and_shop(tmp_path, min_rows=197)).owners():
        write_shop(sites, sites.spend, ids=range(197))
        job = train(sites)
        assert job.alignment.matched == 197
        for name in OWNERS:
            assert logged(sites, name, job.job)["aligned"].startswith("about 200 of")
        lines = logged(sites, "shop", offer(sites, range(123), probabilities=True)[0].job)
        assert lines["offered"] == "bank offers 123 rows, for a class and probabilities each"
        assert lines["label"] == "bank's label is 2 classes"
        assert lines["aligned"].startswith("197 rows are handed in")
        refusals = set()
        for ids in (range(196), [7]):
            write_shop(sites, sites.spend, ids=ids)
            with pytest.raises(InputError, match="min_rows = 197") as refusal:
                use_model(sites.coordinator(), Evaluation, Question())
            refusals.add(str(refusal.value))
    assert len(refusals) == 1


@either_join
def test_a_partner_bounds_the_classes(tmp_path, protocol):
    with Service(sites := bank_and_shop(tmp_path)).owners():
        labels = [f"class {row % 11}" for row in range(300)]
        sites.bank.assign(y=labels).to_csv(tmp_path / "bank" / "data.csv", index=False)
        with pytest.raises(InputError, match=r"shop refused.*max_classes = 11"):
            train(sites, protocol=protocol)
        sites.configs["shop"]["policy"]["max_classes"] = 11
        sites.write("shop")
        assert train(sites, protocol=protocol).part.target.classes == 11


@pytest.mark.parametrize("join", ["inner", "left"])
def test_mpc_needs_the_highest_min_class_rows_among_the_matched_rows(tmp_path, join):
    def train_with_rare_rows(first):
        labels = sites.bank.y.where(sites.bank.id < first, "rare")
        sites.bank.assign(y=labels).to_csv(tmp_path / "bank" / "data.csv", index=False)
        return train(sites, join=join)

    sites = bank_and_shop(tmp_path)
    sites.configs["shop"]["policy"]["min_class_rows"] = 7
    with Service(sites).owners():
        assert train_with_rare_rows(193).part.target.classes == 3
        with pytest.raises(InputError, match="min_class_rows = 7"):
            train_with_rare_rows(194)


def test_a_config_with_requests_per_id_is_told_what_replaced_it(tmp_path):
    sites = bank_and_shop(tmp_path, requests_per_id=20)
    assert "answers_per_person has replaced" in one_line_error("owner", sites.path("shop"))
    with pytest.raises(InputError, match=r'answers_per_person: should be .* or "unlimited", not 0'):
        parse(Policy, {"answers_per_person": 0})


def rule(folder, places, limit=1, people=100, rate=None):
    """One job's ruling on rows at these places among one partner's tokens."""
    pseudonyms = np.random.default_rng(0).integers(0, 2**64, people, np.uint64)
    with Budgets(folder, "use", rate and {"shop": rate}) as of_job:
        return of_job.rule([Partner("shop", pseudonyms, limit)], np.array([places]), False)


def test_an_answer_counts_for_365_days_and_no_longer(tmp_path, monkeypatch):
    spent = []
    for day in (0, 200, 365, 366, 367, 565, 566):
        monkeypatch.setattr(ledger.time, "time", lambda day=day: (20_000 + day) * DAY)
        spent.append(bool(rule(tmp_path, [5], limit=2).spent[0]))
    assert spent == [False, False, True, False, True, True, False]


def test_each_repeat_of_a_person_among_a_services_rows_counts(tmp_path):
    assert rule(tmp_path, [5, 6, 5, 5], limit=2).spent.tolist() == [False, False, False, True]
    assert rule(tmp_path, [5, 6, 6], limit=2).spent.tolist() == [True, False, True]


def test_jobs_at_once_never_pass_the_limit_between_them(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        rulings = list(pool.map(lambda _: rule(tmp_path, range(5000), 5, 5000), range(8)))
    assert (sum(~ruling.spent for ruling in rulings) == 5).all()


def test_a_row_that_one_partner_withholds_is_charged_to_no_other(tmp_path):
    partners = [Partner(name, np.array([at], np.uint64), at) for at, name in ((1, "a"), (2, "b"))]
    with Budgets(tmp_path) as of_job:
        rows = ([0, 0], [0, 0], [ABSENT, 0], [ABSENT, 0])
        spent = [of_job.rule(partners, np.array([row]).T, True).spent[0] for row in rows]
    assert spent == [False, True, False, True]


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_rows_that_match_as_in_training_are_never_refused(tmp_path, rate):
    rng = np.random.default_rng(1)
    partner = Partner("shop", np.zeros(0, np.uint64), 0)
    with Budgets(tmp_path, "use", {"shop": rate}) as of_job:
        for rows in rng.integers(1, 30, 3000):
            places = np.where(rng.random((1, rows)) < rate, 0, ABSENT)
            assert not of_job.rule([partner], places, False).too_few_match


def test_good_rows_buy_no_guesses_and_a_bar_ends_after_an_hour(tmp_path, monkeypatch):
    assert not rule(tmp_path, range(100), rate=1).is_refusal
    assert rule(tmp_path, [ABSENT] * 31, rate=1).too_few_match
    # These people are spent, so their matches would cost the label owner nothing.
    assert rule(tmp_path, range(100), rate=1).too_few_match
    later = budgets.time.time() + budgets.BARRED_SECONDS
    monkeypatch.setattr(budgets.time, "time", lambda: later)
    assert not rule(tmp_path, [ABSENT] * 30, rate=1).too_few_match


def test_rows_that_fail_to_lift_a_bar_are_charged_unless_they_are_too_few_to(tmp_path):
    assert rule(tmp_path, [0, *[ABSENT] * 40], rate=1).too_few_match  # This sets the bar.
    assert rule(tmp_path, [1], rate=1).too_few_match
    assert rule(tmp_path, [*range(2, 32), ABSENT], rate=1).too_few_match
    corrected = rule(tmp_path, range(100), rate=1)
    assert not corrected.is_refusal
    assert np.flatnonzero(corrected.spent).tolist() == [*range(2, 32)]


def test_a_damaged_ledger_answers_nothing(tmp_path):
    (tmp_path / ledger.LEDGER_FILE).write_bytes(b"not a database" * 100)
    with pytest.raises(VertreeError, match="cannot count answers in"):
        rule(tmp_path, [0])


def test_a_withheld_rows_position_does_not_show_whether_it_had_matched(tmp_path, monkeypatch):
    positions = []

    def receive(channel, kind, real=Outlet.receive):
        message = real(channel, kind)
        if kind is RowsAsked and message.positions:
            positions.append(read_numbers(message.positions[0].positions, None).tolist())
        return message

    with Service(sites := bank_and_shop(tmp_path)).owners() as service:
        train(sites, join="left")
        monkeypatch.setattr(Outlet, "receive", receive)
        pair = {"id": 7}, {"id": 250}
        with service.coordinator():
            requests = pair, [{"id": customer} for customer in range(200, 300)], pair
            assert [service.ask(*rows)[0] for rows in requests] == [200, 429, 429]
    assert not set(positions[0]) & set(positions[2])
