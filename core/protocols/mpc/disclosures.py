"""All that the programs reveal, and to whom. Whatever else a party receives in them is uniform."""

from vertree.core.crypto.masked.private import AllThree, Coordinator, Disclosure, LabelOwner

ENOUGH_ROWS = Disclosure("whether enough rows train, and enough are held out", AllThree)
FRAME = Disclosure("the frame that a model's trees lie in", AllThree)
"""It follows from the settings and the number of trees, but for a single tree's deepest levels."""
IMPROVED = Disclosure("whether a round gained on the rows set aside", AllThree)
ROUNDS_SAVED = Disclosure("how many rounds a checkpoint holds", AllThree)
"""All three knew that in the jobs that saved them."""

BUCKETS = Disclosure("each row's bucket, for subsample", Coordinator)
"""A partner must not see them. It can work out about where any ID's token lies among the rows, and
would find the same bucket there in every job just if the label owner has that ID."""
SAMPLE = Disclosure("the places of a ranking's sample, in a secret order of the rows", Coordinator)
"""It cannot know that order, so they are uniform. The rows themselves would show a rare class."""
MATCH_RATES = Disclosure("the match rates that a sample stands for", Coordinator)
"""They come in steps of ten rows or more."""
WINNER = Disclosure("each node's best split", Coordinator)
"""Among many categories, that includes which ordering won, and the category at its cut."""
GRADES = Disclosure("each boosted leaf's grade, and each split's cover", Coordinator)
MAPS = Disclosure("the working bin of each fine bin", Coordinator)
TARGET = Disclosure("the target's class weights, scales and starting scores", Coordinator)
"""Balanced weights and starting scores show the classes' rates in all the label owner's rows."""
POSITIVE = Disclosure("the number of the class that a threshold or a reason is about", Coordinator)
NODE_TOTALS = Disclosure("the totals of a single tree's nodes", Coordinator)
OCCUPIED = Disclosure("the winner's occupied categories, or its next occupied bin", Coordinator)
HELD_OUT_SUMS = Disclosure("a single tree's totals by leaf of the held-out rows", Coordinator)
"""Rows are counted by leaf. Targets and weights are summed over runs of at least five rows."""
SAVINGS = Disclosure("the loss that boosting saves, by column and by round", Coordinator)
"""Those of a ranking for `max_columns` also tell it which columns a model keeps."""
PADDED_SUMS = Disclosure("the leaves' sums for a checkpoint, under a one-time pad", Coordinator)
"""Only the label owner has the pad, so they show nothing."""
TABLE = Disclosure("a table of class by leaf or by score", Coordinator)
"""There is one for the training rows and one for each fold's held-out rows, also under the label
owner's own model. Held-out rows come by subsample, and in boosting with their coarse scores."""
ERRORS = Disclosure("a regression's summed errors", Coordinator)
"""For counts they are sums of the deviance and its terms, and of the exposures on a scale to 1.
They would be a subset sum to the label owner, which knows every target."""
SEGMENT_ROWS = Disclosure("how many matched rows each unnamed segment has", Coordinator)
OWN_OUTCOMES = Disclosure("the outcomes of the leaves of the label owner's own model", Coordinator)
OWN_SCORES = Disclosure("the metrics of the label owner's own model", Coordinator)
"""They are told under a left join, where the label owner works them out itself. With two
classes they include the bands behind its ROC curve."""
COLUMN_FIGURES = Disclosure("each column's information value and gain, to two digits", Coordinator)
ROWS_COUNTED = Disclosure("how many rows a profile counts, and whether they suffice", Coordinator)
"""That is one number, a bit for each join, and the label owner's design effect to two digits."""

CONCLUSIONS = Disclosure("the job's result in a few rounded figures", LabelOwner)
PUBLISHED_NAMES = Disclosure("the names that a partner publishes for its columns", LabelOwner)
ANSWERS = Disclosure("the answers, and which rows have one", LabelOwner)
SCORES_PSI = Disclosure("the PSI of a batch's scores, to two decimals", LabelOwner)
CONTRIBUTIONS = Disclosure("each row's contributions", LabelOwner)
