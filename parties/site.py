"""What an owner's jobs need from the place where it runs: data, policy, storage and a log."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, get_args

import pyarrow as pa

from vertree.core.assessment.segments import Measurement
from vertree.core.crypto.agreement import Keys
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.crypto.secret import Secret
from vertree.core.model.findings import AnyFinding
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.guards import Guards
from vertree.core.prepare.id_habits import IdStyle
from vertree.core.protocols.jobs.check import Objection
from vertree.core.protocols.terms import Terms
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import Source
from vertree.core.settings.training import TaskName
from vertree.core.system.stored import Cluster
from vertree.core.tables.read.databases import QueryResult
from vertree.core.tree.metrics import Metrics
from vertree.parties.approval import Committed, Grant
from vertree.parties.serving.desk import Desk
from vertree.wire.generated import job_pb2
from vertree.wire.generated.mpc_pb2 import Allowance

Ending = Literal["finished", "failed", "abandoned"]
"""A job is abandoned when its coordinator falls silent, perhaps after committing the model."""
ENDINGS = get_args(Ending)

Event = Literal["note", "disclosed"] | Ending

Product = OwnerPart | Predictions | Metrics | Measurement | AnyFinding
"""What a job leaves with an owner."""


@dataclass(frozen=True)
class DataSource:
    """An owner's table, and what only that owner knows about it."""

    data: Source | QueryResult | pa.Table
    reading: ReadSettings
    class_weight: dict[str, float] | None = None
    task: TaskName | None = None
    """Classification or regression, if the owner's config says. None leaves it to the job."""
    guards: Guards = field(default_factory=Guards)


@dataclass(frozen=True)
class LabelUse:
    """What the label owner's own dataset adds to a job's terms. It tells the other owners."""

    weight: bool = False
    class_weight: bool = False
    """Whether it weighs classes by their names, which the terms cannot hold."""
    hold_out: bool = False
    group: bool = False
    """Whether it groups rows by a column outside the key. By choosing that column's cells it could
    choose who is held out, as with `hold_out`. A matched row's key is not its to choose."""
    exposure: bool = False
    """Whether its counts have exposures, with which a row can be made to count as with a weight."""

    @classmethod
    def of(cls, dataset: Dataset) -> "LabelUse":
        """What the label owner's `dataset` uses."""
        table = dataset.file  # A sample's weights are allowed with `sample_rows`.
        return cls(
            weight=table.weights is not None,
            class_weight=isinstance(dataset.settings.tree.class_weight, dict),
            hold_out=bool(dataset.reading.hold_out),
            group=table.group is not None and table.group.name not in table.id_names,
            exposure=table.exposure is not None,
        )

    @classmethod
    def read(cls, message: job_pb2.LabelUse) -> "LabelUse":
        """Read what the label owner has told this owner."""
        return cls(
            message.weight, message.class_weight, message.hold_out, message.group, message.exposure
        )

    def written(self) -> job_pb2.LabelUse:
        """The message that tells the other owners."""
        return job_pb2.LabelUse(**asdict(self))

    @property
    def settings(self) -> list[str]:
        """The names of the settings that the label owner uses."""
        return [name for name, is_used in asdict(self).items() if is_used]


@dataclass(frozen=True)
class Matching:
    """How an owner's rows matched the others'. Only its own operator sees this."""

    rows: int
    offered: int
    """The number of rows that the label owner brings."""
    common: int | None
    """The number that matched, which only a training or an evaluation tells."""
    is_rounded: bool
    """Whether that is to the nearest ten. The coordinator then holds the job to `min_rows`."""
    ids: IdStyle
    header: tuple[str, ...]


@dataclass(frozen=True)
class PersonLimit:
    """How many answers a partner allows about one person, and the key to its pseudonyms."""

    answers: int
    key: Secret


