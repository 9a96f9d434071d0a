"""The network settings of one scale set: its proxies, and the authorities that it trusts."""

import functools
import re
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass

import certifi

from workers.github.proxies import Proxies

_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----", re.ASCII
)
_loading = threading.Lock()


@dataclass
class Network:
    proxies: Proxies
    trust: ssl.SSLContext
    # Set when a proxy login or a certificate is refused: the settings may have been rotated since.
    may_be_stale: bool = False


def verify_as_go_does(context: ssl.SSLContext) -> None:
    # On by default from Python 3.13, this refuses many private authorities that ARC and kubectl accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate alone may be the anchor


def tls_context(extra_pem: str | None) -> ssl.SSLContext:
    """The system roots plus those in `extra_pem`. Shared, since loading the roots takes about 100 ms.

    Raises `ValueError` if `extra_pem` holds no valid certificate.
    """
    with _loading:  # or all who ask at the start would each load, and keep, their own
        return _load(extra_pem)


@functools.lru_cache(maxsize=32)
def _load(extra_pem: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    paths = ssl.get_default_verify_paths()
    if paths.cafile is None and paths.capath is None:
        context.load_verify_locations(certifi.where())
    verify_as_go_does(context)
    if extra_pem is not None:
        loaded = 0
        for body in _CERTIFICATE.findall(extra_pem):
            with suppress(ssl.SSLError, ValueError):
                der = ssl.PEM_cert_to_DER_cert(f"{ssl.PEM_HEADER}\n{body}\n{ssl.PEM_FOOTER}")
                context.load_verify_locations(cadata=der)
                loaded += 1
        if not loaded:
            raise ValueError("no valid PEM certificate")
    return context
