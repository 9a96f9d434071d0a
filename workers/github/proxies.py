"""Which proxy a URL goes through, by the rules of Go's `httpproxy`, which ARC's users rely on."""

import base64
import ipaddress
import os
from typing import Self
from urllib.parse import quote, unquote, urlsplit

import httpx

from events.failures import CallFailed, Cause
from workers.github.model import Confidential

_SCHEMES = ("http", "https", "socks5", "socks5h")


class ProxyAddress(Confidential, frozen=True):
    shown = ("url", "source")

    url: str  # without credentials
    source: str  # where its credentials are set, for messages
    username: str = ""
    password: str = ""

    @classmethod
    def parse(cls, url: str, source: str) -> Self:
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            valid = parts.scheme in _SCHEMES and httpx.URL(address).host and parts.port != 0
        except (ValueError, httpx.InvalidURL):
            valid = False
        if not valid:
            raise CallFailed(Cause.CREDENTIALS_MALFORMED, f"{source} is no proxy URL: use http://HOST:PORT")
        return cls(address, source, unquote(parts.username or ""), unquote(parts.password or ""))

    @property
    def login(self) -> tuple[str, str] | None:
        return (self.username, self.password) if self.username or self.password else None

    @property
    def url_with_login(self) -> str:
        if self.login is None:
            return self.url
        return self.url.replace(
            "://", f"://{quote(self.username, safe='')}:{quote(self.password, safe='')}@", 1
        )

    @property
    def secrets(self) -> tuple[str, ...]:
        if self.login is None:
            return ()
        return (
            self.password,
            quote(self.password, safe=""),
            base64.b64encode(":".join(self.login).encode()).decode(),
        )


class Proxies(Confidential, frozen=True):
    shown = ("http", "https", "no_proxy")

    http: ProxyAddress | None = None
    https: ProxyAddress | None = None
    no_proxy: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls) -> Self:
        def address(name: str) -> ProxyAddress | None:
            url = _variable(name)
            return ProxyAddress.parse(url, f"the controller's {name} variable") if url else None

        return cls(address("HTTP_PROXY"), address("HTTPS_PROXY"), (_variable("NO_PROXY"),))

    def choose(self, url: httpx.URL) -> ProxyAddress | None:
        proxy = self.https if url.scheme == "https" else self.http
        host = url.raw_host.decode("ascii").lower()
        if proxy is None or _is_loopback(host):
            return None
        port = url.port or (443 if url.scheme == "https" else 80)
        rules = (rule.strip().lower() for rule in ",".join(self.no_proxy).split(","))
        return None if any(_covers(rule, host, port) for rule in rules if rule) else proxy


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip() or os.environ.get(name.lower(), "").strip()


def _as_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    ip = _as_ip(host)
    return host == "localhost" or (ip is not None and ip.is_loopback)


def _covers(rule: str, host: str, port: int) -> bool:
    if rule == "*":
        return True
    ip = _as_ip(host)
    if "/" in rule:
        try:
            return ip is not None and ip in ipaddress.ip_network(rule, strict=False)
        except ValueError:
            return False
    if ":" in rule and _as_ip(rule.strip("[]")) is None:
        rule, _, rule_port = rule.rpartition(":")
        if rule_port not in ("", str(port)):
            return False
    if ip is not None:
        return ip == _as_ip(rule.strip("[]"))
    if rule.startswith((".", "*.")):
        return host.endswith(rule.removeprefix("*"))
    return host == rule or host.endswith(f".{rule}")
