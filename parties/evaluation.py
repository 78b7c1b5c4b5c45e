"""An owner's half of sorting labelled rows into leaves, for a leaf × class table.

The coordinator sees each row's leaf and class. The rows are in a fresh secret order, so that is
the table and no more.
"""

from collections.abc import Sequence

from vertree.core.crypto import leaves
from vertree.core.model.predictor import Router
from vertree.core.prepare.targets import Targets
from vertree.core.protocols.chunks import leaf_chunks
from vertree.core.system.arrays import Ints
from vertree.parties.job import Job
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import TableShares, Tabulate


def send_table_shares(
    job: Job,
    name: str,
    router: Router,
    rows: Ints,
    targets: Targets | None = None,
    subsamples: Ints | None = None,
    spreads: Sequence[float] = (),
) -> None:
    """Answer a `Tabulate` for these rows. `name` is unique in the job.

    Only the label owner has the rows' `targets`, any `subsamples`, and a regression's `spreads`.
    """
    job.channel.receive(Tabulate)
    order = job.keys.group.randomness.draw("order", name).permutation(len(rows))
    for chunk in leaf_chunks(len(rows), router.leaves):
        masks = leaves.Masks(job.keys, f"table of {name}, from {chunk.start}")
        shares = TableShares(shares=masks.for_table(router.misses(rows[order[chunk]])).tobytes())
        if targets and targets.classes is not None:
            shares.classes.CopyFrom(convert.write_numbers(targets.classes[order[chunk]]))
        if subsamples is not None:
            shares.subsamples.CopyFrom(convert.write_numbers(subsamples[order[chunk]]))
        if targets and targets.levels is not None:
            shares.levels.CopyFrom(convert.write_numbers(targets.levels))
            shares.spreads[:] = spreads
        job.channel.send(shares)
