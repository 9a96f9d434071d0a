"""The tasks of an engineer on call, in a real browser."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.replay import write_logs
from tests.replay.browser import CHROMIUM, Browser
from tests.replay.support import example, replay

OPEN_ENTRY = "document.querySelector('#details details[open]')?.innerText"
RECOVERY = "#lane=EphemeralRunnerSet.health/linux&at=2027-01-15T08:01:42.178Z"
VIEW = """[
    ...[...document.querySelectorAll('#axis, #count, #rows .chosen, #details h2')].map(e => e.textContent),
    document.getElementById('filter').value,
]"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("there is no Chromium")
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    path = tmp_path / "page.html"

    def show(log="phantom-runners", *options, fragment="", size=(1440, 800)):
        assert browser.problems == []
        assert replay(example(log) if isinstance(log, str) else log, "--html", path, *options).exit_code == 0
        browser.resize(*size)
        browser.open(path, fragment)
        return browser

    browser.problems = []
    yield show
    fetched = {url.partition("#")[0] for url in browser.requests if not url.startswith("blob:")}
    assert (browser.problems, fetched) == ([], {path.as_uri()})


def text(page, selector):
    return page.value(f"document.querySelector({json.dumps(selector)}).innerText")


def until_details_say(page, words):
    return page.until(
        f"(t => t.includes({json.dumps(words)}) && t)(document.getElementById('details').innerText)"
    )


def is_in_sight(page, selector):
    """Its middle is in the window, and nothing covers it."""
    return page.value(
        f"""(e => {{
            const box = e.getBoundingClientRect();
            return e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
        }})(document.querySelector({json.dumps(selector)}))"""
    )


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("scale-set-gone", ("ScaleSetGone", "08:00:31.520 to 08:00:31.769", "HTTP 404", "as scale set 2")),
        ("secret-gone", ("CredentialsMissing", "does not exist", "ScaleSetOrphaned", "The set was deleted")),
        ("phantom-runners", ("08:00:32 to 08:01:42", "Permission denied", "5 jobs waited", "as a probe")),
        ("deprecated-runner", ("too old", "2 jobs waited", "6m3s", "RunnerFailed", "runner:updated")),
    ],
)
def test_it_opens_with_the_incident_even_on_a_small_screen(show, name, told):
    page = show(name, size=(720, 450))
    assert [words for words in told if words not in text(page, "#incident")] == []
    assert page.value("document.getElementById('incident').getBoundingClientRect().bottom") < 450


def test_of_several_incidents_the_gravest_comes_first_and_each_can_be_reached(show, three_troubles):
    page = show(three_troubles)
    assert (text(page, "#incident h2"), "2 of 3" in text(page, "#incident")) == ("RunnersFailing", True)
    page.click("#incident [data-key=zoom]")
    assert text(page, "#count").startswith("3 of 5 jobs")
    page.click("#incident [aria-label='Later incident']")
    assert (text(page, "#incident h2"), "1 job lost" in text(page, "#incident")) == ("JobLost", True)
    page.press("Enter")
    assert "1 of 3" in text(page, "#incident")


def test_a_later_span_tells_when_the_incident_really_began(show):
    page = show("phantom-runners", "--since", "+60s", "--until", "+80s")
    assert "since 08:00:32 UTC, and not over" in text(page, "#incident")
    assert "It began before" in text(page, "#incident")
    page.type("#filter", "job-5")
    page.press("Enter")
    assert "still waiting" in until_details_say(page, "It has waited 48.5s")


def test_a_run_is_found_outside_the_zoom_and_tells_why_it_waited(show):
    page = show()
    page.drag("#chart", 0.02, 0.2)
    assert "job-5" not in text(page, "#rows")
    page.type("#filter", "https://github.com/example-org/example-repo/actions/runs/9000000005/job/7")
    assert page.texts("#rows .name .text") == ["job-5", "linux-runner-k64d7"]
    page.click("#rows .elsewhere")
    story = until_details_say(page, "It waited 70.7s")
    assert story.index("back-off") < story.index("no node")
    assert "RunnersFailing" in story
    assert "waited 70.7s" in page.texts("#rows .bar")
    page.click("#details .notes .link")
    until_details_say(page, "EphemeralRunner, a probe")


