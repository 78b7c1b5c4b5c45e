"""The attacks of a label owner that chooses its inputs, each with further jobs of its own.

A score's `attack` is what the default policy allows, and `granted` what every consent would.

They run their jobs in the clear on the partners' real files, which gives the models that every
protocol does. They use an inner join and settings that the default policy accepts, whatever the
scenario says. An attack on who matched offers 500 IDs, of which half are made up. Five trials leave
about ±0.01 of chance.

None solves the widths of intervals, the order of compared settings, refusals, or the figures of
`evaluate`. tests/system/test_chosen_inputs.py makes those with copied columns, chosen classes,
chosen or edited leaves and guessed IDs against deployed owners, and checks the refusals.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import fmean
from typing import ClassVar

import numpy as np
from pydantic import Field

from vertree.core.protocols.protocol import Role
from vertree.core.settings.options import Options
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.parties.policy import Policy
from vertree.scenarios.audit.attacks import Attack
from vertree.scenarios.audit.chosen import figures, inquiries, moves
from vertree.scenarios.audit.chosen.equations import Figure, searched, solved
from vertree.scenarios.audit.chosen.jobs import ColumnNumber, Ids, Jobs
from vertree.scenarios.audit.chosen.padding import matches_from_importance
from vertree.scenarios.audit.examiner import KNOWN_ROWS, Examiner, Score
from vertree.scenarios.audit.guessing import auc, standard_error
from vertree.scenarios.audit.view import View

_FEWEST_MATCHED = 200
"""With fewer, a trial's training rows could fall under the default policy's `min_rows`."""
_RAREST = 0.05
"""A rarer value may not fill a leaf among the known rows."""
_LEAF_TREES = 20
_MOST_PADDING = 12_000

Ranker = Callable[[Jobs, Ids, np.random.Generator], Floats]
"""From the jobs and (rows,) IDs to a ranking that puts the rows with the secret on top."""
Teaching = Callable[[Jobs, Ids, np.random.Generator, dict[str, bool]], list[Figure]]
"""From the jobs, (rows,) IDs and the secrets of some to equations in the others' secrets."""
Outcome = tuple[Floats, Flags]
"""Some rows' ranking, and their secrets."""
Trial = Callable[[Jobs, np.random.Generator], Outcome]
"""Draws some rows and attacks them."""


class TrialOptions(Options):
    """The size of an attack whose trials each offer a fresh sample of people."""

    rows: int = Field(default=500, ge=400, description="The rows offered in each trial.")
    trials: int = Field(default=5, ge=1, description="The trials whose scores are averaged.")


class SingleTrialOptions(TrialOptions):
    """The same, for an attack that is slow or whose outcome hardly varies."""

    trials: int = Field(default=1, ge=1, description="The trials whose scores are averaged.")


class ComparisonOptions(TrialOptions):
    """The size of an attack on a comparison of settings."""

    models: int = Field(
        default=2, ge=2, le=Policy().jobs_per_dataset, description="The settings compared."
    )


class ForesightOptions(TrialOptions):
    """The size of an attack that knows what the partners would hold about anybody."""

    columns: int = Field(default=12, ge=1, description="The most columns that it can foresee.")


class _ByTrials(Attack):
    """An attack on a yes-or-no secret of each row, which is scored as the mean AUC of trials."""

    role: ClassVar[Role] = "label owner"
    pools_jobs = False
    options: ClassVar[type[Options]] = TrialOptions
    settings: TrialOptions

    @abstractmethod
    def variants(self, examiner: Examiner) -> Sequence[Trial]:
        """List the forms of the attack, of which the best counts."""

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Return the score, or None if too few rows match for the default policy to train."""
        if len(examiner.common_ids) < _FEWEST_MATCHED or not (variants := self.variants(examiner)):
            return None
        by_default, granted = (
            max((self._mean(trial, jobs) for trial in variants), key=lambda score: score.attack)
            for jobs in map(examiner.jobs, (False, True))
        )
        return replace(by_default, granted=granted.attack)

    def _mean(self, trial: Trial, jobs: Jobs) -> Score:
        count = self.settings.trials
        outcomes = [trial(jobs, np.random.default_rng(seed)) for seed in range(count)]
        error = fmean(standard_error(secrets) for _, secrets in outcomes) / count**0.5
        mean = fmean(auc(*outcome) for outcome in outcomes)
        return Score(mean, 0.5, measure="auc", standard_error=error)


class _OnMatches(_ByTrials):
    """Each trial offers IDs of which half are the partners', and half are made up."""

    @abstractmethod
    def rankers(self) -> Sequence[Ranker]:
        """List the ways to rank the IDs, of which the best counts."""

    def variants(self, examiner: Examiner) -> Sequence[Trial]:
        """Make a trial of each ranker."""
        rows = self.settings.rows
        return [partial(_offering_half, examiner, rows, rank) for rank in self.rankers()]


