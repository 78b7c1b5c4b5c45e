"""A scenario file: a job's settings, and each owner's file."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from vertree.core.protocols.terms import JobSettings, checked_owners
from vertree.core.settings.base import Name, only
from vertree.core.settings.reading import ReadSettings


class OwnerFile(ReadSettings):
    """An owner's table in a scenario: its path, and how to read it."""

    data: Path

    @model_validator(mode="after")
    def _check_id(self) -> Self:
        if not self.id:
            raise ValueError("id must name the column by which rows are matched")
        return self

    @property
    def reading(self) -> ReadSettings:
        """The reading settings, without the path."""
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
        return self

    @property
    def settings(self) -> JobSettings:
        """The job's settings and options, without the owners."""
        return only(JobSettings, self)
