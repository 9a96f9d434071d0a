"""Reads what an `Access` names: the credentials, the proxies' logins and the private CA."""

import base64
import ssl
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import msgspec

from events.access import Access, Proxy, ProxyServer, Vault
from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.github.credentials import Credential, malformed, parse_credential
from workers.github.network import Network, tls_context
from workers.github.proxies import Proxies, ProxyAddress
from workers.github.wire import parse_json, to_text

# Takes the vault, the proxies that lead to it and an entry's name; returns the entry's text.
VaultReader: TypeAlias = Callable[[Vault, Proxies, str], str]


class ObjectFinder(Protocol):
    """The part of `Cluster` that is needed here."""

    def find(self, kind: str, ns: str, name: str, /) -> dict[str, Any] | None: ...


class SecretReader:
    """Nothing is cached here: each method reads afresh."""

    def __init__(self, access: Access, cluster: ObjectFinder, read_vault: VaultReader) -> None:
        self._access = access
        self._cluster = cluster
        self._read_vault = read_vault
        self._vault = access.vault if access.vault and access.vault.type else None
        self.name = self._describe(access.secret, self._vault)

    def credential(self) -> Credential:
        if not self._access.secret:
            raise CallFailed(Cause.CREDENTIALS_MISSING, "githubConfigSecret is empty: name a Secret there")
        return parse_credential(self._values(self._access.secret, self._vault), self.name)

    def network(self) -> Network:
        return Network(self._proxies(self._access.proxy, self._vault, "proxy"), self._trust())

    def proxy_environment(self) -> dict[str, str]:
        # The controller's own proxy variables are never passed on to runners.
        proxies = self._proxies(self._access.proxy or Proxy(), self._vault, "proxy")
        return {
            "http_proxy": proxies.http.url_with_login if proxies.http else "",
            "https_proxy": proxies.https.url_with_login if proxies.https else "",
            "no_proxy": ",".join(proxies.no_proxy),
        }

    def _proxies(self, proxy: Proxy | None, vault: Vault | None, field: str) -> Proxies:
        if proxy is None:
            return Proxies.from_environment()
        logins: dict[str, dict[str, str]] = {}  # both schemes usually name the same Secret

        def address(server: ProxyServer | None, scheme: str) -> ProxyAddress | None:
            if server is None or not server.url:
                return None
            parsed = ProxyAddress.parse(server.url, f"{field}.{scheme}.url")
            if not (name := server.credential_secret_ref):
                return parsed
            if name not in logins:
                logins[name] = self._values(name, vault)
            login, source = logins[name], self._describe(name, vault)
            if not login.get("username"):
                raise malformed(source, "holds no proxy login: set the keys username and password")
            return msgspec.structs.replace(
                parsed, source=source, username=login["username"], password=login.get("password", "")
            )

        return Proxies(address(proxy.http, "http"), address(proxy.https, "https"), proxy.no_proxy)

    def _trust(self) -> ssl.SSLContext:
        tls = self._access.tls
        ref = tls.certificate_from.config_map_key_ref if tls and tls.certificate_from else None
        if ref is None:
            return tls_context(None)
        source = f"ConfigMap {self._access.namespace}/{ref.name}"
        found = self._find("ConfigMap", ref.name)
        pem = ((found or {}).get("data") or {}).get(ref.key)
        if pem is None and ref.key in (binary := (found or {}).get("binaryData") or {}):
            pem = _decode(binary[ref.key])
        if pem is None:
            if ref.optional:
                return tls_context(None)
            problem = "does not exist" if found is None else f"has no key {ref.key!r}"
            raise CallFailed(
                Cause.CREDENTIALS_MISSING, scrub(f"{source} {problem}: githubServerTLS needs it")
            )
        try:
            return tls_context(pem)
        except ValueError:
            raise malformed(
                source, f"has no valid certificate under {ref.key!r}: put the CA there as PEM"
            ) from None

    def _values(self, name: str, vault: Vault | None) -> dict[str, str]:
        source = self._describe(name, vault)
        if vault is not None:
            text = self._read_vault(vault, self._proxies(vault.proxy, None, "vaultConfig.proxy"), name)
            entry = parse_json(text)
            if not isinstance(entry, dict):
                raise malformed(source, "is no JSON object: store one with the keys that a Secret would have")
            # A zero or null stands for an unused field in entries that were written from ARC's struct.
            return {key: _trim(str(value)) for key, value in entry.items() if value}
        secret = self._find("Secret", name)
        if secret is None:
            raise CallFailed(Cause.CREDENTIALS_MISSING, scrub(f"{source} does not exist: create it"))
        return {key: _decode(value or "") for key, value in (secret.get("data") or {}).items()}

    def _find(self, kind: str, name: str) -> dict[str, Any] | None:
        try:
            return self._cluster.find(kind, self._access.namespace, name)
        except CallFailed as failed:
            failure = failed.failure
            cause = {
                Cause.FORBIDDEN: Cause.CREDENTIALS_FORBIDDEN,
                Cause.INVALID: Cause.CREDENTIALS_MISSING,  # nothing can exist under such a name
            }.get(failure.cause, Cause.UNAVAILABLE)
            message = scrub(f"cannot read {kind} {self._access.namespace}/{name}: {failure.message}")
            raise CallFailed(cause, message, failure.status, failure.retry_after_s) from None

    def _describe(self, name: str, vault: Vault | None) -> str:
        return f"vault secret {name}" if vault else f"Secret {self._access.namespace}/{name}"


def _decode(encoded: str) -> str:
    return _trim(to_text(base64.b64decode(encoded)))


def _trim(value: str) -> str:
    """Drops what an editor adds around a value, and replaces what cannot be sent as UTF-8."""
    return value.strip().removeprefix("\ufeff").strip().encode(errors="replace").decode()
