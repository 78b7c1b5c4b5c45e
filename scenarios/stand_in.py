"""A third party for a local service, when every partner of its model has left."""

from collections.abc import Mapping

from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.scenarios.predict import Files


def with_stand_in(
    whole: CoordinatorPart, parts: Mapping[str, OwnerPart], files: Files
) -> tuple[dict[str, OwnerPart], Files]:
    """Add a part and a file under the first partner's name to those of the label owner.

    That owner only computes. It reads the IDs in the label owner's file, and none of its columns.
    """
    ((label_owner, labelled),) = parts.items()
    name = whole.partners[0]
    count = whole.column_counts[whole.owners.index(name)]
    blank: dict[str, object] = {
        "owner": name,
        "column_names": tuple(f"unused {number}" for number in range(count)),
        "columns": {},
        "profiles": {},
        "trees": (),
        "label": None,
    }
    return {**parts, name: labelled.model_copy(update=blank)}, {**files, name: files[label_owner]}
