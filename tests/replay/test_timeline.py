import json
import math
import socket
import tracemalloc

import pytest
from freezegun import freeze_time

from arcfold.replay import timeline, walk
from arcfold.replay.describe import describe
from arcfold.replay.narrator import Narrator
from arcfold.replay.story import story
from arcfold.replay.times import parse_time, stamp
from arcfold.replay.walk import open_log
from benchmarks.replay import write_logs
from events.commands import CreatePod
from events.failures import Cause
from tests.replay.recording import exported
from tests.replay.support import lines_of, refusal, replay, timeline_of
from tests.world import World


def of_type(moments, kind):
    return [each for each in moments if each["type"] == kind]


def runners_in(moments):
    return {each["name"] for each in moments if each.get("resource") == "EphemeralRunner"}


def test_a_line_has_time_resource_phases_guard_commands_and_outcomes(monkeypatch):
    world = World()
    ci = world.serve()
    world.fail(CreatePod, Cause.FORBIDDEN, times=1, message="no")
    world.until_done(ci.queue())
    monkeypatch.delattr(socket, "socket")
    lines = replay(exported(ci, world)).stdout.splitlines()
    [line] = [each for each in lines if "CreatePod => failed, forbidden: no" in each]
    assert line.startswith("08:00:05.")
    assert " EphemeralRunner ci-runner-" in line
    assert "Registering -> CreatingPod [succeeded" in line


def test_healthy_runners_are_counted_and_only_the_others_are_listed(log):
    everything, summarised = timeline_of(log, "--all"), timeline_of(log)
    crashed = {each["name"] for each in everything if each.get("to") == "Crashed"}
    summaries = of_type(summarised, "summary")
    assert runners_in(summarised) == crashed != set()
    assert sum(each["runners"]["started"] for each in summaries) == len(runners_in(everything) - crashed)
    assert sum(each["jobs"].get("completed", 0) for each in summaries) == 9
    assert [each["time"] for each in summarised] == sorted(each["time"] for each in summarised)


def test_ready_changes_are_listed_with_their_message(log):
    changes = of_type(timeline_of(log), "ready")
    assert [each["to"] for each in changes] == ["Reconciling", "Serving", "RunnersFailing", "Serving"]
    assert "Permission denied" in changes[2]["message"]


def test_all_lists_every_step(log):
    steps = sum(len(line["event"].get("steps", ())) for line in lines_of(log)[1:])
    assert len(of_type(timeline_of(log, "--all"), "transition")) == steps


def test_nothing_is_lost_when_a_fate_or_an_outcome_is_beyond_the_look_ahead(log, monkeypatch):
    def moves(moments):
        return sorted((each["time"], each["name"], each["to"]) for each in of_type(moments, "transition"))

    expected = moves(timeline_of(log))
    monkeypatch.setattr(timeline, "LOOK_AHEAD", 1)
    assert moves(timeline_of(log)) == expected
    everything = timeline_of(log, "--all")
    unanswered = [each for each in everything if "=> unanswered" in each["text"]]
    assert len(of_type(everything, "outcome")) == len(unanswered) > 0


def test_a_job_is_shown_with_its_runner_from_the_start(log, tmp_path):
    update = next(each["update"] for each in timeline_of(log, "--all") if each["text"].startswith("started"))
    job, runner = update["job"], update["runner_name"]
    moments = timeline_of(log, "--job", job["id"])
    assert {each["name"] for each in moments} == {job["id"], runner}
    assert [each["update"]["stage"] for each in of_type(moments, "job")] == [
        "JobAssigned",
        "JobStarted",
        "JobCompleted",
    ]
    assert {"Creating", "Busy", "Gone"} <= {each.get("to") for each in moments}
    assert timeline_of(log, "--job", job["name"]) == moments

    (tmp_path / "log").write_bytes(log)
    with open_log(str(tmp_path / "log")) as opened:
        told = [str(describe(each)) for each in story(opened, job["id"])]
    assert sorted(told) == sorted(each["text"] for each in moments)


def test_a_resource_is_chosen_by_name_by_kind_or_by_both(log):
    runner = min(runners_in(timeline_of(log)))

    def shown(resource):
        return {
            (each["resource"].partition(".")[0], each["name"])
            for each in timeline_of(log, "--resource", resource)
        }

    assert shown(runner) == shown(f"pod/{runner}") == {("EphemeralRunner", runner), ("Pod", runner)}
    assert (
        shown("ephemeralrunnersets") == shown("EphemeralRunnerSet/linux") == {("EphemeralRunnerSet", "linux")}
    )
    assert shown(f"{json.loads(log.splitlines()[0])['namespace']}/{runner}") == shown(runner)
    assert not shown(f"elsewhere/{runner}")
    assert "nothing in the log matches" in replay(log, "--resource", "absent").stderr


