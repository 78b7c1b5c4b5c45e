"""What each role gets to see, in a line. docs/security.md has the full account."""

_TABLES = "class counts by node, column and bin, without IDs or names"

SEEN_BY_ROLE = {
    "plain": {
        "label owner": "which rows are in each node",
        "other owners": "every training row's class, and which rows are in each node",
        "coordinator": "each column's best split with its class counts, without IDs or names",
    },
    "paillier": {
        "label owner": "which rows are in each node",
        "other owners": "encrypted labels, and which rows are in each node (which betrays many)",
        "coordinator": _TABLES,
    },
    "shuffle": {
        "label owner": "random bits, and each leaf's outcome",
        "other owners": "random bits: no label, and no row's node",
        "coordinator": _TABLES,
    },
}

SEEN_BY_EVERY_OWNER = "which of its IDs all owners have, the tree's shape, and its own splits"
