"""The parties joined in memory: the same keys, messages and checks, without processes or TLS."""

from collections.abc import Callable, Sequence

from vertree.coordinator.half import Watcher
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.system.progress import Progress
from vertree.parties.owner import Owner
from vertree.scenarios.local.messages import CoordinatorSetup, OwnerSetup, Reports
from vertree.scenarios.local.roles import LocalSite, coordinate
from vertree.wire.link import MemoryLink


def in_memory(
    setup: CoordinatorSetup,
    owners: Sequence[OwnerSetup],
    progress: Progress,
    site_of: Callable[[OwnerSetup, Identity, list[Certificate]], LocalSite] = LocalSite,
    link_to: Callable[[str], MemoryLink] = lambda owner: MemoryLink(),
    watcher: Watcher | None = None,
) -> Reports:
    """Run a job with a thread for each owner, and return every party's report.

    This is a `Backend`. An audit passes sites, links and a watcher that record what they see.
    """
    identities = [Identity.create(days=1) for _ in range(len(owners) + 1)]
    pins = [identity.certificate for identity in identities]
    sites = [
        site_of(owner, identity, pins) for owner, identity in zip(owners, identities, strict=False)
    ]
    links = [link_to(site.name) for site in sites]
    for site, link in zip(sites, links, strict=True):
        Owner(site).start(setup.terms.job, link.other_end)
    report = coordinate(setup, links, progress, watcher)
    return Reports(coordinator=report, owners={site.name: site.report for site in sites}).checked()