def test_a_time_range_includes_the_times_that_it_was_copied_from(log):
    everything = timeline_of(log, "--all")
    first, last = everything[100]["time"], everything[200]["time"]
    within = [(each["time"], each["name"]) for each in everything if first <= each["time"] <= last]
    for since, until in ((first, last), (first[11:-1], last[11:-1])):
        shown = timeline_of(log, "--all", "--since", since, "--until", until)
        assert [(each["time"], each["name"]) for each in shown] == within


@freeze_time("2027-01-16T01:00:00Z")
@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2027-01-15T09:30:00Z", "2027-01-15T09:30:00.000Z"),
        ("2027-01-15 09:30", "2027-01-15T09:30:00.000Z"),
        ("2027-01-15T09:30:00.25+02:00", "2027-01-15T07:30:00.250Z"),
        ("2027-01-15", "2027-01-15T00:00:00.000Z"),
        ("9:30", "2027-01-15T09:30:00.000Z"),
        ("07:59:30", "2027-01-15T07:59:30.000Z"),
        ("00:30", "2027-01-16T00:30:00.000Z"),
        ("+1m30s", "2027-01-15T08:01:30.000Z"),
        ("10m", "2027-01-16T00:50:00.000Z"),
        ("1800000060.5", "2027-01-15T08:01:00.500Z"),
    ],
)
def test_times_are_typed_in_several_forms(text, meant):
    assert stamp(parse_time(text)(1_800_000_000.0)) == meant


def test_at_shows_the_state_then(log):
    failing = next(each for each in timeline_of(log) if each.get("to") == "RunnersFailing")
    text = replay(log, "--at", failing["time"]).stdout
    assert "Ready=False RunnersFailing" in text
    assert ["EphemeralRunnerSet.health", "linux", "BackingOff"] in [
        line.split()[:3] for line in text.splitlines()
    ]
    data = json.loads(replay(log, "--at", failing["time"], "-o", "json").stdout)
    assert data["counts"]["waiting"] > 0
    assert data["state"]["streak"]["last"]["reason"] == "RunnersFailing"
    assert "where the log ends" in replay(log, "--at", "+1d").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--at", "yesterday"), "is not a time"),
        (("--since", "25:00"), "is not a time"),
        (("--at", "2020-01-01"), "before the log's start, 2027-01-15T08:00:00"),
        (("--since", "+2m", "--until", "+1m"), "swap them"),
        (("--at", "+1s", "--job", "1"), "no other option"),
        (("--verify", "--since", "+1s"), "takes the whole log"),
        (("--html", "/nonexistent/page.html"), "a folder that exists"),
        (("--html", "-", "-o", "json"), "choose one"),
    ],
)
def test_bad_options_are_refused(log, options, cause):
    assert cause in refusal(replay(log, *options))


def test_a_recording_shows_what_was_observed(recording):
    text = replay(recording).stdout
    assert "recorded beside ARC" in text
    assert "seen Running -> Exited: exit code 1" in text
    assert "healthy runners: " in text
    assert "EphemeralRunnerSet" in replay(recording, "--at", "+30s").stdout


@pytest.mark.parametrize(
    "options", [(), ("--all",), ("--at", "+3s"), ("--at", "+1h"), ("--verify",), ("-o", "json")]
)
def test_strangers_text_cannot_act_on_the_terminal(hostile_log, options):
    text = replay(hostile_log, *options).stdout
    assert text.replace("\n", "").isprintable()
    assert not any(line.startswith("ü") for line in text.splitlines())


def test_strangers_text_is_still_shown(hostile_log):
    assert "<img src=x onerror=alert(1)> 2J[bold]$style ü" in replay(hostile_log).stdout


def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch):
    write_logs(tmp_path, jobs=10, rounds=25)
    monkeypatch.setattr(timeline, "LOOK_AHEAD", 100)
    monkeypatch.setattr(walk, "RECOUNT_EVERY", 100)
    tracemalloc.start()
    try:
        with open_log(str(tmp_path / "long")) as opened:
            moments = timeline.timeline(
                Narrator(opened).moments(math.inf), timeline.Selection(), decided=True
            )
            held = [tracemalloc.get_traced_memory()[0] for _ in moments]
    finally:
        tracemalloc.stop()
    assert held[-4] - held[-20] < 10_000
