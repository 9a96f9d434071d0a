"""The console on a real control plane and Redis: each page's task in a browser, and what holds for all."""

import csv
import io
import json
import re
from urllib.parse import urlencode

import pytest
from redis import Redis
from redis.exceptions import NoPermissionError

from sandbox.processes import free_port
from specs.machines import MACHINES
from tests.console.support import ENV_VALUE, FALLBACK_VALUE, MARKUP, Console, documented_reader, reader_url
from tests.e2e.harness import all_run
from tests.history.support import url_of
from tests.waiting import eventually

pytestmark = pytest.mark.cluster


def job_path(release, job):
    return f"/sets/{release.key}/job?{urlencode({'id': job.id})}"


def pages(fleet):
    sets = [f"/sets/{each.key}" for each in (fleet.linux, fleet.broken)]
    jobs = [job_path(fleet.linux, each) for each in (fleet.ended, fleet.odd, fleet.running)]
    return [
        *("/", *sets, *jobs, job_path(fleet.broken, fleet.waiting), "/jobs", "/usage", "/usage?by=workflow"),
        *(
            f"/jobs?{urlencode({'q': MARKUP + ' absent'})}",
            f"/machines/EphemeralRunner?set={fleet.linux.key}",
        ),
    ]


def test_the_fleet_says_what_is_wrong_and_leads_to_the_fix(fleet, browser):
    browser.visit(fleet.console.url)
    assert browser.texts("#sets .name a") == ["broken", "linux"]
    assert "exited with code 1" in browser.text("#sets .why")
    browser.until_shown("#sets .waiting", "1")

    browser.submit("#filter", "failing")
    assert browser.value("location.search") == "?q=failing"
    assert browser.texts("#sets .name a") == ["broken"]

    browser.follow("#sets .name a")
    assert "Correct the template or the image" in browser.text(".finding .fix")
    assert browser.texts("#waiting .name a") == ["deploy"]
    assert browser.problems == []


def test_the_fleet_shows_who_holds_a_pool(fleet):
    eventually(lambda: [pool["held"] for pool in fleet.console.data("/sets")["pools"]] == [1])
    [pool] = fleet.console.data("/sets")["pools"]
    assert (pool["name"], pool["size"], pool["sets"][0]["name"]) == ("gpu", 8, "linux")
    assert "1 of 8" in fleet.console.get("/").text


@pytest.mark.slow
def test_the_fleet_follows_a_new_job_and_keeps_the_focus(fleet, browser):
    browser.visit(f"{fleet.console.url}/?q=linux")
    browser.value("document.querySelector('#sets .name a').focus()")
    [job] = fleet.linux.queue(1, None, name="latecomer")
    all_run([job])
    browser.until("document.querySelector('#sets .meter').ariaLabel.startsWith('2 busy')")
    assert browser.value("document.activeElement.textContent") == "linux"
    fleet.stage.github.finish_job(job)


def test_a_set_shows_its_runners_jobs_and_replays_a_span(fleet, browser):
    browser.visit(f"{fleet.console.url}/sets/{fleet.linux.key}")
    assert fleet.running.runner_name in browser.text("#runners")
    assert "soak test" in browser.texts("#runners a")
    assert "compile" in browser.texts("#recent a")

    browser.submit("#span [name=since]", "1h")
    assert browser.value("location.pathname") == f"/sets/{fleet.linux.key}/replay"
    # Only the page's script, if the policy lets it run, puts runners on the page.
    browser.until_shown("body", fleet.running.runner_name)
    assert browser.problems == []


def test_a_run_url_ends_in_the_jobs_story(fleet, browser):
    browser.visit(fleet.console.url)
    browser.submit("[role=search] input", url_of(fleet.ended))
    assert browser.text("h1") == "compile"
    assert re.search(
        f"assigned.*started on runner {fleet.ended.runner_name}.*succeeded", browser.text("#story")
    )

    browser.follow("#replay")
    browser.until_shown("#details", fleet.ended.runner_name)
    browser.follow("h1 a")
    assert browser.value("location.pathname") == f"/sets/{fleet.linux.key}"


def test_words_find_jobs_and_a_waiting_one_says_why(fleet, browser):
    browser.visit(f"{fleet.console.url}/jobs")
    browser.submit("#q", "Example-Org/APP")
    assert browser.texts("#found .name a") == ["soak test", "compile"]

    browser.submit("#q", "deploy")
    assert browser.text(".heading .badge") == "waiting"
    assert "Correct the template or the image" in browser.text(".finding .fix")


def test_usage_has_charts_groups_and_the_csv_of_the_command(fleet, browser):
    browser.visit(f"{fleet.console.url}/usage")
    assert "example-org/app" in browser.texts("#groups .name a")
    assert browser.value("document.querySelector('.plot rect.bad').getBoundingClientRect().height") > 10

    browser.follow("#groups .tabs a:nth-child(2)")
    address = browser.value("document.querySelector('#csv').href")
    assert address.endswith("/usage.csv?by=workflow")

    def agree():
        printed = fleet.stage.arcfold("usage", "--by", "workflow", "-o", "csv").stdout
        return fleet.console.get(address).text == printed and printed

    rows = list(csv.DictReader(io.StringIO(eventually(agree))))
    assert [row["failures"] for row in rows if row["workflow"].startswith("'=</title>")] == ["1"]


