"""All that the programs reveal, and to whom. Whatever else a party receives in them is uniform.

Each fold and each compared model repeats the disclosures of growing and of the held-out rows. So do
the trial tree that chooses an `alpha`, nodes that are pruned later, rounds that early stopping
discards, a ranking for `max_columns`, and the label owner's own model if it is grown under masks.
Nobody is told the merit of a split that lost, which rows are in a node, or which are held out.

Before a program starts, the parties also tell each other these facts:

- Every party learns the terms, and the `LabelFacts` of sizes.py. Under a left join, a partner gets
  its own rounded number of matches, and the label owner gets the lowest.
- The three that compute learn each owner's `min_rows` and `min_class_rows`, and each column's
  number of bins, whether it is ordered or regrouped, and in boosting whether it has gaps and any
  monotone direction.
- The coordinator learns how many columns an ID has, each `id_kind`, and which of them share a name.
  Outside any job, it can ask an owner which trainings it holds and what it has approved.
"""

from vertree.core.crypto.masked.private import AllThree, Coordinator, Disclosure, LabelOwner

ENOUGH_ROWS = Disclosure("whether enough rows train, and enough are held out", AllThree)
"""A training reveals three bits, the third for the rows in each class. A profile reveals one."""
FRAME = Disclosure("the frame that a model's trees lie in", AllThree)
"""It follows from the settings and the number of trees, but for a single tree's deepest levels."""
IMPROVED = Disclosure("whether a round gained on the rows set aside", AllThree)
ROUNDS_SAVED = Disclosure("how many rounds a checkpoint holds", AllThree)
"""All three knew that in the jobs that saved them."""

BUCKETS = Disclosure("each row's bucket, for subsample", Coordinator)
"""A partner must not see them. It can work out about where any ID's token lies among the rows, and
would find the same bucket there in every job just if the label owner has that ID."""
SAMPLE = Disclosure("the places of a ranking's sample, in a secret order of the rows", Coordinator)
"""The coordinator cannot know that order, so to it the places are a uniform choice. It must not
learn which rows they are, since the sample favours rare classes."""
MATCH_RATES = Disclosure("the match rates that a sample stands for", Coordinator)
"""A step is ten average rows of the sample or more, but never more than a sixteenth. Beside the
number of matches, a rate shows about how many of a partner's matched rows are in a rare class."""
WINNER = Disclosure("each node's best split", Coordinator)
"""Among many categories, that includes which ordering won, and the category at its cut."""
GRADES = Disclosure("each boosted leaf's grade, and each split's cover", Coordinator)
"""A cover is the part of a split's rows that go left, in 64ths. Nobody sees a leaf's sums."""
MAPS = Disclosure("the working bin of each fine bin", Coordinator)
"""They show the matched rows' quantiles, or each unnamed category's coarse mean target. No floor
applies, so a category with one matched row shows that row's class or coarse target."""
TARGET = Disclosure("the target's class weights, scales and starting scores", Coordinator)
"""Balanced weights and starting scores show the classes' rates in all the label owner's rows. A
regression gives the origin and unit that put `ERRORS` on a scale from 0 to 1. A given `alpha` is in
the label's units, and so shows the width of the label's range."""
POSITIVE = Disclosure("the number of the class that a threshold or a reason is about", Coordinator)
NODE_TOTALS = Disclosure("the totals of a single tree's nodes", Coordinator)
"""Those are its sums by class or of the scaled target, its weight and its number of rows."""
OCCUPIED = Disclosure("the winner's occupied categories, or its next occupied bin", Coordinator)
"""Only a single tree reveals them. An ordered column also shows whether missing values occur."""
HELD_OUT_SUMS = Disclosure("a single tree's totals by leaf of the held-out rows", Coordinator)
"""Rows are counted by leaf. Targets and weights are summed over runs of at least five rows."""
SAVINGS = Disclosure("the loss that boosting saves, by column and by round", Coordinator)
"""Those of a ranking for `max_columns` also tell it which columns a model keeps. The sums are
exact, for the training rows and for the held-out rows."""
PADDED_SUMS = Disclosure("the leaves' sums for a checkpoint, under a one-time pad", Coordinator)
"""Only the label owner has the pad, so they show nothing."""
TABLE = Disclosure("a table of class by leaf or by score", Coordinator)
"""There is one for the training rows and one for each fold's held-out rows, also under the label
owner's own model. Held-out rows come by subsample, and in boosting with their scores in steps of
1/32. Their order is secret. A weighted row comes with its weight to seven significant bits, in no
unit. An evaluation has a table for each large segment."""
ERRORS = Disclosure("a regression's summed errors", Coordinator)
"""They are exact sums of the scaled target, its square, and the absolute and squared errors, for
each subsample. For counts they are sums of the deviance and its terms, and of the exposures on a
scale to 1. Boosting adds the sums of target and score in 26 fixed ranges of score. A subsample or
range of fewer than five rows joins its neighbour. The label owner must not see these sums, since it
knows every target and could solve them for the rows."""
SEGMENT_ROWS = Disclosure("how many matched rows each unnamed segment has", Coordinator)
OWN_OUTCOMES = Disclosure("the outcomes of the leaves of the label owner's own model", Coordinator)
OWN_SCORES = Disclosure("the metrics of the label owner's own model", Coordinator)
"""They are told under a left join, where the label owner works them out itself. With two
classes they include the bands behind its ROC curve."""
COLUMN_FIGURES = Disclosure("each column's information value and gain, to two digits", Coordinator)
"""On a small table they narrow down a two-valued column's counts."""
ROWS_COUNTED = Disclosure("how many rows a profile counts, and whether they suffice", Coordinator)
"""That is one number, a bit for each join, and the label owner's design effect to two digits."""

CONCLUSIONS = Disclosure("the job's result in a few rounded figures", LabelOwner)
"""A verdict has room for about 35 bits, and an evaluation or a segment for about 21. A file that is
padded with known customers can aim them. In trials, one training so told which of 20 chosen people
matched, one evaluation read a flag for 10, and one profile read 22 of a person's 30 flags."""
PUBLISHED_NAMES = Disclosure("the names that a partner publishes for its columns", LabelOwner)
"""The label owner does not learn which columns are behind a name. The coordinator learns which
numbered columns share one, and the first other owner how many names there are."""
ANSWERS = Disclosure("the answers, and which rows have one", LabelOwner)
"""A single tree's probabilities and values are exact, and in effect show the leaf. With chosen
targets, 25 of them told in a trial whether 490 of 500 other people had matched. A boosted model
shows its scores for probabilities, values, or a threshold among more than two classes."""
SCORES_PSI = Disclosure("the PSI of a batch's scores, to two decimals", LabelOwner)
"""It is told only with probabilities or values, for 200 rows or more."""
CONTRIBUTIONS = Disclosure("each row's contributions", LabelOwner)
