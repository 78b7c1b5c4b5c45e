"""The `cluster` setting of a deployed party's config."""

from typing import Annotated

from pydantic import AfterValidator

from vertree.core.settings.base import LOOPBACK, checked_address


def is_protected(address: str) -> bool:
    """Say whether what is sent to this Dask address is under TLS, or else stays on this host."""
    scheme, _, place = address.partition("://")
    return scheme == "tls" or (scheme == "tcp" and place.rpartition(":")[0].strip("[]") in LOOPBACK)


def _checked_cluster(address: str) -> str:
    if not is_protected(address):
        raise ValueError("should be tls://HOST:PORT; only loopback may do without TLS, as tcp://")
    checked_address(address.partition("://")[2])
    return address


ClusterAddress = Annotated[str, AfterValidator(_checked_cluster)]
"""The address of a Dask scheduler."""
