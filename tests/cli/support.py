"""Runs the command line as a user would, but never with the user's own cluster or settings."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ARCFOLD = [sys.executable, "-m", "arcfold"]
ROOT = Path(__file__).parents[2]
UPSTREAM_CRDS = ROOT.parent / "shared" / "arc-data" / "crds-0.14.2.yaml.gz"

needs_upstream = pytest.mark.skipif(not UPSTREAM_CRDS.exists(), reason="ARC's own CRDs are not at hand")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def upstream_crds():
    text = gzip.decompress(UPSTREAM_CRDS.read_bytes())
    return [crd for crd in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if crd]


def environment(**variables):
    clean = {key: value for key, value in os.environ.items() if not key.startswith(("ARCFOLD_", "REDIS_URL"))}
    return {**clean, "KUBECONFIG": "/nonexistent/kubeconfig", **variables}


def arcfold(*arguments, **variables):
    command = [*ARCFOLD, *arguments]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=200)


def only_line(result, code):
    assert (result.returncode, result.stdout) == (code, ""), result.stderr
    [line] = result.stderr.splitlines()
    return line


def descendants(pid):
    """Each process below `pid`, by its id, with what `ps` shows of it."""
    parents = {}
    for folder in Path("/proc").glob("[0-9]*"):
        if fields := _stat(folder.name):
            parents[int(folder.name)] = int(fields[1])
    found = [pid]
    for known in found:
        found += [child for child, parent in parents.items() if parent == known]
    return {child: title(child) for child in found[1:] if alive(child)}


def title(pid):
    return _read(pid, "cmdline").replace("\0", " ").strip()


def alive(pid):
    return _stat(pid)[:1] not in ([], ["Z"])


def _stat(pid):
    return _read(pid, "stat").rpartition(")")[2].split()


def _read(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""
