"""How long certificates have left, and the warnings that precede their end."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

NOTICE_DAYS = 30

Expiries = dict[str, datetime]
"""When each certificate expires, by the key that names it in a party's config."""


def read_expiries(files: Mapping[str, Path]) -> Expiries:
    """Return when each PEM file expires, which for a chain is when its first member does.

    An expired certificate is included. An unreadable one is not: whatever uses it says why.
    """
    expiries = {}
    for key, path in files.items():
        with suppress(OSError, ValueError):
            chain = x509.load_pem_x509_certificates(path.read_bytes())
            expiries[key] = min(member.not_valid_after_utc for member in chain)
    return expiries


def days_until(moment: datetime) -> float:
    """Return the days from now until `moment`, which are negative once it has passed."""
    return (moment - datetime.now(UTC)) / timedelta(days=1)


def expiry_warnings(expiries: Expiries) -> list[str]:
    """Return a sentence for each certificate that has `NOTICE_DAYS` or fewer left."""
    return [
        f"the certificate under {key} in the config {'expires' if days > 0 else 'expired'} on "
        f"{moment:%Y-%m-%d}; its holder must renew it"
        for key, moment in expiries.items()
        if (days := days_until(moment)) <= NOTICE_DAYS
    ]
