"""A left-join model after a partner has left: every row goes the way of missing values there.

The coordinator's part says which way that is, so nothing is needed from the partner.
"""

from collections.abc import Collection

import numpy as np

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.model.parts import CoordinatorPart, NumberedTree
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.tree import Route, Split


def checked_departures(part: CoordinatorPart, names: Collection[str]) -> tuple[str, ...]:
    """Return these partners in the model's order, or raise an `InputError` if it needs them."""
    for name in names:
        if name == part.owners[part.label_owner]:
            raise InputError(f"{name} holds the label, so the model cannot do without it")
        if name not in part.partners:
            raise InputError(
                f"the model has no partner {quoted(name)}; {suggestion(name, part.partners)}"
            )
        if part.settings.join != "left":
            raise InputError(
                f"this model has an inner join, and never saw a row without {name}; "
                'train again without that partner, or with join = "left"'
            )
    return tuple(name for name in part.partners if name in names)


def branch_for_missing(part: CoordinatorPart, split: Split) -> int:
    """Return the branch that a missing value takes at one of this model's splits."""
    route = split.route
    if part.missing_bins:
        return int(route.branch_of(np.array(part.missing_bins[route.column])))
    # The last branch is that of unseen categories. Missing values go another way only in a single
    # tree, and only if the node saw some. Their bin is then the last before that branch starts.
    if not part.is_boosted and max(split.seen, default=-1) + 1 == route.starts[-1]:
        raise InputError(
            f"this older model does not record where {part.owner_of(route.column)[0]}'s missing "
            "values go, so it cannot do without that partner; train it again"
        )
    return route.branches[-1]


def after_departures(part: CoordinatorPart, departed: Collection[str]) -> CoordinatorPart:
    """Return the part for a job of the other owners. It serves only to apply the trees.

    The `departed` owners and their columns move to the end, so that the rest are numbered as in
    that job. Their splits keep their columns, for explanations, but have a single branch.
    """
    if not departed:
        return part
    order = sorted(range(len(part.owners)), key=lambda owner: part.owners[owner] in departed)
    before = ColumnLayout(part.label_owner, part.column_counts)
    after = ColumnLayout(
        order.index(part.label_owner), tuple(part.column_counts[owner] for owner in order)
    )
    number_of = {
        (order[owner], place): column for column, (owner, place) in enumerate(after.places)
    }

    def moved(split: Split) -> Split:
        route = split.route
        owner, place = before.places[route.column]
        column = number_of[owner, place]
        if part.owners[owner] in departed:
            return Split(Route(column, (0,), (branch_for_missing(part, split),)), ())
        return Split(Route(column, route.starts, route.branches), split.seen)

    def with_moved_splits(tree: NumberedTree) -> NumberedTree:
        splits = tuple(split and moved(split) for split in tree.splits)
        return tree.model_copy(update={"splits": splits})

    rates = {name: rate for name, rate in part.match_rates.items() if name not in departed}
    return part.model_copy(
        update={
            "owners": tuple(part.owners[owner] for owner in order),
            "label_owner": after.label_owner,
            "column_counts": after.column_counts,
            "trees": tuple(map(with_moved_splits, part.trees)),
            "match_rates": rates,
            "missing_bins": (),
        }
    )
