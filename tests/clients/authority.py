"""Certificate authorities like those of older clusters: nothing that they sign has a key identifier."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.clients.servers import key_pem


class Signed:
    """A key and its certificate. It is an authority unless it is for a user or for hosts."""

    def __init__(self, name, issuer=None, *, hosts=(), is_authority=True, days_left=1):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        issuer, now = issuer or self, datetime.datetime.now(datetime.UTC)
        builder = (
            x509.CertificateBuilder(
                issuer._name, self._name, self._key.public_key(), x509.random_serial_number()
            )
            .not_valid_before(now - datetime.timedelta(days=9))
            .not_valid_after(now + datetime.timedelta(days=days_left))
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        )
        if hosts:
            names = [
                x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
                for host in hosts
            ]
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        self.pem = (
            builder.sign(issuer._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
        )
        self.key = key_pem(self._key)

    def issue(self, name, *hosts, **options):
        return Signed(name, self, hosts=hosts, is_authority=False, **options)

    def server_context(self, folder, clients=None):
        """With `clients`, an authority, the server asks for a certificate but also serves without one."""
        (folder / "served.pem").write_text(self.pem + self.key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "served.pem")
        if clients:
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            context.load_verify_locations(cadata=clients.pem)
        return context


def make_strict_the_default(monkeypatch):
    """Gives any Python the checks that 3.13 turns on."""
    new = ssl.SSLContext.__new__

    def strict(*args, **kwargs):
        context = new(*args, **kwargs)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl.SSLContext, "__new__", strict)
