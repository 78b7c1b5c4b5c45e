"""What the coordinator and an owner make of the messages of `shuffle` and `paillier`.

Arrays are about the training rows of the job's last fold, in the job's order, unless they say not.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.model.parts import CoordinatorPart
from vertree.core.system.arrays import Ints
from vertree.scenarios.audit.coalitions.coalition import Coalition, of_kind
from vertree.scenarios.audit.solving import solved_columns
from vertree.scenarios.audit.view import cut_before
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Numbers
from vertree.wire.generated.job_pb2 import Grow
from vertree.wire.generated.paillier_pb2 import Ciphertexts
from vertree.wire.generated.shuffle_pb2 import Lists, Seeds


class Unshuffling:
    """The coordinator has each column in a secret order, and some owners have the orders' seeds."""

    def __init__(self, coalition: Coalition) -> None:
        self._coalition = coalition
        sent = {
            owner: of_kind(Lists, traffic.from_owner)
            for owner, traffic in coalition.traffic.items()
        }
        self.has_lists = coalition.coordinator is not None and all(sent.values())
        self._lists = {owner: lists[-1] for owner, lists in sent.items() if lists}

    def bins(self, owner: int) -> Ints:
        """Return an owner's (rows, columns) bins. A column without a known seed stays shuffled."""
        first = self._first_column(owner)
        seeds = self._seeds()
        columns = enumerate(self._lists[owner].bins, first)
        return np.column_stack([_in_order(bins, seeds.get(column)) for column, bins in columns])

    def classes(self) -> list[Ints]:
        """Return the (rows,) classes by the order of one column whose seed is known, if any is."""
        shuffled = self._lists[self._coalition.label_owner].classes
        return [_in_order(shuffled[column], seed) for column, seed in self._seeds().items()][:1]

    def _seeds(self) -> dict[int, bytes]:
        """Return the seeds that the members dealt or received, by column."""
        columns = self._first_column(len(self._lists))
        seeds: dict[int, bytes] = {}
        for owner, view in self._coalition.members.items():
            *_, (_, received, sent) = view.folds()
            held = (message.seeds for message in of_kind(Seeds, view.opened([*received, *sent])))
            longest = max(held, key=len)
            first = 0 if len(longest) == columns else self._first_column(owner)
            seeds |= dict(enumerate(longest, first))
        return seeds

    def _first_column(self, owner: int) -> int:
        return sum(len(self._lists[earlier].bins) for earlier in range(owner))


def decrypted_statistics(coalition: Coalition) -> list[Ints]:
    """Return the (rows,) rank of each row's plaintext in the first tree, if there is a key.

    An owner unseals the label owner's ciphertexts, and the coordinator's private key opens them.
    The list is also empty where a row needs several ciphertexts, as with hundreds of classes.
    """
    key = coalition.coordinator.private_key if coalition.coordinator else None
    if key is None:
        return []
    view = coalition.any_member
    *_, (rows, received, _) = view.folds()
    chunks = of_kind(Ciphertexts, view.opened(cut_before(Grow, received)[0]))
    plaintexts = [int(number) for chunk in chunks for number in key.decrypt(chunk.ciphertexts)]
    if len(plaintexts) != len(rows):
        return []
    return [np.unique(np.array(plaintexts, object), return_inverse=True)[1]]


def solved_bins(coalition: Coalition) -> dict[str, Ints]:
    """Return each partner's (job's rows, columns) bins, as solved from the histograms.

    That takes the coordinator, which has those, and the label owner, which has the rows' nodes.
    """
    coordinator = coalition.coordinator
    label_owner = coalition.members.get(coalition.label_owner)
    if not (coordinator and label_owner):
        return {}
    assert isinstance(coordinator.part, CoordinatorPart)
    numbers = coordinator.partners_columns
    both = replace(label_owner, evidence=coordinator.evidence, partners_columns=numbers)
    by_owner = defaultdict(list)
    for number, column in zip(numbers, solved_columns(both), strict=False):
        by_owner[coordinator.part.owner_of(number)[0]].append(column.memberships.argmax(axis=1))
    return {owner: np.column_stack(columns) for owner, columns in by_owner.items()}


def _in_order(shuffled: Numbers, seed: bytes | None) -> Ints:
    numbers = convert.read_numbers(shuffled, None).astype(np.int64)
    if seed is None:
        return numbers
    return np.asarray(numbers[np.argsort(Stream(Secret(seed)).permutation(len(numbers)))])
