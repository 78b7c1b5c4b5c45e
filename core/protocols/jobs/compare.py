"""The job that sets several models side by side, and keeps none of them."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Literal, Self

from pydantic import Field, model_validator

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.fit.comparison import Contest, models_to_price
from vertree.core.model.findings import Compared, Value
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.train import OnTrainingRows
from vertree.core.settings.training import TreeSettings

MOST_TRIALS = 100
_SHARED = {"learner", "task", "loss", "max_bins", "regroup", "target_bins", "class_weight"}
"""These settings of the tree decide the bins or the label, which all of a job's models share."""


class Comparison(OnTrainingRows):
    """Comparing these `trials` of settings or, without any, the partners."""

    kind: Literal["compare"] = "compare"
    trials: tuple[dict[str, Value], ...] = Field(default=(), max_length=MOST_TRIALS)
    """For each, how its tree's settings differ from those in `settings`."""

    owner_side = "vertree.parties.jobs.compare:take_part"
    coordinator_side = "vertree.coordinator.jobs.compare:ComparisonSide"
    product = Compared
    product_event = "found"

    @model_validator(mode="after")
    def _check_served(self) -> Self:
        if self.settings.protocol != "mpc":
            raise ValueError(f"compare needs protocol mpc, not {self.settings.protocol}")
        for changes in self.trials:
            _varied(self.settings, changes)
        return self

    @property
    def trainings(self) -> tuple[JobSettings, ...]:
        """The settings of each trial. Models with fewer partners have the job's own."""
        return tuple(_varied(self.settings, changes) for changes in self.trials or [{}])

    def jobs_charged(self, owners: int) -> int:
        """Each model with a partner's columns counts as a training."""
        return len(self.trials) or models_to_price(owners - 1)

    def contest(self, owners: Sequence[str], label_owner: int) -> Contest:
        """Say which models these owners are to grow."""
        return Contest(self.settings, owners, label_owner, self.trials)


def trials_of(
    settings: JobSettings, choices: Mapping[str, Sequence[object]]
) -> tuple[dict[str, Value], ...]:
    """List every combination of these values of the tree's settings, or raise an `InputError`.

    The values come back as the settings read them, so that a flag's text has become a number.
    """
    if (count := prod(map(len, choices.values()))) > MOST_TRIALS:
        raise InputError(f"compare takes at most {MOST_TRIALS} combinations, not {count:,}")
    trials = []
    for values in product(*choices.values()):
        tree = _varied(settings, dict(zip(choices, values, strict=True))).tree.model_dump(
            mode="json"
        )
        if (trial := {key: tree[key] for key in choices}) not in trials:
            trials.append(trial)
    if len(trials) < 2:
        raise InputError("compare needs at least two values to try, such as max_depth=3,4,6")
    return tuple(trials)


def _varied(settings: JobSettings, changes: Mapping[str, object]) -> JobSettings:
    """Return the settings with these changes of the tree's, or raise an `InputError`."""
    tree = settings.tree
    allowed = {*TreeSettings.model_fields, *type(tree.options).model_fields} - _SHARED
    for key in changes:
        if key in _SHARED or key in JobSettings.model_fields:
            raise InputError(
                f"compare cannot vary {key}, since its models share their rows and bins; "
                "train once for each value, or use vertree experiment"
            )
        if key not in allowed:
            hint = suggestion(key, sorted(allowed))
            raise InputError(f"learner {tree.learner} has no setting {quoted(key)}; {hint}")
    # This comes first because the settings' own check would suggest other protocols.
    settings.model_copy(update={"tree": tree.changed(**changes)}).require_mpc("compare")
    return settings.changed(tree=changes)
