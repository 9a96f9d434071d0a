"""What the page is given to draw. `test_page_in_browser` uses it."""

from arcfold.replay import lanes, marks
from tests.replay.support import data_of, refusal, run, timeline_of


def runner_lanes(data):
    return [lane for lane in data["lanes"] if lane["runner"]]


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
    whole = data_of(log)
    assert (
        health["phases"][0]
        in next(each for each in whole["lanes"] if each["resource"].endswith(".health"))["phases"]
    )
    assert (health["phases"][0][0] < data["start"], health["phases"][0][1]) == (True, "BackingOff")
    assert data["ready"] == [change for change in whole["ready"] if change["reason"] == "RunnersFailing"]
    assert data["end"] - data["start"] == 20


def test_filters_choose_the_lanes(log):
    update = next(each["update"] for each in timeline_of(log, "--all") if each["text"].startswith("started"))
    for option, wanted in (("--job", update["job"]["id"]), ("--resource", update["runner_name"])):
        assert [lane["name"] for lane in runner_lanes(data_of(log, option, wanted))] == [
            update["runner_name"]
        ]


def test_a_page_stays_bounded_and_says_what_it_leaves_out(log, monkeypatch):
    whole = data_of(log)
    monkeypatch.setattr(lanes, "MOST_RUNNERS", 2)
    monkeypatch.setattr(lanes, "MOST_POINTS", 20)
    monkeypatch.setattr(marks, "MOST_MARKS", 5)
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