def test_the_diagrams_mark_a_sets_phases(fleet, browser):
    browser.visit(f"{fleet.console.url}/sets/{fleet.linux.key}")
    browser.follow("#phases")
    assert browser.texts(".diagram .present text") == ["Running"]

    browser.follow("#list a[href*='/EphemeralRunner?']")
    assert any(each.startswith("Busy") for each in browser.texts(".diagram .present text"))
    assert fleet.running.runner_name in browser.text("#phase-Busy")


def test_every_machine_is_drawn_with_every_phase(fleet):
    for machine in MACHINES:
        page = fleet.console.get(f"/machines/{machine.name}").text
        assert re.findall(r'dy="4.5">([^<]+)</text>', page) == list(machine.phases)


@pytest.mark.slow
def test_no_page_runs_a_strangers_text_asks_another_host_or_overflows_a_small_window(fleet, browser):
    browser.set_size(720, 450)
    try:
        for path in pages(fleet):
            browser.visit(fleet.console.url + path)
            assert browser.value("document.querySelector('#planted') === null")
            assert browser.problems == []
            assert all(each.startswith(fleet.console.url) for each in browser.requests)
            assert browser.value("document.documentElement.scrollWidth <= innerWidth"), path
    finally:
        browser.set_size(1360, 850)
    browser.visit(fleet.console.url + job_path(fleet.linux, fleet.odd))
    assert browser.text("h1") == MARKUP


def test_every_page_has_its_json_and_none_holds_a_credential_or_an_env_value(fleet):
    console, broken = fleet.console, f"/sets/{fleet.broken.key}"
    answers = [
        console.get(path) for path in (f"{broken}/replay", f"/api{broken}/replay", f"{broken}/log.jsonl")
    ]
    for path in pages(fleet):
        page = console.get(path)
        data = console.get(re.search(r'id="json" href="([^"]+)"', page.text)[1].replace("&amp;", "&"))
        assert data.json()["notices"] == []
        assert "<img id=planted" not in page.text
        answers += [page, data]
    forbidden = [ENV_VALUE, FALLBACK_VALUE, "ghp_", "looks-only", *fleet.stage.github.issued_credentials]
    for answer in answers:
        assert answer.status_code == 200
        assert [each for each in forbidden if each in answer.text] == [], answer.url
        policy = answer.headers["Content-Security-Policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
    assert "cannot open *** with ***" in answers[2].text
    assert "script-src 'sha256-" in answers[0].headers["Content-Security-Policy"]
    assert "cannot open *** with ***" in console.data(broken)["problems"][0]["evidence"][0]


def test_a_saved_log_verifies(fleet, tmp_path):
    (tmp_path / "log").write_bytes(fleet.console.get(f"/sets/{fleet.broken.key}/log.jsonl").content)
    result = fleet.stage.arcfold("replay", str(tmp_path / "log"), "--verify")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
def test_it_only_reads(fleet, method):
    for path in ("/", "/api/sets", "/static/console.js", "/absent"):
        answer = fleet.console.http.request(method, path)
        assert (answer.status_code, answer.headers["Allow"]) == (405, "GET, HEAD")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("CI.example.com:443", 200),
        ("localhost", 200),
        ("[::1]:80", 200),
        ("localhost.example", 400),
        ("", 400),
    ],
)
def test_it_answers_only_the_names_that_it_was_given(fleet, host, status):
    answer = fleet.console.http.get("/api/sets", headers={"Host": host})
    assert (answer.status_code, "linux" in answer.text) == (status, status == 200)


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/sets?show=some", 400, "use one of all, trouble"),
        ("/sets/ci/absent", 404, "no scale set ci/absent"),
        ("/sets/ci/%00", 404, "names no scale set"),
        ("/sets/ci/absent/replay", 404, "no log of ci/absent"),
        ("/sets/KEY/replay?since=soon", 400, "is not a time"),
        ("/sets/KEY/replay?since=1m&until=2m", 400, "swap them"),
        ("/sets/KEY/replay?until=2001-01-01", 404, "has been trimmed"),
        ("/sets/KEY/job?id=absent", 404, "has no job"),
        ("/sets/KEY/job?id=1&run=x", 400, "whole number"),
        ("/jobs?q=https://github.com/octo/app/pull/1", 400, "not the URL of a workflow run"),
        (f"/jobs?q={'a' * 501}", 400, "longer than 500"),
        ("/usage?by=colour", 400, "use one of repository"),
        ("/usage?set=ci/absent", 400, "has no scale set ci/absent"),
        ("/sets/KEY/replay?since=9999-01-01", 400, "in the future"),
        ("/usage?price=nan", 400, "is not a price"),
        ("/usage?since=9999-01-01", 400, "in the future"),
        ("/machines/Toaster", 404, "no machine"),
        ("/machines?set=ci/absent", 404, "no log of ci/absent"),
        ("/absent", 404, "no such page"),
    ],
)
def test_a_bad_address_gets_its_cause_and_fix(fleet, path, status, words):
    path = path.replace("KEY", fleet.linux.key)
    page, data = (fleet.console.get(each) for each in (path.replace("/sets?", "/?"), f"/api{path}"))
    assert (page.status_code, data.status_code) == (status, status)
    assert words in page.text and words in data.json()["message"]


