import io
import json

import pytest

from events.commands import CreatePod
from events.facts import EpochBegan, Listed, Observed, PictureComplete, Vanished
from events.failures import Cause
from events.logfile import Header, write_log
from tests.replay.record_examples import play
from tests.replay.recording import exported
from tests.world import World, fates

HOSTILE = "</script><img src=x onerror=alert(1)> \x1b[31m\x9b2J\u202e[bold]$style\nü"


@pytest.fixture(scope="package")
def incident():
    """Three jobs run, then runners crash for a minute, then all is well again."""
    return play("phantom-runners")


@pytest.fixture(scope="package")
def log(incident):
    world, ci = incident
    return exported(ci, world)


@pytest.fixture(scope="package")
def recording(incident):
    """The same as `record` would have seen it."""
    kept = EpochBegan | Observed | Vanished | Listed | PictureComplete
    out = io.BytesIO()
    header = Header(product_version="1", namespace="arc-runners", name="linux", source="record")
    write_log(out, header, (entry for entry in incident[1].log if isinstance(entry.event, kept)))
    return out.getvalue()


@pytest.fixture(scope="package")
def hostile_log():
    world = World()
    ci = world.serve()
    jobs = ci.queue(duration_s=None, name="MARK")
    world.until_running(jobs)
    world.kubelet.oom_kill(ci.pod_of(jobs[0]))
    world.kubelet.set_fate(fates.Crash(message="MARK"))
    ci.queue(3)
    ci.until_ready("RunnersFailing", within=120)
    # Past the scrubbing that the controller does: a log may come from anyone.
    return exported(ci, world).replace(b"MARK", json.dumps(HOSTILE)[1:-1].encode())


@pytest.fixture(scope="package")
def three_troubles():
    world = World()
    ci = world.serve()
    world.fail(CreatePod, Cause.FORBIDDEN, times=1, message="no")
    world.until_done(ci.queue())
    world.run(200)
    with world.kubelet.set_fate(fates.Crash(message="broken")):
        jobs = ci.queue(3)
        ci.until_ready("RunnersFailing")
    world.until_done(jobs)
    world.run(200)
    [job] = ci.queue(duration_s=None)
    world.until_running([job])
    world.kubelet.oom_kill(ci.pod_of(job))
    world.run(90)
    return exported(ci, world)
