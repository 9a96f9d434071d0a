import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import urllib3

from events.failures import CallFailed, Cause
from tests.clients.fakes import failure
from workers.kube import CUSTOM_KINDS, Cluster, ClusterError, WatchExpired
from workers.kube.transport import Pacer

TOKEN = "cluster-token"


def status(code, reason="", message="the server's words", **details):
    return {"kind": "Status", "code": code, "reason": reason, "message": message, "details": details}


def event(kind, body):
    return json.dumps({"type": kind, "object": body}).encode() + b"\n"


@pytest.fixture
def api(site):
    """Starts a server that gives these answers in turn: a function, or the arguments of `answer`."""

    def start(*answers, **options):
        script = list(answers)

        def handle(exchange):
            answer = script.pop(0) if len(script) > 1 else script[0]
            answer(exchange) if callable(answer) else exchange.answer(*answer)

        site.server.handler = handle
        return Cluster.connect(kubeconfig=site.write({"token": TOKEN}), **options), site.server

    return start


def hang_up(exchange):
    exchange.close_connection = True


def test_requests_have_the_right_path_type_and_body(api):
    cluster, server = api((200, {"ok": True}))
    assert cluster.get("Role", "ci", "a?b c") == {"ok": True}
    cluster.create("Pod", "ci", {"spec": {"unknown": 1}})
    cluster.patch("EphemeralRunner", "ci", "r", {"status": {}}, subresource="status", dry_run=True)
    cluster.json_patch("Pod", "ci", "p", [], subresource="status")
    cluster.delete("Pod", "ci", "p", uid="u", grace_s=0)
    assert [(seen.method, seen.target, seen.headers["Content-Type"]) for seen in server.seen] == [
        ("GET", "/apis/rbac.authorization.k8s.io/v1/namespaces/ci/roles/a%3Fb%20c", None),
        ("POST", "/api/v1/namespaces/ci/pods", "application/json"),
        (
            "PATCH",
            "/apis/actions.github.com/v1alpha1/namespaces/ci/ephemeralrunners/r/status?dryRun=All",
            "application/merge-patch+json",
        ),
        ("PATCH", "/api/v1/namespaces/ci/pods/p/status", "application/json-patch+json"),
        ("DELETE", "/api/v1/namespaces/ci/pods/p", "application/json"),
    ]
    assert json.loads(server.seen[1].body) == {"apiVersion": "v1", "kind": "Pod", "spec": {"unknown": 1}}
    options = {"propagationPolicy": "Background", "preconditions": {"uid": "u"}, "gracePeriodSeconds": 0}
    assert json.loads(server.seen[4].body).items() >= options.items()
    assert {seen.headers["Authorization"] for seen in server.seen} == {f"Bearer {TOKEN}"}


@pytest.mark.parametrize(
    ("ns", "name"), [("ci", ""), ("ci", "."), ("ci", ".."), ("ci", "p/status"), ("", "p")]
)
def test_a_name_never_addresses_another_path(api, ns, name):
    cluster, server = api((200, {}))
    assert failure(cluster.delete, "Pod", ns, name).cause is Cause.INVALID
    assert not server.seen


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (status(400), Cause.INVALID),
        (status(401), Cause.UNAVAILABLE),
        (status(403), Cause.FORBIDDEN),
        (status(403, message='pods "p" is forbidden: exceeded quota: small'), Cause.QUOTA_EXCEEDED),
        (status(404, name="ci", kind="namespaces"), Cause.NOT_FOUND),
        (status(409, "AlreadyExists"), Cause.ALREADY_EXISTS),
        (status(409, "Conflict"), Cause.CONFLICT),
        (status(422), Cause.INVALID),
        (status(422, causes=[{"field": "metadata.uid"}]), Cause.CONFLICT),
        (status(503), Cause.UNAVAILABLE),
    ],
)
def test_refusals_are_classified_in_the_servers_words(api, body, cause):
    cluster, _ = api((body["code"], body))
    failed = failure(cluster.create, "Pod", "ci", {})
    assert (failed.cause, failed.status) == (cause, body["code"]) and body["message"] in failed.message


