"""The commands that give a host its identity, and run an owner there."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.configs import Config, warn
from vertree.cli.flags import AsJson
from vertree.cli.output import print_json, print_table, say
from vertree.core.errors import InputError
from vertree.core.settings.toml import load
from vertree.core.system.folders import new_folder

if TYPE_CHECKING:
    from vertree.parties.config import OwnerConfig


def identity(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("identity"),
    days: Annotated[
        int, typer.Option(metavar="N", min=1, max=3650, help="How long it lasts.")
    ] = 365,
    as_json: AsJson = False,
) -> None:
    """Make a key that stays on this host, and a certificate to hand to the other parties.

    Example: vertree identity --out bank/identity
    """
    from vertree.core.crypto.identity import CERTIFICATE_FILE, KEY_FILE, Identity

    if (out / KEY_FILE).exists():
        raise InputError(f"{out} already holds a key; to renew, name a new folder with --out")
    made = Identity.create(days)
    with new_folder(out, overwrite=False, marker=KEY_FILE) as folder:
        made.save(folder)
    facts = {
        "certificate": str(out / CERTIFICATE_FILE),
        "fingerprint": made.certificate.fingerprint,
        "expires": f"{made.certificate.parsed.not_valid_after_utc:%Y-%m-%d}",
    }
    if as_json:
        print_json(facts)
    else:
        print_table([*map(list, facts.items())], text_columns=2)


def owner(
    config: Config,
    check: Annotated[
        bool, typer.Option("--check", help="Only ask the running owner for its health.")
    ] = False,
) -> None:
    """Serve one organisation's data to its pinned coordinator, until stopped.

    Example: vertree owner bank/config.toml
    """
    from vertree.core.crypto.expiry import expiry_warnings
    from vertree.parties.config import OwnerConfig

    if check:
        settings = load(OwnerConfig, config)
        warn(*expiry_warnings(settings.expiries()))
        _check_owner(settings)
        print("serving")
        return
    from vertree.parties.deployed import DeployedSite
    from vertree.parties.hosting import hosting
    from vertree.scenarios.reports.model_report import write_report_in

    site = DeployedSite(config, say, write_report_in)
    with suppress(KeyboardInterrupt), hosting(site, say) as (address, url):
        if url:
            say(f"{site.name} answers requests at {url}")
        say(f"{site.name} is {'dialling' if site.config.dial else 'listening on'} {address}")
        while True:
            time.sleep(1)  # A signal may land on any thread, and is handled when this one wakes.


def _check_owner(settings: "OwnerConfig") -> None:
    """Raise unless this owner is running. If it dials, say how that goes."""
    from vertree.core.crypto.identity import Certificate, Identity
    from vertree.wire.transport import check_health

    identity = Identity.load(settings.identity)
    if settings.dial:
        from vertree.parties.dialling import check_dialling

        pin = Certificate.load(settings.coordinator.certificate)
        say(check_dialling(settings.dial, identity, pin))
    else:
        assert settings.listen is not None
        host, _, port = settings.listen.rpartition(":")
        host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
        check_health(f"{host}:{port}", identity)
