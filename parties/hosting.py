"""A deployed owner's servers: gRPC for its coordinator, and any HTTP for its applications."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from vertree.parties.deployed import DeployedSite
from vertree.parties.dialling import dialling
from vertree.parties.owner import Owner
from vertree.parties.server import serving
from vertree.parties.serving.front import Front


@contextmanager
def hosting(
    site: DeployedSite, say: Callable[[str], None] = lambda text: None
) -> Iterator[tuple[str, str | None]]:
    """Run the servers, and yield the address that is listened on or dialled, and any service's URL.

    An owner that dials tells `say` how that goes.
    """
    config = site.config
    front = Front(site)
    site.desk = front.desk
    with ExitStack() as stack:
        stack.enter_context(front.following())
        if config.dial:
            stack.enter_context(dialling(Owner(site), config.dial, config.identity, say))
            address = config.dial
        else:
            assert config.listen is not None
            port = stack.enter_context(serving(Owner(site), config.listen))
            address = f"{config.listen.rpartition(':')[0]}:{port}"
        stack.enter_context(site.monitored())
        yield address, front.url
