"""Unpacks packages into a folder. Nothing is installed on the machine, and no package's script runs."""

import asyncio
import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from sandbox import binaries
from sandbox.binaries import Package
from sandbox.errors import SandboxError
from sandbox.node.progress import Steps

MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
_UNUSED = ("doc", "info", "locale", "man")
# The machine's sources, keys and proxies apply. Its hooks do not, since they write to the machine.
_APT_CONFIG = """
Dir::State "{home}";
Dir::State::status "{home}/status";
Dir::State::lists "lists/";
Dir::Cache "{home}";
Dir::Cache::archives "archives/";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
Dir::Log "{home}";
APT::Sandbox::User "root";
APT::Install-Recommends "false";
Acquire::Languages "none";
#clear APT::Update;
#clear DPkg;
"""


def from_conda(steps: Steps, packages: Sequence[Package], target: Path, runs_from: Path) -> None:
    downloads = steps.folder.downloads
    try:
        asyncio.run(binaries.install(packages, target, runs_from, downloads, show_progress=False))
    except Exception as error:  # py-rattler's errors share no base class
        what = ", ".join(f"{each.name} {each.version}" for each in packages)
        raise SandboxError(binaries.explain_failure(what, error, "Try again.")) from error


def from_apt(steps: Steps, packages: Sequence[str], root: Path) -> None:
    """With all that they depend on, so that `root` is a system by itself."""
    home = steps.folder.state / "apt"
    archives, config = home / "archives", home / "apt.conf"
    apt: list[str | Path] = ["apt-get", "--config-file", config, "--quiet", "--yes"]
    if not home.exists():
        (home / "lists" / "partial").mkdir(parents=True)
        (home / "status").touch()
        config.write_text(_APT_CONFIG.format(home=home))
        # A source that does not answer matters only if a package is then missing.
        with contextlib.suppress(SandboxError):
            steps.run("read apt's lists", [*apt, "update"])
    (archives / "partial").mkdir(parents=True)
    advice = "Check that apt-get update works, and that its sources have these packages."
    steps.run(
        f"download {', '.join(packages)}", [*apt, "install", "--download-only", *packages], advice=advice
    )

    for package in sorted(archives.glob("*.deb")):
        steps.run(f"unpack {package.name}", ["dpkg", "--extract", package, root])
    shutil.rmtree(archives)
    for name in _UNUSED:
        shutil.rmtree(root / "usr" / "share" / name, ignore_errors=True)
    _merge_usr(root)
    (root / "etc" / "passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc" / "group").write_text("root:x:0:\n")
    (root / "usr" / "bin" / "awk").symlink_to("mawk")


def _merge_usr(root: Path) -> None:
    for name in MERGED_INTO_USR:
        if (old := root / name).is_symlink():
            continue
        for each in list(old.rglob("*")):
            if each.is_symlink() or each.is_file():
                new = root / "usr" / each.relative_to(root)
                # A package may hold both a file and a link to it from the other place.
                if each.is_symlink() and new.exists():
                    continue
                new.parent.mkdir(parents=True, exist_ok=True)
                each.replace(new)
        shutil.rmtree(old, ignore_errors=True)
        old.symlink_to(f"usr/{name}")