def test_the_address_holds_the_view_for_back_and_for_a_link(show):
    page = show()
    views = [page.value(VIEW)]
    page.drag("#chart", 0.2, 0.5)
    views.append(page.value(VIEW))
    page.press("/", *"5m2kn")
    views.append(page.value(VIEW))
    page.click("#rows .mark.alarm")
    entry, chosen, link = page.until(OPEN_ENTRY), page.value(VIEW), page.value("location.hash")
    assert len({str(each) for each in (*views, chosen)}) == 4
    for view in reversed(views):
        page.value("history.back()")
        page.until(f"JSON.stringify({VIEW}) === JSON.stringify({json.dumps(view)})")
    show(fragment=link)
    assert (page.until(OPEN_ENTRY), page.value(VIEW)) == (entry, chosen)


def test_an_address_that_does_not_fit_shows_the_whole_log(show):
    page = show(fragment="#from=soon&to=1999-01-01&show=constructor&lane=Job/absent&at=x&n=-9&incident=%")
    until_details_say(page, "Not on this page")
    assert text(page, "#count") == "9 of 9 jobs, 17 of 17 runners"
    assert "RunnersFailing" in text(page, "#incident")


def test_a_transition_shows_its_cause_guard_and_patches(show):
    page = show(fragment=RECOVERY)
    shown = page.until(OPEN_ENTRY)
    for part in (
        "Probing → Healthy",
        'GitHub reported "job-5" started',
        "GUARD\nnot has_failures",
        "JobStarted",
    ):
        assert part in shown
    page.type("#filter", "registration")
    page.press("Enter", "ArrowRight", "ArrowRight")
    shown = page.until(f"{OPEN_ENTRY}?.includes('→ Recording') && {OPEN_ENTRY}")
    for part in ("GUARD\nsucceeded", '"type": "ScaleSetFound"', '"runner-scale-set-id": "1"', "OUTCOME"):
        assert part in shown


def test_a_runners_output_is_shown_in_its_lines(show):
    page = show("deprecated-runner")
    until_details_say(page, "LAST OUTPUT")
    assert text(page, "#details .output").splitlines()[0] == "Listening for Jobs"
    page.click("#rows .remark")
    assert "\nListening for Jobs\nAn error occurred" in page.until(OPEN_ENTRY)


def test_retries_and_status_writes_come_only_when_asked_for(show):
    page = show("secret-gone", fragment="#lane=EphemeralRunner/linux-runner-pg92j")
    folded = until_details_say(page, "more: status writes and retries")
    assert ("Retiring → Retiring" in folded, "status: " in folded, page.texts(".mark.routine")) == (
        False,
        False,
        [],
    )
    page.click("#routine")
    assert until_details_say(page, "status: ").count("Retiring → Retiring") == 4
    assert len(page.texts(".mark.routine")) >= 4


def test_the_keyboard_zooms_and_moves_and_keeps_the_focus(show):
    page = show(size=(720, 450))
    focus, axis = "document.activeElement.id || document.activeElement.tagName", text(page, "#axis")
    for _ in range(20):
        if page.value(focus) != "lanes":
            page.press("Tab")
    page.press("ArrowDown", "ArrowDown")
    assert text(page, "#rows .chosen .text") == "job-2"
    page.press("End", "ArrowUp", "ArrowRight", "+", "+")
    assert (page.value(focus), is_in_sight(page, "#rows .row.chosen .name")) == ("lanes", True)
    assert page.value("document.getElementById('lanes').getAttribute('aria-activedescendant')") == page.value(
        "document.querySelector('#rows .row.chosen').id"
    )
    zoomed = text(page, "#axis")
    page.press("]")
    assert len({axis, zoomed, text(page, "#axis")}) == 3
    page.until(OPEN_ENTRY)
    page.press("Enter", "Enter")
    page.until(f"!{OPEN_ENTRY}")
    assert page.value(focus) == "SUMMARY"
    page.press("Escape", "Escape", "0")
    assert (page.value(focus), page.value("location.hash"), text(page, "#axis")) == ("lanes", "", axis)


