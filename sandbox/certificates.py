"""Keys and certificates, made afresh for each sandbox."""

import datetime
import ipaddress
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from sandbox.processes import LOOPBACK


def private_pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


@dataclass(frozen=True)
class Certificate:
    """A self-signed certificate for the loopback address, which is its own authority."""

    path: Path
    key_path: Path

    @classmethod
    def create(cls, directory: Path, name: str, more_addresses: Sequence[str] = ()) -> "Certificate":
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"arcfold sandbox {name}")])
        now = datetime.datetime.now(datetime.UTC)
        numeric = [x509.IPAddress(ipaddress.ip_address(each)) for each in (LOOPBACK, *more_addresses)]
        addresses = [*numeric, x509.DNSName("localhost")]
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(hours=1))
            .not_valid_after(now + datetime.timedelta(days=365))
            .add_extension(x509.SubjectAlternativeName(addresses), critical=False)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .sign(key, hashes.SHA256())
        )
        files = cls(directory / f"{name}.crt", directory / f"{name}.key")
        files.path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        files.key_path.write_bytes(private_pem(key))
        return files

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key_path)
        return context
