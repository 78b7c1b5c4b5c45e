"""An owner's config file."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from vertree.core.crypto.expiry import Expiries, read_expiries
from vertree.core.crypto.identity import CERTIFICATE_FILE
from vertree.core.settings.base import LOOPBACK, Address, Name, Settings, Weight, only
from vertree.core.settings.cluster import ClusterAddress
from vertree.core.settings.monitoring import MetricsConfig
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import Database, SourceSetting, check_query
from vertree.core.settings.training import TaskName
from vertree.core.system.files import reading
from vertree.core.tables.read.databases import QueryResult, fetched
from vertree.core.tables.read.parquet import parquet_files
from vertree.parties.policy import Policy
from vertree.parties.site import DataSource

Organisation = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Peer(Settings):
    """Another party, as this owner's operator knows it."""

    certificate: Path
    organisation: Organisation


class DatasetFile(ReadSettings):
    """A file, or a database's query, that jobs may name."""

    data: SourceSetting
    class_weight: dict[str, Weight] | None = None
    task: TaskName = Field(default="auto", description="A job cannot choose another.")
    refresh_minutes: Weight = Field(
        default=60, description="How long a service uses a query's rows before it asks again."
    )

    @model_validator(mode="after")
    def _check_query(self) -> Self:
        check_query(self.data, self.query)
        if "refresh_minutes" in self.model_fields_set and not isinstance(self.data, Database):
            raise ValueError("refresh_minutes is for a database; a file is read when it changes")
        return self

    @cached_property
    def _content(self) -> Path | QueryResult:
        """The file, or the query's rows. A job is thus charged for the very rows that it reads."""
        return fetched(self.data, self.query) if isinstance(self.data, Database) else self.data

    def source(self, is_charged: bool = False) -> DataSource:
        """The data and its settings, in the form in which a job reads them.

        If the job `is_charged` to the `digest`, a query is run now, and only once for both.
        """
        data = self._content if is_charged else self.data
        return DataSource(data, only(ReadSettings, self), self.class_weight, self.task)

    def digest(self) -> str:
        """A hash of the content, so that a copy under another name shares its budget."""
        content = self._content
        if isinstance(content, QueryResult):
            return content.digest()
        whole = hashlib.sha256()
        for path in parquet_files(content) if content.is_dir() else [content]:
            with reading(path), path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()


class ServiceConfig(Settings):
    """Where the label owner answers its applications."""

    listen: Address = "127.0.0.1:8700"
    certificate: Path | None = None
    key: Path | None = None
    token_file: Path | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("certificate and key go together")
        is_local = self.listen.rpartition(":")[0].strip("[]") in LOOPBACK
        if not is_local and not (self.key and self.token_file):
            raise ValueError("any address but loopback needs certificate, key and token_file")
        return self


class OwnerConfig(Settings):
    """All that an owner's config file sets."""

    name: Name
    organisation: Organisation
    listen: Address | None = None
    dial: Address | None = Field(default=None, description="The coordinator's listen.")
    cluster: ClusterAddress | None = Field(default=None, description="Its own Dask scheduler.")
    identity: Path
    folder: Path = Field(description="For models, predictions and the log.")
    coordinator: Peer
    peers: dict[Name, Peer] = Field(min_length=1)
    policy: Policy = Field(default_factory=Policy)
    service: ServiceConfig | None = None
    metrics: MetricsConfig | None = None
    datasets: dict[Name, DatasetFile] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_direction(self) -> Self:
        if bool(self.listen) == bool(self.dial):
            raise ValueError("set either listen, or dial to connect out to the coordinator")
        return self

    def expiries(self) -> Expiries:
        """Read when this owner's certificates and each pinned one expire."""
        files = {
            "identity": self.identity / CERTIFICATE_FILE,
            "coordinator": self.coordinator.certificate,
            **{f"peers.{name}": peer.certificate for name, peer in self.peers.items()},
        }
        if self.service and self.service.certificate:
            files["service"] = self.service.certificate
        return read_expiries(files)
