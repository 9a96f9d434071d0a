"""Installs into clean environments, so these need a package index."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.e2e.harness import ROOT

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.timeout(900)]


def run(*argv, cwd, **variables):
    env = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "ARCFOLD_"))}
    env |= {"KUBECONFIG": str(cwd / "no-cluster"), **variables}
    return subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)


def succeed(*argv, cwd):
    result = run(*argv, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel_of_the_image(folder):
    """Built from just the files that .dockerignore lets through, as the Dockerfile builds it."""
    source = folder / "source"
    source.mkdir()
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            (shutil.copytree if (ROOT / line[1:]).is_dir() else shutil.copy)(
                ROOT / line[1:], source / line[1:]
            )
    succeed(sys.executable, "-m", "build", "--wheel", "--outdir", folder, source, cwd=folder)
    shutil.rmtree(source)
    return next(folder.glob("*.whl")).as_uri()


def git_url(_folder):
    """Of the last commit."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return ROOT.as_uri().replace("file://", "git+file://localhost", 1)  # older pips insist on a host


@pytest.mark.parametrize("origin", [wheel_of_the_image, git_url])
def test_a_clean_installation_serves_a_job_and_runs_the_demo_with_its_extra(stage, tmp_path, origin):
    url, scripts = origin(tmp_path), tmp_path / "venv" / "bin"
    succeed(sys.executable, "-m", "venv", scripts.parent, cwd=tmp_path)
    install = (scripts / "pip", "install", "--no-compile", "--constraint", ROOT / "requirements.lock")
    succeed(*install, f"arcfold @ {url}", cwd=tmp_path)

    controller = stage.spawn([scripts / "arcfold", "run"], cwd=tmp_path, PYTHONPATH=None, PATH=os.defpath)
    stage.install().serve()
    assert controller.stop() == 0

    # As on a new machine: where the servers are at hand already, the demo needs no extra.
    refused = run(scripts / "arcfold", "demo", cwd=tmp_path, PATH=str(scripts), XDG_CACHE_HOME=str(tmp_path))
    [line] = refused.stderr.splitlines()
    assert refused.returncode != 0
    assert "arcfold[sandbox]" in line

    succeed(*install, f"arcfold[sandbox] @ {url}", cwd=tmp_path)
    succeed(scripts / "arcfold", "demo", "--jobs", "3", cwd=tmp_path)
