"""What the jobs before a training find. They leave no model, and the label owner a coarse copy."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, RootModel

from vertree.core.assessment.intervals import Estimate, MetricName
from vertree.core.model.conclusions import coarse_lift, coarse_score, digits_for
from vertree.core.model.parts import Count, Record
from vertree.core.model.storage import load_record
from vertree.core.model.strengths import (
    GAIN_STEPS,
    VALUE_STEPS,
    figures_allowed,
    gain_of_a_few,
    most_told,
    step_reached,
)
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


class ColumnFigures(Record):
    """How much one column says about the label, by itself."""

    owner: Name
    column: str | int
    """Its name if the reader may know one, and otherwise its `number`."""
    number: Count
    """Its place among the columns that its owner learns from, counted from 1."""
    information_value: float | None = None
    """It is defined only for two classes."""
    information_gain: float | None = None
    """In bits."""
    gain_by_chance: float | None = None
    """About one column of noise in a thousand gains more, with as many bins and rows."""
    is_lower_bound: bool = False
    """Whether it has just one figure, which is a step that the true one reaches."""

    @property
    def strength(self) -> float:
        """The figure by which it ranks."""
        value = self.information_value
        return (self.information_gain or 0.0) if value is None else value

    @property
    def is_beyond_chance(self) -> bool:
        """Whether noise would hardly gain as much. Only such columns get a lower bound."""
        return self.is_lower_bound or (self.information_gain or 0) > (self.gain_by_chance or 0)


class Profiled(Finding):
    """Every owner's columns, from the strongest down."""

    kind: Literal["profile"] = "profile"
    label_owner: Name
    classes: Count
    rows: Count
    """The number of rows that count. In the label owner's copy, of all its own that train."""
    holds_out: bool
    join: Literal["inner", "left"]
    columns: tuple[ColumnFigures, ...]
    thinly_matched: tuple[Name, ...] = ()
    """The partners that have too few rows of some class for the label owner to hear of them."""
    most_listed: Count | None = None
    """In the label owner's copy, how many of the partners' columns it could hold on many rows."""

    def ranked(self) -> Self:
        """Sort the columns. Their order then tells nothing that their figures do not."""

        def rank(column: ColumnFigures) -> tuple[float, float, str, int]:
            return -column.strength, -(column.information_gain or 0), column.owner, column.number

        return self.model_copy(update={"columns": tuple(sorted(self.columns, key=rank))})

    def named(self, names: Mapping[str, Sequence[str | None]]) -> Self:
        """Name the columns of these owners, from each one's list, in which None gives no name."""
        columns = tuple(
            column.model_copy(update={"column": name})
            if column.owner in names and (name := names[column.owner][column.number - 1])
            else column
            for column in self.columns
        )
        return self.model_copy(update={"columns": columns})

    def for_label_owner(self) -> Self:
        """List the partners' strongest columns, each with a step. strengths.py says why."""
        partners = [column for column in self.columns if column.owner != self.label_owner]
        field = "information_value" if self.classes == 2 else "information_gain"
        steps = VALUE_STEPS if self.classes == 2 else GAIN_STEPS
        listed = [
            ColumnFigures.model_validate(
                {"owner": column.owner, "column": column.number, "number": column.number}
                | {field: step, "is_lower_bound": True}
            )
            for column in partners
            if column.owner not in self.thinly_matched
            and column.is_beyond_chance
            and (column.information_gain or 0) > gain_of_a_few(self.rows)
            and (step := step_reached(column.strength, steps))
        ]
        most = most_told(len(partners))
        del listed[min(most, figures_allowed(self.rows)) :]
        told = {"rows": 0, "columns": listed, "thinly_matched": (), "most_listed": most}
        return self.model_copy(update=told).ranked()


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
        coarse = [
            Trial(
                settings=trial.settings,
                score=coarse_score(trial.score, decimals),
                behind_best=coarse_lift(trial.behind_best, decimals),
            )
            for trial in self.trials
        ]

        def rank(trial: Trial) -> tuple[float, str]:
            """The order of scores that round alike would be further facts."""
            return -trial.score.value if trial.score else 0.0, str(trial.settings)

        trials = (*coarse[:1], *sorted(coarse[1:], key=rank))
        told = {"rows": rows, "decimals": decimals, "partners": partners, "trials": trials}
        return self.model_copy(update=told | {"joint": None, "alone": None})


AnyFinding = Annotated[MatchCounts | Profiled | Compared, Field(discriminator="kind")]


def load_finding(folder: Path) -> AnyFinding:
    """Read the finding that a deployed label owner has stored in this folder."""
    return load_record(folder / FINDING_FILE, RootModel[AnyFinding]).root
