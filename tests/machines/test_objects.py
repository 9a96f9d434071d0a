"""The names, owners, labels and contents of what is built, which ARC's users and tools rely on."""

import base64
import re

import pytest

from events.settings import Settings
from specs.kube.names import listener_name, short_hash
from tests.machines.support import GH, annotations, finalizers, labels, name, only, template, uid
from tests.world import NAMESPACE, URL

K8S = "app.kubernetes.io/"


def decoded(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def family(ci):
    return [only(each) for each in (ci.listeners, ci.runner_sets, ci.runners, ci.pods)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("arc-runners", "754b578d"),
        ("arc-runners@@https://github.com/example-org", "b94c957d"),
        ("arc-runners@example-group@https://github.com/example-org", "7dc9c5f7"),
    ],
)
def test_the_name_hash_is_arcs(text, expected):
    assert short_hash(text) == expected


def test_a_listeners_name_hashes_namespace_group_and_url():
    found = listener_name("arc-runners", "ci", "example-group", "https://github.com/example-org")
    assert found == "ci-7dc9c5f7-listener"


def test_names_owners_and_finalizers(world):
    ci = world.serve(min_runners=1)
    listener, runner_set, runner, pod = family(ci)
    secret = only(ci.jit_secrets)
    assert listener["metadata"]["namespace"] == "arc-systems"
    assert (name(listener), name(runner_set)) == (f"ci-{short_hash(f'{NAMESPACE}@@{URL}')}-listener", "ci")
    assert re.fullmatch("ci-runner-[a-z0-9]{5}", name(runner))
    assert name(runner) == name(pod) == name(secret) == only(ci.registrations).name
    for owned, owner in ((runner_set, ci.object), (runner, runner_set), (pod, runner), (secret, runner)):
        reference = only(each for each in owned["metadata"]["ownerReferences"] if each["name"] != "default")
        assert (reference["uid"], reference["controller"], reference["blockOwnerDeletion"]) == (
            uid(owner),
            True,
            True,
        )
    assert "ownerReferences" not in listener["metadata"]
    assert finalizers(listener) == ["autoscalinglistener.actions.github.com/finalizer"]
    assert finalizers(runner) == [
        "ephemeralrunner.actions.github.com/finalizer",
        "ephemeralrunner.actions.github.com/runner-registration-finalizer",
    ]


def test_labels_pass_down_and_the_sets_annotations_do_not(world):
    ci = world.serve(
        min_runners=1, labels={"team": "a"}, annotations={"note": "b", "arcfold/exit-grace": "2m"}
    )
    components = ("runner-scale-set-listener", "runner-set", "runner", "runner")
    shared = {
        "team": "a",
        K8S + "part-of": "gha-runner-scale-set",
        K8S + "version": "0.14.2",
        GH + "scale-set-name": "ci",
        GH + "scale-set-namespace": NAMESPACE,
        GH + "organization": "example-org",
    }
    for obj, component in zip(family(ci), components, strict=True):
        assert labels(obj).items() >= {**shared, K8S + "component": component}.items()
        assert not {"note", "arcfold/exit-grace"} & set(annotations(obj))
    pod = only(ci.pods)
    assert (labels(pod)["actions-ephemeral-runner"], "pod-template-hash" in labels(pod)) == ("True", True)
    recorded = {GH + "runner-group-name": "Default", GH + "runner-scale-set-name": "ci", GH + "patch-id": "0"}
    assert annotations(pod).items() >= recorded.items()


@pytest.mark.parametrize(
    ("field", "receivers"),
    [
        ("autoscalingListener", {"AutoscalingListener"}),
        ("ephemeralRunnerSetMetadata", {"EphemeralRunnerSet", "EphemeralRunner", "Pod"}),
        ("ephemeralRunnerMetadata", {"EphemeralRunner", "Pod"}),
        ("ephemeralRunnerConfigSecretMetadata", {"Secret"}),
    ],
)
@pytest.mark.parametrize("part", ["labels", "annotations"])
def test_each_metadata_field_reaches_its_objects(world, field, receivers, part):
    ci = world.serve(min_runners=1, spec={field: {part: {"given": "1"}}})
    built = (*family(ci), *ci.jit_secrets)
    assert {each["kind"] for each in built if "given" in each["metadata"].get(part, {})} == receivers


