"""A party's long-lived key, and the self-signed certificate that the others pin.

There is no authority: a certificate is trusted because an operator put that very file in a config.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from vertree.core.crypto.secret import Unexportable
from vertree.core.errors import InputError
from vertree.core.system.files import read_bytes, write_private

KEY_FILE = "key.pem"
CERTIFICATE_FILE = "certificate.pem"

_SIGNATURE = ec.ECDSA(hashes.SHA256())
_CLOCK_SKEW = timedelta(days=1)
# Without this, TLS would accept any certificate that a pinned one has signed.
_SIGNS_NO_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Certificate:
    """A party's self-signed X.509 certificate, which holds its public key."""

    parsed: x509.Certificate

    @classmethod
    def from_pem(cls, pem: bytes, origin: object = "a certificate") -> "Certificate":
        """Parse a certificate, and check that it is of vertree's form and valid today.

        A fault raises `InputError` naming `origin`. TLS would show it only as a closed socket.
        """
        try:
            parsed = x509.load_pem_x509_certificate(pem)
            parsed.verify_directly_issued_by(parsed)
            usage = parsed.extensions.get_extension_for_class(x509.KeyUsage).value
            is_elliptic = isinstance(parsed.public_key(), ec.EllipticCurvePublicKey)
            is_usable = is_elliptic and usage == _SIGNS_NO_CERTIFICATES and cls(parsed).host_name
        except (ValueError, TypeError, IndexError, InvalidSignature, x509.ExtensionNotFound):
            is_usable = False
        if not is_usable:
            raise InputError(f"{origin} is not a certificate that vertree identity made")
        start = parsed.not_valid_before_utc
        end = parsed.not_valid_after_utc
        if end < datetime.now(UTC):
            raise InputError(f"{origin} expired on {end:%Y-%m-%d}; its party must renew it")
        if start > datetime.now(UTC):
            raise InputError(f"{origin} is not valid until {start:%Y-%m-%d}; check the clocks")
        return cls(parsed)

    @classmethod
    def load(cls, path: Path) -> "Certificate":
        """Read a PEM file, with the checks of `from_pem`."""
        return cls.from_pem(read_bytes(path), path)

    @property
    def pem(self) -> bytes:
        """Return the certificate as the content of a PEM file."""
        return self.parsed.public_bytes(serialization.Encoding.PEM)

    @property
    def fingerprint(self) -> str:
        """Return the certificate's SHA-256 hash in hexadecimal, for operators to compare."""
        return self.parsed.fingerprint(hashes.SHA256()).hex()

    @property
    def host_name(self) -> str:
        """Return the name that TLS checks. It is random, and has nothing to do with any address."""
        names = self.parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        return names.value.get_values_for_type(x509.DNSName)[0]

    def signed(self, statement: bytes, signature: bytes) -> bool:
        """Return whether `signature` is this party's signature of `statement`."""
        key = self.parsed.public_key()
        assert isinstance(key, ec.EllipticCurvePublicKey)
        try:
            key.verify(signature, statement, _SIGNATURE)
        except InvalidSignature:
            return False
        return True


class Identity(Unexportable):
    """A party's private P-256 key with its certificate, for TLS and for signing key offers."""

    def __init__(self, key: ec.EllipticCurvePrivateKey, certificate: Certificate) -> None:
        self._key = key
        self.certificate = certificate

    @classmethod
    def create(cls, days: int = 365, hosts: Sequence[str] = ()) -> "Identity":
        """Make a new key, and a certificate that expires after `days` days.

        `hosts` are further names or IP addresses, for clients that check those as HTTPS does.
        """
        key = ec.generate_private_key(ec.SECP256R1())
        now = datetime.now(UTC)
        host_name = f"{secrets.token_hex(12)}.vertree.invalid"
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host_name)])
        names = x509.SubjectAlternativeName(map(_general_name, (host_name, *hosts)))
        builder = (
            x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + timedelta(days=days))
            .add_extension(names, critical=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_SIGNS_NO_CERTIFICATES, critical=True)
        )
        return cls(key, Certificate(builder.sign(key, hashes.SHA256())))

    @classmethod
    def load(cls, folder: Path) -> "Identity":
        """Read what `save` wrote. A key that is not the certificate's raises `InputError`."""
        certificate = Certificate.load(folder / CERTIFICATE_FILE)
        pem = read_bytes(folder / KEY_FILE)
        try:
            key = serialization.load_pem_private_key(pem, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if (
            not isinstance(key, ec.EllipticCurvePrivateKey)
            or key.public_key() != certificate.parsed.public_key()
        ):
            raise InputError(f"{folder / KEY_FILE} is not the key of the certificate beside it")
        return cls(key, certificate)

    def save(self, folder: Path) -> None:
        """Write the key, which only this user can read, and the certificate, which anyone can."""
        write_private(folder / KEY_FILE, self.reveal_key())
        write_private(folder / CERTIFICATE_FILE, self.certificate.pem)
        (folder / CERTIFICATE_FILE).chmod(0o644)

    def reveal_key(self) -> bytes:
        """Return the private key as unencrypted PEM, only for TLS and for this party's own disk."""
        return self._key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    def sign(self, statement: bytes) -> bytes:
        """Sign `statement` with ECDSA and SHA-256. `Certificate.signed` checks the result."""
        return self._key.sign(statement, _SIGNATURE)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
