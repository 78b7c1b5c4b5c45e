"""From counts to a tree: count tables, learners, the grower, pruning and metrics."""
