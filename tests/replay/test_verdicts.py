from events.failures import Cause
from tests.machines.support import land_job_on
from tests.replay.recording import exported
from tests.replay.support import replay
from tests.replay.test_page import data_of
from tests.world import World


def test_an_unexplained_exit_is_told_but_colours_no_lane():
    world = World()
    ci = world.serve(min_runners=1)
    world.run(10)
    with world.fail("poll", Cause.UNAVAILABLE):
        world.run(60)
        land_job_on(world, ci.registrations[0])
        world.finish(*world.github.jobs)
        world.run(180)
    log = exported(ci, world)
    assert "Suspect -> Unexplained" in replay(log, "--all").stdout
    assert "Unexplained" not in {phase for lane in data_of(log)["lanes"] for _, phase in lane["phases"]}