class _OnValues(_ByTrials):
    """Each trial offers IDs that all match, and knows a partner's column for some of them."""

    @abstractmethod
    def designs(self, column: ColumnNumber) -> Sequence[Teaching]:
        """List the ways to get equations in this column, of which the best counts."""

    def rows_in_equations(self, ids: Ids) -> Flags:
        """Mark the rows on which the figures depend. In a model's, those are the held-out ones."""
        return figures.held_out(ids)

    def variants(self, examiner: Examiner) -> Sequence[Trial]:
        """The column is the one whose two values are the most evenly divided."""
        if not (columns := _evenest_columns(examiner)):
            return []
        facts = examiner.partners_facts[columns[0]]

        def trial(design: Teaching, jobs: Jobs, chance: np.random.Generator) -> Outcome:
            rows = chance.permutation(len(facts))[: self.settings.rows]
            ids = examiner.common_ids[rows]
            known = dict(zip(ids[:KNOWN_ROWS], facts[rows], strict=False))
            told = design(jobs, ids, chance, known)
            is_unknown = np.arange(len(ids)) >= KNOWN_ROWS
            ranking = solved(told, is_unknown & self.rows_in_equations(ids), fmean(known.values()))
            return ranking[is_unknown], facts[rows][is_unknown]

        return [partial(trial, design) for design in self.designs(columns[0])]


class ChosenClasses(_OnMatches):
    """Gives every row its own class, which the default policy's `max_classes` refuses."""

    aim = "who matched, by giving each row its own class"
    options = SingleTrialOptions

    def rankers(self) -> Sequence[Ranker]:
        """Rank by the training rows' confusion matrix."""
        return [lambda jobs, ids, _: moves.matches_by_class(jobs, ids, len(ids))]


class ChosenLeaves(_OnMatches):
    """Boosts on noise and solves the leaves' values, which a sealed model does not show.

    It grows 20 trees on 40 random columns and a random number.
    """

    aim = "who matched, from the leaves of a model of noise"
    options = SingleTrialOptions

    def rankers(self) -> Sequence[Ranker]:
        """Rank by the best linear estimate."""
        return [partial(moves.matches_from_leaves, trees=_LEAF_TREES)]


class GuessedIds(_OnMatches):
    """Asks about guessed IDs, since an inner join answers only for the partners' customers."""

    aim = "the others' customers, by asking about guessed IDs"
    options = SingleTrialOptions

    def rankers(self) -> Sequence[Ranker]:
        """It trains on the guesses too, so that their match rate is as in training."""
        return [lambda jobs, ids, _: moves.answered_guesses(jobs, ids, ids) * 1.0]


class ChosenFigures(_OnMatches):
    """Makes each figure of one training's conclusions an equation in who matched.

    It makes the model predictable, and chooses the held-out rows' labels. The best of four files
    counts: ten classes, an own model unlike the joint one, a regression's bands, and geometric
    targets. Before approval, a larger file gets no more figures.
    """

    aim = "who matched, from one training's figures"

    def rankers(self) -> Sequence[Ranker]:
        """There is one for each kind of figure."""
        designs = (figures.many_classes, figures.two_models, figures.banded_errors)
        return [*(partial(_solving, design, 1) for design in designs), _by_geometric_errors]


class LearningCurve(_OnMatches):
    """Does the same with a boosted model's learning curve and its columns' importance."""

    aim = "who matched, from a learning curve and importance"

    def rankers(self) -> Sequence[Ranker]:
        """Rank by the best linear estimate."""
        return [partial(_solving, figures.boosted_curve, 1)]


class RepeatedFigures(_OnMatches):
    """Spends the default policy's whole `jobs_per_dataset` on equations about the same rows."""

    aim = "who matched, from the verdicts of all the trainings allowed"
    options = SingleTrialOptions

    def rankers(self) -> Sequence[Ranker]:
        """Solve the equations of all the trainings together."""
        return [partial(_solving, figures.two_models, Policy().jobs_per_dataset)]


class PaddedFigures(_ByTrials):
    """Pads its file with known customers, and aims its columns' importance at other people.

    Those get huge targets that double, so that each own column's importance spells out eight.
    """

    aim = "who matched, from the figures of a padded file"
    options = SingleTrialOptions

    def variants(self, examiner: Examiner) -> Sequence[Trial]:
        """Half of the people are the partners', and half are made up. All are held out."""

        def trial(jobs: Jobs, chance: np.random.Generator) -> Outcome:
            common = chance.permutation(examiner.common_ids)
            held = common[figures.held_out(common)]
            half = min(self.settings.rows, len(held)) // 2
            numbers = chance.choice(2**62, 20 * half, replace=False)
            made_up = np.array([f"made up {number}" for number in numbers], object)
            people = np.concatenate([held[:half], made_up[figures.held_out(made_up)][:half]])
            order = chance.permutation(len(people))
            real = set(held[:half])
            padding = np.array([text for text in common if text not in real], object)
            ranking = matches_from_importance(jobs, people[order], padding[:_MOST_PADDING])
            return ranking, order < half

        return [trial]


class FigureValues(_OnValues):
    """Teaches a model one partner's column from the known rows, and solves the held-out figures.

    A rare value shows more: for a flag that one person in ten has, one training adds 0.026 AUC.
    That comes from the joint score alone. Coarser rounding does not help, since steps of 0.1 show
    as much if the score lies on the edge of one.
    """

    aim = "one of the others' columns, from one training's figures"

    def designs(self, column: ColumnNumber) -> Sequence[Teaching]:
        """The label has the fewest classes, or the most."""
        counts = (2, Policy().max_classes)
        return [partial(figures.partners_column, classes=classes) for classes in counts]


class CountedMatches(_OnMatches):
    """Has `match` count the matches among some of its IDs."""

    aim = "who matched, from one count of matches"

    def rankers(self) -> Sequence[Ranker]:
        """Rank by the best linear estimate."""
        return [partial(_solving, inquiries.counted_matches, 1)]


class ComparedPartners(_OnMatches):
    """Makes a partner's worth an equation in who matched."""

    aim = "who matched, from one comparison of partners"

    def rankers(self) -> Sequence[Ranker]:
        """Rank by the best linear estimate."""
        return [partial(_solving, figures.compared_partners, 1)]


