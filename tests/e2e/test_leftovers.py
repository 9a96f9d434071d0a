"""Releases that went while no controller ran, or that an earlier controller kept. ARC's rights only."""

import pytest

from sandbox.manifests import release
from specs.kube import names
from tests.e2e.harness import SCOPE
from tests.e2e.leftovers import is_gone, place, terminating
from tests.e2e.rig import deadlines
from tests.waiting import eventually

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


def add_old_listener(stage, linux, name):
    namespace = stage.new_namespace()
    spec = {
        "autoscalingRunnerSetNamespace": linux.namespace,
        "autoscalingRunnerSetName": linux.name,
        "image": "example.invalid/arc:0.14.2",
    }
    about = {"name": name, "namespace": namespace, "finalizers": [names.LISTENER_FINALIZER]}
    kind = {"apiVersion": names.API_VERSION, "kind": "AutoscalingListener"}
    return stage.cluster.create({**kind, "metadata": about, "spec": spec})


def test_a_release_that_came_and_went_while_the_controller_was_down_goes(stage):
    linux = stage.install()
    linux.uninstall()
    assert terminating(stage)
    stage.start()
    eventually(lambda: is_gone(linux))


def test_listeners_in_old_namespaces_neither_stay_terminating_nor_outlive_the_set(stage):
    linux = stage.install()
    name = names.listener_name(linux.namespace, linux.name, "", stage.github.config_url(SCOPE))
    deleted, left = (add_old_listener(stage, linux, name) for _ in range(2))
    stage.cluster.delete("Namespace", None, deleted["metadata"]["namespace"])
    stage.start()
    linux.serve()
    [ours] = linux.listeners
    assert ours["metadata"]["name"] == name

    eventually(lambda: not stage.cluster.get("Namespace", None, deleted["metadata"]["namespace"]), 120)
    assert [each["metadata"]["uid"] for each in linux.listeners] == [ours["metadata"]["uid"]]
    linux.serve()
    assert stage.cluster.get(*place(left))
    linux.uninstall()
    eventually(lambda: is_gone(linux) and not stage.cluster.get(*place(left)))


def test_a_binding_for_the_old_account_does_not_hold_the_set_and_the_named_command_finishes(stage):
    annotations = {names.SCALE_SET_ID: "7", **deadlines(credentials_patience="5s")}
    url, token = stage.github.config_url(SCOPE), stage.github.issue_pat()
    *_, binding, scale_set = objects = release("linux", stage.namespace, url, token, annotations=annotations)
    binding["subjects"][0]["namespace"] = "old-home"
    scale_set["metadata"]["finalizers"] = [names.SET_FINALIZER]
    linux = stage.apply(objects)
    add_old_listener(stage, linux, "linux-listener")
    linux.uninstall()
    controller = stage.start()

    command = f"`arcfold cleanup {linux.key}`"
    eventually(lambda: command in linux.ready.get("message", ""))
    eventually(lambda: not linux.object and command in controller.log)
    finished = stage.arcfold("cleanup", linux.key, "--yes", KUBECONFIG=stage.box.admin_kubeconfig)
    assert finished.returncode == 0, finished.stderr
    assert is_gone(linux) and not stage.cluster.list("AutoscalingListener")