def test_a_failed_test_operation_is_told_from_an_invalid_result(api):
    bare = status(422, "Invalid", "the server rejected our request due to an error in our request")
    cluster, _ = api((422, bare), (422, status(422, "Invalid", kind="Pod", causes=[{"field": "spec"}])))
    operations = [{"op": "test", "path": "/metadata/uid", "value": "u"}]
    assert failure(cluster.json_patch, "Pod", "ci", "p", operations).cause is Cause.CONFLICT
    assert failure(cluster.json_patch, "Pod", "ci", "p", operations).cause is Cause.INVALID


@pytest.mark.parametrize("unserved", [b"404 page not found", status(404, "NotFound", "could not find")])
def test_a_missing_crd_is_not_a_missing_object(api, unserved):
    cluster, _ = api((404, status(404, "NotFound", name="r")), (404, unserved))
    assert cluster.find("EphemeralRunner", "ci", "r") is None
    failed = failure(cluster.find, "EphemeralRunner", "ci", "r")
    assert failed.cause is Cause.UNAVAILABLE and "ephemeralrunners.actions.github.com" in failed.message


def test_discovery_names_the_missing_kinds(api):
    served = [{"name": name} for name in ("autoscalingrunnersets", "ephemeralrunnersets", "ephemeralrunners")]
    cluster, _ = api((404, b"404 page not found"), (200, {"resources": served}))
    assert cluster.missing_kinds() == list(CUSTOM_KINDS)
    assert cluster.missing_kinds() == ["AutoscalingListener"]


def test_messages_and_logs_hold_no_credential(api):
    cluster, _ = api((400, status(400, message=f"r: hunter2 from {TOKEN}")), (200, b"\xff ghp_abcdef123"))
    secret = {"metadata": {"name": "r"}, "stringData": {"jitToken": "hunter2", "runnerName": "r"}}
    assert failure(cluster.create, "Secret", "ci", secret).message == "r: *** from ***"
    assert cluster.pod_log("ci", "p", "runner", 20, 4096) == "\ufffd ***"


def test_a_list_joins_its_pages(api):
    cluster, server = api(
        (200, {"items": [{"n": 1}], "metadata": {"resourceVersion": "5", "continue": "more"}}),
        (200, {"items": [{"n": 2}], "metadata": {"resourceVersion": "5"}}),
        (200, {}),
    )
    items, version = cluster.list("Pod", None, labels="a in (b)")
    assert ([(item["kind"], item["n"]) for item in items], version) == ([("Pod", 1), ("Pod", 2)], "5")
    assert server.seen[1].path == "/api/v1/pods"
    assert server.seen[1].query == {"labelSelector": "a in (b)", "limit": "500", "continue": "more"}
    assert failure(cluster.list, "Pod", None).cause is Cause.UNAVAILABLE


def test_a_dropped_connection_repeats_a_read_but_never_a_write(api):
    cluster, server = api(hang_up, (200, {}), hang_up, (200, {}))
    assert cluster.get("Pod", "ci", "p") == {}
    assert failure(cluster.create, "Pod", "ci", {}).cause is Cause.UNAVAILABLE
    assert [seen.method for seen in server.seen] == ["GET", "GET", "POST"]


def test_a_server_that_does_not_answer_times_out(api):
    cluster, _ = api(lambda exchange: exchange.hang(), timeout_s=0.1)
    assert "did not answer in time" in failure(cluster.get, "Pod", "ci", "p").message


def test_throttling_is_obeyed_within_bounds(api):
    briefly, for_long = ((429, status(429), {"Retry-After": seconds}) for seconds in (0, 60))
    cluster, server = api(briefly, (201, {}), for_long, briefly)
    assert cluster.create("Pod", "ci", {}) == {}
    failed = failure(cluster.create, "Pod", "ci", {})
    assert (failed.cause, failed.retry_after_s, len(server.seen)) == (Cause.RATE_LIMITED, 60, 3)
    assert failure(cluster.create, "Pod", "ci", {}).cause is Cause.RATE_LIMITED


def test_the_pacer_allows_a_burst_and_then_spaces_requests(clock):
    pacer = Pacer(2)
    assert [pacer.reserve() for _ in range(4)] == [0, 0, 0.5, 1]
    clock.tick(60)
    assert [pacer.reserve() for _ in range(3)] == [0, 0, 0.5]


