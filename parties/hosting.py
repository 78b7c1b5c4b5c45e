"""A deployed owner's servers: gRPC for its coordinator, and any HTTP for its applications."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from vertree.parties.deployed import DeployedSite
from vertree.parties.owner import Owner
from vertree.parties.server import serving


@contextmanager
def hosting(site: DeployedSite) -> Iterator[tuple[str, str | None]]:
    """Run the servers, and yield the address for the coordinator and any service's URL."""
    config = site.config
    url = None
    with ExitStack() as stack:
        if config.service and site.desk:
            from vertree.parties.serving.http import listening

            url = stack.enter_context(listening(site.desk, config.service))
        port = stack.enter_context(serving(Owner(site), config.listen))
        stack.enter_context(site.monitored())
        yield f"{config.listen.rpartition(':')[0]}:{port}", url
