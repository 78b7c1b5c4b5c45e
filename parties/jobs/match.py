"""An owner's side of counting the matches."""

import numpy as np

from vertree.core.model.findings import MatchCounts
from vertree.core.protocols.jobs.match import Match
from vertree.core.system.typed_json import read_json
from vertree.core.tables.read.reader import read_only_ids
from vertree.parties.alignment import agree_on_order, check_rows, send_tokens
from vertree.parties.jobs.opening import Opening
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Found, Overlap


def take_part(match: Match, opening: Opening) -> None:
    """Send this owner's tokens. The label owner then keeps the counts, in tens."""
    source = opening.admission.source
    table = read_only_ids(source.data, source.reading, opening.site.name)
    job = opening.begin(source.reading.label is not None, table.notes)
    rows = np.arange(len(table))
    send_tokens(job, table, rows, agree_on_order(job, table))
    overlap = job.channel.receive(Overlap)
    check_rows(job, table, rows, overlap.offered, overlap.matched, is_rounded=True)
    job.channel.send(Done())
    if job.keys.has_label:
        job.admission.keep(read_json(MatchCounts, job.channel.receive(Found).finding, "the counts"))
        job.channel.send(Done())
