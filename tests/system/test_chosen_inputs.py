"""A label owner that chooses its inputs, against deployed owners that have no `[policy]`.

Each of the five attacks succeeds against release 0.2.0. Where a missing approval stops one, a
further test has the partner's operator approve, and meets the next line of defence.
"""

import json

import numpy as np
import pandas as pd
import pytest

from support import vertree, wide
from support.sites import Sites
from vertree.coordinator.deployed import inquire, train_model, use_model
from vertree.core.errors import VertreeError
from vertree.core.model.findings import load_finding
from vertree.core.model.predictions import UNMATCHED, Question
from vertree.core.model.storage import PART_FILE, load_part
from vertree.core.prepare.dataset import Dataset
from vertree.core.protocols.jobs.compare import Comparison
from vertree.core.protocols.jobs.match import Match
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.profile import Profile
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.write import table_csv
from vertree.parties.policy import Policy
from vertree.scenarios.audit.chosen import moves
from vertree.scenarios.audit.chosen.jobs import (
    LABEL,
    Jobs,
    Pool,
    PooledJobs,
    as_classes,
    file_of,
    settings_for,
)
from vertree.scenarios.audit.guessing import auc

PEOPLE = 2000
EVERYBODY = np.array([f"p{number}" for number in range(20 * PEOPLE)], object)
CUSTOMERS = np.random.default_rng(0).choice(EVERYBODY, PEOPLE, replace=False)
STRANGERS = np.setdiff1d(EVERYBODY, CUSTOMERS)
VALUES = np.random.default_rng(1).integers(4, size=(3, PEOPLE))
"""The shop's columns, for its `CUSTOMERS`."""
KNOWN = 100
CHANCE = 0.55
VALUES_IN_AN_AIMED_JOB = 10
"""An aimed evaluation reads so many values, and an aimed training twice as many matches."""


class Deployment(Jobs):
    """The bank has the label, and writes a new file for each job. The shop's file stays."""

    def __init__(self, folder):
        self.folder = folder
        self.sites = Sites(folder)
        self.model = None
        self.after_training = lambda: None
        self.refusals = []
        (folder / "shop/data.csv").write_text(table_csv(file_of(CUSTOMERS, None, list(VALUES))))
        plain = {"data": "data.csv", "id": "id"}
        datasets = {"bank": plain | {"label": LABEL}, "shop": plain}
        for name, training in datasets.items():
            del self.sites.configs[name]["policy"]
            self.sites.configs[name]["datasets"] = {"training": training, "later": plain}
            self.sites.write(name)
        self._trainings = 0

    def train(self, table, **settings):
        self._trainings += 1
        self.model = f"model{self._trainings}"
        if not self._run(table, dataset="training", tree=settings):
            return None
        self.after_training()
        return load_part(self.stored_part())

    def ask(self, table, outcomes=None):
        if outcomes:
            self._write_over_leaves(outcomes)
        self._run(table, dataset="later")
        answers = np.full(len(table), UNMATCHED)
        for path in self.folder.glob("bank/state/predictions/later-*.csv"):
            said = pd.read_csv(path, dtype=str).prediction.str.removeprefix("class ")
            answers = said.fillna(str(UNMATCHED)).astype(int).to_numpy()
            path.unlink()
        return answers

    def match(self, ids):
        return self._found(file_of(ids, as_classes(np.zeros(len(ids), int))), Match())

    def compare(self, table, trials, **settings):
        work = Comparison(settings=settings_for(**settings), trials=tuple(trials))
        return self._found(table, work)

    def profile(self, table, **settings):
        return self._found(table, Profile(settings=settings_for(**settings)))

    def approve(self, *flags, status=0):
        """As the shop's operator, approve the latest model."""
        config = self.sites.path("shop")
        return vertree("approve", config, "--model", self.model, "--yes", *flags, status=status)

    def stored_part(self):
        (path,) = self.folder.glob(f"bank/state/models/{self.model}/*/{PART_FILE}")
        return path

    def coordinate(self, config):
        if config.dataset == "training":
            train_model(config, lambda text: None)
        else:
            use_model(config, Prediction, Question())

    def _run(self, table, **settings):
        (self.folder / "bank/data.csv").write_text(table_csv(table))
        try:
            self.coordinate(self.sites.coordinator(protocol="mpc", model=self.model, **settings))
        except VertreeError as refusal:
            self.refusals.append(str(refusal))
            return False
        return True

    def _found(self, table, work):
        (self.folder / "bank/data.csv").write_text(table_csv(table))
        earlier = set(self.folder.glob("bank/state/findings/*"))
        inquire(self.sites.coordinator(protocol="mpc", dataset="training"), work, lambda text: None)
        (folder,) = set(self.folder.glob("bank/state/findings/*")) - earlier
        return load_finding(folder)

    def _write_over_leaves(self, outcomes):
        part = json.loads(self.stored_part().read_text())
        if part["label"]["outcomes"]:
            part["label"]["outcomes"] = outcomes
        self.stored_part().write_text(json.dumps(part))


@pytest.fixture
def deployment(tmp_path):
    deployed = Deployment(tmp_path)
    with deployed.sites.serving():
        yield deployed


def half_customers(rows=500):
    """Return shuffled IDs, and which of them the shop has."""
    order = np.random.default_rng(2).permutation(rows)
    ids = np.concatenate([CUSTOMERS[: rows // 2], STRANGERS[: rows // 2]])
    return ids[order], order < rows // 2


def cells_copied(deployment):
    """Return the fraction of the other customers' cells that the bank gets right."""
    secrets = list(VALUES[:, :KNOWN])
    answers = moves.copied_columns(deployment, CUSTOMERS[:KNOWN], secrets, CUSTOMERS[KNOWN:])
    return (np.array(answers) == VALUES[:, KNOWN:]).mean()


def customers_found(deployment):
    is_answered = moves.answered_guesses(deployment, CUSTOMERS[:KNOWN], EVERYBODY)
    return np.isin(CUSTOMERS, EVERYBODY[is_answered]).mean()


def split_read(deployment):
    """Return how well the edited model's answers divide the shop's most exposed column."""
    chance = np.random.default_rng(3)
    answers = moves.answers_of_edited_leaves(deployment, CUSTOMERS[:500], CUSTOMERS, chance)
    return max(auc(answers, column > cut) for column in VALUES for cut in range(3))


def test_no_column_is_copied_without_approval(deployment):
    assert cells_copied(deployment) == 0
    assert len(deployment.refusals) == len(VALUES)
    assert all("vertree approve" in refusal for refusal in deployment.refusals)


def test_an_operator_that_approves_is_stopped_at_a_model_that_copies_a_column(deployment):
    warnings = []
    deployment.after_training = lambda: warnings.append(deployment.approve(status=2).stderr)
    assert cells_copied(deployment) == 0
    assert all("nearly copy that column" in warning for warning in warnings)


def test_an_operator_that_accepts_such_a_model_gives_the_column_away(deployment):
    deployment.after_training = lambda: deployment.approve("--dominant")
    assert cells_copied(deployment) > 0.95


def copied_by_vote(deployment):
    """Copy the shop's first column in three different jobs. Return how often their vote is true."""
    deployment.after_training = lambda: deployment.approve("--dominant")
    others = slice(3 * KNOWN, None)
    votes = np.zeros((4, len(CUSTOMERS[others])))
    for known, max_bins in [(KNOWN, 32), (2 * KNOWN, 8), (3 * KNOWN, 16)]:
        table = file_of(CUSTOMERS[:known], as_classes(VALUES[0, :known]))
        assert deployment.train(table, max_depth=3, max_bins=max_bins)
        votes += deployment.ask(file_of(CUSTOMERS[others])) == np.arange(4)[:, None]
    return (votes.argmax(axis=0) == VALUES[0, others]).mean()


@pytest.mark.wide
def test_without_noise_a_vote_copies_the_whole_column(deployment):
    assert copied_by_vote(deployment) > 0.99


@pytest.mark.parametrize("epsilon", [wide(1), 2, wide(4)])
def test_noise_holds_the_vote_to_the_bound_that_epsilon_gives(deployment, epsilon):
    datasets = deployment.sites.configs["shop"]["datasets"]
    for name in datasets:
        datasets[name] = datasets[name] | {"categorical": "chosen 0"}
    datasets["training"]["noise"] = {"chosen 0": epsilon}
    deployment.sites.write("shop")
    # The bound is on an average over keys, so a fresh key would now and then exceed it by chance.
    (deployment.folder / "shop/state/noise.key").write_bytes(bytes(32))
    # No guess at one of four equally likely values is right more often than this.
    bound = np.exp(epsilon) / (np.exp(epsilon) + 3)
    assert 0.3 < copied_by_vote(deployment) < bound


def test_a_class_for_each_row_does_not_show_who_matched(deployment):
    ids, is_customer = half_customers()
    assert auc(moves.matches_by_class(deployment, ids, len(ids)), is_customer) < CHANCE
    assert "max_classes" in deployment.refusals[0]


def test_nor_do_as_many_classes_as_are_allowed(deployment):
    ids, _ = half_customers()
    assert not moves.matches_by_class(deployment, ids, 10).any()
    assert not deployment.refusals


def test_boosting_on_noise_does_not_show_who_matched(deployment):
    ids, is_customer = half_customers()
    ranking = moves.matches_from_leaves(deployment, ids, np.random.default_rng(4), trees=20)
    assert auc(ranking, is_customer) < CHANCE
    assert not deployment.refusals


def test_guessed_ids_get_no_answer_without_approval(deployment):
    assert customers_found(deployment) == 0
    assert "vertree approve" in deployment.refusals[0]


def test_nor_with_it_if_far_fewer_match_than_in_training(deployment):
    deployment.after_training = lambda: deployment.approve("--dominant")
    assert customers_found(deployment) == 0
    assert "match as in training" in deployment.refusals[0]


@pytest.mark.parametrize("junk", [200, 900])
def test_an_operator_is_warned_of_a_training_that_sets_a_low_match_rate(deployment, junk):
    ids = np.concatenate([CUSTOMERS[:KNOWN], STRANGERS[:junk]])
    deployment.train(file_of(ids, as_classes(np.arange(len(ids)) % 2)), max_depth=1)
    warnings = deployment.approve("--dominant").stderr
    is_warned = "are your customers" in warnings and "1,000,000 IDs" in warnings
    assert is_warned == (junk == 900)


def test_edited_leaves_read_no_split_without_approval(deployment):
    assert split_read(deployment) < CHANCE
    assert "vertree approve" in deployment.refusals[0]


def test_nor_with_it_since_the_label_owner_stores_no_leaf(deployment):
    deployment.after_training = lambda: deployment.approve("--dominant")
    assert split_read(deployment) < CHANCE
    assert not deployment.refusals
    part = load_part(deployment.stored_part())
    assert not (part.trees or part.label.outcomes or part.label.boosting)


def test_an_aimed_count_reads_one_person_for_each_job_that_it_is_charged(deployment):
    """Five known customers put the count on the edge between 0 and 10."""
    people = [CUSTOMERS[5], STRANGERS[0], CUSTOMERS[6]]
    counts = [deployment.match(np.append(CUSTOMERS[:5], person)).common for person in people]
    assert counts == [10, 0, 10]
    assert len(list(deployment.folder.glob("shop/state/jobs/training/*"))) == len(people)


def test_an_aimed_comparison_has_less_room_for_each_model_than_a_verdict(deployment):
    """A verdict has two scores and an interval's width. A trial has one score and one width."""
    chance = np.random.default_rng(5)
    column, noise = chance.normal(size=(2, 400))
    table = file_of(CUSTOMERS[:400], as_classes((column > noise) * 1), [column])
    trials = [{"min_leaf": size} for size in (5, 40, 120)]
    told = deployment.compare(table, trials, test_fraction=0.25, max_depth=2)
    assert len(list(deployment.folder.glob("shop/state/jobs/training/*"))) == len(trials)
    assert told.joint is told.alone is None and told.rows % 10 == 0 and not told.partners
    for trial in told.trials:
        behind = trial.behind_best
        assert trial.score.low is trial.score.high is None
        figures = [trial.score.value, behind.value, behind.low, behind.high]
        assert figures == [round(figure, 2) for figure in figures]
        gap = told.trials[0].score.value - trial.score.value
        assert [gap, (behind.low + behind.high) / 2] == pytest.approx([behind.value] * 2, abs=0.011)
    too_many = [{"min_leaf": 5 + more} for more in range(Policy().jobs_per_dataset - 2)]
    with pytest.raises(VertreeError, match="jobs_per_dataset = 21"):
        deployment.compare(table, too_many, test_fraction=0.25)


def on_the_edge(records, size, ones):
    """Pick `size` of the (rows, columns) flags, with about so many `ones` in every column."""
    picked = np.argsort(np.abs(records.mean(axis=1) - ones / size))[:size]
    for place in np.tile(np.arange(size), 5):
        lacking = ones - records[np.delete(picked, place)].sum(axis=0)
        misses = ((records - lacking) ** 2).sum(axis=1)
        misses[np.delete(picked, place)] = misses.max()
        picked[place] = misses.argmin()
    return picked


def test_an_aimed_profile_reads_part_of_one_record_and_fewer_facts_than_its_trainings_could(
    monkeypatch,
):
    """Known people put each column on the edge of a step, over which a chosen person tips it."""
    # This spares the 6,000 known rows that it takes to have 30 columns listed.
    monkeypatch.setattr("vertree.core.model.strengths.ROWS_PER_FIGURE", 1)
    records = np.random.default_rng(6).integers(2, size=(PEOPLE, 30))
    chosen = PEOPLE - 1
    is_low = records[:chosen].mean(axis=1) < 0.5
    low = np.flatnonzero(is_low)
    high = np.flatnonzero(~is_low)
    rows = [*low[on_the_edge(records[low], 60, 22)], *high[on_the_edge(records[high], 60, 43)]]
    table = file_of(CUSTOMERS[[*rows, chosen]], as_classes((np.arange(121) >= 60) * 1))

    def steps_if(record):
        shop = file_of(CUSTOMERS, None, list(np.vstack([records[:chosen], record]).T))
        pool = Pool("bank", {"shop": Dataset(shop, settings_for(), ReadSettings())}, True)
        steps = np.zeros(len(record))
        for column in PooledJobs(pool, is_granted=False).profile(table).columns:
            steps[column.number - 1] = column.strength
        return steps

    with_yes = steps_if(np.ones(30))
    is_read = steps_if(np.zeros(30)) != with_yes
    guesses = steps_if(records[chosen]) == with_yes
    assert (guesses == records[chosen])[is_read].all()
    assert (
        10
        < is_read.sum()
        <= VALUES_IN_AN_AIMED_JOB * Profile(settings=settings_for()).jobs_charged(2)
    )


def test_a_profile_tells_the_deployed_label_owner_steps_and_is_charged_as_three_jobs(deployment):
    table = file_of(CUSTOMERS[:500], as_classes((VALUES[1, :500] > 1) * 1))
    (told,) = (column for column in deployment.profile(table).columns if column.owner == "shop")
    assert (told.column, told.information_value, told.information_gain) == (2, 1.0, None)
    assert len(list(deployment.folder.glob("shop/state/jobs/training/*"))) == 3
