"""How a partner's published names travel: sealed to the label owner, by way of the coordinator."""

from vertree.core.errors import expect
from vertree.core.protocols.mpc.disclosures import PUBLISHED_NAMES
from vertree.core.system.typed_json import read_json, write_json
from vertree.parties.job import Job
from vertree.wire.generated.mpc_pb2 import Disclosed

Names = tuple[str | None, ...]

_SUBJECT = "published names"
_PADDED_BYTES = 4096
"""The names take a multiple of this, so that the coordinator cannot tell them by their length."""


def send_names(job: Job, names: Names) -> None:
    """At a partner, seal these names to the label owner."""
    if any(names):
        job.site.log(job.terms.job, "disclosed", "to the label owner, the names in its reasons")
    text = write_json(Names, names)
    padded = text.ljust(len(text) + -len(text) % _PADDED_BYTES)
    message = Disclosed(name=PUBLISHED_NAMES.name, data=padded)
    job.channel.send_sealed(job.keys.pairs[job.keys.label_owner], _SUBJECT, message)


def hear_names(job: Job, partner: int, count: int) -> Names:
    """At the label owner, receive `count` names from a partner."""
    message = job.channel.receive_sealed(job.keys.pairs[partner], _SUBJECT, Disclosed)
    names: Names = read_json(Names, message.data, PUBLISHED_NAMES.name)
    expect(len(names) == count, "the published names are miscounted")
    return names
