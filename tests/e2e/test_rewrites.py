"""Nulls, rewriting policies, an object too deep to decode, and stalls, on a real API server."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from sandbox.certificates import Certificate
from sandbox.kubelet import fates
from sandbox.processes import LOOPBACK
from tests.e2e.harness import all_succeed
from tests.e2e.rig import deadlines, events, holds_for, warm
from tests.waiting import eventually

pytestmark = pytest.mark.cluster

SETS = "/apis/actions.github.com/v1alpha1/namespaces/{}/autoscalingrunnersets/{}"
JSON_PATCH = "application/json-patch+json"


@contextmanager
def policy(stage, namespace, plural, path, value):
    """A mutating webhook that sets one field. Gives the list of the requests that it has seen."""
    seen, certificate = [], Certificate.create(stage.directory, namespace)
    patch = base64.b64encode(json.dumps([{"op": "add", "path": path, "value": value}]).encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append(request := review.pop("request"))
            answer = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({**review, "response": answer}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.socket = certificate.server_context().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rule = {
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": [plural],
        }
        hook = {
            "name": "policy.example.com",
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{server.server_port}/",
                "caBundle": base64.b64encode(certificate.path.read_bytes()).decode(),
            },
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [rule],
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = "MutatingWebhookConfiguration"
        about = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": namespace},
        }
        stage.cluster.create({**about, "webhooks": [hook]})
        try:
            yield seen
        finally:
            stage.cluster.delete(kind, None, namespace)
            server.shutdown()


def set_template(release, template):
    """A merge patch would drop the nulls. The answer is not decoded, since it may be too deep."""
    operations = [{"op": "add", "path": "/spec/template", "value": template}]
    release.cluster.send(
        "PATCH", SETS.format(release.namespace, release.name), operations, content_type=JSON_PATCH
    )


def with_empty_keys(image):
    return {
        "spec": {"nodeSelector": None, "containers": [{"name": "runner", "image": image, "resources": None}]}
    }


def images(release):
    return {pod["spec"]["containers"][0]["image"] for pod in release.pods}


def test_jobs_are_served_and_writes_stop_whatever_the_cluster_makes_of_them(stage):
    stage.grant_further_rights()
    rewritten, crippled, runner = stage.new_namespace(), stage.new_namespace(), "/spec/ephemeralRunnerSpec"
    with policy(stage, rewritten, "ephemeralrunnersets", f"{runner}/spec/hostname", "by-policy") as seen:
        with policy(stage, crippled, "ephemeralrunnersets", f"{runner}/runnerScaleSetId", 99):
            stage.start()
            nulls, mutated, stuck = (
                stage.install(namespace=each, scope=f"{each}-org", min_runners=1)
                for each in (stage.namespace, rewritten, crippled)
            )
            for image in ("runner:1", "runner:2"):
                for release in (nulls, mutated):
                    set_template(release, with_empty_keys(image))
                eventually(lambda image=image: images(nulls) == images(mutated) == {image})
            assert "spec.ephemeralRunnerSpec.runnerScaleSetId" in stuck.says("WriteRefused")

        for release in (nulls, mutated):
            release.serve()
            warm(release, 1)
        assert "spec.ephemeralRunnerSpec.spec.hostname" in mutated.says("Serving")
        assert (bool(events(mutated, "WriteUndone")), events(nulls, "WriteUndone")) == (True, [])
        revisions = [release.runner_sets[0]["spec"]["actionableRevision"] for release in (nulls, mutated)]
        holds_for(
            2,
            lambda: (
                [each.runner_sets[0]["spec"]["actionableRevision"] for each in (nulls, mutated)] == revisions
            ),
        )
        assert revisions[0] <= 2 and len(seen) < 30
    stuck.serve()


@pytest.mark.parametrize("found_by", ["watch", pytest.param("list", marks=pytest.mark.slow)])
def test_a_set_that_is_too_deep_to_decode_is_refused_alone(stage, found_by):
    deep, healthy = stage.install("deep"), stage.install()
    good = deep.object["spec"]["template"]
    if found_by == "watch":
        stage.start()
        deep.says("Serving")
    set_template(deep, {"spec": {**good["spec"], "x": msgspec.Raw(b'{"a":' * 1200 + b"1" + b"}" * 1200)}})
    try:
        if found_by == "list":
            stage.start()
        healthy.serve()
        told = eventually(
            lambda: "InvalidSpec" in (text := stage.arcfold("explain", deep.key).stdout) and text
        )
        assert "deeper than the limit of 64 levels" in " ".join(told.split())
        assert stage.arcfold("status").returncode == 0
    finally:
        set_template(deep, good)
    deep.serve()


def test_a_stall_is_named_and_outlives_a_loss_of_redis_as_other_trouble_does(stage):
    stage.start()
    crashing = stage.install("crashing", namespace=stage.new_namespace(), min_runners=1, image="runner:bad")
    stage.kubelet.set_fate(fates.Crash(), image="runner:bad")
    stalled = stage.install(annotations=deadlines(job_wait_limit="2s"))
    stalled.says("Serving")
    with stage.github.inject("generate_jit_config", hang=True, scale_set=stalled.name):
        jobs = stalled.queue()
        assert "phase Registering, and its call RegisterRunner has no answer yet" in stalled.says("Stalled")
        crashing.edit({"minRunners": 3})
        # What was said of an earlier spec is not carried on.
        eventually(lambda: crashing.ready["observedGeneration"] == 2)
        crashing.says("RunnersFailing")

        def shown():
            return [(each.ready["reason"], each.ready["lastTransitionTime"]) for each in (stalled, crashing)]

        before = shown()
        stage.box.redis.flush()
        holds_for(6, lambda: shown() == before)
    all_succeed(jobs)
    stalled.says("Serving")
