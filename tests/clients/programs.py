"""Programs that only these tests need, installed once as the sandbox's servers are."""

import functools

import pytest

from sandbox import binaries

_PACKAGES = {
    "kubectl": binaries.Package("kubernetes-client", "1.34.3"),
    "python3.13": binaries.Package("python", "3.13.16"),
}


@functools.cache
def find(name):
    """Never the one on PATH, which may be a wrapper, or a version with other rules."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(binaries.PACKAGES, name, _PACKAGES[name])
        patch.setenv("PATH", "")
        return binaries.find(name)