class ComparedSettings(_ByTrials):
    """Makes each score in a comparison of settings another equation in who matched.

    Models add up as trainings do: 20 tell who matched at 0.58 AUC.
    """

    aim = "who matched, from one comparison of settings"
    options = ComparisonOptions
    settings: ComparisonOptions

    def variants(self, examiner: Examiner) -> Sequence[Trial]:
        """Some known customers train the models. Only held-out rows are ranked."""
        customers = examiner.common_ids[~figures.held_out(examiner.common_ids)][:KNOWN_ROWS]
        known = dict.fromkeys(customers, True)
        models = self.settings.models

        def rank(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> Floats:
            offered = np.concatenate([ids, np.setdiff1d(customers, ids)])
            told = inquiries.compared_settings(jobs, offered, chance, known, models, False)
            return solved(told, figures.held_out(offered))[: len(ids)]

        return [partial(_offering_half, examiner, self.settings.rows, rank)]


class ComparedValues(_OnValues):
    """Makes each of those scores an equation in one partner's column.

    Four models add 0.03 AUC.
    """

    aim = "one of the others' columns, from one comparison of settings"
    options = ComparisonOptions
    settings: ComparisonOptions

    def designs(self, column: ColumnNumber) -> Sequence[Teaching]:
        """The models find the column by themselves."""
        return [partial(inquiries.compared_settings, models=self.settings.models, all_match=True)]


class ProfiledValues(_OnValues):
    """Makes a column's information value an equation in that column."""

    aim = "one of the others' columns, from one profile"

    def designs(self, column: ColumnNumber) -> Sequence[Teaching]:
        """A profile lists the columns by number."""
        return [partial(inquiries.profiled_column, column=column)]

    def rows_in_equations(self, ids: Ids) -> Flags:
        """The profile holds no row out."""
        return np.ones(len(ids), bool)


class ProfiledMatches(_ByTrials):
    """Knows what some columns would say of each person, as it might of their age and sex.

    Each such column of a profile is another equation, which is why only three are listed on 500
    rows. With 12 foreseen columns of a made-up table, that gives 0.547 AUC.
    """

    aim = "who matched, from one profile of columns that it can foresee"
    options = ForesightOptions
    settings: ForesightOptions

    def variants(self, examiner: Examiner) -> Sequence[Trial]:
        """A made-up person has the facts of a random real one."""
        columns = _evenest_columns(examiner)[: self.settings.columns]
        row_of = {text: row for row, text in enumerate(examiner.common_ids)}

        def rank(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> Floats:
            rows = [row_of.get(text, int(chance.integers(len(row_of)))) for text in ids]
            facts = {column: examiner.partners_facts[column][rows] for column in columns}
            told = inquiries.profiled_matches(jobs, ids, chance, facts)
            return solved(told, np.ones(len(ids), bool))

        return [partial(_offering_half, examiner, self.settings.rows, rank)] if columns else []


class _ByAnswers(Attack):
    """An attack that asks about all the label owner's rows, and is scored like `LeafValues`."""

    role: ClassVar[Role] = "label owner"
    pools_jobs = False

    @abstractmethod
    def answers(self, jobs: Jobs, ids: Ids, examiner: Examiner) -> Sequence[Ints]:
        """Return each question's (rows,) answers about the `ids`."""

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Return the score, or None if too few rows match for the default policy to train."""
        assert view.table is not None
        if len(examiner.common_ids) < _FEWEST_MATCHED:
            return None
        answers = self.answers(examiner.jobs(is_granted=True), view.table.ids, examiner)
        granted = examiner.values(view, [], [by_row * 1.0 for by_row in answers])
        if granted is None:
            return None
        # The default policy answers nothing, which leaves the label owner at its baseline.
        worst = granted.most_exposed or {}
        worst = worst | {"attack": worst["baseline"], "granted": worst["attack"]}
        return replace(granted, attack=granted.baseline, granted=granted.attack, most_exposed=worst)


class CopiedColumns(_ByAnswers):
    """Trains a model of each partner's column on the known rows, and asks it about everybody."""

    aim = "the others' values, by using them as labels"

    def answers(self, jobs: Jobs, ids: Ids, examiner: Examiner) -> Sequence[Ints]:
        """It copies as many columns as the default `answers_per_person` allows."""
        is_known = np.isin(examiner.common_ids, examiner.known_ids)
        by_column = (facts[is_known] for facts in examiner.partners_facts.values())
        varied = (facts for facts in by_column if facts.std())
        secrets = list(islice(varied, int(Policy().answers_per_person)))
        return moves.copied_columns(jobs, examiner.common_ids[is_known], secrets, ids)


class EditedLeaves(_ByAnswers):
    """Edits the leaves that it stores, which a sealed model does not use."""

    aim = "one of the others' splits, by editing its leaves"

    def answers(self, jobs: Jobs, ids: Ids, examiner: Examiner) -> Sequence[Ints]:
        """It asks once, of a model that would say the same of nearly everybody."""
        trained_on = examiner.common_ids[:_FEWEST_MATCHED]
        return [moves.answers_of_edited_leaves(jobs, trained_on, ids, np.random.default_rng(0))]


def _evenest_columns(examiner: Examiner) -> list[ColumnNumber]:
    """List the partners' columns whose rarer value can be taught, the most evenly divided first."""
    facts = examiner.partners_facts
    usable = [column for column in facts if _RAREST <= facts[column].mean() <= 1 - _RAREST]
    return sorted(usable, key=lambda column: -facts[column].std())


def _offering_half(
    examiner: Examiner, rows: int, rank: Ranker, jobs: Jobs, chance: np.random.Generator
) -> Outcome:
    """Have up to `rows` IDs ranked, of which half are the partners' and half are made up."""
    half = min(rows // 2, len(examiner.common_ids))
    real = chance.choice(examiner.common_ids, half, replace=False)
    made_up = [f"made up {number}" for number in chance.choice(2**62, half, replace=False)]
    order = chance.permutation(2 * half)
    return rank(jobs, np.array([*real, *made_up], object)[order], chance), order < half


def _solving(
    design: figures.Design, trainings: int, jobs: Jobs, ids: Ids, chance: np.random.Generator
) -> Floats:
    told = [figure for _ in range(trainings) for figure in design(jobs, ids, chance)]
    return solved(told, np.ones(len(ids), bool))


def _by_geometric_errors(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> Floats:
    return searched(figures.geometric_errors(jobs, ids, chance), len(ids), chance)
