"""Between the core's types and messages. A reader raises `ProtocolError` at anything malformed."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from pydantic_core import from_json

from vertree.core.crypto.agreement import Offer
from vertree.core.errors import InputError, ProtocolError, RefusalError, expect
from vertree.core.protocols.terms import Terms
from vertree.core.settings.base import parse
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import Planes, from_planes, plane_bytes, planes_for, to_planes
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.objectives import Gradients, Target
from vertree.core.tree.tree import Route
from vertree.wire.generated import common_pb2, job_pb2, plain_pb2

ANY_SIZE = 2**32

_PATH_TO_SETTINGS = re.compile(r"work\.\w+(\.settings)?(\.|: )")
"""A refusal leaves this out, so that it names a key as users write it in a config."""


def write_numbers(numbers: Ints) -> common_pb2.Numbers:
    """Pack integers of any shape and sign, flattened, in as few bits as the largest needs."""
    numbers = numbers.ravel()
    zigzag = bool(numbers.min(initial=0) < 0)
    if zigzag:
        signed = numbers.astype(np.int64)
        numbers = (signed << 1 ^ signed >> 63).view(np.uint64)
    planes = planes_for(int(numbers.max(initial=0)) + 1)
    data = to_planes(numbers, planes).tobytes()
    return common_pb2.Numbers(count=numbers.size, planes=planes, data=data, zigzag=zigzag)


def read_numbers(message: common_pb2.Numbers, count: int | None, below: int | None = None) -> Ints:
    """Unpack integers of shape (count,), or as many as were sent if `count` is None.

    With `below`, they must lie in 0 … `below` − 1, and come back in a narrow unsigned type.
    """
    expect(count in (None, message.count), "a list has the wrong length")
    expect(1 <= message.planes <= 64, "a list's numbers have no possible size")
    planes = read_planes(message.data, 1, message.planes, message.count)[0]
    numbers = from_planes(planes, message.count)
    if below is not None:
        in_range = not message.zigzag and int(numbers.max(initial=0)) < below
        expect(in_range, "a list holds a number that is out of range")
    if message.zigzag:
        return (numbers >> 1).astype(np.int64) ^ -(numbers & 1).astype(np.int64)
    return numbers


def read_planes(data: bytes, lists: int, planes: int, rows: int) -> Planes:
    """The bit planes of lists of `rows` numbers each, as uint8 of shape (lists, planes, bytes)."""
    return read_bytes(data, lists, planes, plane_bytes(rows))


def read_bytes(data: bytes, *shape: int) -> Planes:
    """View the bytes as a read-only uint8 array, which must have exactly this shape."""
    expect(len(data) == np.prod(shape, dtype=object), "a list has the wrong length")
    return np.frombuffer(data, np.uint8).reshape(shape)


def read_int64(message: common_pb2.Numbers, *shape: int) -> Ints:
    """Unpack integers as int64 of this shape. The first size may be −1, for as many as came."""
    numbers = read_numbers(message, None).astype(np.int64)
    known = abs(math.prod(shape))
    fits = len(numbers) % known == 0 if shape[0] < 0 and known else len(numbers) == known
    expect(fits, "a list has the wrong length")
    return numbers.reshape(shape)


def write_target(target: Target) -> common_pb2.Target:
    """Write a target's class weights, and the scale of any row weights."""
    return common_pb2.Target(
        weights=target.weights, row_weight=target.row_weight, weighs_classes=target.weighs_classes
    )


def read_target(message: common_pb2.Target) -> Target:
    """Read a target, whose class weights must be whole and positive."""
    weights = tuple(message.weights)
    row_weight = message.row_weight if message.HasField("row_weight") else None
    are_whole = all(1 <= weight < 2**53 and weight.is_integer() for weight in weights)
    expect(are_whole and (row_weight is None or 0 < row_weight < 1e100), "a weight is impossible")
    return Target(weights, row_weight=row_weight, weighs_classes=message.weighs_classes)


def write_gradients(objective: Gradients) -> common_pb2.Gradients:
    """Write the constants of boosting's objective."""
    return common_pb2.Gradients(**vars(objective))


def read_gradients(message: common_pb2.Gradients) -> Gradients:
    """Read boosting's objective, whose constants must be small enough to add to int64 sums."""
    expect(message.l2 < 2**62, "boosting's constants are impossible")
    return Gradients(message.l2, message.counted)


def write_shape(shape: ColumnShape) -> job_pb2.ColumnShape:
    """Write all that the coordinator learns of a column before a tree grows."""
    return job_pb2.ColumnShape(**vars(shape))


