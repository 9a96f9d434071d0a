import json

import httpx
import pytest

from events.failures import Cause
from events.jobs import Statistics
from tests.clients.fakes import failure, ok, service_error, session_body
from workers.github import EmptyPoll, JobEntry, Message, MessageQueue, PollInterrupted


@pytest.fixture
def queue(client, github):
    github.service.append(ok(session_body()))
    queue = MessageQueue(client, 7, client.create_session(7, "me"))
    github.service_requests.clear()
    return queue


def envelope(body, **fields):
    return ok({"messageId": 9, "messageType": "RunnerScaleSetJobMessages", "body": body, **fields})


def test_requests_keep_the_queues_query_and_carry_its_token(queue, github):
    github.service += [httpx.Response(202), httpx.Response(202), httpx.Response(404), ok({"value": [2]})]
    assert queue.poll(0, 5) is None
    assert queue.poll(9, 0) is None
    queue.acknowledge(9)
    assert queue.acquire([1, 2]) == [2]
    sent = github.service_requests
    assert [f"{request.method} {request.url.raw_path.decode()}" for request in sent] == [
        "GET /messages?sessionId=s1",
        "GET /messages?sessionId=s1&lastMessageId=9",
        "DELETE /messages/9?sessionId=s1",
        "POST /tenant/_apis/runtime/runnerscalesets/7/acquirejobs?api-version=6.0-preview",
    ]
    assert {request.headers["Authorization"] for request in sent} == {"Bearer queue-token-1"}
    assert [request.headers["X-ScaleSetMaxCapacity"] for request in sent[:2]] == ["5", "0"]
    assert sent[3].content == b"[1,2]"


def test_job_entries_are_read_leniently(queue, github):
    entries = [
        {
            "MessageType": "JobStarted",
            "jobId": 42,
            "runnerId": 5,
            "runnerName": None,
            "jobDisplayName": "\ud83d\x1b" + "x" * 600,
            "queueTime": "0001-01-01T00:00:00Z",
            "scaleSetAssignTime": "",
            "runnerAssignTime": "2030-01-01T01:00:00.500000000+01:00",
        },
        {"messageType": "JobAvailable", "runnerRequestId": 8},
        {"messageType": "JobInvented"},
        None,
    ]
    github.service.append(envelope(json.dumps(entries), statistics={"totalAssignedJobs": 2}))
    started = JobEntry(
        "JobStarted", "42", runner_id=5, display_name="x" * 512, runner_assigned_at=1893456000.5
    )
    assert queue.poll(0, 5) == Message(9, Statistics(assigned=2), (started, JobEntry("JobAvailable", "8", 8)))


@pytest.mark.parametrize(
    "answer",
    [
        envelope(None),
        envelope("[{"),
        envelope("[" * 100_000),
        envelope('[{"messageType": "JobAssigned"}]', messageType="Invented"),
    ],
)
def test_a_message_that_makes_no_sense_can_still_be_acknowledged(queue, github, answer):
    github.service.append(answer)
    assert queue.poll(0, 5) == Message(9, None, ())


def test_an_empty_answer_is_told_from_a_broken_one(queue, github):
    github.service += [httpx.Response(200), httpx.Response(200, html="<p>Hi")]
    with pytest.raises(EmptyPoll):
        queue.poll(0, 5)
    assert failure(queue.poll, 0, 5).cause is Cause.UNAVAILABLE


def test_the_broker_has_no_jobs_to_acquire(queue, github):
    github.service.append(httpx.Response(404, text="404 page not found"))
    assert queue.acquire([1]) == []


@pytest.mark.parametrize(
    ("method", "arguments"), [("poll", [0, 5]), ("acknowledge", [9]), ("acquire", [[1]])]
)
def test_an_expired_token_refreshes_the_session_once(queue, github, method, arguments):
    refreshed = ok(session_body("queue-token-2", "https://moved.test/q"))
    github.service += [httpx.Response(401), refreshed, httpx.Response(202)]
    getattr(queue, method)(*arguments)
    assert github.service_requests[2].headers["Authorization"] == "Bearer queue-token-2"
    assert queue.session.queue_url == "https://moved.test/q"
    github.service += [httpx.Response(401), refreshed, httpx.Response(401)]
    assert failure(getattr(queue, method), *arguments).cause is Cause.UNAVAILABLE


@pytest.mark.parametrize(
    ("name", "cause"),
    [("RunnerAdminException", Cause.SESSION_GONE), ("RunnerScaleSetNotFoundException", Cause.SCALE_SET_GONE)],
)
def test_the_refresh_says_what_is_gone(queue, github, name, cause):
    github.service += [httpx.Response(401), service_error(404, name)]
    assert failure(queue.poll, 0, 5).cause is cause


def test_polls_need_neither_the_secret_nor_an_admin_token(clock, queue, github, secrets):
    secrets.objects.clear()
    clock.tick(3000)
    github.service.append(httpx.Response(202))
    assert queue.poll(0, 5) is None


def test_an_interrupt_waits_for_the_next_poll_and_is_spent_on_it(queue, github):
    github.service += [httpx.Response(204), httpx.Response(202)]
    queue.interrupt()
    queue.acknowledge(9)
    with pytest.raises(PollInterrupted):
        queue.poll(0, 5)
    assert queue.poll(0, 5) is None
