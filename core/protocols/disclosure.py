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
        "label owner": "random bits while the tree grew, and then each leaf's outcome",
        "other owners": "random bits while the tree grew: no label, and no row's node",
        "coordinator": _TABLES,
    },
}

SEEN_BY_EVERY_OWNER = "which of its IDs all owners have, the tree's shape, and its own splits"

DISCLOSED_BY_STEP = {
    "Tokenize": "to the coordinator, keyed hashes of the IDs",
    "Prepare": "to the coordinator, each column's number of bins and any class totals",
    "ShareLabels": "to the other owners, the training rows' classes",
    "Propose": "to the coordinator, each column's best splits with class counts",
    "Encrypt": "to the other owners, encrypted classes",
    "Count": "to the coordinator, count tables",
    "Partition": "to the other owners, the rows on each side of own splits",
    "List": "to the coordinator, shuffled lists that amount to count tables",
    "Tabulate": "to the coordinator, a share of a leaf × class table",
    "Predict": "to the label owner, a share of each row's outcome",
}
"""What an owner's answer to each step gives away, for its log."""
