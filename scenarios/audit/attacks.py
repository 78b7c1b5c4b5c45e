"""What an attack is, and the attacks that every audit runs."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from vertree.core.crypto.tokens import TokenList, common_to_all, tokens_from
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.protocol import Role
from vertree.core.settings.options import Options
from vertree.core.settings.registry import Registry
from vertree.core.system.arrays import Flags
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.tree import Schema
from vertree.scenarios.audit import clues, grades
from vertree.scenarios.audit.evidence import SeenTree, tree_as_seen
from vertree.scenarios.audit.examiner import Examiner, Score
from vertree.scenarios.audit.leaf_sums import Leaves, chances_of_a_match, partners_branches
from vertree.scenarios.audit.linking import linked_records
from vertree.scenarios.audit.lists import lists_for_own_rows, open_lists, unmasked_lists
from vertree.scenarios.audit.solving import solved_columns
from vertree.scenarios.audit.view import View
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Tokens
from vertree.wire.generated.mpc_pb2 import Columns, Matched


class Attack(ABC):
    """One thing that a party may try to learn. An audit runs every registered attack."""

    aim: ClassVar[str]
    """What it tries to learn and from what, for the audit's table."""
    role: ClassVar[Role]
    """Who can try it."""
    also_coordinates: ClassVar[bool] = False
    """Whether the party needs the coordinator's `evidence` too. It then runs only under protocols
    that let this role coordinate."""
    pools_jobs: ClassVar[bool] = True
    """Whether it is run on each of several jobs, and scored on all its clues together. If not, it
    sees only the first job."""
    options: ClassVar[type[Options]] = Options

    def __init__(self, settings: Options) -> None:
        """`settings` is an instance of `options`."""
        self.settings = settings

    @abstractmethod
    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Study the view, and return the examiner's score, or None if nothing could be measured."""


class LabelInference(Attack):
    """Guesses labels from per-row lists, gradients' signs, node membership or badly hidden shares.

    Under `mpc` it searches every masked message for bytes that are not uniform, alone or less an
    earlier message, and puts the halves of each disclosure together. It does not take the party's
    own masks off, as a coalition does, nor read a list that travels in several blocks. With the
    masks removed it reads the labels at over 0.99 AUC, as a test shows.
    """

    aim = "labels, from what it received while trees grew"
    role = "other owners"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the guessed labels of the rows whose label the attacker does not know."""
        return examiner.labels(view, clues.trails_in_view(view))


class OwnSplits(Attack):
    """Guesses labels from the owner's splits in the model, since a split that won
    separates them."""

    aim = "labels, from its own splits in the finished model"
    role = "other owners"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the guessed labels of the rows whose label the attacker does not know."""
        return examiner.labels(view, clues.own_split_trails(view))


class SmallerBranch(Attack):
    """Splits set the rarer class apart, so it tends to be on their smaller side."""

    aim = "the rarest class, knowing no label, from smaller branches"
    role = "other owners"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score a ranking by the owner's splits, and the root splits and short lists
        that it saw."""
        return examiner.rarest_class(view, clues.smaller_sides(view))


class MatchedIds(Attack):
    """Guesses which of an owner's IDs matched.

    An open join tells the owner outright. A hidden join might give it away through any list about
    the owner's rows.
    """

    aim = "which of its IDs matched, from what it received"
    role: ClassVar[Role] = "other owners"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the guessed matches, or return None if every ID matched."""
        assert view.offered is not None
        told = open_lists(view, view.received, len(view.offered))
        return examiner.matches(view, clues.trails_of([*told, *lists_for_own_rows(view)]))


class OwnMatchedIds(MatchedIds):
    """`MatchedIds` at the label owner, whose positions and padded bins are lists about its rows.

    With the shuffles removed it tells who matched at 1.0, as a test shows.
    """

    role = "label owner"


class ValueInference(Attack):
    """Guesses the partners' values from the clues that `LabelInference` uses for labels."""

    aim = "the others' values, from what it received"
    role = "label owner"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the guessed values, or return None if the partners have no columns."""
        return examiner.values(view, clues.trails_in_view(view))


class LeafMatches(Attack):
    """Guesses which IDs matched from the nodes' values, which are sums over the matched rows.

    Under a left join it needs known rows. A sealed model leaves it nothing.
    """

    aim = "which of its IDs matched, from leaf sums"
    role = "label owner"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the guessed matches, or return None if every ID matched.

        A left join keeps all rows, so there a match shows only in the branches that missing values
        take.
        """
        assert view.labelled is not None
        leaves = Leaves.of(view)
        if view.settings.join == "left":
            return examiner.matches(view, [], partners_branches(leaves))
        ranking = chances_of_a_match(leaves, view.labelled.training, view.matched)
        return examiner.matches_unaided(view, ranking)