def test_a_period_of_any_length_is_charted(fleet):
    found = fleet.console.data("/usage", since="0001-01-01", until="9999-12-31")
    assert sum(each["jobs"] for each in found["series"]) == found["total"]["jobs"] > 0


def test_a_run_that_no_set_has_heard_of_says_why_that_can_be(fleet):
    found = fleet.console.data("/jobs", q="https://github.com/example-org/app/actions/runs/1/job/2")
    assert found["jobs"] == []
    assert "until it assigns it" in found["whyNone"]


@pytest.mark.slow
def test_the_documented_reader_serves_the_commands_and_can_change_nothing(fleet):
    url, key = reader_url(fleet.stage.box.redis), fleet.linux.key
    for arguments, words in (
        (("status",), "Serving"),
        (("explain", key), "0 jobs waiting"),
        (("explain", url_of(fleet.running)), "the job started"),
        (("jobs",), "compile"),
        (("usage",), "example-org/app"),
        (("export", key), "soak test"),
    ):
        result = fleet.stage.arcfold(*arguments, REDIS_URL=url)
        assert (result.returncode, result.stderr) == (0, "") and words in result.stdout, arguments
    with Redis.from_url(url) as client:
        for command in ("SET arcfold:x 1", "EVAL return 0", "CLIENT PAUSE 1", "GET rq:x"):
            with pytest.raises(NoPermissionError):
                client.execute_command(*command.split())


@pytest.mark.slow
def test_without_the_cluster_the_logs_tell(fleet, browser, tmp_path):
    stage = fleet.stage
    config = stage.box.controller_kubeconfig.read_text()
    (tmp_path / "config").write_text(re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{free_port()}", config))
    console = Console(stage, KUBECONFIG=tmp_path / "config")

    browser.visit(console.url)
    assert "The cluster cannot be read" in browser.text("#notices")
    assert browser.texts("#sets .badge") == ["RunnersFailing", "Serving"]
    assert ENV_VALUE not in json.dumps([console.data("/sets"), console.data(f"/sets/{fleet.broken.key}")])
    runners = console.data(f"/sets/{fleet.linux.key}")["runners"]
    assert fleet.running.runner_name in [each["name"] for each in runners]
    assert console.get("/sets/ci/absent").status_code == 503

    assert console.process.stop() == 0
    browser.until_shown("#offline:not([hidden])", "does not answer")


@pytest.mark.slow
def test_without_redis_the_cluster_tells_and_the_rest_comes_back(fleet):
    stage = fleet.stage
    with stage.box.redis.client() as client:
        client.execute_command("ACL SETUSER late reset off >not-shown", *documented_reader())
        console = Console(stage, REDIS_URL=stage.box.redis_url.replace("://", "://late:not-shown@"))

        found = console.data("/sets")
        assert [(each["source"], each["away"]) for each in found["notices"]] == [("redis", True)]
        assert [(each["name"], each["waiting"]) for each in found["sets"]] == [
            ("broken", None),
            ("linux", None),
        ]
        for path in ("/", f"/sets/{fleet.broken.key}", "/jobs?q=soak", "/usage?set=linux", "/machines"):
            page = console.http.get(path, follow_redirects=True)
            assert page.status_code == 200 and "Redis cannot be read" in page.text
            assert [each for each in ("not-shown", ENV_VALUE, FALLBACK_VALUE) if each in page.text] == []
        assert "usage.csv" not in console.get("/usage").text
        assert console.data(job_path(fleet.linux, fleet.running))["job"]["name"] == "soak test"
        for path in ("/usage.csv", f"/sets/{fleet.linux.key}/replay"):
            assert console.get(path).status_code == 503

        client.execute_command("ACL SETUSER late on")
    eventually(lambda: console.rows()["linux"]["waiting"] == 0)
    assert console.process.stop() == 0


@pytest.mark.slow
def test_a_deleted_set_keeps_its_page_and_its_replay(fleet):
    release = fleet.stage.install("brief")
    release.says("Serving")
    release.uninstall()
    path = f"/sets/{release.key}"
    eventually(lambda: fleet.console.get(f"/api{path}").json().get("reason") == "Deleted")
    eventually(lambda: "brief" not in fleet.console.rows())
    eventually(lambda: "The set was deleted at" in fleet.console.get(path).text)
    assert fleet.console.get(f"{path}/replay").status_code == 200
