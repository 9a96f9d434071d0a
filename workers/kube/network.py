"""The way to the API server: its address, its proxy and its TLS, all by kubectl's rules."""

import base64
import posixpath
import ssl
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple, Self
from urllib.parse import urlsplit

import httpx
import urllib3
from kubernetes.client import ApiClient, Configuration

from events.failures import CallFailed
from workers.github.network import verify_as_go_does
from workers.github.proxies import Proxies, ProxyAddress
from workers.kube.kubeconfig import ClusterEntry, Unusable, UserEntry
from workers.kube.user import basic_login


class _Pem(NamedTuple):
    path: str  # empty if the kubeconfig holds the content itself
    content: bytes

    @classmethod
    def read(cls, field: str, path: str, data: str) -> Self | None:
        if path:
            try:
                return cls(path, Path(path).read_bytes())
            except OSError as error:
                raise Unusable(f"cannot read the `{field}` {path} ({error.strerror}): correct it") from None
        try:
            return cls("", base64.b64decode(data)) if data else None
        except ValueError:
            raise Unusable(f"its `{field}-data` is not base64: copy it again") from None

    def as_file(self, stack: ExitStack) -> str:
        """OpenSSL reads keys only from files. None is made without need: a pod may have nowhere to write."""
        if self.path:
            return self.path
        file = stack.enter_context(NamedTemporaryFile(prefix="arcfold-", buffering=0))  # noqa: SIM115
        file.write(self.content)
        return file.name


class Tls(NamedTuple):
    """What a pool trusts and presents."""

    verified: bool
    server_name: str
    authority: _Pem | None
    certificate: _Pem | None
    key: _Pem | None

    @classmethod
    def read(cls, cluster: ClusterEntry, user: UserEntry) -> Self:
        return cls(
            not cluster.insecure_skip_tls_verify,
            cluster.tls_server_name,
            _Pem.read(
                "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
            ),
            _Pem.read("client-certificate", user.client_certificate, user.client_certificate_data),
            _Pem.read("client-key", user.client_key, user.client_key_data),
        )

    def __repr__(self) -> str:
        return "Tls(...)"


def server_url(cluster: ClusterEntry) -> str:
    """Also refuses what kubectl refuses of the cluster's other fields."""
    server = cluster.server
    has_scheme = "://" in server
    try:
        # Without a scheme it is plain HTTP to kubectl, even if the cluster has an authority.
        parts = urlsplit(server if has_scheme else f"http://{server}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or server.split() != [server] or (parts.path.strip("/") and not has_scheme):
        raise Unusable("its cluster has no valid `server`: write it as https://HOST:PORT")
    if "@" in parts.netloc:
        raise Unusable("a login inside `server` is not supported: move it to the user's entry")
    authorities = bool(cluster.certificate_authority) + bool(cluster.certificate_authority_data)
    if authorities == 2:
        raise Unusable("its cluster has both `certificate-authority` and its `-data`: remove one")
    if authorities and cluster.insecure_skip_tls_verify and parts.scheme == "https":
        raise Unusable("its cluster has both an authority and `insecure-skip-tls-verify`: remove one")
    prefix = posixpath.normpath("/" + parts.path.lstrip("/")).rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{prefix}"


def choose_proxy(host: str, proxy_url: str) -> ProxyAddress | None:
    """`proxy-url` has no exceptions: neither NO_PROXY nor a loopback address."""
    if proxy_url and not proxy_url.lower().startswith(("http://", "https://", "socks5://")):
        raise Unusable("its `proxy-url` is not supported: begin it with http://, https:// or socks5://")
    try:
        if proxy_url:
            return ProxyAddress.parse(proxy_url, "the kubeconfig's `proxy-url`")
        return Proxies.from_environment().choose(httpx.URL(host))
    except CallFailed as error:
        raise Unusable(str(error)) from None


def open_pool(server: str, tls: Tls, proxy: ProxyAddress | None, size: int) -> urllib3.PoolManager:
    configuration = Configuration(host=server)
    configuration.verify_ssl, configuration.tls_server_name = tls.verified, tls.server_name
    configuration.connection_pool_maxsize = size
    configuration.keep_alive = True
    configuration.proxy, configuration.no_proxy = "", ""  # or it would follow Python's rules, not Go's
    if proxy and proxy.url.startswith("socks"):
        # In Go, the proxy resolves the server's name under either scheme.
        configuration.proxy = proxy.url_with_login.replace("socks5://", "socks5h://", 1)
    elif proxy:
        configuration.proxy = proxy.url
        if proxy.login:
            configuration.proxy_headers = {"Proxy-Authorization": basic_login(*proxy.login)}
    context = None
    if server.startswith("https:") or configuration.proxy.startswith("https:"):
        with ExitStack() as files:
            context = _tls_context(tls, files)
    if configuration.proxy.startswith("https:"):
        configuration.proxy_ssl_context = context  # kubectl has one set of authorities for both
    pool: urllib3.PoolManager = ApiClient(configuration).rest_client.pool_manager
    if server.startswith("https:"):
        pool.connection_pool_kw["ssl_context"] = context  # `Configuration` has no field for it
    return pool


def _tls_context(tls: Tls, files: ExitStack) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context(
        cert_reqs=ssl.CERT_REQUIRED if tls.verified else ssl.CERT_NONE
    )
    verify_as_go_does(context)
    try:
        if tls.authority:
            context.load_verify_locations(tls.authority.as_file(files))
        elif tls.verified:
            context.load_default_certs()
        else:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    except ssl.SSLError:
        raise Unusable("its certificate authority holds no PEM certificate: fetch it again") from None
    if tls.certificate and tls.key:
        try:
            # With no password given, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(tls.certificate.as_file(files), tls.key.as_file(files), password="")
        except ssl.SSLError as error:
            raise Unusable(
                f"its client certificate cannot be loaded ({error.reason or 'not PEM'}): "
                "give it in PEM, with its own unencrypted key"
            ) from None
    return context
