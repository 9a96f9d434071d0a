"""Finds the servers on PATH, or installs them once into the user's cache folder."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import SandboxError, require_extra

CHANNEL = "conda-forge"


class Package(NamedTuple):
    name: str
    version: str


_KUBERNETES = Package("kubernetes-server", "1.34.3")
PACKAGES = {
    "etcd": Package("etcd", "3.4.16"),
    "kube-apiserver": _KUBERNETES,
    "kube-controller-manager": _KUBERNETES,
    "redis-server": Package("redis-server", "8.8.0"),
    "prometheus": Package("prometheus", "2.34.0"),
    "helm": Package("kubernetes-helm", "3.19.0"),
}


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "arcfold"


def find(name: str) -> Path:
    """The program called `name`. Only the package that holds it is installed, and only if needed."""
    if name not in PACKAGES:
        raise SandboxError(f"The sandbox cannot provide {name!r}; it knows {', '.join(PACKAGES)}.")
    if on_path := shutil.which(name):
        return Path(on_path).absolute()
    package = PACKAGES[name]
    prefix = cache_directory() / f"{package.name}-{package.version}"
    program = prefix / "bin" / name
    if not prefix.exists():
        require_extra("rattler")
        try:
            _install_once(package, prefix)
        except Exception as error:  # py-rattler's errors share no base class
            what, advice = f"{package.name} {package.version}", f"Put {name} on PATH, or try again."
            raise SandboxError(explain_failure(what, error, advice)) from error
    if not program.exists():
        raise SandboxError(f"{program} is missing: delete {prefix}, and it will be installed again.")
    return program


def find_promtool() -> Path:
    """conda-forge builds Prometheus without it, so it is unpacked from apt's package."""
    if on_path := shutil.which("promtool"):
        return Path(on_path).absolute()
    program = cache_directory() / "promtool"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=program.parent) as folder:
            try:
                _unpack_promtool(Path(folder)).rename(program)
            except (OSError, subprocess.CalledProcessError) as error:
                raise SandboxError(
                    f"Could not get promtool through apt ({error}). Put it on PATH."
                ) from error
    return program


def _unpack_promtool(folder: Path) -> Path:
    run = partial(subprocess.run, cwd=folder, capture_output=True)
    (folder / "lists" / "partial").mkdir(parents=True)
    # The machine's sources apply, but its lists and its hooks are left alone.
    (folder / "apt.conf").write_text(
        f'Dir::State::lists "{folder}/lists"; Dir::Cache "{folder}"; APT::Sandbox::User "root";\n'
        'Acquire::Languages "none";\n#clear APT::Update;\n'
    )
    apt = ["apt-get", "--config-file", "apt.conf"]
    run([*apt, "update"])
    if run([*apt, "download", "promtool"]).returncode:  # older releases have no package of its own
        run([*apt, "download", "prometheus"], check=True)
    run(["dpkg", "--extract", *folder.glob("*.deb"), "."], check=True)
    return folder / "usr" / "bin" / "promtool"


def _install_once(package: Package, prefix: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if prefix.exists():
            return
        print(f"Installing {package.name} {package.version} into {prefix.parent} (once)", file=sys.stderr)
        # The prefix appears by a rename, so an interrupted installation is never taken for a whole one.
        staging = prefix.with_name(f"{prefix.name}.partial")
        shutil.rmtree(staging, ignore_errors=True)
        asyncio.run(install([package], staging, prefix, prefix.parent / "downloads"))
        staging.rename(prefix)


async def install(
    packages: Sequence[Package], staging: Path, prefix: Path, downloads: Path, *, show_progress: bool = True
) -> None:
    """Install into `staging` what will run from `prefix`."""
    import rattler

    records = await rattler.solve(
        [CHANNEL],
        [f"{package.name} =={package.version}" for package in packages],
        gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=show_progress),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        staging,
        cache_dir=downloads / "packages",
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=show_progress,
    )


def explain_failure(what: str, error: Exception, advice: str) -> str:
    cause = " ".join(str(error).split())
    if "UnknownIssuer" in cause:
        advice = "Set SSL_CERT_FILE to a bundle that holds your network's certificate authority."
    return f"Could not install {what} from {CHANNEL}: {cause[:300]}. {advice}"
