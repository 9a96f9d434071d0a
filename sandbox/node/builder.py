"""Runs buildah in a guest that shares the machine's network, and its way to the package index."""

import ast
import json
import os
import resource
import shutil
import ssl
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sandbox.node.guest import ENVIRONMENT, Guest
from sandbox.node.progress import Steps
from sandbox.node.sources import Source
from sandbox.node.tools import PREFIX, Tools

_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
_FROM_THE_MACHINE = ("/etc/hosts", "/etc/resolv.conf", "/etc/containers/registries.conf")
_PIP_SETTINGS = ("index-url", "extra-index-url", "trusted-host", "proxy", "timeout", "default-timeout")
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
_OUTPUT = "/var/tmp/image.tar"


def build(steps: Steps, tools: Tools, source: Source, bases: Sequence[Path], archive: Path) -> None:
    guest = _guest(steps, tools)
    source.copy_context(guest.path("/context"))
    for number, base in enumerate(bases):
        shutil.copyfile(base, guest.path(f"/base-{number}.tar"))
    guest.write("/etc/pip.conf", _pip_config())
    # buildah would raise these limits, which a user namespace may not.
    limits = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    flags = [
        "--isolation=chroot",
        "--pull=never",
        *("--ulimit={}={}:{}".format(name, *resource.getrlimit(each)) for name, each in limits.items()),
        "--volume=/etc/pip.conf:/etc/pip.conf:ro",
        f"--volume={_AUTHORITIES}:/etc/pip.crt:ro",
        f"--tag=docker-archive:{_OUTPUT}:{source.image}",
    ]
    with _running(steps, guest, archive) as buildah:
        for number in range(len(bases)):
            buildah("load a base image", "pull", f"docker-archive:/base-{number}.tar")
        buildah(f"build the {source.tag} Dockerfile", "build", *flags, "/context")


def pull(steps: Steps, tools: Tools, name: str, archive: Path) -> None:
    with _running(steps, _guest(steps, tools), archive) as buildah:
        buildah(f"pull {name} (without TEST_NODE_PULL, a stand-in is used)", "pull", name)
        buildah(f"save {name}", "push", name, f"docker-archive:{_OUTPUT}:{name}")


def _guest(steps: Steps, tools: Tools) -> Guest:
    guest = Guest(steps.folder.state / "builder", tools, read_only={}, writable={}, own_network=False)
    for name in _FROM_THE_MACHINE:
        if Path(name).exists():
            guest.write(name, Path(name).read_text())
    guest.write(_AUTHORITIES, Path(ssl.get_default_verify_paths().cafile or _AUTHORITIES).read_text())
    guest.write("/etc/containers/policy.json", json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    guest.write(
        "/etc/containers/containers.conf",
        f'[engine]\nhelper_binaries_dir = ["{PREFIX}/bin", "{PREFIX}/lib/podman"]\n',
    )
    return guest


@contextmanager
def _running(steps: Steps, guest: Guest, archive: Path) -> Iterator[Callable[..., None]]:
    proxies = {name: value for name, value in os.environ.items() if name.lower() in _PROXIES}

    def buildah(what: str, *arguments: str) -> None:
        steps.run(what, guest.command("buildah", "--storage-driver=vfs", *arguments), ENVIRONMENT | proxies)

    with guest:
        yield buildah
    shutil.move(guest.path(_OUTPUT), archive)
    shutil.rmtree(guest.root)


def _pip_config() -> str:
    """Where the machine's pip finds packages. It is mounted during the build, and stays out of the image."""
    listing = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True)
    given = dict(line.split("=", 1) for line in listing.stdout.splitlines())
    settings = {"cert": "/etc/pip.crt"}
    for section in ("global", "install", ":env:"):
        for name in _PIP_SETTINGS:
            if value := given.get(f"{section}.{name}"):
                settings[name] = " ".join(ast.literal_eval(value).split())
    return "[global]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items())
