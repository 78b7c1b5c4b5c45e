"""`plain`: every owner gets the labels, and scores its own columns."""

from vertree.core.protocols.protocol import Protocol

CODES_DISCLOSE = "to the other owners, the rows on each side of own splits"

PLAIN = Protocol(
    owner_half="vertree.parties.protocols.plain:PlainOwner",
    coordinator_half="vertree.coordinator.protocols.plain:PlainCoordinator",
    seen_by_role={
        "label owner": "which rows are in each node",
        "other owners": "every training row's label or gradients, and which rows are in each node",
        "coordinator": "each column's best split with its sums, without IDs or names",
    },
    discloses={
        "Labels": "to the other owners, the training rows' labels or gradients",
        "Proposals": "to the coordinator, each column's best splits with their sums",
        "Codes": CODES_DISCLOSE,
    },
    counts_only=False,
    target_bins=0,
    may_coordinate=frozenset({"label owner", "other owners"}),
)
