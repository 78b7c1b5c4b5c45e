"""What a deployed owner does to its rows, so that others can work less out about them."""

from dataclasses import dataclass

from vertree.core.crypto.secret import Secret
from vertree.core.prepare.noise import Noise


@dataclass(frozen=True)
class Guards:
    """The defaults change nothing, so that a local job follows from its settings alone."""

    lot_key: Secret | None = None
    """Mixed into the lots. Without it, whoever guesses IDs can tell who is held out."""
    fewest_rows: int = 1
    """The fewest rows that a class or target bin may have. The rows of a smaller one could be
    lined up across count tables."""
    noise: Noise | None = None
    """The source of any noise. Without one, the noise follows from the job's seed."""
