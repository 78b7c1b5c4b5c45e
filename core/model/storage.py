"""A model's parts on disk: one folder for each party, with a model.json in it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from vertree.core.errors import InputError
from vertree.core.model.departure import checked_departures
from vertree.core.model.match_rates import with_rates
from vertree.core.model.migration import from_format_1, from_format_2
from vertree.core.model.parts import FORMAT, CoordinatorPart, LabelPart, OwnerPart
from vertree.core.model.sealed import opened
from vertree.core.settings.base import COORDINATOR, S, parse
from vertree.core.system.files import read_bytes, write_private
from vertree.core.system.folders import whole_version

PART_FILE = "model.json"
RESULT_FILE = "result.json"

Part = OwnerPart | CoordinatorPart


@dataclass(frozen=True)
class Model:
    """The parts of one job that are at hand."""

    coordinator: CoordinatorPart | None
    owners: dict[str, OwnerPart]
    departed: tuple[str, ...] = ()
    """The partners that have left, whose parts are not needed."""

    def for_use(self, without: Collection[str], match_rates: Mapping[str, float]) -> "Model":
        """Return the model `without` some partners, and with other `match_rates` than training's.

        It raises an `InputError` if the model does not allow that.
        """
        if self.coordinator is None or not (without or match_rates):
            return self
        departed = checked_departures(self.coordinator, without)
        owners = {name: part for name, part in self.owners.items() if name not in departed}
        return Model(with_rates(self.coordinator, match_rates), owners, departed)

    def opened(self) -> "Model":
        """Return the model with each owner's tests and the leaves in the owners' parts.

        A sealed model needs the coordinator's part for that, and is otherwise returned as it is.
        """
        return Model(self.coordinator, self._opened_parts, self.departed)

    @cached_property
    def _opened_parts(self) -> dict[str, OwnerPart]:
        if (whole := self.coordinator) is None:
            return self.owners
        return {name: opened(part, whole) for name, part in self.owners.items()}

    @property
    def label(self) -> LabelPart | None:
        """What the label owner knows of the label, with the leaves if any part at hand has them."""
        return next((part.label for part in self._opened_parts.values() if part.label), None)

    @property
    def pooled(self) -> bool:
        """Whether it was grown from one table."""
        whole = self.coordinator
        return whole is not None and whole.protocol is None and len(whole.owners) == 1

    @property
    def is_count(self) -> bool:
        """Whether the parts at hand show that it has the Poisson loss."""
        if self.coordinator:
            return self.coordinator.settings.tree.loss == "poisson"
        return self.label is not None and self.label.is_count

    @property
    def is_boosted(self) -> bool:
        """Whether its trees add up. Otherwise it has one."""
        return (self.coordinator or next(iter(self.owners.values()))).is_boosted

    @property
    def has_weighted_classes(self) -> bool:
        """Whether it was trained with class weights, so that its probabilities are not rates.

        The coordinator's part tells, and so does the label owner's unless it has format 1.
        """
        if self.label and self.label.weighs_classes:
            return True
        if self.coordinator is None:
            return False
        target = self.coordinator.target
        # Format 1 has only the weights themselves.
        return target.weighs_classes or len(set(target.weights)) > 1

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """Each tree's `Shape`, or none if the parts at hand do not know them."""
        known = self.coordinator or max(self.owners.values(), key=lambda part: len(part.trees))
        return [tree.shape for tree in known.trees]

    def whole(self) -> tuple[CoordinatorPart, LabelPart]:
        """The coordinator's and the label's parts, provided that no part is absent."""
        if self.coordinator is None:
            raise InputError("the coordinator's part of the model is absent")
        for name in self.coordinator.owners:
            if name not in self.owners and name not in self.departed:
                raise InputError(f"{name}'s part of the model is absent")
        if self.label is None:
            raise InputError("no part of the model holds the label")
        return self.coordinator, self.label

    def save(self, folder: Path) -> None:
        """Write each part into a folder of its party's name."""
        for name, part in {**self.owners, COORDINATOR: self.coordinator}.items():
            if part is not None:
                save_part(folder / name, part)


def save_part(folder: Path, part: Part) -> None:
    """Write one party's model.json."""
    write_private(folder / PART_FILE, part.model_dump_json())


def load_part(path: Path) -> Part:
    """Read a model.json, of whichever role and format."""
    values = _read_json(path, newest=FORMAT)
    try:
        for migrate in (from_format_1, from_format_2)[values["format"] - 1 :]:
            values = migrate(values)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} is damaged") from None
    if values.get("role") == COORDINATOR:
        return parse(CoordinatorPart, values, f"{path} is damaged")
    return parse(OwnerPart, values, f"{path} is damaged")


def load_record(path: Path, kind: type[S]) -> S:
    """Read other stored JSON, all of which has format 1."""
    return parse(kind, _read_json(path, newest=1), f"{path} is damaged")


def _read_json(path: Path, newest: int) -> dict[str, Any]:
    content = read_bytes(path)
    try:
        values: dict[str, Any] = from_json(content)
        version = values["format"]
    except (ValueError, KeyError, TypeError):
        version = None
    if type(version) is not int or not 0 < version < 1000:
        raise InputError(f"{path} was not written by vertree, or is damaged")
    if version > newest:
        raise InputError(f"{path} has format {version}, and this vertree reads {newest}; upgrade")
    return values


def load_model(*folders: Path) -> Model:
    """The parts that lie in these folders, or one level below them."""
    parts: dict[Path, Part] = {}
    for folder in map(whole_version, folders):
        paths = [*folder.glob(PART_FILE), *sorted(folder.glob(f"[!.]*/{PART_FILE}"))]
        if not paths:
            raise InputError(f"{folder} holds no model; name a folder that --out wrote")
        parts |= {path: load_part(path) for path in paths}
    first = next(iter(parts))
    for path, part in parts.items():
        if part.job != parts[first].job:
            raise InputError(f"{first} and {path} are parts of different jobs; name one job's")
    coordinator = next((part for part in parts.values() if isinstance(part, CoordinatorPart)), None)
    model = Model(
        coordinator, {part.owner: part for part in parts.values() if isinstance(part, OwnerPart)}
    )
    for path, part in parts.items():
        if isinstance(part, OwnerPart) and not _belongs(part, model):
            raise InputError(f"{path} does not fit the other parts, so one of them is damaged")
    return model


def _belongs(part: OwnerPart, model: Model) -> bool:
    """Parts of one job can disagree only if one was changed afterwards."""
    whole = model.coordinator
    if whole is None:
        return not part.trees or [tree.shape for tree in part.trees] == model.shapes
    if part.owner not in whole.owners:
        return False
    try:
        trees = opened(part, whole).trees  # Tests that follow from two parts are checked too.
    except (ArithmeticError, LookupError, ValueError):
        return False
    if [tree.shape for tree in trees] != model.shapes:
        return False
    number = whole.owners.index(part.owner)
    for its_tree, tree in zip(trees, whole.trees, strict=True):
        splits = {node: split for node, split in enumerate(tree.splits) if split}
        owners = {node: whole.owner_of(split.route.column)[0] for node, split in splits.items()}
        if its_tree.tests.keys() != {node for node, owner in owners.items() if owner == part.owner}:
            return False
    return (
        len(part.column_names) == whole.column_counts[number]
        and (part.is_boosted, part.is_sealed) == (whole.is_boosted, whole.is_sealed)
        and part.join == whole.settings.join
        and (part.label is not None) == (number == whole.label_owner)
        and (part.label is None or len(part.label.classes or ()) == whole.target.classes)
    )
