"""All that the programs reveal, and to whom. Whatever else a party receives in them is uniform."""

from vertree.core.crypto.masked.private import AllThree, Coordinator, Disclosure, LabelOwner

ENOUGH_ROWS = Disclosure("whether enough rows train, and enough are held out", AllThree)
SHAPE = Disclosure("a single tree's shape, or the number and depth of boosted trees", AllThree)
"""A single tree's as grown and as pruned, in every fold."""
IMPROVED = Disclosure("whether a round gained on the rows set aside", AllThree)

WINNER = Disclosure("each node's best split", Coordinator)
"""Among many categories, that includes which ordering won, and the category at its cut."""
TARGET = Disclosure("the target's class weights and scales", Coordinator)
"""Balanced weights show the class shares of all the label owner's training rows."""
NODE_TOTALS = Disclosure("the totals of a single tree's nodes", Coordinator)
OCCUPIED = Disclosure("the winner's occupied categories, or its next occupied bin", Coordinator)
HELD_OUT_SUMS = Disclosure("a single tree's totals by leaf of the held-out rows", Coordinator)
"""Of those set aside for pruning and, unless a `TABLE` holds them already, of those tested."""
SAVINGS = Disclosure("the held-out loss that boosting saves, by column and by round", Coordinator)
TABLE = Disclosure("a table of class by leaf or by score", Coordinator)
"""Of the training rows, and each fold's held-out rows, also under the label owner's own model.
Held-out rows come by subsample, and in boosting with their exact scores."""
ERRORS = Disclosure("a regression's summed errors", Coordinator)
"""For the same rows. They would be a subset sum to the label owner, which knows every target."""
OWN_OUTCOMES = Disclosure("the outcomes of the leaves of the label owner's own model", Coordinator)
OWN_SCORES = Disclosure("the metrics of the label owner's own model", Coordinator)
"""Under a left join, where the label owner works that out itself."""

LEAF_SUMS = Disclosure("the gradient sums of each boosted leaf", LabelOwner)
OUTCOMES = Disclosure("the outcomes of a single tree's nodes", LabelOwner)
CONCLUSIONS = Disclosure("the rounded metrics and diagnostics of the model", LabelOwner)
OWN_SPLITS = Disclosure("the trees' shapes, and the splits on its own columns", LabelOwner)
HOLDERS = Disclosure("whose column each node splits, to explain by", LabelOwner)
CONTRIBUTIONS = Disclosure("each row's contributions", LabelOwner)
ANSWERS = Disclosure("the answers, and which rows have one", LabelOwner)
"""Also to evaluate a regression, which the label owner measures itself."""
