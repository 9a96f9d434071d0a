"""What `explain` makes of a recording of stock ARC."""

from itertools import count

from arcfold.report.objects import read_item
from arcfold.report.words import timestamp
from events.facts import Entry, EpochBegan, Listed, Observed, PictureComplete, Vanished
from events.objects import Kind
from tests.explain.support import (
    JOB,
    NOW,
    RUNNER_SET,
    as_log,
    exited,
    explain,
    listener,
    listener_pod,
    pod,
    reasons,
    report,
    runner,
    runner_set,
    scale_set,
)


class Recording:
    def __init__(self):
        self.now, self._entries, self._versions = NOW, [], count(1)
        self._add(EpochBegan("e"), *(Listed(kind, 0) for kind in Kind))
        self.see(scale_set(), listener(), runner_set(0))
        self._add(PictureComplete())

    def see(self, *objects):
        self._add(*(Observed(self._read(each)) for each in objects))

    def lose(self, *objects):
        self._add(*(Vanished(self._read(each).ref) for each in objects))

    def run(self, suffix, code, **job):
        """One runner's whole life."""
        self.see(runner(suffix, age=NOW - self.now), pod(suffix))
        self.now += 4
        self.see(runner(suffix, **job), pod(suffix, exited(code)))
        self.lose(pod(suffix), runner(suffix))

    def ended(self, after_s=0):
        self.now += after_s
        self._add(PictureComplete())
        return as_log(self._entries, source="record")

    def _read(self, raw):
        raw["metadata"]["resourceVersion"] = str(next(self._versions))
        return read_item(Kind(raw["kind"]), raw).seen.object

    def _add(self, *events):
        for event in events:
            self._entries.append(Entry(len(self._entries) + 1, self.now, event))


def test_runners_that_exit_without_work_are_found_and_later_told_as_past():
    recording = Recording()
    recording.see(runner_set(1))
    for suffix in "abcd":
        recording.run(suffix * 5, 0)
    recording.see(runner("eeeee", age=NOW - recording.now), pod("eeeee"))
    [problem] = report(recording.ended(2))["problems"]
    assert (problem["reason"], problem["since"]) == ("RunnersFailing", timestamp(NOW + 4))

    recording.see(runner("eeeee", **JOB))
    found = report(recording.ended(60))
    assert (found["ok"], reasons(found, "earlier")) == (True, ["RunnersFailing"])


def test_surplus_runners_also_exit_without_a_job_which_is_no_fault():
    recording = Recording()
    for suffix in "abcd":
        recording.run(suffix * 5, 0)
    found = report(recording.ended(10))
    assert (found["ok"], found["earlier"]) == (True, [])


def test_a_lost_job_is_told_after_its_pod_is_gone():
    recording = Recording()
    recording.run("aaaaa", 137, **JOB)
    log = recording.ended(60)
    assert reasons(report(log), "earlier") == ["JobLost"]
    for name in ("build", f"ci/{RUNNER_SET}-runner-aaaaa"):
        [story] = explain(log, name, "-o", "json").json["stories"]
        assert (story["state"], reasons(story)) == ("gone", ["JobLost"])
    assert explain(log, "deploy").code == 2


def test_a_listener_that_crashes_is_found_although_its_pod_is_replaced():
    recording = Recording()
    recording.see(listener_pod(exited(1, "No runner scale set found with identifier 7")))
    recording.lose(listener_pod())
    assert reasons(report(recording.ended(2))) == ["ListenerOnDeadId"]
    found = report(recording.ended(600))
    assert (found["ok"], reasons(found, "earlier")) == (True, ["ListenerOnDeadId"])


def test_a_recording_that_was_cut_off_is_read_with_a_warning():
    told = explain(Recording().ended()[:-10])
    assert told.code == 0
    assert "cut off" in told.errors
