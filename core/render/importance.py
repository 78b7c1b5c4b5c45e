"""How much each column and each owner matters to a model."""

from typing import Any, NamedTuple

from vertree.core.assessment.diagnostics import Diagnostics
from vertree.core.model.storage import Model
from vertree.core.render.kinds import kind_of


class _Column(NamedTuple):
    owner: str
    name: str
    importance: float


def column_importance(model: Model) -> list[float]:
    """Return each column's fraction of what all splits gained on the training rows.

    The model must have the coordinator's part, whose order of columns this follows.
    """
    totals = kind_of(model).gains()
    assert totals is not None
    return list((totals / (totals.sum() or 1)).tolist())


def importance(model: Model, diagnostics: Diagnostics) -> dict[str, Any]:
    """Return a summary's `importance`: the columns that have any, highest first, and the owners.

    Its `rows` names the held-out rows on which it was measured, or else the training rows.
    """
    by_column, by_owner = _amounts(model, diagnostics)
    total = sum(by_owner.values()) or 1
    columns = [
        {"column": name, "owner": None if model.pooled else owner, "share": amount / total}
        for owner, name, amount in sorted(by_column, key=lambda column: -column.importance)
        if amount
    ]
    owners = {} if model.pooled else {name: amount / total for name, amount in by_owner.items()}
    return {"columns": columns, "owners": owners, "rows": diagnostics.most_telling or "train"}


def _amounts(model: Model, diagnostics: Diagnostics) -> tuple[list[_Column], dict[str, float]]:
    """Return the importance of each known column, and each owner's importance in all."""
    part = model.coordinator
    is_held_out = bool(diagnostics.most_telling)
    if part is None:
        # Importance on the training rows needs the coordinator's splits.
        return _told_to_label_owner(model, diagnostics) if is_held_out else ([], {})
    if not is_held_out and kind_of(model).gains() is None:
        return [], {}
    columns = []
    owners = dict.fromkeys(part.owners, 0.0)
    for number, amount in enumerate(diagnostics.importance or column_importance(model)):
        owner, place = part.owner_of(number)
        owner_part = model.owners.get(owner)
        name = owner_part.column_names[place] if owner_part else f"column {place + 1}"
        columns.append(_Column(owner, name, amount))
        owners[owner] += amount
    return columns, owners


def _told_to_label_owner(
    model: Model, diagnostics: Diagnostics
) -> tuple[list[_Column], dict[str, float]]:
    """Return the importance of the label owner's columns, and each owner's importance in all."""
    part = next(part for part in model.owners.values() if part.label)
    assert part.label is not None and part.label.conclusions is not None
    # There is no importance by column if it was withheld.
    named = zip(part.column_names, diagnostics.importance, strict=False)
    columns = [_Column(part.owner, name, amount) for name, amount in named]
    return columns, part.label.conclusions.importance
