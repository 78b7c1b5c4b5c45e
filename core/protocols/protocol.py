"""A protocol as one object, and the registry through which every other module meets it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from vertree.core.prepare.folds import Fold
from vertree.core.settings.options import Options
from vertree.core.settings.registry import Registry
from vertree.core.settings.training import TrainingSettings
from vertree.core.tree.objectives import Target

Role = Literal["label owner", "other owners", "coordinator"]

SEEN_BY_EVERY_OWNER = "which of its IDs all owners have, the tree's shape, and its own splits"

DISCLOSED_IN_EVERY_JOB = {
    "Offer": "",
    "GroupKey": "",
    "Done": "",
    "Root": "",
    "LabelClaim": "to every party, whether it has a label, and what the job would say of that",
    "Objections": "to the coordinator, the lines that its policy lacks for the job",
    "Division": "to the other owners, which rows train and which are held out",
    "Improved": "to the coordinator, whether each round gained on the rows set aside",
    "Tally": "to the coordinator, the totals that metrics need",
    "Scorecards": "to the coordinator, how well the label owner does alone",
    "Tokens": "to the coordinator, keyed hashes of the IDs and of a key's names, and any id_kind",
    "Prepared": "to the coordinator, each column's number of bins and any class totals",
    "TableShares": "to the coordinator, the leaves of rows in a secret order, for a table",
    "PadShares": "",
    "AnswerShares": "to the label owner, a share of each row's outcome",
}
"""What the messages that every protocol shares give away, in the form of `Protocol.discloses`."""


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """A way for owners and a coordinator to grow a tree. Its defaults are the cautious ones."""

    owner_half: type | str
    """A subclass of `OwnerHalf`, or its `module:name` to be imported when a job needs it."""
    coordinator_half: type | str
    """A subclass of `CoordinatorHalf`, or its `module:name`."""
    seen_by_role: Mapping[Role, str]
    """What each role gets to see, in a line. Every run prints it."""
    discloses: Mapping[str, str]
    """For each kind of message that an owner sends, sealed or not, what it gives away and to whom.
    The owner logs that text, unless it is empty, and will send no other kind."""
    has_own_jobs: bool = False
    """Whether it does its own join and prediction too. Its halves are then subclasses of
    `OwnerJobs` and `CoordinatorJobs`."""
    options: type[Options] = Options
    counts_only: bool = True
    """Whether it can only count rows by class or target bin, and so serves neither boosting nor
    row weights. One that can add up any statistics lets the label owner learn each row's leaf."""
    shows_tables: bool = True
    """Whether some party sees sums by column and bin. Policies then allow few trainings."""
    target_bins: int = 32
    """The bins of a regression's target, unless the job says. 0 leaves the target as it is."""
    regroups: bool = False
    """Whether it can merge fine bins, which it then does unless the job says otherwise."""
    serves_all_of_boosting: bool = False
    """Whether it also boosts with monotone columns, and on samples of the rows or columns."""
    may_coordinate: frozenset[Role] = frozenset()
    """The owners whose organisation may also run the coordinator. A third party always may."""
    objection: Callable[[TrainingSettings], str | None] = lambda settings: None
    """Why it cannot serve a job with these settings and what to use instead, or None if it can."""
    exact_with: Mapping[str, Any] = field(default_factory=dict)
    """The options under which it grows exactly the pooled tree, if its defaults do not."""
    machinery: Callable[[], Mapping[str, str]] = dict
    """Returns facts that explain its speed on this host, which a run reports with its costs."""


def imported(reference: type | str) -> Any:
    """The class or function at a `module:name` path. A class is returned as it is."""
    return resolve_name(reference) if isinstance(reference, str) else reference


PROTOCOLS: Registry[Protocol] = Registry(
    "protocol",
    base=f"{__name__}:Protocol",
    builtin={
        "mpc": "vertree.core.protocols.mpc.protocol:MPC",
        "shuffle": "vertree.core.protocols.shuffle:SHUFFLE",
        "paillier": "vertree.core.protocols.paillier:PAILLIER",
        "plain": "vertree.core.protocols.plain:PLAIN",
    },
)


def _registered(name: str) -> str:
    PROTOCOLS.path(name)
    return name


ProtocolName = Annotated[str, AfterValidator(_registered)]


def needs_outcomes(protocol: Protocol, fold: Fold, target: Target) -> bool:
    """Whether the label owner is told what a single tree's nodes predict.

    It stores those of the final tree, and needs those of a fold's to work a regression's errors
    out.
    """
    return fold.is_final or not (protocol.counts_only or target.classes or fold.for_pruning)


def label_owner_tallies(protocol: Protocol, target: Target) -> bool:
    """Whether the label owner learns each row's leaf in a single tree, and tallies the rows.

    Unweighted classes need only counts, which the coordinator can get without that.
    """
    return not protocol.counts_only and (not target.classes or target.row_weight is not None)
