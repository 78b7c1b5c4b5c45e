"""A scenario file: a job's settings, and each owner's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import model_validator

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.prepare.special_columns import hold_out_tests
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.terms import checked_owners
from vertree.core.settings.base import Name, only, parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import READS_SOURCE, WRITES_SOURCE, check_query
from vertree.core.settings.toml import load
from vertree.core.tables.spelling import category_key

LABEL_OWNER_SETTINGS = ("weight", "exposure", "hold_out", "group", "positive")
COLUMN_SETTINGS = ("monotone", "noise", "reasons")
"""These go to the owners whose files have the columns that they name."""
OWNER_SETTINGS = (*LABEL_OWNER_SETTINGS, "encoding", "id_kind", "region", *COLUMN_SETTINGS)
"""The reading settings that a flag or a keyword can give to a scenario."""


class OwnerFile(ReadSettings):
    """An owner's table in a scenario: where it is, and how to read it."""

    data: Annotated[Any, READS_SOURCE, WRITES_SOURCE]
    """A `Path`, or a `Database`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_query(self.data, self.query)
        if not self.id:
            raise ValueError("id must name the column by which rows are matched")
        return self

    @property
    def reading(self) -> ReadSettings:
        """The reading settings, without `data`."""
        return only(ReadSettings, self)


class Scenario(JobSettings):
    """A job's settings and its owners, of whom exactly one has the label."""

    owners: dict[Name, OwnerFile]

    @model_validator(mode="after")
    def _check_owners(self) -> Self:
        checked_owners(tuple(self.owners))
        labelled = [name for name, owner in self.owners.items() if owner.label is not None]
        if len(labelled) != 1:
            found = " and ".join(labelled) or "none"
            raise ValueError(f"exactly one owner must set a label; found: {found}")
        for name, owner in self.owners.items():
            for key in LABEL_OWNER_SETTINGS if owner.label is None else ():
                if getattr(owner, key):
                    raise ValueError(f"{key} is for {labelled[0]}, which has the label, not {name}")
        return self

    @property
    def settings(self) -> JobSettings:
        """The job's settings and options, without the owners."""
        return only(JobSettings, self)

    @property
    def label_owner(self) -> OwnerFile:
        """The file that has the label."""
        return next(owner for owner in self.owners.values() if owner.label is not None)

    def with_settings(self, **settings: Any) -> Self:
        """Return a checked copy with these settings: the job's, the tree's or `OWNER_SETTINGS`.

        `encoding`, `id_kind` and `region` go to every owner, `COLUMN_SETTINGS` to those that
        have their columns, and the others to the label owner. `hold_out` may be text such as
        "opened >= 2024-01-01", and replaces the scenario's `test_fraction`.
        """
        given = {key: settings.pop(key) for key in OWNER_SETTINGS if key in settings}
        by_column = {key: given.pop(key, {}) for key in ("monotone", "noise")}
        reasons = given.pop("reasons", {})
        if isinstance(given.get("hold_out"), str):
            given["hold_out"] = hold_out_tests([given["hold_out"]])
        if given.get("hold_out"):
            settings.setdefault("test_fraction", 0.0)
        for_partners = {key: given[key] for key in given.keys() - set(LABEL_OWNER_SETTINGS)}
        owners = {
            name: _changed(owner, for_partners if owner.label is None else given)
            for name, owner in self.owners.items()
        }
        for key, values in by_column.items():
            if values:
                owners = _with_columns(owners, key, values)
        if reasons:
            owners = _with_reasons(owners, reasons)
        return super().with_settings(**{"owners": owners} | settings)


def _changed(owner: OwnerFile, changes: Mapping[str, Any]) -> OwnerFile:
    """Apply the changes. A kind of ID for one of a key's columns leaves the others theirs."""
    if isinstance(owner.id_kind, dict) and isinstance(changes.get("id_kind"), dict):
        changes = {**changes, "id_kind": owner.id_kind | changes["id_kind"]}
    return owner.changed(**changes)


def _with_columns(
    owners: Mapping[str, OwnerFile], key: str, values: object
) -> dict[str, OwnerFile]:
    """Give each column's value of the setting `key` to the owners whose files have that column."""
    from vertree.core.tables.read.reader import read_only_ids

    headers = {name: read_only_ids(file.data, file.reading).header for name, file in owners.items()}
    changed = dict(owners)
    for column, value in getattr(parse(ReadSettings, {key: values}), key).items():
        holders = [
            name for name in owners if category_key(column) in map(category_key, headers[name])
        ]
        if not holders:
            hint = suggestion(column, [text for header in headers.values() for text in header])
            raise InputError(f"{key}: no owner has a column {quoted(column)}; {hint}")
        for name in holders:
            merged = getattr(changed[name], key) | {column: value}
            changed[name] = changed[name].changed(**{key: merged})
    return changed


def _with_reasons(owners: Mapping[str, OwnerFile], reasons: object) -> dict[str, OwnerFile]:
    """Give each name to the partners whose files have all its columns."""
    from vertree.core.tables.read.reader import read_only_ids

    headers = {
        name: set(map(category_key, read_only_ids(file.data, file.reading).header))
        for name, file in owners.items()
        if file.label is None
    }
    changed = dict(owners)
    for title, columns in parse(ReadSettings, {"reasons": reasons}).reasons.items():
        holders = [name for name in headers if headers[name].issuperset(map(category_key, columns))]
        if not holders:
            raise InputError(f"reasons: no partner has all the columns of {quoted(title)}")
        for name in holders:
            changed[name] = changed[name].changed(reasons=changed[name].reasons | {title: columns})
    return changed


class ScenarioFile(Scenario):
    """A scenario as it is written, whose protocol need not serve its job.

    A flag may yet change either, and some commands use no protocol.
    """

    @model_validator(mode="after")
    def _check_served(self) -> Self:
        """Replace the inherited check, which `for_run` makes later."""
        return self

    def for_run(self) -> Scenario:
        """Return the checked scenario. Raise `InputError` if its protocol cannot serve its job."""
        return parse(Scenario, self.model_dump(exclude_unset=True))

    def for_inquiry(self, command: str) -> Scenario:
        """Return the checked scenario for a command that runs under `mpc` only."""
        self.require_mpc(command)
        return self.for_run()

    def for_fit(self) -> Scenario:
        """Return the checked scenario for a pooled fit, which uses no protocol.

        If none is named and `run` would have to ask for one, `plain` stands in.
        """
        needs_sums = self.tree.is_boosting or self.label_owner.weight is not None
        if (
            "protocol" not in self.model_fields_set
            and needs_sums
            and self.objection_of(self.protocol)
        ):
            return self.changed(protocol="plain").for_run()
        return self.for_run()


def load_scenario(path: Path, /, **settings: Any) -> ScenarioFile:
    """Read a scenario's file, and apply `settings` as `Scenario.with_settings` takes them."""
    return load(ScenarioFile, path).with_settings(**settings)