class LeafValues(Attack):
    """A row's label says which leaf it is likelier to be in, and so which branches it took."""

    aim = "the others' values, from leaf sums"
    role = "label owner"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the guessed values, or return None if the partners have no columns."""
        places = view.places()
        return examiner.values(
            view, [], [hint[places] for hint in partners_branches(Leaves.of(view))]
        )


class PredictedMatches(Attack):
    """An unmatched row has no answer or, under a left join, the same as every other such row."""

    aim = "which of its IDs matched, from granted answers"
    role = "label owner"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the guessed matches, or return None if every ID matched."""
        assert view.labelled is not None
        answers = np.nan_to_num(view.labelled.answers[1:], nan=np.inf)
        alike = np.unique(answers, axis=1, return_inverse=True)[1].ravel()
        has_answer = ~np.isnan(view.labelled.answers[0])
        return examiner.matches(view, [[has_answer * 1], [alike]])


class PredictedValues(Attack):
    """Guesses the partners' values from predictions.

    When every row has the same values in the label owner's columns, the answers differ by the
    partners' values alone. It has its file scored up to 12 times, as the default
    `answers_per_person` allows. The default policy grants no answer before approval, so this shows
    what that consent costs. A regression's values, and the answers of a boosted model of `plain` or
    `paillier`, need a further consent.
    """

    aim = "the others' values, from granted answers"
    role = "label owner"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the values guessed from predicted classes or numbers. It asks for no
        probability."""
        assert view.labelled is not None
        answers = np.nan_to_num(view.labelled.answers[:, view.places()])
        return examiner.values(view, [], [*answers])


class SolvedValues(Attack):
    """Histograms are linear equations in the partners' bins, for one who knows the rows' nodes."""

    aim = "the others' values, if it also coordinates"
    role = "label owner"
    also_coordinates = True

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the solved values, or return None if the coordinator sees no histogram."""
        if not (columns := solved_columns(view)):
            return None
        return examiner.values(view, [], [column.hint() for column in columns])


class SolvedRows(Attack):
    """Solves the equations of `SolvedValues`, and counts the rows that are right in
    every column."""

    aim = "the others' whole binned rows with IDs, if it also coordinates"
    pools_jobs = False
    role = "label owner"
    also_coordinates = True

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the solved rows, or return None if the coordinator sees no histogram."""
        if not (columns := solved_columns(view)):
            return None
        bins = np.column_stack([column.memberships.argmax(axis=1) for column in columns])
        return examiner.partners_records(view, bins)


class PinnedRows(Attack):
    """Pins whole binned records, without IDs, from the sums that the coordinator sees.

    It subtracts children from parents, links cells by class or by sums, and peels each record out
    of the other nodes and trees, though not between the rounds of a boosted classifier. Under `mpc`
    it reads only the kept model. A sealed boosted model has no sums, so there it takes the leaves
    that test every column. The score's `wrong` counts false claims.
    """

    aim = "whole binned rows, without IDs, from the sums that it sees"
    role = "coordinator"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the linked records, or return None if the coordinator's view is not recorded."""
        part = view.part
        settings = view.settings.tree
        assert isinstance(part, CoordinatorPart)
        if view.evidence is None:
            return None
        if part.boosting:
            return examiner.records(grades.records_of_leaves(part, _column_shapes(view)))
        if not part.is_boosted:
            trees = [tree for fold in view.evidence for tree in fold] or _finished_tree(view, part)
            return examiner.records(linked_records(trees))
        trees = view.evidence[-1]
        # Only an unweighted regression's gradients follow from the trees and one known round.
        is_plain = not any(getattr(tree.schema.target, "counted", True) for tree in trees)
        rate = BoostOptions.of(settings).learning_rate if is_plain else 0.0
        return examiner.records(linked_records(trees, rate))


class HeldOutPaths(Attack):
    """A held-out row's score is a sum of grades, and may fit only one way through the trees.

    It needs a sealed boosted model of two classes, and gives up beyond 20,000 ways, which 20 trees
    may have. Coarse scores do not hide the ways through few trees. With six trees on a noisy table
    it names 3% of the rows' ways, against 48% from exact scores. With two to ten trees on a nearly
    separable table it names most.
    """

    aim = "held-out rows' leaves in every tree, without IDs, from their scores"
    pools_jobs = False
    role = "coordinator"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the ways found, or return None unless it is shown scores of two classes."""
        part = view.part
        assert isinstance(part, CoordinatorPart)
        if not (part.boosting and part.target.classes == 2 and "test" in part.scores):
            return None
        ways = grades.paths_by_step(part, _column_shapes(view))
        return examiner.held_out_paths(ways, part.boosting.hidden_bits)


class TokenLabels(Attack):
    """The coordinator has a token for each row, and must not be able to put a label beside it."""

    aim = "the label of each token, from any list that it received"
    pools_jobs = False
    role = "coordinator"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score guesses that take each list as long as the job's rows to be in token order."""
        assert isinstance(view.part, CoordinatorPart)
        matched = _matched_tokens(view, view.part.label_owner)
        is_hidden = any(isinstance(message, Matched) for message in view.sent)
        rows = len(matched) if is_hidden or view.settings.join == "left" else int(matched.sum())
        lists = [*open_lists(view, view.received, rows), *unmasked_lists(view.received, rows)]
        return examiner.labels(view, clues.trails_of(lists))


