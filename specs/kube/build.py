"""The Kubernetes objects that commands create. Templates are filled in only when a command is dispatched."""

import copy
from typing import Any

import msgspec

from events import commands as c
from events.access import Access
from events.notes import Purpose
from events.objects import Kind, ListenerSpec, Meta, Ref, RunnerSetObject, RunnerSpec
from specs.fold.state import Runner, State
from specs.kube import metadata, names
from specs.kube.job_labels import busy_pods_budget, job_pods_budget, pod_marks
from specs.kube.parse import LISTENER_EXTRAS, init_containers, runner_container
from specs.kube.patches import patched
from specs.runner_set.queries import fallback_of
from specs.scale_set.desired import WantedListener, WantedRunnerSet
from specs.scale_set.options import settings_of

Body = dict[str, Any]

_OPTIONAL_LISTENER_FIELDS = (
    *("proxy", "githubServerTLS", "vaultConfig", "image", "imagePullSecrets"),
    *LISTENER_EXTRAS.values(),
)


def runner_set_body(state: State, owner: Ref, name: str, wanted: WantedRunnerSet) -> Body:
    spec = {"patchID": 0, "replicas": 0, "ephemeralRunnerSpec": runner_spec(wanted.spec)}
    if given := meta_fields(wanted.runner_meta):
        spec["ephemeralRunnerMetadata"] = given
    about = object_metadata(state.namespace, name, wanted.meta, owner, names.RUNNER_SET_FINALIZERS[:1])
    return {"kind": Kind.RUNNER_SET.value, "metadata": about, "spec": spec}


def listener_body(state: State, wanted: WantedListener, *, stopped: bool) -> Body:
    about = object_metadata(
        settings_of(state).namespace, wanted.name, wanted.meta, None, (names.LISTENER_FINALIZER,)
    )
    spec = {key: value for key, value in listener_spec(state, wanted.spec).items() if value is not None}
    return {
        "kind": Kind.LISTENER.value,
        "metadata": about,
        "spec": spec | ({"phase": "Stopped"} if stopped else {}),
    }


def listener_spec(state: State, spec: ListenerSpec) -> Body:
    """Every field but the phase. None makes a patch remove that field."""
    return {
        **dict.fromkeys(_OPTIONAL_LISTENER_FIELDS),
        **_access_fields(spec.access),
        "runnerScaleSetId": spec.scale_set_id,
        "autoscalingRunnerSetNamespace": state.namespace,
        "autoscalingRunnerSetName": state.name,
        "ephemeralRunnerSetName": spec.runner_set,
        "minRunners": spec.min_runners,
        "maxRunners": spec.max_runners,
        **({c.TEMPLATE_KEY: spec.extras} if spec.extras else {}),
    }


def runner_spec(spec: RunnerSpec) -> Body:
    body = {**_access_fields(spec.access), "runnerScaleSetId": spec.scale_set_id}
    if given := meta_fields(spec.secret_meta):
        body["ephemeralRunnerConfigSecretMetadata"] = given
    return {**body, c.TEMPLATE_KEY: spec.template.digest}


def meta_fields(meta: Meta) -> Body:
    return {
        key: value for key, value in (("labels", meta.labels), ("annotations", meta.annotations)) if value
    }


