"""`paillier`: the other owners add up labels that they cannot read.

The coordinator makes a key for each fold. For each tree, the label owner encrypts each row's
statistics and seals the ciphertexts to the other owners, so that the key holder never sees them.
Those owners multiply them by node and bin, pack the sums, and multiply each result by a full rⁿ,
which hides from the key holder which rows went in. Counts of rows and the label owner's own tables
travel unencrypted inside TLS, since the coordinator is to learn them anyway.
"""

from pydantic import Field

from vertree.core.protocols.chunks import chunks
from vertree.core.protocols.plain import CODES_DISCLOSE
from vertree.core.protocols.protocol import Protocol
from vertree.core.settings.options import Options
from vertree.core.settings.training import MIN_KEY_BITS

CIPHERTEXTS_AT_ONCE = 2**14


class PaillierOptions(Options):
    """The size of the coordinator's key."""

    key_bits: int = Field(
        default=MIN_KEY_BITS,
        ge=MIN_KEY_BITS,
        le=8192,
        multiple_of=256,
        description="paillier: size of the modulus.",
    )


def row_chunks(rows: int, sheets: int) -> list[slice]:
    """The rows whose ciphertexts travel together, if each row has `sheets` of them."""
    return chunks(rows, CIPHERTEXTS_AT_ONCE // sheets)


def _machinery() -> dict[str, str]:
    from vertree.core.crypto.paillier.modular import uses_kernel

    return {"arithmetic": "AVX-512 IFMA" if uses_kernel() else "gmpy2"}


PAILLIER = Protocol(
    owner_half="vertree.parties.protocols.paillier:PaillierOwner",
    coordinator_half="vertree.coordinator.protocols.paillier:PaillierCoordinator",
    options=PaillierOptions,
    seen_by_role={
        "label owner": "which rows are in each node",
        "other owners": "encrypted labels, and which rows are in each node (which betrays many)",
        "coordinator": "class counts or sums by node, column and bin, without IDs or names",
    },
    discloses={
        "Lanes": "",
        "Ciphertexts": "to the other owners, encrypted labels or gradients",
        "Tables": "to the coordinator, histograms",
        "Sums": "to the coordinator, histograms under its key",
        "Codes": CODES_DISCLOSE,
    },
    counts_only=False,
    may_coordinate=frozenset({"label owner"}),
    machinery=_machinery,
)
