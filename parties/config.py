"""An owner's config file."""

import hashlib
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from vertree.core.settings.base import Address, Name, Settings, Weight, only
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TaskName
from vertree.core.system.files import reading
from vertree.core.tables.read.parquet import parquet_files
from vertree.parties.policy import Policy
from vertree.parties.site import DataSource

Organisation = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Peer(Settings):
    """Another party, as this owner's operator knows it."""

    certificate: Path
    organisation: Organisation


class DatasetFile(ReadSettings):
    """A file that jobs may name."""

    data: Path
    class_weight: dict[str, Weight] | None = None
    task: TaskName = Field(default="auto", description="A job cannot choose another.")

    def source(self) -> DataSource:
        """As a job takes it."""
        return DataSource(self.data, only(ReadSettings, self), self.class_weight, self.task)

    def digest(self) -> str:
        """Of its content, by which one file is known under several names."""
        whole = hashlib.sha256()
        for path in parquet_files(self.data) if self.data.is_dir() else [self.data]:
            with reading(path), path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()


class OwnerConfig(Settings):
    """The whole file."""

    name: Name
    organisation: Organisation
    listen: Address
    identity: Path
    folder: Path = Field(description="For models, predictions and the log.")
    coordinator: Peer
    peers: dict[Name, Peer] = Field(min_length=1)
    policy: Policy = Field(default_factory=Policy)
    datasets: dict[Name, DatasetFile] = Field(min_length=1)
