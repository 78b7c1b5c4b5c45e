"""How a job trains. Descriptions double as command-line help."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from vertree.core.settings.base import Settings, Weight
from vertree.core.settings.options import Extensible
from vertree.core.settings.registry import Registry

TaskName = Literal["auto", "classification", "regression"]
CriterionName = Literal["gini", "entropy", "gain_ratio"]
Join = Literal["inner", "left"]
MIN_KEY_BITS = 2048
MAX_BOOSTED_DEPTH = 16

LEARNERS: Registry[Any] = Registry(
    "learner",
    base="vertree.core.tree.learners:BaseLearner",
    builtin={
        "cart": "vertree.core.tree.learners:Cart",
        "boost": "vertree.core.tree.boost:Boost",
        "id3": "vertree.core.tree.learners:Id3",
        "c45": "vertree.core.tree.learners:C45",
    },
)


class TreeSettings(Extensible):
    """How a tree is grown and pruned, with the learner's own options."""

    registry = LEARNERS

    learner: str = Field(default="cart", description="cart, boost, id3, c45, or a plug-in.")
    task: TaskName = Field(
        default="auto", description="auto: regression for fractional or many-valued numbers."
    )
    criterion: CriterionName | None = Field(
        default=None, description="cart: gini, entropy. id3: entropy, gini. c45: gain_ratio."
    )
    max_depth: int = Field(
        default_factory=lambda known: 4 if known.get("learner") == "boost" else 6,
        ge=0,
        lt=2**31,
        description="0: no limit. Default: 6, or 4 for boost.",
    )
    min_leaf: int = Field(default=5, ge=1, lt=2**31, description="Fewest rows in a branch.")
    max_bins: int = Field(
        default=32, ge=0, lt=2**31, description="Bins per column. 0: every distinct value."
    )
    regroup: bool | None = Field(
        default=None,
        description="Choose bins by the matched rows, and boosting's categories by their labels. "
        "Default: on under mpc and fit.",
    )
    target_bins: int | None = Field(
        default=None,
        ge=0,
        le=1024,
        description="Regression: round the target to this many levels. 0: do not. "
        "Default: 0, or 32 under shuffle and paillier.",
    )
    class_weight: Literal["none", "balanced"] | dict[str, Weight] = Field(
        default="none", description="none, balanced, or CLASS=WEIGHT,CLASS=WEIGHT."
    )
    prune: Literal["none", "pessimistic", "cost_complexity"] = Field(
        default="none", description="How to prune the grown tree."
    )
    alpha: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        description="cost_complexity: the price of a leaf. Unset: chosen on held-out rows.",
    )
    binary: bool = Field(default=False, description="c45: one value against the rest.")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        criteria = LEARNERS[self.learner].criteria
        if self.is_boosting and (self.criterion or self.prune != "none"):
            raise ValueError("boost takes no criterion and no pruning; l2 holds its trees back")
        if self.is_boosting and not 0 < self.max_depth <= MAX_BOOSTED_DEPTH:
            raise ValueError(f"boost takes a max_depth from 1 to {MAX_BOOSTED_DEPTH}")
        if self.is_poisson and not self.is_boosting:
            raise ValueError('loss = "poisson" needs learner = "boost"')
        if self.is_poisson and (self.task == "classification" or self.target_bins):
            raise ValueError('loss = "poisson" takes a count as it is, not as classes or levels')
        if self.target_bins == 1:
            raise ValueError("target_bins must be at least 2, or 0 for the target as it is")
        if self.criterion not in (None, *criteria):
            raise ValueError(f"learner {self.learner} takes criterion {' or '.join(criteria)}")
        if self.max_bins == 1:
            raise ValueError("max_bins must be at least 2, or 0 for every distinct value")
        if self.binary and self.learner == "id3":
            raise ValueError("binary needs learner c45; id3 gives every value a branch")
        if self.alpha is not None and self.prune != "cost_complexity":
            raise ValueError('alpha needs prune = "cost_complexity"')
        return self

    @property
    def weighs_classes(self) -> bool:
        """Whether class weights are asked for, be they balanced or given."""
        return self.class_weight not in ("none", {})

    @property
    def is_boosting(self) -> bool:
        """Whether the model is many trees that add up."""
        return self.learner == "boost"

    @property
    def is_poisson(self) -> bool:
        """Whether boosting's `loss` takes the label for a count."""
        return (self.model_extra or {}).get("loss") == "poisson"

    @property
    def chosen_criterion(self) -> CriterionName:
        """The criterion that was set, or else the learner's first."""
        criteria: tuple[CriterionName, ...] = LEARNERS[self.learner].criteria or ("gini",)
        return self.criterion or criteria[0]

    @property
    def chooses_alpha(self) -> bool:
        """Whether a trial tree is grown before each tree, to find the price of a leaf."""
        return self.prune == "cost_complexity" and self.alpha is None


class TrainingSettings(Settings):
    """All that decides a model, whether its table is pooled or not."""

    test_fraction: float = Field(default=0.0, ge=0, lt=1, description="Share of rows to hold out.")
    seed: int = Field(
        default=0, ge=0, lt=2**63, description="Picks held-out rows and folds, never a secret."
    )
    folds: int = Field(default=0, ge=0, le=1000, description="Cross-validate with this many folds.")
    sample_rows: int = Field(
        default=0,
        ge=0,
        lt=2**31,
        description="Use a weighted sample of at most this many rows, with all of a rare class. "
        "0: all rows.",
    )
    join: Join = Field(
        default="inner", description="left: keep the label owner's rows that another owner lacks."
    )
    tree: TreeSettings = Field(default_factory=TreeSettings)

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds must be at least 2")
        return self
