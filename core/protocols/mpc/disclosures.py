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
PRUNING_SUMS = Disclosure("the totals by leaf of the rows set aside for pruning", _COORDINATOR)
TABLE = Disclosure("a table of class by leaf or by score", _COORDINATOR)
"""Of the training rows, and each fold's held-out rows, also under the label owner's own model."""
ERRORS = Disclosure("a regression's summed errors", _COORDINATOR)
"""For the same rows. They would be a subset sum to the label owner, which knows every target."""
OWN_OUTCOMES = Disclosure("the outcomes of the leaves of the label owner's own model", _COORDINATOR)

LEAF_SUMS = Disclosure("the gradient sums of each boosted leaf", _LABEL_OWNER)
OUTCOMES = Disclosure("the outcomes of a single tree's nodes", _LABEL_OWNER)
ALONE = Disclosure("the rounded metrics of the label owner's own model", _LABEL_OWNER)
OWN_SPLITS = Disclosure("the trees' shapes, and the splits on its own columns", _LABEL_OWNER)
HOLDERS = Disclosure("whose column each node splits, to explain by", _LABEL_OWNER)
CONTRIBUTIONS = Disclosure("each row's contributions", _LABEL_OWNER)
ANSWERS = Disclosure("the answers, and which rows have one", _LABEL_OWNER)
"""Also to evaluate a regression, which the label owner measures itself."""
