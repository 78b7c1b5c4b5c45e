"""An owner's half of sorting rows into a single tree's leaves.

The coordinator sees each row's leaf, and any class. The rows are in a fresh secret order, so that
is a table and no more. It gets the outcome of every distinct test under a pad, and walks down the
tree by fetching, unseen, the one pad that each row needs at each level.
"""

from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.retrieval import PadGrid, PadServer
from vertree.core.crypto.secret import Secret
from vertree.core.errors import expect
from vertree.core.model.predictor import Router
from vertree.core.protocols.chunks import branch_chunks
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import Planes, plane_bytes, planes_for, to_planes
from vertree.core.tree.tree import depth_of
from vertree.parties.job import Job
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Deliver, PadQuery, PadShares, TableShares, Tabulate


@dataclass(frozen=True)
class RowLabels:
    """What the label owner adds for the coordinator's table."""

    classes: Ints
    """Each row's class or, in regression, the bin of its target, as (rows,)."""
    subsamples: Ints | None = None
    """Each row's subsample, as (rows,), if the rows are held out."""
    levels: Ints | None = None
    """In regression, the value that stands for each bin of the target."""
    spread: float = 0.0
    weights: Ints | None = None
    """Each row's coarse weight, as (rows,), if evaluated rows have weights."""

    def write(self, rows: Ints, shares: TableShares) -> None:
        """Put the labels of these rows into the message."""
        shares.classes.CopyFrom(convert.write_numbers(self.classes[rows]))
        if self.subsamples is not None:
            shares.subsamples.CopyFrom(convert.write_numbers(self.subsamples[rows]))
        if self.weights is not None:
            shares.weights.CopyFrom(convert.write_numbers(self.weights[rows]))
        if self.levels is not None:
            shares.levels.CopyFrom(convert.write_numbers(self.levels))
            shares.spread = self.spread


def help_tabulate(
    job: Job, name: str, router: Router, rows: Ints, labels: RowLabels | None = None
) -> Ints:
    """Answer a `Tabulate` for these rows, and return their secret order. `name` is unique."""
    channel = job.channel
    planes = planes_for(max(router.shape))
    request = channel.receive(Tabulate)
    my_tests = slice(request.first, request.first + len(request.nodes))
    fits = set(request.nodes) <= router.tests.keys() and my_tests.stop <= request.tests
    expect(fits and request.tests < len(router.shape), "the owners' parts are not of one tree")
    order = job.keys.group.randomness.draw("order", name).permutation(len(rows))
    for chunk in branch_chunks(len(rows), request.tests * planes):
        chunk_rows = rows[order[chunk]]
        grid = PadGrid(request.tests, planes, len(chunk_rows), job.keys.owners)
        server = PadServer(grid, job.keys, f"table of {name}, from {chunk.start}")
        padded = server.pads[:, my_tests].copy()
        for place, node in enumerate(request.nodes):
            padded[:, place] ^= to_planes(router.tests[node](chunk_rows), planes)
        shares = TableShares(shares=padded.tobytes())
        if labels:
            labels.write(order[chunk], shares)
        channel.send(shares)
        for _ in range(depth_of(router.shape)):
            reply = server.reply(_query_in(channel.receive(PadQuery), grid))
            channel.send(PadShares(shares=reply.tobytes()))
    return order


def delivered_leaves(job: Job, order: Ints, leaves: int) -> Ints:
    """At the label owner, receive each row's leaf, as (rows,), and undo the secret `order`."""
    found = np.empty(len(order), np.int64)
    found[order] = convert.read_numbers(
        job.channel.receive(Deliver).padded_answers, len(order), leaves
    )
    return found


def _query_in(message: PadQuery, grid: PadGrid) -> Planes:
    if message.HasField("seed"):
        return grid.query_from(Secret(message.seed))
    return convert.read_bytes(message.planes, grid.height + grid.width, plane_bytes(grid.rows))
