"""How a job trains. Descriptions double as command-line help."""

from typing import Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from vertree.core.settings.base import Settings, Weight

ProtocolName = Literal["shuffle", "paillier", "plain"]
CriterionName = Literal["gini", "entropy", "gain_ratio"]
CRITERIA: dict[str, tuple[CriterionName, ...]] = {
    "cart": ("gini", "entropy"),
    "id3": ("entropy", "gini"),
    "c45": ("gain_ratio",),
}
MIN_KEY_BITS = 2048


class TreeSettings(Settings):
    learner: Literal["cart", "id3", "c45"] = Field(default="cart", description="The algorithm.")
    task: Literal["auto", "classification", "regression"] = Field(
        default="auto", description="auto: regression for fractional or many-valued numbers."
    )
    criterion: CriterionName | None = Field(
        default=None, description="cart: gini, entropy. id3: entropy, gini. c45: gain_ratio."
    )
    max_depth: int = Field(default=6, ge=0, lt=2**31, description="0: no limit.")
    min_leaf: int = Field(default=5, ge=1, lt=2**31, description="Fewest rows in a branch.")
    max_bins: int = Field(
        default=32, ge=0, lt=2**31, description="Bins per column. 0: every distinct value."
    )
    target_bins: int = Field(
        default=32, ge=2, le=1024, description="Regression: levels of the target."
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
        if self.criterion not in (None, *CRITERIA[self.learner]):
            allowed = " or ".join(CRITERIA[self.learner])
            raise ValueError(f"learner {self.learner} takes criterion {allowed}")
        if self.max_bins == 1:
            raise ValueError("max_bins must be at least 2, or 0 for every distinct value")
        if self.binary and self.learner == "id3":
            raise ValueError("binary needs learner c45; id3 gives every value a branch")
        if self.alpha is not None and self.prune != "cost_complexity":
            raise ValueError('alpha needs prune = "cost_complexity"')
        return self

    @property
    def chosen_criterion(self) -> CriterionName:
        return self.criterion or CRITERIA[self.learner][0]

    @property
    def chooses_alpha(self) -> bool:
        """Whether a trial tree is grown before each tree, to find the price of a leaf."""
        return self.prune == "cost_complexity" and self.alpha is None


class TrainingSettings(Settings):
    test_fraction: float = Field(default=0.0, ge=0, lt=1, description="Share of rows to hold out.")
    seed: int = Field(
        default=0, ge=0, lt=2**63, description="Picks held-out rows and folds, never a secret."
    )
    folds: int = Field(default=0, ge=0, le=1000, description="Cross-validate with this many folds.")
    tree: TreeSettings = Field(default_factory=TreeSettings)

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds must be at least 2")
        return self


class JobSettings(TrainingSettings):
    protocol: ProtocolName = Field(default="shuffle", description="How the parties count.")
    key_bits: int = Field(
        default=MIN_KEY_BITS,
        ge=MIN_KEY_BITS,
        le=8192,
        multiple_of=256,
        description="paillier: size of the modulus.",
    )