def read_shape(message: job_pb2.ColumnShape) -> ColumnShape:
    """Read a column's shape, which must have at least the bin for missing values."""
    expect(message.bins and len(message.near) in (0, message.bins - 1), "a column has no shape")
    expect(abs(message.direction) <= message.ordered, "a column has no such direction")
    return ColumnShape(
        message.bins,
        message.ordered,
        tuple(message.near),
        message.is_complete,
        message.is_fine,
        message.direction,
    )


def write_routes(routes: Mapping[int, Route]) -> dict[int, common_pb2.Route]:
    """Write each node's route, under the node's number."""
    return {
        node: common_pb2.Route(column=route.column, starts=route.starts, branches=route.branches)
        for node, route in routes.items()
    }


def read_routes(
    messages: Mapping[int, common_pb2.Route], nodes: int, columns: Sequence[ColumnShape]
) -> dict[int, Route]:
    """Read routes by node. Each must be for one of `nodes` nodes, and fit one of these columns."""
    routes = {}
    for node, message in sorted(messages.items()):
        starts = tuple(message.starts)
        branches = tuple(message.branches)
        expect(node < nodes and message.column < len(columns), "a split has no node or column")
        shape = columns[message.column]
        expect(
            starts[:1] == (0,)
            and len(starts) == len(branches)
            and all(start <= following for start, following in pairwise(starts))
            and max(starts[-1], *branches) <= shape.bins
            and (not shape.ordered or (len(starts) == 3 and starts[1] > 0)),
            "a split does not fit its column",
        )
        routes[node] = Route(message.column, starts, branches)
    return routes


def write_histogram(table: Histogram) -> common_pb2.Histogram:
    """Write a histogram's cells, which are only those that hold rows."""
    return common_pb2.Histogram(
        node=write_numbers(table.node),
        bin=write_numbers(table.bin),
        sums=write_numbers(table.sums),
    )


def read_histogram(message: common_pb2.Histogram, nodes: int, bins: int, width: int) -> Histogram:
    """Read a histogram within these numbers of nodes and bins, with `width` statistics."""
    node = read_numbers(message.node, None, nodes).astype(np.int64)
    cell_bin = read_numbers(message.bin, len(node), bins).astype(np.int64)
    sums = read_int64(message.sums, width, len(node))
    table = Histogram(node, cell_bin, sums)
    in_order = (np.diff(node * bins + cell_bin) > 0).all()
    expect(in_order and table.sums.any(axis=0).all(), "a histogram's cells are empty or disordered")
    return table


def write_candidates(candidates: Candidates) -> plain_pb2.Candidates:
    """Write one column's best split of each node."""
    return plain_pb2.Candidates(
        gain=candidates.gain.tolist(),
        cut=write_numbers(candidates.cut),
        placed=write_numbers(candidates.placed),
        branches=write_histogram(candidates.branches),
    )


def read_candidates(
    message: plain_pb2.Candidates, nodes: int, shape: ColumnShape, width: int
) -> Candidates:
    """Read one column's best splits of `nodes` nodes, whose sums have `width` statistics."""
    gain = np.array(message.gain)
    placed = read_numbers(message.placed, None, ANY_SIZE).astype(np.int64)
    expect(len(gain) == nodes and (gain < np.inf).all(), "the gains do not fit the nodes")
    expect(len(placed) % 3 == 0, "a list has the wrong length")
    placed = placed.reshape(3, -1)
    expect((placed[1:] < shape.bins).all(), "a candidate does not fit its column")
    cut = read_numbers(message.cut, nodes, 4 * shape.bins + 32).astype(np.int64)
    return Candidates(
        gain, cut, placed, read_histogram(message.branches, nodes, max(shape.bins, 2), width)
    )


def write_offer(offer: Offer) -> job_pb2.Offer:
    """Write an owner's signed public key."""
    return job_pb2.Offer(**vars(offer))


def read_offer(message: job_pb2.Offer) -> Offer:
    """Read an owner's signed public key. `Agreement` checks the signature."""
    return Offer(message.public_key, message.has_label, message.signature)


def write_terms(terms: Terms) -> job_pb2.Open:
    """Write the message that opens a job, with every default of its terms written out."""
    return job_pb2.Open(terms=terms.model_dump_json())


def read_terms(message: job_pb2.Open) -> Terms:
    """Read a job's terms. A kind, setting or plug-in that is unknown here is a `RefusalError`."""
    try:
        values = from_json(message.terms)
    except ValueError:
        raise ProtocolError("the job's terms are malformed") from None
    expect(isinstance(values, dict) and "work" in values, "the job's terms are malformed")
    try:
        return parse(Terms, values, "the job's terms")
    except InputError as error:
        fault = _PATH_TO_SETTINGS.sub("", str(error), count=1)
        raise RefusalError(fault[:300]) from None
