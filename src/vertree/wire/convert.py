"""Between the core's types and messages. A reader raises `ProtocolError` at anything malformed."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.agreement import Offer
from vertree.core.errors import InputError, ProtocolError, expect
from vertree.core.protocols.terms import PredictionTask, Terms
from vertree.core.settings.base import parse
from vertree.core.settings.training import JobSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import Planes, from_planes, plane_bytes, planes_for, to_planes
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.tree import Route, Target
from vertree.wire.generated import common_pb2, job_pb2, plain_pb2

ANY_SIZE = 2**32


def write_numbers(numbers: Ints) -> common_pb2.Numbers:
    planes = planes_for(int(numbers.max(initial=0)) + 1)
    data = to_planes(numbers.ravel(), planes).tobytes()
    return common_pb2.Numbers(count=numbers.size, planes=planes, data=data)


def read_numbers(message: common_pb2.Numbers, count: int | None, below: int = ANY_SIZE) -> Ints:
    expect(count in (None, message.count), "a list has the wrong length")
    expect(1 <= message.planes <= 32, "a list's numbers have no possible size")
    planes = read_planes(message.data, 1, message.planes, message.count)[0]
    numbers = from_planes(planes, message.count)
    expect(int(numbers.max(initial=0)) < below, "a list holds a number that is out of range")
    return numbers


def read_planes(data: bytes, lists: int, planes: int, rows: int) -> Planes:
    """(lists, planes, bytes)"""
    return read_bytes(data, lists, planes, plane_bytes(rows))


def read_bytes(data: bytes, *shape: int) -> Planes:
    expect(len(data) == np.prod(shape, dtype=object), "a list has the wrong length")
    return np.frombuffer(data, np.uint8).reshape(shape)


def write_target(target: Target) -> common_pb2.Target:
    return common_pb2.Target(weights=target.weights, levels=target.levels)


def read_target(message: common_pb2.Target) -> Target:
    weights, levels = tuple(message.weights), tuple(message.levels)
    expect(weights and all(0 < weight < np.inf for weight in weights), "a weight is not positive")
    expect(len(levels) in (0, len(weights)) and np.isfinite(levels).all(), "the levels do not fit")
    return Target(weights, levels or None)


def write_routes(routes: Mapping[int, Route]) -> dict[int, common_pb2.Route]:
    return {
        node: common_pb2.Route(column=route.column, starts=route.starts, branches=route.branches)
        for node, route in routes.items()
    }


def read_routes(
    messages: Mapping[int, common_pb2.Route], nodes: int, columns: Sequence[ColumnShape]
) -> dict[int, Route]:
    routes = {}
    for node, message in sorted(messages.items()):
        starts, branches = tuple(message.starts), tuple(message.branches)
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
    return common_pb2.Histogram(
        node=write_numbers(table.node),
        bin=write_numbers(table.bin),
        counts=write_numbers(table.counts),
    )


def read_histogram(message: common_pb2.Histogram, nodes: int, bins: int, classes: int) -> Histogram:
    node = read_numbers(message.node, None, nodes).astype(np.int64)
    cell_bin = read_numbers(message.bin, len(node), bins).astype(np.int64)
    counts = read_numbers(message.counts, classes * len(node)).astype(np.int64)
    table = Histogram(node, cell_bin, counts.reshape(classes, len(node)))
    in_order = (np.diff(node * bins + cell_bin) > 0).all()
    expect(in_order and table.counts.any(axis=0).all(), "a table's cells are empty or disordered")
    return table


def write_candidates(candidates: Candidates) -> plain_pb2.Candidates:
    return plain_pb2.Candidates(
        gain=candidates.gain.tolist(),
        cut=write_numbers(candidates.cut),
        placed=write_numbers(candidates.placed),
        branches=write_histogram(candidates.branches),
    )


def read_candidates(
    message: plain_pb2.Candidates, nodes: int, shape: ColumnShape, classes: int
) -> Candidates:
    gain, placed = np.array(message.gain), read_numbers(message.placed, None).astype(np.int64)
    expect(len(gain) == nodes and (gain < np.inf).all(), "the gains do not fit the nodes")
    expect(len(placed) % 3 == 0, "a list has the wrong length")
    placed = placed.reshape(3, -1)
    expect((placed[1:] < shape.bins).all(), "a candidate does not fit its column")
    cut = read_numbers(message.cut, nodes, shape.bins).astype(np.int64)
    return Candidates(
        gain, cut, placed, read_histogram(message.branches, nodes, shape.bins, classes)
    )


def write_offer(offer: Offer) -> job_pb2.Offer:
    return job_pb2.Offer(**vars(offer))


def read_offer(message: job_pb2.Offer) -> Offer:
    return Offer(message.public_key, message.has_label, message.signature)


def write_terms(terms: Terms) -> job_pb2.Open:
    message = job_pb2.Open(owners=terms.owners, dataset=terms.dataset, model=terms.model)
    if isinstance(task := terms.task, PredictionTask):
        question = task.question.model_dump()
        scoring = job_pb2.Scoring(model_job=task.model_job, evaluate=task.evaluate, **question)
        message.scoring.CopyFrom(scoring)
    else:
        settings = task.model_dump(include=set(JobSettings.model_fields))
        message.training.CopyFrom(job_pb2.Training(**settings))
    return message


def read_terms(job: str, message: job_pb2.Open) -> Terms:
    values, origin = _fields(message), "the job's terms"
    try:
        if scoring := values.pop("scoring", None):
            question = {key: scoring.pop(key, None) for key in ("probabilities", "threshold")}
            task: object = parse(PredictionTask, scoring | {"question": question}, origin)
        else:
            task = parse(JobSettings, values.pop("training", None), origin)
        return parse(Terms, values | {"job": job, "task": task}, origin)
    except InputError as error:
        raise ProtocolError(str(error)[:300]) from None


def _fields(message: Message) -> dict[str, Any]:
    values = {
        field.name: getattr(message, field.name)
        for field in message.DESCRIPTOR.fields
        if not field.has_presence or message.HasField(field.name)
    }
    return {key: _fields(it) if isinstance(it, Message) else it for key, it in values.items()}
