"""What a deployed label owner does to its rows, so that others can work less out about them."""

from dataclasses import dataclass

from vertree.core.crypto.secret import Secret


@dataclass(frozen=True)
class Guards:
    """The defaults change nothing, so that a local job follows from its settings alone."""

    lot_key: Secret | None = None
    """Mixed into the lots. Without it, whoever guesses IDs can tell who is held out."""
    fewest_rows: int = 1
    """The fewest rows that a class or target bin may have. The rows of a smaller one could be
    lined up across count tables."""
