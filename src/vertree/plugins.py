"""All that a package needs to add a protocol, a learner or an attack. See docs/plugins.md."""

from vertree.coordinator.half import CoordinatorHalf
from vertree.coordinator.protocols.membership import descend_openly
from vertree.coordinator.protocols.paillier import PaillierCoordinator
from vertree.coordinator.protocols.plain import PlainCoordinator
from vertree.coordinator.protocols.shuffle import ShuffleCoordinator
from vertree.core.errors import InputError, ProtocolError, RefusalError, expect
from vertree.core.prepare.targets import Targets
from vertree.core.protocols.paillier import PAILLIER
from vertree.core.protocols.plain import PLAIN
from vertree.core.protocols.protocol import Protocol
from vertree.core.protocols.shuffle import SHUFFLE
from vertree.core.settings.options import Options
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.candidates import Candidates, Decision
from vertree.core.tree.grower import Splitter
from vertree.core.tree.histogram import ColumnShape, Histogram, HistogramBuilder, Statistics
from vertree.core.tree.learners import NO_COLUMN, BaseLearner, Cart, Learner
from vertree.core.tree.partition import Move, RowPartition
from vertree.core.tree.splitters import Batch, CandidateSplitter, HistogramSource, HistogramSplitter
from vertree.core.tree.splitting import SplitFinder
from vertree.core.tree.tree import Node
from vertree.parties.half import OwnerHalf
from vertree.parties.protocols.membership import Membership
from vertree.parties.protocols.paillier import PaillierOwner
from vertree.parties.protocols.plain import PlainOwner
from vertree.parties.protocols.shuffle import ShuffleOwner
from vertree.scenarios.audit.attacks import Attack
from vertree.scenarios.audit.clues import Trail, trails_in_view
from vertree.scenarios.audit.examiner import Examiner, Score
from vertree.scenarios.audit.view import View
from vertree.wire.convert import read_histogram, read_numbers, write_histogram, write_numbers
from vertree.wire.generated.common_pb2 import Numbers

__all__ = [
    "NO_COLUMN",
    "PAILLIER",
    "PLAIN",
    "SHUFFLE",
    "Attack",
    "BaseLearner",
    "Batch",
    "CandidateSplitter",
    "Candidates",
    "Cart",
    "ColumnShape",
    "CoordinatorHalf",
    "Decision",
    "Examiner",
    "Floats",
    "Histogram",
    "HistogramBuilder",
    "HistogramSource",
    "HistogramSplitter",
    "InputError",
    "Ints",
    "Learner",
    "Membership",
    "Move",
    "Node",
    "Numbers",
    "Options",
    "OwnerHalf",
    "PaillierCoordinator",
    "PaillierOwner",
    "PlainCoordinator",
    "PlainOwner",
    "Protocol",
    "ProtocolError",
    "RefusalError",
    "RowPartition",
    "Score",
    "ShuffleCoordinator",
    "ShuffleOwner",
    "SplitFinder",
    "Splitter",
    "Statistics",
    "Targets",
    "Trail",
    "View",
    "descend_openly",
    "expect",
    "read_histogram",
    "read_numbers",
    "trails_in_view",
    "write_histogram",
    "write_numbers",
]
