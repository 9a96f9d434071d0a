import pytest

from events.log import connect
from sandbox.processes import Workspace
from sandbox.redis_server import RedisServer


@pytest.fixture(scope="package")
def workspace():
    workspace = Workspace()
    yield workspace
    workspace.close()


@pytest.fixture
def server(workspace):
    server = RedisServer(workspace)
    server.start()
    yield server
    server.stop(save=False)


@pytest.fixture
def store(server):
    store = connect(server.url)
    yield store
    store.close()
