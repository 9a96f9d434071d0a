"""Schedules that once broke the controller, and that few seeds come upon."""

import pytest

from events.objects import Kind


@pytest.mark.parametrize(
    ("field", "before", "briefly"),
    [("runnerGroup", "Default", "blue"), ("runnerScaleSetName", "ci", "other")],
)
def test_an_edit_that_landed_unheard_is_undone_when_the_spec_is(world, field, before, briefly):
    world.github.scope().add_group("blue")
    ci = world.serve(spec={field: before})
    with world.fail("update_scale_set", after_effect=True):
        ci.edit(spec={field: briefly})
        world.run(3)
        assert briefly in (ci.at_github.name, ci.at_github.group.name)
        ci.edit(spec={field: before})
        world.run(3)
    world.until(lambda: (ci.at_github.name, ci.at_github.group.name) == ("ci", "Default"))


def test_runners_of_a_runner_set_that_was_removed_by_force_are_found_after_a_loss_of_the_log(world):
    ci = world.serve(min_runners=1, max_runners=2)
    jobs = ci.queue(duration_s=30)
    world.run(5)
    orphans = [runner["metadata"]["name"] for runner in ci.runners]
    world.worker.stop()
    world.cluster.patch(Kind.RUNNER_SET, ci.namespace, ci.name, {"metadata": {"finalizers": None}})
    world.cluster.delete(Kind.RUNNER_SET, ci.namespace, ci.name)
    world.run(1)
    world.lose_log()
    world.worker.start()
    world.until_done(jobs)
    world.run(10)
    (left,) = ci.runners
    assert len(orphans) == 2 and left["metadata"]["name"] not in orphans
    assert len(ci.pods) == len(ci.registrations) == 1
