"""`plain`: every owner gets the labels, and scores its own columns."""

from vertree.core.protocols.protocol import Protocol

CODES_DISCLOSE = "to the other owners, the rows on each side of own splits"

PLAIN = Protocol(
    owner_half="vertree.parties.protocols.plain:PlainOwner",
    coordinator_half="vertree.coordinator.protocols.plain:PlainCoordinator",
    seen_by_role={
        "label owner": "which rows are in each node",
        "other owners": "every training row's class, and which rows are in each node",
        "coordinator": "each column's best split with its class counts, without IDs or names",
    },
    discloses={
        "Labels": "to the other owners, the training rows' classes",
        "Proposals": "to the coordinator, each column's best splits with class counts",
        "Codes": CODES_DISCLOSE,
    },
    may_coordinate=frozenset({"label owner", "other owners"}),
)