def object_metadata(
    namespace: str, name: str, meta: Meta, owner: Ref | None, finalizers: tuple[str, ...] = ()
) -> Body:
    about = {"namespace": namespace, "name": name, **meta_fields(meta)}
    if owner:
        identity = {"apiVersion": names.API_VERSION, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
        about["ownerReferences"] = [{**identity, "controller": True, "blockOwnerDeletion": True}]
    if finalizers:
        about["finalizers"] = list(finalizers)
    return about


def body_for(state: State, command: object) -> Body | None:
    """What the executor needs beside the command itself, and the log does not repeat."""
    match command:
        case c.Create():
            return filled(state, command.body)
        case c.Update():
            return filled(state, command.spec)
        case c.CreateRunner():
            return _runner_body(state, state.runners[command.name])
        case c.CreatePod():
            return _pod_body(state, state.runners[command.name])
        case c.MarkPod():
            return pod_marks(state.name, command)
        case c.KeepBudget():
            return {"items": _budgets(state, command)}
        case c.RegisterRunner() if command.access.proxy:
            return _proxy_secret_body(state, _owner_of(state, state.runners[command.runner.name]))
    return None


def filled(state: State, body: Body) -> Body:
    copied = {key: filled(state, value) if isinstance(value, dict) else value for key, value in body.items()}
    digest = copied.pop(c.TEMPLATE_KEY, None)
    return {**copied, **state.templates[str(digest)]} if digest else copied


def _access_fields(access: Access) -> Body:
    optional = {"proxy": access.proxy, "githubServerTLS": access.tls, "vaultConfig": access.vault}
    # Through JSON, so that the body equals what a replay reads back.
    given = {key: msgspec.json.decode(msgspec.json.encode(value)) for key, value in optional.items() if value}
    return {"githubConfigUrl": access.url, "githubConfigSecret": access.secret, **given}


def _owner_of(state: State, runner: Runner) -> RunnerSetObject:
    known = (record.object for record in state.runner_sets.values() if record.object)
    return next(each for each in known if each.uid == runner.owner_uid)


def _runner_meta(state: State, runner: Runner, owner: RunnerSetObject) -> Meta:
    labels = metadata.inheritable(state, {**owner.runner_meta.labels, **owner.meta.labels})
    annotations = {**owner.runner_meta.annotations, **owner.meta.annotations}
    annotations.pop(names.MANAGED_KEYS, None)
    annotations |= {names.PATCH_ID: str(owner.patch_id), names.REVISION: str(runner.revision)}
    if runner.purpose != Purpose.DEMAND:
        annotations[names.PROBE] = runner.purpose.value
    if runner.candidate:
        annotations[names.CANDIDATE] = runner.candidate
    if fallback_of(state).count:
        labels[names.SHAPE] = str(runner.shape)
    return Meta({**labels, **metadata.own_labels(state, "runner")}, annotations)


def _template_of(state: State, runner: Runner, owner: RunnerSetObject) -> Body:
    template, fallback = state.templates[runner.candidate or owner.spec.template.digest], fallback_of(state)
    if not 0 < runner.shape <= fallback.count:
        return template
    patch = state.templates[fallback.digest]["patches"][runner.shape - 1]
    return {**template, "spec": patched(template["spec"], patch)}


def _runner_body(state: State, runner: Runner) -> Body:
    owner = _owner_of(state, runner)
    spec = runner_spec(owner.spec) | _template_of(state, runner, owner)
    del spec[c.TEMPLATE_KEY]
    if owner.spec.access.proxy:
        spec["proxySecretRef"] = names.proxy_secret_name(state.namespace, owner.name)
    meta = _runner_meta(state, runner, owner)
    about = object_metadata(state.namespace, runner.name, meta, owner.ref, names.RUNNER_FINALIZERS)
    return {"kind": Kind.RUNNER.value, "metadata": about, "spec": spec}


def _pod_body(state: State, runner: Runner) -> Body:
    owner = _owner_of(state, runner)
    template = _template_of(state, runner, owner)
    spec = copy.deepcopy(template["spec"])
    container = runner_container(spec)
    # A restart would run the runner again on its spent JIT config.
    spec["restartPolicy"] = "Never"
    for key in ("restartPolicy", "restartPolicyRules"):
        container.pop(key, None)
    for each in (container, *init_containers(spec)):
        each.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    if isinstance(given_env := container.get("env") or [], list):
        container["env"] = [*given_env, *_runner_environment(state, runner, owner)]
    inherited, given = _runner_meta(state, runner, owner), template.get("metadata", {})
    ours = {
        names.RUNNER_POD_LABEL: "True",
        "pod-template-hash": runner.candidate or owner.spec.template.digest,
    }
    meta = Meta(
        {**inherited.labels, **_strings(given.get("labels")), **ours},
        {**inherited.annotations, **_strings(given.get("annotations"))},
    )
    about = object_metadata(state.namespace, runner.name, meta, runner.object.ref if runner.object else None)
    return {"kind": Kind.POD.value, "metadata": about, "spec": spec}


def _strings(given: object) -> dict[str, str]:
    return given if isinstance(given, dict) else {}


def _runner_environment(state: State, runner: Runner, owner: RunnerSetObject) -> list[Body]:
    def from_secret(variable: str, secret: str, key: str) -> Body:
        return {"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}

    agent = f"actions-runner-controller/arcfold-{settings_of(state).version}"
    variables = [
        from_secret("ACTIONS_RUNNER_INPUT_JITCONFIG", runner.name, names.JIT_KEY),
        {"name": "GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", "value": agent},
        {"name": "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "value": "1"},
    ]
    if proxy := owner.spec.access.proxy:
        secret = names.proxy_secret_name(state.namespace, owner.name)
        parts = {"http_proxy": proxy.http, "https_proxy": proxy.https, "no_proxy": proxy.no_proxy}
        variables += [from_secret(key, secret, key) for key, part in parts.items() if part]
    return variables


def _proxy_secret_body(state: State, owner: RunnerSetObject) -> Body:
    """Without its data, which only the executor may know."""
    name = names.proxy_secret_name(state.namespace, owner.name)
    return {"kind": "Secret", "metadata": _set_part_metadata(state, name, owner.ref)}


def _budgets(state: State, command: c.KeepBudget) -> list[Body]:
    specs = {names.budget_name(state.name): busy_pods_budget(state.name)}
    if not command.wanted or (command.runners_made is not None and state.runners):
        specs[names.job_budget_name(state.name)] = job_pods_budget(state.runners)
    return [
        {"metadata": _set_part_metadata(state, name, command.owner), "spec": spec}
        for name, spec in specs.items()
    ]


def _set_part_metadata(state: State, name: str, owner: Ref) -> Body:
    own = metadata.own_labels(state, "")
    labels = {key: own[key] for key in (names.SET_NAME_LABEL, names.SET_NAMESPACE_LABEL)}
    return object_metadata(state.namespace, name, Meta(labels), owner)
