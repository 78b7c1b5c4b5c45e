"""All that the programs reveal, and to whom. Whatever else a party receives in them is uniform."""

from vertree.core.crypto.masked.party import Disclosure, Seat

_LABEL_OWNER, _COORDINATOR, _ALL_THREE = (Seat.DEALER,), (Seat.COORDINATOR,), tuple(Seat)

ENOUGH_ROWS = Disclosure("whether enough rows train, and enough are held out", _ALL_THREE)
SHAPE = Disclosure("a single tree's shape, or the number and depth of boosted trees", _ALL_THREE)
"""A single tree's as grown and as pruned, in every fold."""
IMPROVED = Disclosure("whether a round gained on the rows set aside", _ALL_THREE)

WINNER = Disclosure("each node's best split", _COORDINATOR)
"""Among many categories, that includes which ordering won, and the category at its cut."""
TARGET = Disclosure("the target's class weights and scales", _COORDINATOR)
"""Balanced weights show the class shares of all the label owner's training rows."""
NODE_TOTALS = Disclosure("the totals of a single tree's nodes", _COORDINATOR)
OCCUPIED = Disclosure("the winner's occupied categories, or its next occupied bin", _COORDINATOR)
HELD_OUT_SUMS = Disclosure("a single tree's totals by leaf of the held-out rows", _COORDINATOR)
"""Of those set aside for pruning and, unless a `TABLE` holds them already, of those tested."""
SAVINGS = Disclosure("the held-out loss that boosting saves, by column and by round", _COORDINATOR)
TABLE = Disclosure("a table of class by leaf or by score", _COORDINATOR)
"""Of the training rows, and each fold's held-out rows, also under the label owner's own model.
Held-out rows come by subsample, and in boosting with their exact scores."""
ERRORS = Disclosure("a regression's summed errors", _COORDINATOR)
"""For the same rows. They would be a subset sum to the label owner, which knows every target."""
OWN_OUTCOMES = Disclosure("the outcomes of the leaves of the label owner's own model", _COORDINATOR)
OWN_SCORES = Disclosure("the main metric of the label owner's own model", _COORDINATOR)
"""Under a left join, where the label owner works that out itself."""

LEAF_SUMS = Disclosure("the gradient sums of each boosted leaf", _LABEL_OWNER)
OUTCOMES = Disclosure("the outcomes of a single tree's nodes", _LABEL_OWNER)
ALONE = Disclosure("the rounded metrics of the label owner's own model", _LABEL_OWNER)
CONCLUSIONS = Disclosure("the rounded metrics and diagnostics of the model", _LABEL_OWNER)
OWN_SPLITS = Disclosure("the trees' shapes, and the splits on its own columns", _LABEL_OWNER)
HOLDERS = Disclosure("whose column each node splits, to explain by", _LABEL_OWNER)
CONTRIBUTIONS = Disclosure("each row's contributions", _LABEL_OWNER)
ANSWERS = Disclosure("the answers, and which rows have one", _LABEL_OWNER)
"""Also to evaluate a regression, which the label owner measures itself."""
