import json
import re
from contextlib import closing

import pytest

from arcfold.replay import lanes
from benchmarks.replay import write_logs
from tests.replay.browser import CHROMIUM, Browser
from tests.replay.support import refusal, replay, run, timeline_of

OPEN_ENTRY = "document.querySelector('#details details[open]')?.innerText"


def data_of(log, *options):
    page = replay(log, "--html", "-", *options).stdout
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def runner_lanes(data):
    return [lane for lane in data["lanes"] if lane["runner"]]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("there is no Chromium")
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    path = tmp_path / "page.html"

    def show(log):
        assert replay(log, "--html", path).exit_code == 0
        browser.open(path)
        return browser

    yield show
    assert (browser.problems, [url for url in browser.requests if not url.startswith("blob:")]) == (
        [],
        [path.as_uri()],
    )


def test_the_data_has_the_counts_the_phases_and_ready(log):
    data = data_of(log)
    failing = next(change["at"] for change in data["ready"] if change["reason"] == "RunnersFailing")
    waiting, _, ready, _ = [point for point in data["points"] if point[0] <= failing][-1][1:]
    assert (waiting > 0, ready) == (True, 0)
    assert max(point[4] for point in data["points"]) == 5
    phases = [phase for _, phase in runner_lanes(data)[0]["phases"]]
    assert phases[phases.index("Idle") :][:2] == ["Idle", "Busy"]
    assert phases[-1] == ""


def test_a_page_of_a_later_time_begins_with_what_was_there(log):
    data = data_of(log, "--since", "08:01:00", "--until", "08:01:20")
    health = next(lane for lane in data["lanes"] if lane["resource"].endswith(".health"))
    assert health["phases"][0] == [pytest.approx(data["start"], abs=0.001), "BackingOff"]
    assert [change["reason"] for change in data["ready"]] == ["RunnersFailing"]
    assert data["end"] - data["start"] <= 20.001


def test_filters_choose_the_lanes(log):
    update = next(each["update"] for each in timeline_of(log, "--all") if each["text"].startswith("started"))
    for option, wanted in (("--job", update["job"]["id"]), ("--resource", update["runner_name"])):
        assert [lane["name"] for lane in runner_lanes(data_of(log, option, wanted))] == [
            update["runner_name"]
        ]


def test_a_page_stays_bounded_and_says_what_it_leaves_out(log, monkeypatch):
    whole = data_of(log)
    for limit, value in (("MOST_RUNNERS", 2), ("MOST_MARKS", 5), ("MOST_POINTS", 20)):
        monkeypatch.setattr(lanes, limit, value)
    data = data_of(log)
    assert sorted(lane["troubled"] for lane in runner_lanes(data)) == [False, False, True, True]
    assert data["runnersLeftOut"] == len(runner_lanes(whole)) - 4
    assert {(len(lane["marks"]), lane["leftOut"] > 0) for lane in runner_lanes(data)} == {(5, True)}
    assert len(data["points"]) <= 20
    assert max(point[1] for point in data["points"]) == max(point[1] for point in whole["points"])


def test_the_page_never_replaces_its_log(log, tmp_path):
    path = tmp_path / "log"
    path.write_bytes(log)
    assert "would overwrite" in refusal(run("replay", path, "--html", path))
    assert path.read_bytes() == log


def test_a_click_on_a_transition_shows_its_event_guard_and_patches(show, log):
    page = show(log)
    assert "RunnersFailing" in page.texts("#ready .bar")
    assert "Permission denied" in page.value(OPEN_ENTRY)
    page.type("#filter", "registration")
    page.click("#rows .mark.move")
    page.until(f"{OPEN_ENTRY}?.includes('GUARD')")
    page.value(
        "[...document.querySelectorAll('summary')].find(e => e.innerText.includes('→ Recording')).id = 'it'"
    )
    page.click("#it")
    shown = page.until(f"{OPEN_ENTRY}?.includes('→ Recording') && {OPEN_ENTRY}")
    for part in ("GUARD\nsucceeded", '"type": "ScaleSetFound"', '"runner-scale-set-id": "1"', "OUTCOME"):
        assert part in shown


def test_the_chart_is_drawn_and_a_drag_zooms(show, log):
    page = show(log)
    painted = "(c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter(Boolean).length)"
    assert page.value(f"{painted}(document.querySelector('canvas'))") > 10_000
    before = page.texts("#axis time"), page.texts("#count")
    page.drag("#chart", 0.02, 0.2)
    assert page.texts("#axis time") != before[0]
    assert page.texts("#count") != before[1]
    page.click("#reset")
    assert (page.texts("#axis time"), page.texts("#count")) == before


def test_a_thousand_runners_are_all_there_but_only_those_in_sight_are_drawn(show, tmp_path):
    write_logs(tmp_path, jobs=20, rounds=50)
    page = show((tmp_path / "long").read_bytes())
    assert page.texts("#count") == ["1,000 of 1,000 runners"]
    assert page.value("document.querySelectorAll('*').length") < 2000
    page.value("document.getElementById('lanes').scrollTop = 1e6")
    page.until("document.querySelector('#rows .row:last-child').innerText.startsWith('linux-runner-49')")
    page.click("#rows .row:last-child .mark")
    assert page.until(OPEN_ENTRY)


def test_strangers_text_stays_text(show, hostile_log):
    page = show(hostile_log)
    assert "</script><img src=x onerror=alert(1)>" in page.value(OPEN_ENTRY)
    page.type("#filter", "onerror")
    page.click("#rows .name")
    page.until("document.querySelector('#details p').innerText.includes('<img src=x')")
    assert page.value("document.images.length") == 0


def test_a_recording_has_lanes_of_what_was_observed(show, recording):
    page = show(recording)
    assert "Busy" in page.texts("#rows .bar")
    assert page.texts("#series li")[3] == "Busy runnersat most 5"
