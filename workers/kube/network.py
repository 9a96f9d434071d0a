"""The way to the API server: its address, its proxy and its TLS, all by kubectl's rules."""

import posixpath
import ssl
from typing import Any
from urllib.parse import urlsplit

import httpx
import urllib3
from kubernetes.client import ApiClient

from events.failures import CallFailed
from workers.github.network import verify_as_go_does
from workers.github.proxies import Proxies, ProxyAddress
from workers.kube.kubeconfig import ClusterEntry, Unusable
from workers.kube.user import basic_login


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


def open_pool(configuration: Any, proxy: ProxyAddress | None, size: int) -> urllib3.PoolManager:
    """The pool of an `ApiClient`, which reads none of the configuration's files after this."""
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
    if configuration.host.startswith("https:") or configuration.proxy.startswith("https:"):
        context = _tls_context(configuration)
    if configuration.proxy.startswith("https:"):
        configuration.proxy_ssl_context = context  # kubectl has one set of authorities for both
    configuration.ssl_ca_cert = configuration.cert_file = configuration.key_file = None
    pool: urllib3.PoolManager = ApiClient(configuration).rest_client.pool_manager
    if configuration.host.startswith("https:"):
        pool.connection_pool_kw["ssl_context"] = context  # `Configuration` has no field for it
    return pool


def _tls_context(configuration: Any) -> ssl.SSLContext:
    verified = configuration.verify_ssl
    context = urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verified else ssl.CERT_NONE)
    verify_as_go_does(context)
    try:
        if configuration.ssl_ca_cert:
            context.load_verify_locations(configuration.ssl_ca_cert)
        elif verified:
            context.load_default_certs()
        else:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    except ssl.SSLError:
        raise Unusable("its certificate authority holds no PEM certificate: fetch it again") from None
    if configuration.cert_file:
        try:
            # With no password given, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
        except ssl.SSLError as error:
            raise Unusable(
                f"its client certificate cannot be loaded ({error.reason or 'not PEM'}): "
                "give it in PEM, with its own unencrypted key"
            ) from None
    return context