@dataclass
class Admission(ABC):
    """A site's dealings with one job that it has let in. By default it objects to nothing more."""

    pins: Sequence[Certificate]
    """Each owner's certificate, in the order of the terms."""
    source: DataSource
    part: OwnerPart | None
    """This owner's part of the model, if the job is to use one."""

    @property
    def positive(self) -> str | None:
        """The class that a threshold is about, as the dataset names it now or did in training."""
        return self.source.reading.positive or (self.part.reading.positive if self.part else None)

    @property
    def min_rows(self) -> int:
        """The fewest matched rows that it trains on, for a protocol that checks them in secret."""
        return 0

    @property
    def min_class_rows(self) -> int:
        """The fewest matched rows of each class, for a protocol that checks them in secret."""
        return 0

    @property
    def unfinished(self) -> Path | None:
        """The folder for this owner's records of trainings that may be resumed, if it has one."""
        return None

    @property
    def is_charged(self) -> bool:
        """Whether the owner has budgets, so that a training must not outlast its verdict."""
        return False

    def check_room(self) -> None:  # noqa: B027
        """Called in a training. Raises an `InputError` if the owner could not store its part."""

    def charge_again(self) -> None:  # noqa: B027
        """Called if a resumed training is to count as a new job. May raise a `RefusalError`."""

    def using_cluster(self, terms: Terms) -> AbstractContextManager[Cluster | None]:
        """Return the block in which the job runs, which yields any cluster that it is to use."""
        return nullcontext()

    def person_limit(self) -> PersonLimit | None:
        """The limit to which the coordinator is to count this job's answers, if there is one."""
        return None

    def shows_matches(self) -> bool:
        """Whether the label owner may know of each answered row if every partner has it."""
        return True

    def note_dominance(self, rests_on_one_column: bool) -> None:  # noqa: B027
        """Called before a new part is kept, with the coordinator's word on this owner's columns."""

    def note_columns(self, names: Sequence[str]) -> None:  # noqa: B027
        """Called in a profile with the names of this owner's columns, which no message holds."""

    def keep_withheld(self, ids: dict[str, list[str]]) -> None:  # noqa: B027
        """Called at the label owner, with the ID columns of people who have had their answers."""

    def check_probabilities(self) -> None:  # noqa: B027
        """Called if the label owner is to learn each row's scores. May raise a `RefusalError`."""

    def check_label(self, classes: int, use: LabelUse) -> None:  # noqa: B027
        """Called at the other owners before their cells count. May raise a `RefusalError`."""

    def check_roles(self, keys: Keys) -> None:  # noqa: B027
        """Called once the owners know who holds the label. May raise a `RefusalError`."""

    @property
    def objections(self) -> Sequence[Objection]:
        """In a check, what the `check_` methods would have raised so far."""
        return ()

    def review(self, label_owner: str, classes: int, use: LabelUse, rows: int) -> None:  # noqa: B027
        """Called in a check, with what the job would tell of the label and the rows offered."""

    def check_rows(self, matching: Matching) -> None:  # noqa: B027
        """Called before anyone learns which rows match. May raise a `RefusalError`."""

    def allowance(self) -> Allowance:
        """What this owner allows a service to ask in this job."""
        return Allowance()

    def count_served(self, rows: int) -> None:  # noqa: B027
        """Called with the rows that this job has served so far. May raise a `RefusalError`."""

    def is_stale(self) -> bool:
        """Whether the owner's data or config may have changed since the job began."""
        return False

    def has_new_config(self) -> bool:
        """Whether the owner's config has changed since the job began."""
        return False

    @abstractmethod
    def keep(self, product: Product) -> None:
        """Store what the job made. A part counts only once the job has finished."""

    def close(self, ending: Ending) -> None:  # noqa: B027
        """Called at most once, perhaps while a step of the job is still under way."""


class Site(ABC):
    """Where an owner runs: in a local job, or on its own host."""

    shares_host = False
    """Whether the other owners draw on the same cores and memory."""

    desk: Desk | None = None
    """Where a label owner's applications bring their requests."""
    scratch: Path | None = None
    """The folder for a matrix that is too large for memory, if not the system's."""

    def __init__(self, name: str, identity: Identity, coordinator: Certificate) -> None:
        self.name = name
        self.identity = identity
        self.coordinator = coordinator

    def recover(self) -> None:  # noqa: B027
        """Called before any job, once the port is held, and so no earlier process still serves."""

    def grants(self, trainings: Committed) -> list[Grant | None]:
        """Say what is granted for each training, or None if this owner keeps no part of it."""
        return [None] * len(trainings.jobs)

    @abstractmethod
    def admit(self, terms: Terms) -> Admission:
        """Let a job in, or raise a `RefusalError`."""

    @abstractmethod
    def log(self, job: str, event: Event, detail: str | Exception) -> None:
        """Record an event. Only the operator reads it, so it may quote data. A job ends once."""
