"""What is routine is folded away, and what a runner said is not."""

import pytest

from events.commands import RegisterScaleSet
from events.failures import Cause
from tests.replay.recording import exported
from tests.replay.support import data_of, example, marks_of, replay, timeline_of
from tests.world import World, fates

OUTPUT = "\n".join(
    [*(f"step {n} of the start-up script went well" for n in range(12)), "FATAL: the disk is full"]
)


def test_retries_are_told_once_and_counted():
    log = example("secret-gone")
    text = replay(log).stdout
    assert text.count("DeregisterRunner => failed") == 1
    assert "DeregisterRunner failed alike 4 more times, 08:00:15.825 to 08:00:22.909" in text
    assert "RunnerOrphaned" in text
    assert replay(log, "--all").stdout.count("DeregisterRunner => failed") == 5
    assert sum("DeregisterRunner => failed" in each["text"] for each in timeline_of(log)) == 5


def test_retries_through_several_phases_are_folded_until_the_failure_changes():
    world = World()
    world.fail(RegisterScaleSet, Cause.UNAVAILABLE, times=6, message="first")
    ci = world.install()
    world.until(lambda: len(world.commands(RegisterScaleSet)) == 6, within=600)
    world.run(0.2)
    world.fail(RegisterScaleSet, Cause.INVALID, times=1, message="second")
    ci.until_ready(within=900)
    lines = [line for line in replay(exported(ci, world)).stdout.splitlines() if ".registration" in line]
    calls = [line.partition("RegisterScaleSet")[2] for line in lines if "RegisterScaleSet" in line]
    assert [each.split(",")[0] for each in calls] == [
        *("(ci) => failed", " failed alike 5 more times", "(ci) => failed", "(ci) => ok")
    ]
    assert len(lines) < 12


def test_probes_that_fail_alike_are_told_once(log):
    text = replay(log).stdout
    assert text.count("Open -> Crashed") == 5
    assert "2 more probes failed alike" in text
    assert "Probing -> Healthy" in text
    assert "Forgotten" not in text
    times = [line[:12] for line in text.splitlines() if line.startswith("08:")]
    assert times == sorted(times)


def test_status_writes_are_left_out_of_a_resources_lines_too(log):
    assert "WriteStatus" not in replay(log, "--job", "job-5").stdout
    assert "WriteStatus" not in replay(log, "--resource", "autoscalingrunnerset").stdout
    assert "WriteStatus" in replay(log, "--job", "job-5", "--all").stdout
    assert "WriteStatus" in replay(log, "--resource", "AutoscalingRunnerSet.status").stdout


def test_the_page_marks_status_writes_and_retries_as_routine():
    marks = [mark for lane in data_of(example("secret-gone"))["lanes"] for mark in marks_of(lane)]
    retries = [each["weight"] for each in marks if "DeregisterRunner => failed" in str(each["notes"])]
    assert retries == [2, -1, -1, -1, -1]
    assert {each["weight"] for each in marks if each["resource"].endswith(".status")} == {-1}


@pytest.fixture(scope="module")
def talkative():
    world = World()
    ci = world.serve()
    world.kubelet.set_fate(fates.Crash(message=OUTPUT))
    ci.queue(3)
    ci.until_ready("RunnersFailing")
    return exported(ci, world)


def test_a_runners_output_keeps_its_lines_on_the_page(talkative):
    data = data_of(talkative)
    outputs = {mark.get("output") for lane in data["lanes"] if lane["runner"] for mark in marks_of(lane)}
    assert outputs == {None, OUTPUT}
    assert data["incidents"][0]["output"] == OUTPUT


def test_a_runners_output_keeps_its_lines_and_its_end_in_the_timeline(talkative):
    longer = talkative.replace(b"went well", b"went well" + b" indeed" * 20)
    lines = replay(longer).stdout.splitlines()
    assert [line.strip() for line in lines].count("| FATAL: the disk is full") == 1
    assert all("the disk is full" in line for line in lines if "exit code 1" in line)
