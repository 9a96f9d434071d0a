"""Only an allow-list of an object's fields reaches the log."""

import msgspec
import pytest

from events.objects import Kind
from specs.kube.parse import observe

SECRET = "s3cr3t"
POD = {"spec": {"containers": [{"name": "runner", "image": "runner:1", "workingDir": "/w"}]}}


def raw(spec=None, status=None, **metadata):
    about = {"namespace": "ns", "name": "ci", "uid": "u", "resourceVersion": "7", **metadata}
    return {"metadata": about, "spec": spec or {}, "status": status or {}}


def logged(kind, obj):
    return msgspec.json.encode(observe(kind, obj)).decode()


def with_access(kind, fields):
    return raw({"ephemeralRunnerSpec": fields} if kind == Kind.RUNNER_SET else fields)


def test_an_old_runners_jit_config_is_left_out():
    old = raw(status={"runnerJITConfig": SECRET, "runnerId": 4, "phase": "Running", "unknown": SECRET})
    assert observe(Kind.RUNNER, old)[0].status == {"runnerId": 4, "phase": "Running"}
    assert SECRET not in logged(Kind.RUNNER, old)


@pytest.mark.parametrize("kind", [Kind.POD, Kind.RUNNER])
def test_the_environment_of_a_pod_or_a_runner_is_left_out(kind):
    pod = {
        "containers": [
            {"name": "runner", "env": [{"name": "ACTIONS_RUNNER_INPUT_JITCONFIG", "value": SECRET}]}
        ]
    }
    assert SECRET not in logged(kind, raw({**pod, "spec": pod}, annotations={"note": SECRET}))


@pytest.mark.parametrize("kind", list(Kind))
def test_the_last_applied_configuration_is_left_out(kind):
    obj = raw(
        annotations={"kubectl.kubernetes.io/last-applied-configuration": SECRET}, managedFields=[SECRET]
    )
    assert SECRET not in logged(kind, obj)


@pytest.mark.parametrize("kind", [Kind.SET, Kind.LISTENER, Kind.RUNNER_SET, Kind.RUNNER])
@pytest.mark.parametrize(
    "url",
    [
        f"https://me:{SECRET}@host/org",
        f"https://{SECRET}@host/org",
        f"https://me:a@{SECRET}/b@host/org",
        f"me:{SECRET}@host:3128",
        f"socks5://me:{SECRET}@host",
        f" HTTP://me:{SECRET}\n@host",
    ],
)
def test_a_password_in_any_url_is_masked(kind, url):
    proxy = {"http": {"url": url}, "https": {"url": url}}
    vault = {"proxy": proxy, "azureKeyVault": {"url": url}}
    text = logged(kind, with_access(kind, {"githubConfigUrl": url, "proxy": proxy, "vaultConfig": vault}))
    assert (SECRET in text, "***@host" in text) == (False, True)


def test_a_set_keeps_only_the_annotations_that_decisions_read():
    kept = {"runner-scale-set-id": "1", "arcfold/paused": "true", "actions.github.com/runner-group-name": "g"}
    assert observe(Kind.SET, raw(annotations={**kept, "note": SECRET}))[0].meta.annotations == kept


def test_a_template_is_stored_whole_under_a_digest_that_ignores_key_order():
    body = {"metadata": {"labels": {"a": "1"}}, "spec": {**POD["spec"], "future": 1}}
    seen, bodies = observe(Kind.SET, raw({"template": body}))
    template = seen.spec.template
    assert (bodies, template.image, template.work_folder) == ({template.digest: body}, "runner:1", "/w")
    reordered = {"spec": {"future": 1, **POD["spec"]}, "metadata": body["metadata"], "runnerScaleSetId": 1}
    assert observe(Kind.RUNNER_SET, raw({"ephemeralRunnerSpec": reordered}))[0].spec.template == template
    assert observe(Kind.SET, raw({"template": POD}))[0].spec.template.digest != template.digest


@pytest.mark.parametrize(
    "template", [None, [], {"spec": None}, {"spec": {"containers": "runner"}}, {"spec": {"containers": [1]}}]
)
def test_a_malformed_template_passes_to_be_judged_later(template):
    assert not observe(Kind.SET, raw({"template": template}))[0].spec.template.has_runner


def test_an_unreadable_proxy_is_noted():
    assert "proxy" in observe(Kind.SET, raw({"proxy": {"noProxy": 3}}))[0].spec.unreadable


def test_no_maximum_differs_from_a_maximum_of_zero():
    found = [observe(Kind.SET, raw(spec))[0].spec.max_runners for spec in ({}, {"maxRunners": 0})]
    assert found == [None, 0]


def test_only_a_controller_of_the_right_kind_is_the_owner():
    owners = [
        {"kind": "EphemeralRunnerSet", "uid": "no controller"},
        {"kind": "Job", "uid": "another kind", "controller": True},
        {"kind": "EphemeralRunnerSet", "uid": "owner", "controller": True},
    ]
    assert observe(Kind.RUNNER, raw(ownerReferences=owners))[0].owner_uid == "owner"
