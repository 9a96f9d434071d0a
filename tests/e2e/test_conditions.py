"""What a scale set tells its user, on a real API server: Ready, columns and Events; and bad specs."""

import shutil
import subprocess

import pytest

from sandbox.kubelet import fates
from tests.e2e.harness import SCOPE, eventually
from tests.e2e.rig import (
    calls,
    deadlines,
    events,
    gaps,
    holds_for,
    names,
    row,
    rows,  # noqa: F401
    warm,
)

pytestmark = pytest.mark.cluster

TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


def columns(stage):
    """The only set's row, as `kubectl get` shows it."""
    path = f"/apis/actions.github.com/v1alpha1/namespaces/{stage.namespace}/autoscalingrunnersets"
    table = stage.cluster.send("GET", path, accept=TABLE).json()
    cells = zip(table["columnDefinitions"], table["rows"][0]["cells"], strict=True)
    return {column["name"]: cell for column, cell in cells if not column["priority"]}


@row
def test_the_columns_show_ready_and_its_reason(stage):
    release = stage.install(min_runners=2, max_runners=3)
    warm(release, 2)
    assert columns(stage).items() >= {"Ready": "True", "Reason": "Serving", "Max": 3, "Running": 2}.items()

    release.edit({"minRunners": 4})
    release.says("InvalidSpec")
    assert columns(stage).items() >= {"Ready": "False", "Reason": "InvalidSpec"}.items()


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
@row
def test_kubectl_waits_for_ready(stage):
    def wait(condition, timeout):
        command = ["kubectl", "wait", f"--for=condition={condition}", "autoscalingrunnerset/linux"]
        own = [f"--kubeconfig={stage.box.admin_kubeconfig}", f"--cache-dir={stage.directory}/kubectl"]
        options = [f"--namespace={stage.namespace}", f"--timeout={timeout}"]
        return subprocess.run([*command, *own, *options], capture_output=True, text=True)

    stage.install(spec={"runnerGroup": "gpu"})
    assert wait("Ready=False", "60s").returncode == 0
    assert "timed out" in wait("Ready", "1s").stderr

    stage.github.add_runner_group("gpu")
    assert "condition met" in wait("Ready", "60s").stdout


@row
def test_a_change_of_ready_is_an_event_and_a_repeat_counts_up(stage):
    release = stage.install(max_runners=1)
    release.says("Serving")

    for _ in range(2):
        release.edit({"minRunners": 2})
        message = release.says("InvalidSpec")
        release.edit({"minRunners": 0})
        release.says("Serving")

    def told():
        return sorted((each["reason"], each["type"], each["count"]) for each in release.events)

    eventually(lambda: told() == [("InvalidSpec", "Warning", 2), ("Serving", "Normal", 3)])
    assert events(release, "InvalidSpec")[0]["message"] == message


@row
@pytest.mark.parametrize("exit_code", [0, 1])
def test_last_words_are_bounded_and_scrubbed(stage, exit_code):
    [token] = stage.github.issue_pat().values()
    output = "\n".join([*(f"line {number} " + "x" * 200 for number in range(500)), f"bad token {token}, bye"])
    stage.kubelet.set_fate(fates.Crash(exit_code, output), namespace=stage.namespace)

    message = stage.install(min_runners=3).says("RunnersFailing")

    assert "bad token" in message and "bye" in message
    assert token not in message and len(message) < 2000


@row
def test_a_bad_deadline_is_reported_while_the_default_applies(stage):
    release = stage.install(annotations=deadlines(start_timeout="soon"))

    assert "arcfold/start-timeout" in release.says("InvalidSpec")
    release.serve()

    release.edit(annotations=deadlines(start_timeout="45s"))
    release.says("Serving")


@row
def test_a_settled_set_makes_no_write_and_no_call_but_its_poll(stage):
    stage.github.settings.poll_hold_s = 1
    release = stage.install(min_runners=2)
    release.serve()
    warm(release, 2)
    eventually(lambda: [each.get("status", {}).get("phase") for each in release.runners] == ["Running"] * 2)
    own_listeners = names(release.listeners)

    def await_polls(count):
        total = len(calls(stage, "poll")) + count
        eventually(lambda: len(calls(stage, "poll")) >= total)

    def activity():
        requests = [
            (event["verb"], event["requestURI"])
            for event in stage.box.plane.audit_events()
            if "arc-gha-rs-controller" in event["user"]["username"]
            and (about := event.get("objectRef"))
            and (about.get("namespace") == stage.namespace or about.get("name") in own_listeners)
        ]
        return requests, [call.operation for call in stage.github.calls if call.operation != "poll"]

    def has_settled():
        before = activity()
        await_polls(2)
        return activity() == before and before

    settled = eventually(has_settled)
    await_polls(15)

    assert settled[0] and activity() == settled


