"""`cautious`: CART that makes no split below a given gain."""

from collections.abc import Sequence

from pydantic import Field

from vertree.plugins import Candidates, Cart, Ints, Options


class CautiousOptions(Options):
    """The learner's options, which go under `[tree]`."""

    min_gain: float = Field(default=0.01, ge=0, description="A split must gain more than this.")


class Cautious(Cart):
    """A learner that proposes the splits that CART does, and refuses those that gain little."""

    options = CautiousOptions

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """(nodes,): the column with the highest gain, if that is high enough."""
        least = CautiousOptions.of(self.settings).min_gain
        return self.best_column(columns, above=least, tie=self.tie)
