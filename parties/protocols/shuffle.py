"""An owner's half of `shuffle`: the coordinator counts, on columns that it cannot line up.

Column j reaches it in a secret order πⱼ of its own, beside the classes in that order, and such a
list says just what a count table says. After each level, two *mixers* carry every row's branch
from the winning column's order into all the others, each seeing one of two random shares.
No owner sees a label or a node.
"""

import numpy as np

from vertree.core.crypto.agreement import Keys
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.errors import expect
from vertree.core.protocols.shuffle import MAX_PLANES, mixers, pad_of
from vertree.core.system.bitplanes import Planes, from_planes, to_planes
from vertree.core.system.memory import require_memory
from vertree.parties.half import Growth, Half
from vertree.parties.steps import Handlers, Order
from vertree.wire import convert
from vertree.wire.envelopes import seal, unseal
from vertree.wire.generated.common_pb2 import Parcels
from vertree.wire.generated.job_pb2 import Prepare
from vertree.wire.generated.shuffle_pb2 import Deal, List, Lists, Mix, Mixed, Seeds

_MOST_COLUMNS = 2**20


class ShuffleHalf(Half):
    def __init__(self, growth: Growth) -> None:
        super().__init__(growth)
        self._mixers = mixers(growth.keys.label_owner)
        self._subject = f"seeds, {growth.name}"
        self._threads = growth.threads(len(self._mixers)).for_rows(growth.rows)
        self._level = 0

    @staticmethod
    def order(keys: Keys) -> Order:
        return {
            Prepare: {Deal if keys.has_label else List},
            Deal: {List},
            List: {Mix} if keys.me in mixers(keys.label_owner) else set(),
            Mix: {Mix},
        }

    def handlers(self) -> Handlers:
        return {Deal: self._deal, List: self._list, Mix: self._mix}

    def _deal(self, request: Deal) -> Parcels:
        """A fresh seed for each column's order: to its owner, and to both mixers."""
        keys, columns = self.growth.keys, list(request.columns)
        expect(len(columns) == keys.owners and sum(columns) <= _MOST_COLUMNS, "too many columns")
        seeds = [Secret.fresh().reveal() for _ in range(sum(columns))]

        def seeds_for(owner: int) -> Seeds:
            first = sum(columns[:owner])
            if owner in self._mixers:
                return Seeds(seeds=seeds, first_own=first)
            return Seeds(seeds=seeds[first : first + columns[owner]])

        self._seeds = seeds_for(keys.me)
        sealed = {to: seal(key, self._subject, seeds_for(to)) for to, key in keys.pairs.items()}
        return Parcels(sealed=sealed)

    def _list(self, request: List) -> Lists:
        """πⱼ(bins) for this owner's columns and, from the label owner, πⱼ(classes) for all."""
        keys, binned, rows = self.growth.keys, self.growth.binned, self.growth.rows
        if not keys.has_label:
            self._seeds = unseal(keys.pairs[keys.label_owner], self._subject, request.seeds, Seeds)
        each = 8 * rows * len(self._seeds.seeds)
        require_memory(
            each * self.growth.neighbours(len(self._mixers)), "use fewer rows or columns"
        )
        self._orders = self._threads.map(
            lambda seed: Stream(Secret(seed)).permutation(rows), self._seeds.seeds
        )
        own = self._orders[self._seeds.first_own :][: len(binned.bins)]
        expect(len(own) == len(binned.bins), "the seeds do not match this owner's columns")
        lists = Lists(bins=map(convert.write_numbers, map(np.take, binned.bins, own)))
        if keys.has_label:
            classes = binned.classes
            lists.classes.extend(convert.write_numbers(classes.take(pi)) for pi in self._orders)
        return lists

    def _mix(self, request: Mix) -> Mixed:
        """From a share of each column's own codes, to a share of all codes in every order."""
        growth, rows, planes = self.growth, self.growth.rows, request.planes
        self._level += 1
        growth.check_level(self._level)
        expect(1 <= planes <= MAX_PLANES, "the codes have no possible size")
        shares = self._shares(request)
        # c = ⊕ⱼ πⱼ⁻¹(shareⱼ), in the job's row order.
        combined = np.zeros(rows, np.min_scalar_type(2**planes - 1))
        unshuffled = np.empty_like(combined)
        for order, share in zip(self._orders, shares, strict=True):
            unshuffled[order] = from_planes(share, rows)
            combined ^= unshuffled
        (partner,) = set(self._mixers) - {growth.keys.me}

        def reordered(column: int) -> Planes:
            # πⱼ(c) ⊕ Zⱼ. Without Zⱼ, which the partner's reply cancels, a reply would show πⱼ.
            stream = growth.keys.pairs[partner].randomness.draw(growth.name, self._level, column)
            return to_planes(combined.take(self._orders[column]), planes) ^ stream.pad(planes, rows)

        return Mixed(codes=np.stack(self._threads.map(reordered, range(len(shares)))).tobytes())

    def _shares(self, request: Mix) -> Planes:
        shape = len(self._orders), request.planes, self.growth.rows
        if request.HasField("pad_seed"):
            return pad_of(Secret(request.pad_seed), *shape)
        return convert.read_planes(request.padded_codes, *shape)
