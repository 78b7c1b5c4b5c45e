"""An owner's half of sorting labelled rows into leaves, for a leaf × class table.

The coordinator sees each row's leaf and class. The rows are in a fresh secret order, so that is
the table and no more.
"""

from vertree.core.crypto import leaves
from vertree.core.model.parts import Fragment
from vertree.core.model.predictor import Router
from vertree.core.protocols.chunks import leaf_chunks
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.parties.job import Job
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import TableShares, Tabulate


def send_table_shares(
    job: Job, name: str, fragment: Fragment, table: Table, classes: Ints | None, spread: float = 0.0
) -> None:
    """Answer a `Tabulate` for these rows. `name` is unique in the job.

    Only the label owner has the (rows,) `classes`, and in regression the rows' `spread`.
    """
    job.channel.receive(Tabulate)
    router = Router(fragment, table)
    order = job.keys.group.randomness.draw("order", name).permutation(len(table))
    for chunk in leaf_chunks(len(table), router.leaves):
        rows, masks = order[chunk], leaves.Masks(job.keys, f"table of {name}, from {chunk.start}")
        shares = TableShares(
            shares=masks.for_table(router.misses(rows)).tobytes(),
            classes=None if classes is None else convert.write_numbers(classes[rows]),
            spread=spread,
        )
        job.channel.send(shares)
