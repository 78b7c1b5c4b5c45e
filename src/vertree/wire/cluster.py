"""A party's connection to its own Dask cluster, for the length of a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from vertree.core.errors import RefusalError
from vertree.core.protocols.terms import Terms
from vertree.core.system.stored import Cluster


@contextmanager
def cluster_for(terms: Terms, address: str | None, party: str) -> Iterator[Cluster | None]:
    """Yield this party's cluster, or None if it has no `address` or the job makes no matrix.

    A cluster that is unfit raises a `RefusalError` or a `ClusterError` at once. At the end of the
    block, the workers drop all that they were sent.
    """
    work = terms.work.rehearsed or terms.work
    if address is None or not work.makes_matrix:
        yield None
        return
    if find_spec("distributed") is None:
        raise RefusalError(f"{party}'s cluster needs Dask; install vertree with its dask extra")
    from vertree.wire.dask_cluster import connected

    with connected(address, terms.job, party) as cluster:
        yield cluster
