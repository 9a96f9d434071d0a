"""Keeps a connection pool and current credentials for one cluster and one user."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import urllib3
from kubernetes.client import Configuration
from kubernetes.config import incluster_config

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.kube.config import ClusterError, Destination, kubeconfig_paths
from workers.kube.kubeconfig import ClusterEntry, Selection, Unusable, UserEntry, select
from workers.kube.network import Tls, choose_proxy, open_pool, server_url
from workers.kube.user import User, basic_login

_REREAD_INTERVAL_S = 60.0  # for rotated tokens and certificates
_RENEW_INTERVAL_S = 10.0


class Client(NamedTuple):
    pool: urllib3.PoolManager
    headers: dict[str, str]
    tls: Tls
    good_until: float

    def __repr__(self) -> str:
        return "Client(...)"


class Connector:
    """Thread-safe. The cluster and the user are chosen once, whatever happens to the files afterwards."""

    def __init__(self, kubeconfig: str | None, pool_size: int, context: str = "") -> None:
        self._kubeconfig, self._pool_size = kubeconfig, pool_size
        self._lock = threading.Lock()
        self._next_renewal_at = 0.0
        with self._explained():
            selection = select(kubeconfig_paths(kubeconfig), context) if kubeconfig else _own_account()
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
        over_tls = self.destination.server.startswith("https:")
        self._user, self._selection = User(selection, over_tls=over_tls), selection
        self._trust = selection.cluster if over_tls else ClusterEntry()

    def _take_up_a_new_login(self) -> None:
        self._user.forget()
        if self._kubeconfig:
            with suppress(ClusterError, Unusable):
                fresh = select(kubeconfig_paths(self._kubeconfig), self._selection.context)
                if _identity(fresh) == _identity(self._selection):
                    self._choose(fresh)

    def _refresh(self) -> None:
        try:
            with self._explained():
                self.latest = self._load(self.latest)
        except ClusterError as error:
            expires_at = self._user.expires_at
            if time.time() >= expires_at:
                raise CallFailed(Cause.UNAVAILABLE, f"cannot renew the credentials: {error}") from None
            # A file may be missing for a moment while it is replaced, and what it held may still be good.
            self.latest = self.latest._replace(good_until=min(time.time() + _RENEW_INTERVAL_S, expires_at))

    def _load(self, previous: Client | None) -> Client:
        given = self._user.credentials()
        headers = {"Accept": "application/json", "User-Agent": "arcfold", **self._user.impersonation}
        if given.username:
            headers["Authorization"] = basic_login(given.username, given.password)
        elif token := given.token.strip():
            if not (token.isascii() and token.isprintable()):
                raise Unusable("its token holds a line break or another stray character: copy it again")
            headers["Authorization"] = f"Bearer {token}"
        tls = Tls.read(self._trust, given)
        if previous and previous.tls == tls:
            pool = previous.pool
        else:
            pool = open_pool(self.destination.server, tls, self.proxy, self._pool_size)
        return Client(pool, headers, tls, min(time.time() + _REREAD_INTERVAL_S, self._user.expires_at))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:  # odd values make the libraries raise any kind of error
            if self._kubeconfig is None:
                source, fix = "the pod's service account", "set automountServiceAccountToken: true"
            else:
                source, fix = f"the kubeconfig {self._kubeconfig}", "repair it until `kubectl version` works"
            why = str(error) if isinstance(error, Unusable) else f"{error}: {fix}"
            raise ClusterError(" ".join(f"cannot use {source}: {scrub(why)}".split())) from None


def _own_account() -> Selection:
    found = Configuration()
    incluster_config.load_incluster_config(found, try_refresh_token=False)
    cluster = ClusterEntry(server=found.host, certificate_authority=found.ssl_ca_cert)
    return Selection("", cluster, "", UserEntry(token_file=incluster_config.SERVICE_TOKEN_FILENAME))


def _identity(selection: Selection) -> tuple[object, ...]:
    """What must stay as it is, for a changed file's credentials to be meant for us."""
    cluster, user = selection.cluster, selection.user
    impersonated = (user.as_user, user.as_uid, user.as_groups, user.as_user_extra)
    return (cluster.server, cluster.tls_server_name, cluster.proxy_url, selection.user_name, *impersonated)