def test_metadata_is_weaker_than_the_sets_labels_and_the_template_is_stronger(world):
    spec = {
        "ephemeralRunnerMetadata": {"labels": {"team": "meta", GH + "scale-set-name": "forged"}},
        "template": {"metadata": {"labels": {"team": "pod", "actions-ephemeral-runner": "no"}}},
    }
    ci = world.serve(min_runners=1, labels={"team": "set"}, spec=spec)
    runner, pod = labels(only(ci.runners)), labels(only(ci.pods))
    assert (runner["team"], runner[GH + "scale-set-name"]) == ("set", "ci")
    assert (pod["team"], pod["actions-ephemeral-runner"]) == ("pod", "True")


def test_the_tracking_labels_of_argo_cd_and_flux_are_not_copied(world):
    tracking = {
        "argocd.argoproj.io/instance": "app",
        K8S + "instance": "app",
        "kustomize.toolkit.fluxcd.io/name": "app",
        "helm.toolkit.fluxcd.io/name": "app",
    }
    for obj in family(world.serve(min_runners=1, labels={**tracking, "team": "a"})):
        assert (set(tracking) & set(labels(obj)), labels(obj)["team"]) == (set(), "a")


def test_an_excluded_prefix_spares_the_template_annotations_and_the_labels_that_we_need(make_world):
    world = make_world(Settings(excluded_label_prefixes=("corp/", GH)))
    given = {"labels": {"corp/pod": "1"}}
    spec = {
        "template": {"metadata": given},
        "ephemeralRunnerSetMetadata": {"annotations": {"corp/note": "1"}},
    }
    ci = world.serve(min_runners=1, labels={"corp/set": "1"}, spec=spec)
    pod = only(ci.pods)
    assert [labels(pod).get(key) for key in ("corp/set", "corp/pod", GH + "scale-set-name")] == [
        None,
        "1",
        "ci",
    ]
    assert {"corp/note", GH + "runner-group-name"} <= set(annotations(pod))


def test_the_jit_secret_records_the_registration(world):
    ci = world.serve(min_runners=1, spec=template({"workingDir": "/work-dir"}))
    registered, status = only(ci.registrations), only(ci.runners)["status"]
    assert decoded(only(ci.jit_secrets)) == {
        "jitToken": registered.jit_config,
        "runnerName": registered.name,
        "runnerId": str(registered.id),
        "scaleSetId": "1",
    }
    assert only(world.calls("generate_jit_config")).arguments[2] == "/work-dir"
    assert (status["runnerId"], status["phase"], status["ready"]) == (registered.id, "Running", True)


def test_the_template_reaches_the_pod_with_our_variables_appended(world):
    given = template({"env": [{"name": "MINE", "value": "1"}]}, fieldOfTheFuture={"a": 1})
    given["template"]["spec"]["containers"].append({"name": "dind", "image": "docker"})
    spec = only(world.serve(min_runners=1, spec=given).pods)["spec"]
    runner, dind = spec["containers"]
    assert [each["name"] for each in runner["env"]] == [
        "MINE",
        "ACTIONS_RUNNER_INPUT_JITCONFIG",
        "GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT",
        "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE",
    ]
    assert (spec["fieldOfTheFuture"], dind) == ({"a": 1}, {"name": "dind", "image": "docker"})


@pytest.mark.parametrize(("given", "expected"), [(None, "FallbackToLogsOnError"), ("File", "File")])
def test_the_runners_last_words_are_asked_for_unless_the_template_chooses(world, given, expected):
    ci = world.serve(min_runners=1, spec=template({"terminationMessagePolicy": given} if given else {}))
    assert only(ci.pods)["spec"]["containers"][0]["terminationMessagePolicy"] == expected


def test_a_proxy_reaches_the_runner_through_a_secret_that_follows_its_credentials(world):
    def write_credentials(password):
        about = {"namespace": NAMESPACE, "name": "proxy"}
        data = {"username": "me", "password": password}
        world.cluster.apply([{"kind": "Secret", "metadata": about, "stringData": data}])

    def variables():
        return decoded(world.cluster.peek("Secret", NAMESPACE, f"ci-{short_hash(NAMESPACE)}-runner-proxy"))

    write_credentials("p@ss")
    https = {"url": "http://proxy.example.invalid:3128", "credentialSecretRef": "proxy"}
    ci = world.serve(min_runners=1, spec={"proxy": {"https": https, "noProxy": ["a", "b"]}})
    url = "http://me:p%40ss@proxy.example.invalid:3128"
    assert variables() == {"http_proxy": "", "https_proxy": url, "no_proxy": "a,b"}
    environment = only(ci.pods)["spec"]["containers"][0]["env"]
    assert [each["name"] for each in environment[3:]] == ["https_proxy", "no_proxy"]
    write_credentials("rotated")
    world.until_done(ci.queue())
    assert "rotated" in variables()["https_proxy"]