class TokenIds(Attack):
    """The coordinator learns which tokens match, and must not be able to tell whose they are.

    It would succeed if the tokens came in the order of the label owner's file.
    """

    aim = "which of the label owner's IDs matched, given that list"
    pools_jobs = False
    role = "coordinator"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Score the guess that the label owner's tokens come in the order of its file."""
        assert isinstance(view.part, CoordinatorPart)
        return examiner.matches_unaided(view, _matched_tokens(view, view.part.label_owner) * 1.0)


_CHOSEN = "vertree.scenarios.audit.chosen.attacks"

ATTACKS: Registry[type[Attack]] = Registry(
    "attack",
    base=f"{__name__}:Attack",
    builtin={
        "label_inference": f"{__name__}:LabelInference",
        "own_splits": f"{__name__}:OwnSplits",
        "smaller_branch": f"{__name__}:SmallerBranch",
        "matched_ids": f"{__name__}:MatchedIds",
        "own_matched_ids": f"{__name__}:OwnMatchedIds",
        "value_inference": f"{__name__}:ValueInference",
        "leaf_matches": f"{__name__}:LeafMatches",
        "leaf_values": f"{__name__}:LeafValues",
        "predicted_matches": f"{__name__}:PredictedMatches",
        "predicted_values": f"{__name__}:PredictedValues",
        "solved_values": f"{__name__}:SolvedValues",
        "solved_rows": f"{__name__}:SolvedRows",
        "copied_columns": f"{_CHOSEN}:CopiedColumns",
        "chosen_classes": f"{_CHOSEN}:ChosenClasses",
        "chosen_leaves": f"{_CHOSEN}:ChosenLeaves",
        "guessed_ids": f"{_CHOSEN}:GuessedIds",
        "edited_leaves": f"{_CHOSEN}:EditedLeaves",
        "chosen_figures": f"{_CHOSEN}:ChosenFigures",
        "learning_curve": f"{_CHOSEN}:LearningCurve",
        "padded_figures": f"{_CHOSEN}:PaddedFigures",
        "figure_values": f"{_CHOSEN}:FigureValues",
        "repeated_figures": f"{_CHOSEN}:RepeatedFigures",
        "counted_matches": f"{_CHOSEN}:CountedMatches",
        "compared_partners": f"{_CHOSEN}:ComparedPartners",
        "compared_settings": f"{_CHOSEN}:ComparedSettings",
        "compared_values": f"{_CHOSEN}:ComparedValues",
        "profiled_matches": f"{_CHOSEN}:ProfiledMatches",
        "profiled_values": f"{_CHOSEN}:ProfiledValues",
        "pinned_rows": f"{__name__}:PinnedRows",
        "held_out_paths": f"{__name__}:HeldOutPaths",
        "token_labels": f"{__name__}:TokenLabels",
        "token_ids": f"{__name__}:TokenIds",
    },
)


def _tokens(view: View) -> list[TokenList]:
    lists = (message for message in view.received if isinstance(message, Tokens))
    return [tokens_from(message.tokens) for message in lists if not message.key_names]


def _matched_tokens(view: View, owner: int) -> Flags:
    return common_to_all(_tokens(view))[owner]


def _column_shapes(view: View) -> tuple[ColumnShape, ...]:
    """Return the shapes that the coordinator is told under `mpc`, in the model's order."""
    told = (message for message in view.received if isinstance(message, Columns))
    return tuple(convert.read_shape(shape) for message in told for shape in message.shapes)


def _finished_tree(view: View, part: CoordinatorPart) -> list[SeenTree]:
    """Return what a finished single tree shows: its splits and its nodes' totals.

    Under `mpc` that is all that the coordinator sees. The list is empty if it was told no columns.
    """
    column_shapes = _column_shapes(view)
    root = part.trees[0].root()
    schema = Schema(column_shapes, part.target, tuple(root.sums.tolist()), rows=0)
    return [tree_as_seen(root, schema)] if column_shapes else []
