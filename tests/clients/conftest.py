import os

import freezegun
import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.clients.fakes import ACCESS, PAT, FakeCluster, FakeGitHub
from tests.clients.servers import Server
from tests.clients.site import Site
from workers.github import Connections

# freezegun reads every attribute of every module, which trips the lazy imports of the first two.
freezegun.configure(extend_ignore_list=["kubernetes", "azure", "_pytest.timing"])


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test may find the user's proxy, cluster or cloud."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBE", "AZURE_", "GITHUB_ACTIONS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def clock():
    with freezegun.freeze_time("2030-01-01 00:00:00") as frozen:
        yield frozen


@pytest.fixture
def serve():
    servers = []

    def start(handler, tls=None):
        servers.append(Server(handler, tls))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def site(tmp_path, serve):
    return Site(tmp_path, serve)


@pytest.fixture(scope="session")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture
def secrets():
    cluster = FakeCluster()
    cluster.put_secret(ACCESS.secret, github_token=PAT)
    return cluster


@pytest.fixture
def github():
    return FakeGitHub()


@pytest.fixture
def connections(secrets, github):
    return Connections(secrets, transport=httpx.MockTransport(github))


@pytest.fixture
def client(connections):
    return connections.client(ACCESS)
