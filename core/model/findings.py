"""What the jobs before a training find. They leave no model, and the label owner a coarse copy."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, RootModel

from vertree.core.assessment.intervals import Estimate, MetricName
from vertree.core.model.conclusions import coarse_lift, coarse_score, digits_for
from vertree.core.model.parts import Count, Record
from vertree.core.model.storage import load_record
from vertree.core.settings.base import Name

FINDING_FILE = "finding.json"

Value = bool | int | float | str
"""What one setting can be."""


class Finding(Record):
    """Each kind has a literal `kind` field as its tag, and is listed in `AnyFinding`."""

    format: Literal[1] = 1

    @abstractmethod
    def for_label_owner(self) -> Self:
        """Return what a deployed label owner is told, which is no more than trainings would."""


class MatchCounts(Finding):
    """How many of the label owner's rows its partners have."""

    kind: Literal["match"] = "match"
    rows: Count
    """The number of the label owner's rows."""
    matched: dict[Name, Count]
    common: Count
    """The number that every partner has."""
    is_rounded: bool = False

    def for_label_owner(self) -> Self:
        """The matches come in tens."""
        matched = {partner: round(count, -1) for partner, count in self.matched.items()}
        rounded = {"matched": matched, "common": round(self.common, -1), "is_rounded": True}
        return self.model_copy(update=rounded)


class Worth(Record):
    """What one partner does for the main metric. A figure is None where that is undefined."""

    adds: Estimate | None
    """The lift with this partner only."""
    unique: Estimate | None
    """What the model of all partners loses without this one."""


class Trial(Record):
    """How one choice of settings did."""

    settings: dict[str, Value]
    score: Estimate | None
    behind_best: Estimate | None


class Compared(Finding):
    """Several models on the same held-out rows. It has either `partners` or `trials`."""

    kind: Literal["compare"] = "compare"
    metric: MetricName
    held_out: Literal["test", "cv"]
    rows: Count
    """The number of held-out rows."""
    join: Literal["inner", "left"]
    joint: Estimate | None = None
    alone: Estimate | None = None
    """The scores with all partners, and with none."""
    partners: dict[Name, Worth] = Field(default_factory=dict)
    trials: tuple[Trial, ...] = ()
    """The best comes first."""
    decimals: int | None = None
    """The label owner's figures have so many. Any others have three significant digits."""

    def for_label_owner(self) -> Self:
        """Each model gives no more figures than its verdict would, and as coarse ones."""
        rows = round(self.rows, -1)
        decimals = digits_for(rows)
        partners = {
            name: Worth(
                adds=coarse_lift(worth.adds, decimals), unique=coarse_lift(worth.unique, decimals)
            )
            for name, worth in self.partners.items()
        }
        trials = tuple(
            Trial(
                settings=trial.settings,
                score=coarse_score(trial.score, decimals),
                behind_best=coarse_lift(trial.behind_best, decimals),
            )
            for trial in self.trials
        )
        told = {"rows": rows, "decimals": decimals, "partners": partners, "trials": trials}
        return self.model_copy(update=told | {"joint": None, "alone": None})


AnyFinding = Annotated[MatchCounts | Compared, Field(discriminator="kind")]


def load_finding(folder: Path) -> AnyFinding:
    """Read the finding that a deployed label owner has stored in this folder."""
    return load_record(folder / FINDING_FILE, RootModel[AnyFinding]).root
