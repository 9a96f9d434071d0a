"""Keeps a connection pool and current credentials for one cluster and one user."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
import urllib3
from kubernetes.client import Configuration
from kubernetes.config import load_incluster_config, load_kube_config_from_dict

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.kube.config import ClusterError, Destination, kubeconfig_paths
from workers.kube.kubeconfig import Selection, Unusable, UserEntry, select
from workers.kube.network import choose_proxy, open_pool, server_url
from workers.kube.user import User, basic_login

_REREAD_INTERVAL_S = 60.0  # for rotated tokens and certificates
_RENEW_INTERVAL_S = 10.0

# The loader shares its temporary files among all its callers.
_loader_lock = threading.Lock()


class Client(NamedTuple):
    pool: urllib3.PoolManager
    headers: dict[str, str]
    pem: tuple[bytes, ...]  # what the pool trusts and presents
    good_until: float

    def __repr__(self) -> str:
        return "Client(...)"


class Connector:
    """Thread-safe. The cluster and the user are chosen once, whatever happens to the files afterwards."""

    def __init__(self, kubeconfig: str | None, pool_size: int, context: str = "") -> None:
        self._kubeconfig, self._pool_size = kubeconfig, pool_size
        self._lock = threading.Lock()
        self._next_renewal_at = 0.0
        self._chosen: tuple[Selection, User] | None = None
        with self._explained():
            if kubeconfig is None:
                with self._configured() as configuration:
                    self.destination = Destination("", configuration.host)
                self.proxy = choose_proxy(self.destination.server, "")
            else:
                selection = select(kubeconfig_paths(kubeconfig), context)
                server = server_url(selection.cluster)
                self.destination = Destination(selection.context, server, selection.user.as_user)
                self.proxy = choose_proxy(server, selection.cluster.proxy_url)
                self._choose(selection)
            self.latest = self._load(None)

    def client(self) -> Client:
        client = self.latest
        if time.time() < client.good_until:
            return client
        with self._lock:
            if self.latest is client:
                self._refresh()
            return self.latest

    def renew(self, refused: Client) -> bool:
        """After a 401. True if there is something new to try."""
        with self._lock:
            if self.latest is refused and time.monotonic() >= self._next_renewal_at:
                self._next_renewal_at = time.monotonic() + _RENEW_INTERVAL_S
                self._take_up_a_new_login()
                self._refresh()
            return self.latest is not refused

    def accepted(self) -> None:
        """The renewal helped, so the next one need not wait."""
        self._next_renewal_at = 0.0

    def secrets(self) -> list[str]:
        login = self.latest.headers.get("Authorization", "").partition(" ")[2]
        return [login, *(self.proxy.secrets if self.proxy else ())]

    def _choose(self, selection: Selection) -> None:
        self._chosen = selection, User(selection, over_tls=self.destination.server.startswith("https:"))

    def _take_up_a_new_login(self) -> None:
        if self._kubeconfig is None or self._chosen is None:
            return
        selection, user = self._chosen
        user.forget()
        with suppress(ClusterError, Unusable):
            fresh = select(kubeconfig_paths(self._kubeconfig), selection.context)
            if _identity(fresh) == _identity(selection):
                self._choose(fresh)

    def _refresh(self) -> None:
        try:
            with self._explained():
                self.latest = self._load(self.latest)
        except ClusterError as error:
            expires_at = self._chosen[1].expires_at if self._chosen else float("inf")
            if time.time() >= expires_at:
                raise CallFailed(Cause.UNAVAILABLE, f"cannot renew the credentials: {error}") from None
            # A file may be missing for a moment while it is replaced, and what it held may still be good.
            self.latest = self.latest._replace(good_until=min(time.time() + _RENEW_INTERVAL_S, expires_at))

    def _load(self, previous: Client | None) -> Client:
        with self._configured() as configuration:
            files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
            pem = tuple(Path(file).read_bytes() if file else b"" for file in files)
            if previous and previous.pem == pem:
                pool = previous.pool
            else:
                pool = open_pool(configuration, self.proxy, self._pool_size)
        headers = {"Accept": "application/json", "User-Agent": "arcfold"}
        for setting in configuration.auth_settings().values():
            headers["Authorization"] = login = setting["value"].strip()
            if not (login.isascii() and login.isprintable()):
                raise Unusable("its token holds a line break or another stray character: copy it again")
        good_until = time.time() + _REREAD_INTERVAL_S
        if self._chosen:
            user = self._chosen[1]
            headers |= user.impersonation
            good_until = min(good_until, user.expires_at)
        return Client(pool, headers, pem, good_until)

    @contextmanager
    def _configured(self) -> Iterator[Any]:
        """A `Configuration`. Keys that the loader writes to disk are gone when the block ends."""
        configuration = Configuration()
        if self._chosen is None:
            load_incluster_config(configuration, try_refresh_token=False)
            yield configuration
            return
        selection, user = self._chosen
        credentials = user.credentials()
        cluster = msgspec.structs.replace(selection.cluster, server=self.destination.server, extensions=[])
        document = {
            "current-context": "chosen",
            "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
            "clusters": [{"name": "chosen", "cluster": cluster}],
            "users": [{"name": "chosen", "user": msgspec.structs.replace(credentials, username="")}],
        }
        with _loader_lock, ExitStack() as stack:
            # Only if needed, since a pod may have nowhere to write.
            inline = cluster.certificate_authority_data or _has_inline_pem(credentials)
            folder = stack.enter_context(TemporaryDirectory(prefix="arcfold-")) if inline else None
            load_kube_config_from_dict(
                msgspec.to_builtins(document),
                None,
                configuration,
                persist_config=False,
                temp_file_path=folder,
            )
            if credentials.username:
                configuration.api_key["BearerToken"] = basic_login(credentials.username, credentials.password)
            configuration.refresh_api_key_hook = None
            yield configuration

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:  # the loader lets any kind of error escape
            if self._kubeconfig is None:
                source, fix = "the pod's service account", "set automountServiceAccountToken: true"
            else:
                source, fix = f"the kubeconfig {self._kubeconfig}", "repair it until `kubectl version` works"
            # The loader quotes whole entries, which may hold a token.
            why = str(error) if isinstance(error, Unusable) else f"{str(error).partition('{')[0]}: {fix}"
            raise ClusterError(" ".join(f"cannot use {source}: {scrub(why)}".split())) from None


def _has_inline_pem(user: UserEntry) -> bool:
    return bool(user.client_certificate_data or user.client_key_data)


def _identity(selection: Selection) -> tuple[object, ...]:
    """What must stay as it is, for a changed file's credentials to be meant for us."""
    cluster, user = selection.cluster, selection.user
    impersonated = (user.as_user, user.as_uid, user.as_groups, user.as_user_extra)
    return (cluster.server, cluster.tls_server_name, cluster.proxy_url, selection.user_name, *impersonated)
