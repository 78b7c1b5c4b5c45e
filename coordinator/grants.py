"""Asking the owners what their operators have granted for a model's trainings, outside any job."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import grpc

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import ProtocolError
from vertree.wire import transport
from vertree.wire.envelopes import decode
from vertree.wire.generated.link_pb2 import Granted, Trainings

UNKNOWN = "unknown"
"""Stands for the grant of a partner that did not say."""
GIVES_ANSWERS = ("approved", "opened")

_WORDS = {
    Granted.NO_PART: "no part",
    Granted.NOTHING: "not approved",
    Granted.ANSWERS: "approved",
    Granted.ANSWERS_AND_A_COPY: "opened",
}
_PATIENCE_SECONDS = 2.0


def ask_grants(
    owners: Mapping[str, tuple[str, Certificate]],
    identity: Identity,
    model: str,
    jobs: Sequence[str],
) -> dict[str, dict[str, str]]:
    """Return each job's grant in a word, by owner and job. `owners` have an address and a pin.

    The `jobs` must be committed, and come oldest first. All owners are asked at once, and one that
    does not answer within two seconds is left out.
    """
    request = Trainings(model=model, jobs=jobs)

    def ask(name: str) -> dict[str, str]:
        with transport.dial(*owners[name], identity) as channel:
            method: grpc.UnaryUnaryMultiCallable[Trainings, bytes] = channel.unary_unary(
                f"/{transport.SERVICE}/Grants", Trainings.SerializeToString
            )
            try:
                grants = decode(method(request, timeout=_PATIENCE_SECONDS), Granted).grants
            except (grpc.RpcError, ProtocolError):
                return {}
        return {job: _WORDS.get(grant, UNKNOWN) for job, grant in zip(jobs, grants, strict=False)}

    with ThreadPoolExecutor(max(len(owners), 1)) as pool:
        replies = zip(owners, pool.map(ask, owners), strict=True)
        return {name: by_job for name, by_job in replies if by_job}
