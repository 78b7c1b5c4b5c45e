"""How an attacker that knows a yes-or-no secret of some rows ranks the others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.table import Table
from vertree.scenarios.audit.clues import Trail

_MOST_CATEGORIES = 20
_RIDGES = (0.3, 3.0, 30.0)
_MARGIN = 0.5
"""In standard errors. Hints that gain less on the known rows would mostly add noise."""


class Guesser:
    """Ranks rows by a secret, from the party's columns in `table` and from an attack's clues.

    Every ranking covers the known rows, each as if it were unknown, and then the other rows. So the
    attacker can tell from the known rows alone which ranking to trust. Bad luck in those rows can
    put an attack below its baseline, which is a kernel regression on the party's columns.
    """

    def __init__(
        self,
        table: Table | None,
        known: Ints,
        unknown: Ints,
        trails: Sequence[Trail],
        hints: Sequence[Floats],
    ) -> None:
        """`known` and `unknown` are places in `table`, and in the arrays of the clues."""
        self._known = len(known)
        rows = np.concatenate([known, unknown])
        self._features = _features(table.take(rows)) if table else np.empty((len(rows), 0))
        self._trails = [_nested([clue[rows] for clue in trail]) for trail in trails if trail]
        self._hints = [_standardised(hint[rows]) for hint in hints if np.ptp(hint[rows])]

    def rankings(self, told: Flags) -> tuple[Floats, Floats]:
        """Return two (unknown rows,) rankings, one with the clues and one without them.

        `told` holds the secret of each known row.
        """
        centred = told - told.mean()

        def merit(ranking: Floats, secret: Floats = centred) -> float:
            """Return a ranking's correlation with the known rows' secret, in standard errors."""
            on_known = _standardised(ranking[: self._known])
            return float(on_known @ _standardised(secret) / np.sqrt(self._known))

        blind = max(_regressions(self._kernels[0], centred), key=merit)
        explained = max(merit(blind), 0) / np.sqrt(self._known) * centred.std()
        unexplained = centred - explained * _standardised(blind[: self._known])
        clues = [_votes(trail, centred) for trail in self._trails]
        clues += [hint * np.sign(merit(hint, unexplained)) for hint in self._hints]
        merits = np.array([merit(clue, unexplained) for clue in clues])
        options = []
        # The best of this many useless clues would reach about that much by luck.
        if clues and merits.max() > np.sqrt(2 * np.log(2 * len(clues))):
            weights = np.where(merits > merits.max() / 2, merits, 0)
            options = [max(clues, key=merit), weights @ np.array([*map(_standardised, clues)])]
        options += [_standardised(ranking) + _standardised(blind) for ranking in options]
        hinted = (
            ranking for kernel in self._kernels[1:] for ranking in _regressions(kernel, centred)
        )
        options += [ranking for ranking in hinted if merit(ranking) > merit(blind) + _MARGIN]
        return max([*options, blind], key=merit)[self._known :], blind[self._known :]

    @cached_property
    def _kernels(self) -> list[Floats]:
        """The kernel of the party's columns and, if there are hints, their kernel and the sum of
        both."""
        of_columns = _kernel(self._features, self._known)
        if not self._hints:
            return [of_columns]
        of_hints = _kernel(np.column_stack(self._hints), self._known)
        return [of_columns, of_hints, of_columns + of_hints]


def auc(ranking: Floats, truth: Flags) -> float:
    """The chance that a row with the secret ranks above one without. A tie counts half."""
    positives = int(truth.sum())
    negatives = int((~truth).sum())
    above = _ranks(ranking)[truth].sum() - positives * (positives + 1) / 2
    return float(above / (positives * negatives))


def standard_error(truth: Flags) -> float:
    """Return the standard error of the AUC of a ranking that knows nothing of `truth`."""
    return float(np.sqrt((len(truth) + 1) / (12 * truth.sum() * (~truth).sum())))


def _votes(trail: Trail, centred: Floats) -> Floats:
    """Return a (rows,) belief in the secret, from the known rows in each row's groups.

    The known rows of a group vote, and the belief from the coarser group has two more votes.
    """
    known = len(centred)
    belief = np.zeros(len(trail[0]))
    for group in trail:
        votes, voters = (
            np.bincount(group[:known], weights, len(group))[group].astype(float)
            for weights in (centred, None)
        )
        votes[:known] -= centred
        voters[:known] -= 1
        belief = (votes + 2 * belief) / (voters + 2)
    return belief


def _nested(trail: Trail) -> Trail:
    groups: Trail = [np.zeros(len(trail[0]), np.int64)]
    for clue in trail:
        groups.append(np.unique(groups[-1] * (int(clue.max()) + 1) + clue, return_inverse=True)[1])
    return groups[1:]


def _regressions(kernel: Floats, centred: Floats) -> list[Floats]:
    """Kernel ridge regressions, whose leave-one-out predictions have a closed form."""
    known = len(centred)
    rankings = []
    for ridge in _RIDGES:
        inverse = np.linalg.inv(kernel[:known] + ridge * np.eye(known))
        weights = inverse @ centred
        left_out = (centred - weights / np.diag(inverse)).round(12)
        rankings.append(np.concatenate([left_out, kernel[known:] @ weights]))
    return rankings


def _kernel(features: Floats, known: int) -> Floats:
    """(rows, known): linear plus Gaussian, for (rows, features) of about unit variance."""
    if not features.any():
        return np.zeros((len(features), known))
    scaled = features / np.sqrt(features.var(axis=0).sum())
    products = scaled @ scaled[:known].T
    squares = (scaled**2).sum(axis=1)
    return np.asarray(products + np.exp(products - squares[:, None] / 2 - squares[:known] / 2))


def _features(table: Table) -> Floats:
    features: list[Floats] = [np.zeros(len(table))]
    for column in table.label_and_columns:
        if column.ordered:
            features.append(_standardised(_ranks(np.where(column.missing, -np.inf, column.values))))
            continue
        values, counts = np.unique(column.values, return_counts=True)
        flags = (column.values == value for value in values[np.argsort(-counts)[:_MOST_CATEGORIES]])
        features += [2 * (has_value - has_value.mean()) for has_value in flags]
    return np.column_stack(features)


def _ranks(values: Floats) -> Floats:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places])


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std() if np.ptp(values) else 0 * values)
