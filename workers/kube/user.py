"""Who we are to the API server: which of a user's credentials count, and whom they impersonate."""

import base64
import math
import time
from pathlib import Path
from urllib.parse import quote

import msgspec

from workers.kube.kubeconfig import AuthProvider, Selection, Unusable, UserEntry
from workers.kube.plugin import Plugin

_PLUGINS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}
_HEADER_NAME_MARKS = "!#$&'*+^`|"


class User:
    """A context's user, with kubectl's order of precedence among the ways to log in."""

    def __init__(self, selection: Selection, *, over_tls: bool) -> None:
        _refuse_contradictions(selection.user)
        self.impersonation = _impersonation(selection.user)
        # kubectl neither sends nor fetches credentials for a server without TLS.
        self._entry = entry = selection.user if over_tls else UserEntry()
        self._plugin: Plugin | None = None
        if provider := entry.auth_provider:
            _refuse_unsupported(provider)
        if not (entry.token or entry.token_file or entry.username or _has_certificate(entry)):
            if entry.exec:
                self._plugin = Plugin(entry.exec, selection.cluster)
            elif over_tls and not provider:
                raise Unusable(f"context {selection.context!r} has no credentials: give it a user with some")

    @property
    def expires_at(self) -> float:
        return self._plugin.expires_at if self._plugin else math.inf

    def forget(self) -> None:
        if self._plugin:
            self._plugin.expires_at = 0.0

    def credentials(self) -> UserEntry:
        """At most a token or a password, and a certificate. Files are read afresh."""
        if self._plugin:
            return self._plugin.credentials()
        entry = self._entry
        found = UserEntry(token=_token(entry), username=entry.username, password=entry.password)
        if _has_certificate(entry):
            found.client_certificate, found.client_key = entry.client_certificate, entry.client_key
            found.client_certificate_data = entry.client_certificate_data
            found.client_key_data = entry.client_key_data
        return found


def basic_login(username: str, password: str) -> str:
    """In UTF-8, as Go sends it; urllib3's is in Latin-1."""
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def _has_certificate(entry: UserEntry) -> bool:
    return bool(entry.client_certificate or entry.client_certificate_data)


def _refuse_contradictions(entry: UserEntry) -> None:
    given = msgspec.to_builtins(entry)
    pairs = [
        ("token", "username"),
        ("token", "password"),
        ("tokenFile", "username"),
        ("exec", "auth-provider"),
    ]
    if _has_certificate(entry):
        pairs += [(name, f"{name}-data") for name in ("client-certificate", "client-key")]
        if not (entry.client_key or entry.client_key_data):
            raise Unusable("its user has a client certificate without a key: add `client-key`")
    for one, other in pairs:
        if one in given and other in given:
            raise Unusable(f"its user has both `{one}` and `{other}`: remove one")
    for name in ("as-uid", "as-groups", "as-user-extra"):
        if name in given and not entry.as_user:
            raise Unusable(f"its user has `{name}` without `as`: name the user to impersonate")


def _refuse_unsupported(provider: AuthProvider) -> None:
    if provider.name != "oidc":
        plugin = _PLUGINS.get(provider.name, "an exec plugin")
        raise Unusable(f"`auth-provider` {provider.name!r} is not supported, nor by kubectl: use {plugin}")
    for name in ("idp-issuer-url", "client-id"):
        if not provider.config.get(name):
            raise Unusable(f"its `auth-provider` has no `{name}`: add it")


def _token(entry: UserEntry) -> str:
    if entry.token_file:
        try:
            if token := Path(entry.token_file).read_text().strip():
                return token
            why = "it is empty"
        except OSError as error:
            why = str(error.strerror)
        if not entry.token:
            raise Unusable(f"cannot use the `tokenFile` {entry.token_file} ({why}): put a token there")
    if entry.auth_provider and not (entry.token or entry.username):
        return _id_token(entry.auth_provider)
    return entry.token


def _id_token(provider: AuthProvider) -> str:
    """Renewing it may spend the refresh token, which only kubectl can then replace in the file."""
    import jwt

    token = provider.config.get("id-token", "")
    try:
        if jwt.decode(token, options={"verify_signature": False})["exp"] > time.time():
            return token
    except (jwt.InvalidTokenError, KeyError, TypeError):
        pass
    raise Unusable(
        "its `auth-provider` oidc has no valid `id-token`, and arcfold does not renew one: "
        "run `kubectl version`, which does, or use an exec plugin"
    )


class _Repeatable(str):
    """A header's name that a dict can hold many times. The server does not split values at commas."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__


def _impersonation(entry: UserEntry) -> dict[str, str]:
    pairs = [(name, value) for name, value in (("User", entry.as_user), ("Uid", entry.as_uid)) if value]
    pairs += [("Group", group) for group in entry.as_groups]
    for key, values in entry.as_user_extra.items():
        pairs += [(f"Extra-{quote(key, safe=_HEADER_NAME_MARKS)}", value) for value in values]
    if any(letter < " " for _, value in pairs for letter in value):
        raise Unusable("its user's `as` fields hold a line break or a control character: remove it")
    # http.client writes each character as one byte, and the server reads UTF-8.
    return {_Repeatable(f"Impersonate-{name}"): value.encode().decode("latin-1") for name, value in pairs}
