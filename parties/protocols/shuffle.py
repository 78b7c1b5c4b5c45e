"""An owner's half of `shuffle`: the coordinator counts, on columns that it cannot line up.

Column j reaches it in a secret order πⱼ of its own, beside the classes in that order, and such a
list says just what a count table says. After each level, two *mixers* carry every row's branch
from the winning column's order into all the others, each seeing one of two random shares.
No owner sees a label or a node.
"""

from collections.abc import Sequence

import numpy as np

from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.errors import expect
from vertree.core.prepare.targets import Targets
from vertree.core.protocols.shuffle import MAX_PLANES, mixers, pad_of
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import Planes, from_planes, to_planes
from vertree.core.system.memory import require_memory
from vertree.core.system.threads import Threads
from vertree.parties.half import OwnerHalf
from vertree.wire import convert
from vertree.wire.generated.shuffle_pb2 import Deal, Lists, Mix, Mixed, Seeds

_MOST_COLUMNS = 2**20


class ShuffleOwner(OwnerHalf):
    """Hands in its shuffled columns and, if it is a mixer, carries the branches between them."""

    def grow(self, name: str, targets: Targets | None) -> None:
        """Learn the columns' orders, send the lists, and mix after each level."""
        fold = self.fold
        channel = self.channel
        both_mixers = mixers(self.keys.label_owner)
        seeds = self._seeds(name)
        order_bytes = 8 * fold.rows * len(seeds.seeds)
        require_memory(
            order_bytes * fold.job.neighbours(len(both_mixers)), "use fewer rows or columns"
        )
        orders = self._threads.map(
            lambda seed: Stream(Secret(seed)).permutation(fold.rows), seeds.seeds
        )
        my_orders = orders[seeds.first_own :][: len(fold.binned.bins)]
        expect(
            len(my_orders) == len(fold.binned.bins), "the seeds do not match this owner's columns"
        )
        # πⱼ(bins) for this owner's columns and, from the label owner, πⱼ(classes) for all.
        lists = Lists(bins=map(convert.write_numbers, map(np.take, fold.binned.bins, my_orders)))
        if targets and targets.levels is not None:
            lists.levels.CopyFrom(convert.write_numbers(targets.levels))
        if targets and (classes := targets.classes) is not None:
            lists.classes.extend(convert.write_numbers(classes.take(order)) for order in orders)
        channel.send(lists)
        if self.keys.me in both_mixers:
            for level, request in enumerate(channel.each(Mix), 1):
                fold.check_level(level)
                channel.send(self._mixed(request, orders, name, level))

    @property
    def _threads(self) -> Threads:
        return self.fold.job.threads(busy_owners=2).for_rows(self.fold.rows)

    def _seeds(self, name: str) -> Seeds:
        """The seeds of the orders that this owner may know.

        The label owner draws one for each column, and gives it to its owner and to both mixers.
        """
        keys = self.keys
        subject = f"seeds, {name}"
        if not keys.has_label:
            return self.channel.receive_sealed(keys.pairs[keys.label_owner], subject, Seeds)
        columns = list(self.channel.receive(Deal).columns)
        expect(len(columns) == keys.owners and sum(columns) <= _MOST_COLUMNS, "too many columns")
        seeds = [Secret.fresh().reveal() for _ in range(sum(columns))]

        def seeds_for(owner: int) -> Seeds:
            first = sum(columns[:owner])
            if owner in mixers(keys.label_owner):
                return Seeds(seeds=seeds, first_own=first)
            return Seeds(seeds=seeds[first : first + columns[owner]])

        self.channel.send_parcels(keys.pairs, subject, seeds_for)
        return seeds_for(keys.me)

    def _mixed(self, request: Mix, orders: Sequence[Ints], name: str, level: int) -> Mixed:
        """Turn a share of each column's own codes into a share of all codes in every order."""
        rows = self.fold.rows
        planes = request.planes
        expect(1 <= planes <= MAX_PLANES, "the codes have no possible size")
        if request.HasField("pad_seed"):
            shares = pad_of(Secret(request.pad_seed), len(orders), planes, rows)
        else:
            shares = convert.read_planes(request.padded_codes, len(orders), planes, rows)
        # c = ⊕ⱼ πⱼ⁻¹(shareⱼ), in the job's row order.
        combined = np.zeros(rows, np.min_scalar_type(2**planes - 1))
        unshuffled = np.empty_like(combined)
        for order, share in zip(orders, shares, strict=True):
            unshuffled[order] = from_planes(share, rows)
            combined ^= unshuffled
        (partner,) = set(mixers(self.keys.label_owner)) - {self.keys.me}

        def reordered(column: int) -> Planes:
            # πⱼ(c) ⊕ Zⱼ. Without Zⱼ, which the partner's reply cancels, a reply would show πⱼ.
            stream = self.keys.pairs[partner].randomness.draw(name, level, column)
            return to_planes(combined.take(orders[column]), planes) ^ stream.pad(planes, rows)

        return Mixed(codes=np.stack(self._threads.map(reordered, range(len(orders)))).tobytes())
