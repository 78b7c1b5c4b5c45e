"""Which models a comparison needs, and what follows from their scores on the same held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vertree.core.assessment.diagnostics import Alone, short_estimate
from vertree.core.assessment.held_out import HeldOut, rows_in
from vertree.core.assessment.intervals import MetricName, Scorecard, metric_of
from vertree.core.errors import RefusalError
from vertree.core.model.findings import Compared, Trial, Value, Worth
from vertree.core.prepare.folds import Fold, telling_folds
from vertree.core.settings.training import TrainingSettings


@dataclass(frozen=True)
class Variant:
    """One of the models of a job. All have the same rows and bins."""

    partners: frozenset[int]
    """The owners whose columns it may use besides the label owner's, by their numbers."""
    changes: Mapping[str, Value] = field(default_factory=dict)
    """How its tree's settings differ from the job's."""


def models_to_price(partners: int) -> int:
    """Count the variants that show what each of so many partners is worth."""
    return len(_teams(frozenset(range(partners))))


@dataclass(frozen=True)
class Contest:
    """A comparison of these `trials` of settings or, without any, of the partners."""

    settings: TrainingSettings
    owners: Sequence[str]
    label_owner: int
    trials: Sequence[Mapping[str, Value]]

    @property
    def partners(self) -> frozenset[int]:
        """The numbers of the owners without the label."""
        return frozenset(range(len(self.owners))) - {self.label_owner}

    @property
    def variants(self) -> list[Variant]:
        """The models to grow, besides the label owner alone."""
        if self.trials:
            return [Variant(self.partners, changes) for changes in self.trials]
        return [*map(Variant, _teams(self.partners))]

    def folds(self, holds_out: bool) -> list[Fold]:
        """List the folds to grow each variant in, given whether the job has a test set."""
        if not (folds := telling_folds(self.settings, holds_out)):
            raise RefusalError("a comparison needs held-out rows; set test_fraction or folds")
        return folds

    def judged(self, grown: Sequence[Mapping[str, Sequence[HeldOut]]], alone: Alone) -> Compared:
        """Compare the variants, from each one's folds under the name of their held-out set."""
        (held_out,) = grown[0]
        metric = metric_of(grown[0][held_out][0].results)
        cards = [Scorecard.of([fold.results for fold in by_set[held_out]]) for by_set in grown]
        found: dict[str, Any] = {
            "metric": metric,
            "held_out": held_out,
            "rows": sum(rows_in(fold.results) for fold in grown[0][held_out]),
            "join": self.settings.join,
        }
        if self.trials:
            return Compared(**found, trials=self._ranked(cards, metric))
        by_team = dict(zip(_teams(self.partners), cards, strict=True))
        by_team[frozenset()] = without_partners = alone.scorecards[held_out]
        joint = by_team[self.partners]
        worth = {
            self.owners[partner]: Worth(
                adds=short_estimate(by_team[frozenset([partner])].lift_over(without_partners)),
                unique=short_estimate(joint.lift_over(by_team[self.partners - {partner}])),
            )
            for partner in sorted(self.partners)
        }
        return Compared(
            **found,
            joint=short_estimate(joint.estimate(metric)),
            alone=short_estimate(without_partners.estimate(metric)),
            partners=worth,
        )

    def _ranked(self, cards: Sequence[Scorecard], metric: MetricName) -> tuple[Trial, ...]:
        """Sort the trials from the best down. Equal ones stay in the order that was asked for."""
        pairs = zip(self.trials, cards, strict=True)
        ranked = sorted(pairs, key=lambda pair: -round(pair[1].value or 0, 12))
        _, best = ranked[0]
        return tuple(
            Trial(
                settings=dict(changes),
                score=short_estimate(card.estimate(metric)),
                behind_best=short_estimate(best.lift_over(card)),
            )
            for changes, card in ranked
        )


def _teams(partners: frozenset[int]) -> list[frozenset[int]]:
    """List all the partners together, each by itself, and all but each. None is listed twice."""
    teams = [partners]
    for partner in sorted(partners):
        teams += [frozenset([partner]), partners - {partner}]
    return [team for team in dict.fromkeys(teams) if team]
