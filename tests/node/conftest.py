import os
import re

import pytest

from sandbox.github.simulator import GitHub
from sandbox.node.configs import ADDRESS
from sandbox.node.folder import Folder
from sandbox.node.runners import RunnerService
from tests.node.rig import Rig, soon


@pytest.fixture(scope="session")
def github():
    # Without the node, kubectl would reach the user's own cluster.
    if "TEST_NODE_RELEASED_CHART" not in os.environ:
        pytest.exit("These tests need the node: run make test-node", returncode=2)
    with GitHub(address=ADDRESS) as simulator:
        yield simulator


@pytest.fixture(scope="session")
def runner_service(github):
    with RunnerService(github) as service:
        yield service


@pytest.fixture(scope="session")
def rig(github, runner_service, tmp_path_factory):
    return Rig(github, tmp_path_factory.mktemp("rig"))


@pytest.fixture
def controller(rig):
    """The working tree's chart, with its default Redis. It stays for the next test."""
    if rig.installed != ("working", {}):
        rig.deploy("working")


@pytest.fixture
def add_set(rig):
    """Installs a scale set that is removed after the test, and checks that no runner was wronged."""
    added, earlier = [], len(rig.github.violations)

    def add(name, **values):
        added.append(rig.add_set(name, **values))
        return added[-1]

    yield add
    for job in rig.github.jobs:
        rig.github.cancel_job(job)
    for each in added:
        each.uninstall()
    soon(lambda: not any(each.remaining or each.pods for each in added))
    assert rig.github.violations[earlier:] == []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (rig := item.funcargs.get("rig")):
        path = Folder().logs / f"{re.sub(r'[^a-zA-Z0-9]+', '_', item.name)}.{report.when}.txt"
        path.write_text(rig.describe())
        report.sections.append(("The cluster at the failure", str(path)))
    return report
