"""A deployed owner's servers: gRPC for its coordinator, and any HTTP for its applications."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from vertree.parties.deployed import DeployedSite
from vertree.parties.dialling import dialling
from vertree.parties.owner import Owner
from vertree.parties.server import serving


@contextmanager
def hosting(
    site: DeployedSite, say: Callable[[str], None] = lambda text: None
) -> Iterator[tuple[str, str | None]]:
    """Run the servers, and yield the address that is listened on or dialled, and any service's URL.

    An owner that dials tells `say` how that goes.
    """
    config = site.config
    url = None
    with ExitStack() as stack:
        if config.service and site.desk:
            from vertree.parties.serving.http import listening

            url = stack.enter_context(listening(site.desk, config.service))
        if config.dial:
            stack.enter_context(dialling(Owner(site), config.dial, config.identity, say))
            address = config.dial
        else:
            assert config.listen is not None
            port = stack.enter_context(serving(Owner(site), config.listen))
            address = f"{config.listen.rpartition(':')[0]}:{port}"
        stack.enter_context(site.monitored())
        yield address, url
