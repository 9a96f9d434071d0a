"""The image's Python checks certificates more strictly than older ones do."""

import subprocess

import pytest

from tests.cli.support import ROOT
from tests.clients import programs

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Wider in scope than the fixture that hides the user's proxy and home, which pip may need."""
    folder = tmp_path_factory.mktemp("python313")
    subprocess.run([programs.find("python3.13"), "-m", "venv", folder], check=True)
    packages = [f"{ROOT}[azure,sandbox]", "pytest", "pytest-timeout", "freezegun", "hypothesis"]
    install = ["-m", "pip", "install", "--quiet", "--constraint", ROOT / "requirements.lock", *packages]
    subprocess.run([folder / "bin/python", *install], check=True)
    return folder / "bin/python"


@pytest.fixture(autouse=True)
def own_environment():
    """The inner run hides them itself, once it has found its programs in the user's cache."""


def test_the_clients_pass_their_tests(python):
    tests = ["tests/clients", "tests/runtime/test_connection.py"]
    done = subprocess.run(
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout
