import json

import pytest

from arcfold.replay import incidents
from events.commands import CreatePod
from events.failures import Cause
from tests.replay.recording import exported
from tests.replay.support import START, data_of, example, replay
from tests.world import World, fates


def incidents_of(log, *options):
    return data_of(log, *options)["incidents"]


def texts(notes):
    return "\n".join(each["text"] for each in notes)


@pytest.mark.parametrize(
    ("name", "reason", "since", "until", "evidence", "ending"),
    [
        (
            "scale-set-gone",
            "ScaleSetGone",
            31.52,
            31.769,
            "No runner scale set found",
            "registered as scale set 2",
        ),
        ("secret-gone", "CredentialsMissing", 15.297, 65.563, "secret does not exist", "set was deleted"),
        ("phantom-runners", "RunnersFailing", 32.809, 102.178, "Permission denied", '"job-5"'),
        ("deprecated-runner", "RunnerOutdated", 26.51, 386.629, "too old", "actions-runner:updated"),
    ],
)
def test_each_example_has_its_incident(name, reason, since, until, evidence, ending):
    [found] = incidents_of(example(name))
    assert found["reason"] == reason
    assert (found["since"] - START, found["until"] - START) == pytest.approx((since, until), abs=0.003)
    assert evidence in found["evidence"]
    assert ending in texts(found["ending"])


def test_what_stays_at_github_is_among_the_warnings():
    [found] = incidents_of(example("secret-gone"))
    times = {each["reason"]: each["times"] for each in found["signs"]}
    assert times == {"CredentialsMissing": 6, "RunnerOrphaned": 1, "ScaleSetOrphaned": 1}


def test_only_the_probe_that_worked_is_part_of_the_ending():
    [failing], [outdated] = (incidents_of(example(name)) for name in ("phantom-runners", "deprecated-runner"))
    assert texts(failing["ending"]).count("as a probe") == 1
    assert "probe" not in texts(outdated["ending"])


def test_a_set_that_serves_has_none():
    world = World()
    ci = world.serve(max_runners=1)
    world.until_done(ci.queue(3))
    ci.set_image()
    world.run(5)
    ci.uninstall()
    ci.until_gone()
    assert incidents_of(exported(ci, world)) == []


def test_a_later_deletion_is_not_taken_for_the_end():
    world = World()
    ci = world.serve()
    world.fail(CreatePod, Cause.FORBIDDEN, times=1, message="no")
    world.until_done(ci.queue())
    [before] = incidents_of(exported(ci, world))
    ci.uninstall()
    ci.until_gone()
    assert incidents_of(exported(ci, world)) == [before]


def test_an_outage_is_named_after_its_longest_fault_and_another_fault_is_another_outage():
    world = World()
    ci = world.serve()
    ci.edit(spec={"minRunners": 5, "maxRunners": 1})
    ci.until_ready("InvalidSpec")
    world.run(30)
    ci.edit(spec={"minRunners": 0, "runnerGroup": "absent"})
    ci.until_ready("RunnerGroupNotFound")
    assert [each["reason"] for each in incidents_of(exported(ci, world))] == ["RunnerGroupNotFound"]
    ci.edit(spec={"runnerGroup": "Default"})
    ci.until_ready()
    world.kubelet.set_fate(fates.Deprecated())
    ci.queue()
    ci.until_ready("RunnerOutdated")
    assert [each["reason"] for each in incidents_of(exported(ci, world))] == ["InvalidSpec", "RunnerOutdated"]


def test_a_cut_is_not_taken_for_the_start_or_the_end(incident, log):
    world, ci = incident
    [whole] = incidents_of(log)
    [filtered] = incidents_of(log, "--since", "+60s", "--until", "+80s")
    assert (filtered["since"], filtered["until"], filtered["ending"]) == (whole["since"], None, [])
    [cut] = incidents_of(exported(ci, world, since="+60s"))
    assert (cut["reason"], cut["olderThanLog"]) == ("RunnersFailing", True)
    assert cut["since"] == pytest.approx(whole["since"], abs=1)
    assert incidents_of(log, "--since", "+110s") == []


def test_the_timeline_ends_with_the_incidents_and_their_true_start(incident):
    (world, ci), log = incident, example("phantom-runners")
    assert "Incident: RunnersFailing, 08:00:32.809 to 08:01:42.178" in replay(log, "--since", "+60s").stdout
    assert "RunnersFailing, since 08:00:32" in replay(exported(ci, world, since="+60s")).stdout
    [found] = json.loads(replay(log, "-o", "json", "--until", "+80s").stdout)["incidents"]
    assert (found["since"], found["until"]) == ("2027-01-15T08:00:32.809Z", None)


def test_troubles_far_apart_are_told_apart(three_troubles):
    found = incidents_of(three_troubles)
    assert [each["reason"] for each in found][1:] == ["RunnersFailing", "JobLost"]
    assert [each["outage"] for each in found] == [False, True, False]


def test_the_gravest_are_kept(three_troubles, monkeypatch):
    monkeypatch.setattr(incidents, "MOST_INCIDENTS", 1)
    data = data_of(three_troubles)
    assert ([each["reason"] for each in data["incidents"]], data["incidentsLeftOut"]) == (
        ["RunnersFailing"],
        2,
    )


def test_an_outage_that_a_lookout_wrote_is_an_incident(log):
    """The fold does not write that condition, so it is only ever observed."""
    lines = log.splitlines(keepends=True)
    index = max(i for i, line in enumerate(lines) if b'"Observed"' in line and b'"SetObject"' in line)
    last = json.loads(lines[-1])
    seen = json.loads(lines[index]) | {"at": last["at"] + 100, "position": last["position"] + 1}
    seen["event"]["object"]["version"] += 1000
    seen["event"]["object"]["status"]["conditions"][0] |= {
        "status": "False",
        "reason": "ControllerUnavailable",
    }
    found = incidents_of(log + json.dumps(seen).encode() + b"\n")[-1]
    assert (found["reason"], found["until"]) == ("ControllerUnavailable", None)


def test_a_recording_has_the_incident_that_its_objects_show(recording):
    [found] = incidents_of(recording)
    assert "Permission denied" in found["evidence"]
