"""Moving columns under masks: into the ranking's few bins, and into their slots.

core/fit/ranking.py and core/tree/slots.py are the clear forms.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from vertree.core.crypto.masked.bits import from_digits, times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.masked.rings import FLAGS, WORD16, Elements, Moduli
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.fit.ranking import Ranking
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Ints
from vertree.core.system.threads import Threads
from vertree.core.tree.layout import first_other_owner
from vertree.core.tree.slots import Choice, Kind, Slots


def coarsened(joined: Joined, ranking: Ranking) -> Joined:
    """Return the same rows, with the partners' columns in the ranking's bins."""
    sizes = joined.sizes
    alike: dict[int, list[int]] = {}
    shapes = [sizes.shapes[column] for column in sizes.partners_columns]
    for place, shape in enumerate(shapes):
        if ranking.coarse_shape(shape) != shape:
            alike.setdefault(shape.bins, []).append(place)
    parts = [joined.bins]
    sources = np.arange(len(shapes))
    for places in alike.values():
        sources[places] = sum(part.shape[1] for part in parts) + np.arange(len(places))
        parts.append(_mapped(joined.bins[:, places], ranking.coarse_bins(shapes[places[0]])))
    coarse = replace(sizes, shapes=tuple(map(ranking.coarse_shape, sizes.shapes)))
    bins = concatenate(parts, axis=1).map(lambda both: both[:, sources], coarse.joined_ring)
    return replace(joined, sizes=coarse, bins=bins)


def sizes_in(slots: Slots, sizes: Sizes) -> Sizes:
    """Return the sizes of a model's slots. All are masked, and so count as a partner's."""
    layout = sizes.layout
    counts = [0] * len(layout.column_counts)
    counts[first_other_owner(layout.label_owner)] = len(slots.shapes)
    return replace(sizes, shapes=slots.shapes, layout=replace(layout, column_counts=tuple(counts)))


def in_slots(
    joined: Joined,
    bins: AtLabelOwner[Sequence[Ints]],
    slots: Slots,
    choice: AtCoordinator[Choice],
    threads: Threads,
) -> Joined:
    """Move the chosen columns into their slots, from the join and from the label owner's `bins`."""
    sizes = sizes_in(slots, joined.sizes)
    by_kind = [_selected(joined, bins, kind, choice, threads) for kind in slots.kinds]
    selected = concatenate(by_kind, axis=1).map(np.asarray, sizes.joined_ring)
    return replace(joined, sizes=sizes, bins=selected)


def _selected(
    joined: Joined,
    bins: AtLabelOwner[Sequence[Ints]],
    kind: Kind,
    choice: AtCoordinator[Choice],
    threads: Threads,
) -> Masked:
    """Return the (rows, slots) bins of one kind's slots.

    A bin is m − λ modulo its column's modulus, and in the label owner's columns m is 0. The
    coordinator picks the m's by itself. The label owner's −λ's are multiplied by the selection, a
    matrix with a 1 for each slot's column. A negative sum then lacks its column's modulus.
    """
    party = joined.party
    sizes = joined.sizes
    count = kind.slots.stop - kind.slots.start
    places = {column: place for place, column in enumerate(sizes.partners_columns)}
    moduli = np.array([shape.modulus for shape in sizes.shapes])
    ring = Moduli(np.array([kind.shape.modulus]))
    has_other_moduli = any(moduli[at] != kind.shape.modulus for at in kind.columns if at in places)

    held = choice.map(lambda choice: choice.held[kind.slots])
    offsets = choice.map(lambda choice: choice.offsets[kind.slots])
    is_chosen = held.map(lambda held: held[:, None] == kind.columns)
    selection = Masked.from_coordinator(party, WORD16, (count, len(kind.columns)), is_chosen)
    held_moduli = held.map(lambda held: moduli[held, None])
    lacking = Masked.from_coordinator(party, WORD16, (count, 1), held_moduli)

    def of_block(rows: slice) -> Masked:
        halves = joined.bins.half()[rows].T.copy()
        length = rows.stop - rows.start

        def label_owners_terms(bins: Sequence[Ints]) -> Ints:
            first = sizes.label_owners_columns.start
            return np.stack(
                [
                    -halves[places[at]] if at in places else bins[at - first][rows]
                    for at in kind.columns
                ]
            )

        def coordinators_terms(held: Ints) -> Ints:
            zeros = np.zeros(length, halves.dtype)
            return np.stack([halves[places[at]] if at in places else zeros for at in held])

        dealt = Masked.from_label_owner(
            party, WORD16, (len(kind.columns), length), bins.map(label_owners_terms)
        )
        picked = Shares.known_to(party, WORD16, (count, length), held.map(coordinators_terms))
        sums = selection.product(dealt, partial(_product, threads=threads)) + picked
        if has_other_moduli:
            sums += times_bit(is_negative(sums, kind.shape.modulus), lacking)
        sums += Shares.known_to(party, WORD16, (count, 1), offsets.map(lambda by: by[:, None]))
        return widened(sums.masked().transpose(1, 0), ring)

    return concatenate([*map(of_block, blocks(sizes.rows, len(sizes.shapes)))])


def _product(selection: Elements, columns: Elements, threads: Threads) -> Elements:
    """Multiply (slots, columns) by (columns, rows) in `WORD16`, which the kernel does not have."""
    product = word_product(selection.astype(np.uint32), columns.astype(np.uint32), threads)
    return product.astype(selection.dtype)


def _mapped(bins: Masked, new_bins: Ints) -> Masked:
    """Look (rows, columns) bins up in the public (bins,) `new_bins`, whose last is the largest."""
    rows, columns = bins.shape
    largest = int(new_bins[-1])
    bits = new_bins >> np.arange(largest.bit_length())[:, None] & 1
    ring = Moduli(np.full(columns, len(new_bins)))

    def of_block(block: slice) -> Masked:
        hot = one_hot(bins[block].map(np.asarray, ring), FLAGS)
        by_bin = hot.reshape(len(hot), columns, -1).transpose(2, 0, 1)
        # The last bin has no indicator, so each bit starts as that bin's, and others flip it.
        digits = stack([by_bin[bit[:-1] != bit[-1]].sum(axis=0) + bit[-1] for bit in bits])
        place_values = 1 << np.arange(len(bits))
        return from_digits(digits.masked(), Moduli(np.array([largest + 1])), place_values).masked()

    return concatenate([*map(of_block, blocks(rows, columns * len(new_bins) // 4))])