QUOTA_CONFLICT = (
    409,
    status(
        409,
        "Conflict",
        'Operation cannot be fulfilled on resourcequotas "roomy": the object has been modified',
    ),
)
WRITES = {
    "create": lambda cluster: cluster.create("Secret", "ci", {}),
    "fenced": lambda cluster: cluster.create_fenced("Pod", "ci", {}, lambda: None, 30),
    "patch": lambda cluster: cluster.patch("Pod", "ci", "p", {}),
    "json patch": lambda cluster: cluster.json_patch("Pod", "ci", "p", []),
    "delete": lambda cluster: cluster.delete("Pod", "ci", "p"),
}


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr("workers.kube.cluster.time", SimpleNamespace(sleep=asked.append))
    return asked


def test_a_create_that_loses_a_race_for_the_quota_is_sent_again_behind_its_fence(api, pauses):
    cluster, server = api(QUOTA_CONFLICT, QUOTA_CONFLICT, (201, {"n": 1}), QUOTA_CONFLICT, (201, {"n": 2}))
    fenced_after = []
    assert cluster.create_fenced("Pod", "ci", {}, lambda: fenced_after.append(len(pauses)), 30) == {"n": 1}
    assert cluster.create("Secret", "ci", {}) == {"n": 2}
    assert (fenced_after, len(server.seen), len(set(pauses))) == ([0, 1, 2], 5, 3)


def test_a_fence_that_closes_ends_the_repeats(api, pauses):
    def fence():
        if pauses:
            raise CallFailed(Cause.UNKNOWN_OUTCOME, "the claim is lost")

    cluster, _ = api(QUOTA_CONFLICT, (201, {}))
    assert failure(cluster.create_fenced, "Pod", "ci", {}, fence, 30).cause is Cause.UNKNOWN_OUTCOME


@pytest.mark.parametrize(
    ("answer", "sent"), [(QUOTA_CONFLICT, 7), ((409, status(409, "Conflict", "a policy says no")), 1)]
)
def test_a_lasting_conflict_is_left_to_the_caller(api, pauses, answer, sent):
    cluster, server = api(answer)
    assert (failure(cluster.create, "Pod", "ci", {}).cause, len(server.seen)) == (Cause.CONFLICT, sent)


def test_writes_are_waited_for_beyond_the_servers_limit_and_reads_are_not(api, monkeypatch):
    cluster, _ = api((200, {}))
    waits, timeout = [], urllib3.Timeout
    monkeypatch.setattr(urllib3, "Timeout", lambda **each: waits.append(each["read"]) or timeout(**each))
    cluster.get("Pod", "ci", "p")
    for write in WRITES.values():
        write(cluster)
    cluster.create_fenced("Pod", "ci", {}, lambda: None, 60)
    assert waits == [20, 39, 35, 39, 39, 39, 65]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(
    "body",
    [
        status(504, "Timeout", "Timeout: request did not complete within the allotted timeout"),
        status(500, "InternalError", 'failed calling webhook "policy.test": context deadline exceeded'),
    ],
)
def test_a_write_that_times_out_at_the_server_points_at_the_webhooks(api, write, body):
    cluster, server = api((body["code"], body))
    failed = failure(WRITES[write], cluster)
    assert (failed.cause, len(server.seen)) == (Cause.UNAVAILABLE, 1)
    assert all(words in failed.message for words in ("timed out", "admission webhook", body["message"]))
    assert "admission" not in failure(cluster.get, "Pod", "ci", "p").message


def test_a_write_that_times_out_here_points_at_the_webhooks(api, monkeypatch):
    monkeypatch.setattr("workers.kube.transport._ANSWER_MARGIN_S", 0.05)
    cluster, _ = api(lambda exchange: exchange.hang())
    failed = failure(cluster.create_fenced, "Pod", "ci", {}, lambda: None, 0.05)
    assert failed.cause is Cause.UNAVAILABLE
    assert "timed out" in failed.message and "admission webhook" in failed.message
    assert "kubeconfig" not in failed.message