def test_long_names_fit_a_small_screen_and_are_still_told_apart(show):
    name = b"linux-x64-ubuntu-2404-gpu-large-production-eu"
    page = show(example("phantom-runners").replace(b'"linux', b'"' + name), size=(720, 450))
    page.type("#filter", "5m2kn")
    assert is_in_sight(page, "#rows .name")
    page.press("Enter", "ArrowRight")
    page.until(OPEN_ENTRY)
    for selector in ("html", "#details"):
        assert page.value(f"(e => e.scrollWidth - e.clientWidth)(document.querySelector('{selector}'))") == 0
    assert [
        each
        for each in ("#chart", "#rows .chosen .name", "#details [open] summary")
        if not is_in_sight(page, each)
    ] == []
    name = "[...document.querySelectorAll('#rows .chosen :is(.text, bdi)')]"
    box, letters = page.value(f"{name}.map(e => e.getBoundingClientRect().right)")
    assert letters == pytest.approx(box, abs=1)


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_every_text_has_enough_contrast(show, browser, scheme):
    browser.prefer(scheme)
    page = show(
        fragment="#lane=EphemeralRunner/linux-runner-5m2kn&at=2027-01-15T08:00:32.809Z", size=(1440, 1300)
    )
    page.until(OPEN_ENTRY)
    found = page.value(Path(__file__).with_name("contrast.js").read_text())
    assert (found["faint"], found["checked"] > 100) == ([], True)


def test_the_chart_is_drawn_and_a_drag_zooms(show):
    page = show()
    painted = "(c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter(Boolean).length)"
    assert page.value(f"{painted}(document.querySelector('canvas'))") > 10_000
    assert "RunnersFailing" in page.texts("#ready .bar")
    before = page.texts("#axis time"), page.texts("#count")
    page.drag("#chart", 0.02, 0.2)
    assert page.texts("#axis time") != before[0]
    assert page.texts("#count") != before[1]
    page.click("#reset")
    assert (page.texts("#axis time"), page.texts("#count")) == before


def test_a_thousand_runners_are_all_there_but_only_those_in_sight_are_drawn(show, tmp_path):
    write_logs(tmp_path, jobs=20, rounds=50)
    page = show((tmp_path / "long").read_bytes(), fragment="#show=runners")
    assert "No incident" in text(page, "#incident")
    assert text(page, "#count").endswith("1,000 of 1,000 runners")
    assert page.value("document.querySelectorAll('*').length") < 2000
    page.value("document.getElementById('lanes').scrollTop = 1e6")
    page.until("document.querySelector('#rows .row:last-child').innerText.startsWith('linux-runner-49')")
    page.click("#rows .row:last-child .mark")
    assert page.until(OPEN_ENTRY)


def test_strangers_text_stays_text(show, hostile_log):
    page = show(hostile_log)
    assert "</script><img src=x onerror=alert(1)>" in text(page, "#incident")
    page.type("#filter", "onerror")
    for key in ("Enter", "ArrowDown"):
        page.press(key)
        until_details_say(page, "<img src=x")
    assert page.value("document.images.length") == 0


def test_a_recording_has_lanes_of_what_was_observed(show, recording):
    page = show(recording)
    assert "Busy" in page.texts("#rows .bar")
    assert page.texts("#series li")[4] == "Busy runners5"
    page.type("#filter", "9000000005")
    assert text(page, "#count") == "1 of 17 runners"


def test_a_log_with_no_events_says_so(show):
    page = show(example("secret-gone").partition(b"\n")[0] + b"\n")
    assert "No events" in text(page, "#incident")
