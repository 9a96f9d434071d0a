"""Commands that write say where, first."""

import os
import subprocess

import pytest
import yaml

from sandbox.processes import free_port
from tests.cli.support import ARCFOLD, arcfold, environment, only_line

pytestmark = pytest.mark.cluster

SET = ("AutoscalingRunnerSet", "default", "named")


def kubeconfig(box, folder, context, server=None, **user):
    document = yaml.safe_load(box.admin_kubeconfig.read_text())
    document["clusters"][0]["cluster"]["server"] = server or box.plane.url
    document["users"][0]["user"] |= user
    document["contexts"][0]["name"] = document["current-context"] = context
    (folder / context).write_text(yaml.safe_dump(document))
    return str(folder / context)


@pytest.fixture
def scale_set(box):
    metadata = {"name": "named", "namespace": "default"}
    spec = {"githubConfigUrl": "https://github.test/org", "githubConfigSecret": "none"}
    kind = {"apiVersion": "actions.github.com/v1alpha1", "kind": SET[0]}
    box.cluster.apply([{**kind, "metadata": metadata, "spec": spec}])
    yield "default/named"
    box.cluster.delete(*SET)


@pytest.mark.parametrize("command", ["pause", "resume", "retry"])
def test_a_control_names_the_first_files_cluster_on_stderr(box, tmp_path, scale_set, command):
    files = [kubeconfig(box, tmp_path, "staging"), kubeconfig(box, tmp_path, "prod")]
    result = arcfold(command, scale_set, KUBECONFIG=os.pathsep.join(files))
    assert (result.returncode, result.stderr) == (0, f"Using context staging at {box.plane.url}\n")
    [line] = result.stdout.splitlines()
    assert line.startswith(scale_set)


def test_the_impersonated_user_is_named_before_the_server_refuses_them(box, tmp_path, scale_set):
    result = arcfold("pause", scale_set, KUBECONFIG=kubeconfig(box, tmp_path, "careful", **{"as": "viewer"}))
    named, refusal = result.stderr.splitlines()
    assert (result.returncode, named) == (
        1,
        f"Using context careful at {box.plane.url}, impersonating viewer",
    )
    assert 'User "viewer" cannot patch' in refusal
    assert "annotations" not in box.cluster.get(*SET)["metadata"]


@pytest.mark.parametrize("command", ["pause", "cleanup"])
def test_an_early_failure_is_one_line_that_names_the_context(box, tmp_path, command):
    dead = f"https://127.0.0.1:{free_port()}"
    result = arcfold(command, "default/named", KUBECONFIG=kubeconfig(box, tmp_path, "staging", dead))
    assert f"using context staging at {dead}" in only_line(result, 1)


def test_cleanup_names_the_cluster_before_its_plan_and_its_question(box, tmp_path, scale_set):
    box.cluster.patch(
        *SET, {"metadata": {"finalizers": ["autoscalingrunnerset.actions.github.com/finalizer"]}}
    )
    box.cluster.delete(*SET)
    said = subprocess.run(
        [*ARCFOLD, "cleanup", scale_set],
        env=environment(KUBECONFIG=kubeconfig(box, tmp_path, "staging")),
        input="n\n",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout
    box.cluster.patch(*SET, {"metadata": {"finalizers": None}})
    assert said.startswith(f"Using context staging at {box.plane.url}\nTo finish") and "Go ahead?" in said