# Bad specs


def in_a_secret(stage, keys):
    about = {"name": "other-credentials", "namespace": stage.namespace}
    stage.cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": about, "stringData": keys})
    return {"githubConfigSecret": about["name"]}


def half_an_app(stage):
    return in_a_secret(stage, {"github_app_id": "1", "github_app_installation_id": "2"})


def malformed_key(stage):
    keys = {"github_app_id": "1", "github_app_installation_id": "2", "github_app_private_key": "not a key"}
    return in_a_secret(stage, keys)


NO_RUNNER = {"template": {"spec": {"containers": [{"name": "main", "image": "example.invalid/runner"}]}}}
BAD_SPECS = {
    "no runner container": (NO_RUNNER, "InvalidSpec", "no container named 'runner'"),
    "minimum above maximum": ({"minRunners": 9}, "InvalidSpec", "minRunners (9) is above maxRunners (3)"),
    "malformed URL": ({"githubConfigUrl": "github.invalid"}, "InvalidSpec", "githubConfigUrl"),
    "unknown group": ({"runnerGroup": "gpu"}, "RunnerGroupNotFound", "gpu"),
    "missing Secret": ({"githubConfigSecret": "mislaid"}, "CredentialsMissing", "mislaid"),
    "half of the App keys": (half_an_app, "CredentialsRejected", "github_app_private_key"),
    "malformed key": (malformed_key, "CredentialsRejected", "other-credentials"),
}


def bad_spec(stage, case):
    patch, reason, evidence = BAD_SPECS[case]
    return patch(stage) if callable(patch) else patch, reason, evidence


def children(stage, release):
    return [*release.leftovers, *release.runner_sets, *release.listeners, *stage.github.scale_sets()]


@row
@pytest.mark.parametrize("case", BAD_SPECS)
def test_a_bad_spec_creates_nothing_and_heals_or_can_be_deleted(stage, case):
    patch, reason, evidence = bad_spec(stage, case)
    kept, deleted = (stage.install(name, min_runners=1, max_runners=3, spec=patch) for name in ("a", "b"))

    assert evidence in kept.says(reason)
    deleted.says(reason)
    holds_for(1, lambda: not children(stage, kept) + children(stage, deleted))

    deleted.uninstall()
    eventually(lambda: not deleted.remaining)

    kept.edit(
        {
            "minRunners": 1,
            "runnerGroup": None,
            "githubConfigUrl": stage.github.config_url(SCOPE),
            "githubConfigSecret": "a-gha-rs-github-secret",
            "template": {"spec": {"containers": [{"name": "runner", "image": "example.invalid/runner"}]}},
        }
    )
    kept.serve()
    kept.says("Serving")


@row
@pytest.mark.parametrize("case", BAD_SPECS)
def test_a_serving_set_keeps_its_last_good_spec_and_can_be_deleted(stage, case):
    release = stage.install(max_runners=3)
    release.says("Serving")
    patch, reason, evidence = bad_spec(stage, case)

    release.edit(patch)

    message = release.says(reason)
    assert evidence in message and "last good spec" in message
    release.serve()

    release.uninstall()
    eventually(lambda: not (release.remaining or children(stage, release)))


@row
def test_an_unknown_group_is_retried_with_back_off_and_heals_without_an_edit(stage):
    release = stage.install(spec={"runnerGroup": "gpu"})
    eventually(lambda: len(calls(stage, "find_runner_group")) >= 4)
    assert gaps(calls(stage, "find_runner_group"))[2] >= 2

    stage.github.add_runner_group("gpu")

    release.serve()
    assert stage.github.scale_set(release.name).group.name == "gpu"


@row
def test_a_secret_that_is_corrected_heals_the_set_without_an_edit(stage):
    release = stage.install(spec=malformed_key(stage))
    release.says("CredentialsRejected")

    stage.cluster.patch(
        "Secret", stage.namespace, "other-credentials", {"stringData": stage.github.issue_app()}
    )

    release.serve()
    release.says("Serving")