def test_a_hang_up_is_a_timeout_once_the_servers_deadline_has_passed(api):
    """A real server often does that, where it could have answered 504."""
    cluster, _ = api(hang_up, lambda exchange: time.sleep(0.05) or hang_up(exchange))
    early, late = (failure(cluster.create_fenced, "Pod", "ci", {}, lambda: None, s) for s in (30, 0.05))
    assert "timed out" not in early.message
    assert late.cause is Cause.UNAVAILABLE and "admission webhook" in late.message


def test_a_webhook_that_refuses_connections_is_no_timeout(api):
    cluster, _ = api(
        (500, status(500, message='Post "https://policy.test/?timeout=10s": connection refused'))
    )
    assert "timed out" not in failure(cluster.create, "Pod", "ci", {}).message


@pytest.mark.parametrize(
    "content", ["", "[1]", "users: [{token: hunter2", "users: [{user: {token: hunter2}}]", "clusters: []"]
)
def test_a_broken_kubeconfig_gives_one_line_that_quotes_nothing(tmp_path, content):
    (tmp_path / "config").write_text(content)
    with pytest.raises(ClusterError, match="cannot use the kubeconfig") as caught:
        Cluster.connect(kubeconfig=tmp_path / "config")
    assert "\n" not in str(caught.value) and "hunter2" not in str(caught.value)


def test_the_kubeconfig_variable_is_used_and_never_fallen_past(site, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(site.write()))
    assert Cluster.connect().host == site.server.url
    (tmp_path / ".kube").mkdir()
    (tmp_path / "config").rename(tmp_path / ".kube" / "config")
    with pytest.raises(ClusterError, match="does not exist"):
        Cluster.connect()


def test_a_watch_yields_whole_lines_without_waiting_for_more(api):
    first_batch_seen = threading.Event()
    bookmark = event("BOOKMARK", {"n": 3})

    def stream(exchange):
        exchange.begin_stream()
        exchange.chunk(event("ADDED", {"n": 1}) + event("DELETED", {"n": 2}) + bookmark[:9])
        first_batch_seen.wait(30)
        exchange.chunk(bookmark[9:])
        exchange.chunk(b"")

    cluster, server = api(stream)
    batches = iter(cluster.watch("Pod", "ci", "5", timeout_s=60))
    assert next(batches) == [("ADDED", {"n": 1}), ("DELETED", {"n": 2})]
    first_batch_seen.set()
    assert list(batches) == [[("BOOKMARK", {"n": 3})]]
    expected = {
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": "5",
        "timeoutSeconds": "60",
    }
    assert server.seen[0].query == expected


def test_an_expired_watch_first_delivers_what_came_before(api):
    cluster, _ = api((200, event("ADDED", {}) + event("ERROR", status(410))), (410, status(410)))
    batches = iter(cluster.watch("Pod", "ci", "5"))
    assert next(batches) == [("ADDED", {})]
    with pytest.raises(WatchExpired):
        next(batches)
    with pytest.raises(WatchExpired):
        list(cluster.watch("Pod", "ci", "5"))


def cut_stream(exchange):
    exchange.begin_stream()
    exchange.close_connection = True


def silent_stream(exchange):
    exchange.begin_stream()
    exchange.hang()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403, status(403)), Cause.FORBIDDEN),
        ((200, event("ERROR", status(500))), Cause.UNAVAILABLE),
        ((200, b"<html>\n"), Cause.UNAVAILABLE),
        (cut_stream, Cause.UNAVAILABLE),
        (silent_stream, Cause.UNAVAILABLE),
    ],
)
def test_a_watch_that_breaks_or_goes_silent_fails(api, answer, cause):
    cluster, _ = api(answer)
    assert failure(list, cluster.watch("Pod", "ci", "5", timeout_s=1, grace_s=0.1)).cause is cause


def test_a_watch_is_closed_from_another_thread(api):
    cluster, server = api(silent_stream)
    watch = cluster.watch("Pod", "ci", "5")
    with ThreadPoolExecutor(1) as pool:
        batches = pool.submit(list, watch)
        assert server.hanging.wait(30)
        watch.close()
        assert batches.result(30) == []
    assert server.hung_up.wait(30)
