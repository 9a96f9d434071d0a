"""`arcfold/warm-while-active`."""

import pytest

WARM = {"arcfold/warm-while-active": "3", "arcfold/active-for": "2m"}


def test_the_pool_is_warm_until_so_long_after_the_latest_assignment(world):
    ci = world.serve(min_runners=1, annotations=WARM)
    assert len(ci.live_pods) == 1
    ci.queue()
    world.run(100)
    assert len(ci.live_pods) == 3
    ci.queue(duration_s=None)
    world.run(110)
    assert len(ci.live_pods) == 4
    world.run(30)
    assert len(ci.live_pods) == 2


@pytest.mark.parametrize(
    ("options", "annotations", "pods"),
    [
        ({"max_runners": 2}, {}, 2),
        ({}, {"arcfold/schedule": "daily 00:00-24:00 UTC min=5"}, 5),
        ({}, {"arcfold/schedule": "daily 00:00-24:00 UTC min=1"}, 3),
        ({}, {"arcfold/schedule": "daily 00:00-24:00 UTC max=1"}, 1),
    ],
)
def test_it_stays_within_the_bounds_in_force(world, options, annotations, pods):
    ci = world.serve(annotations=WARM | annotations, **options)
    ci.queue()
    world.run(60)
    assert len(ci.live_pods) == pods
    assert ci.ready.reason == "Serving"


@pytest.mark.parametrize("edit", [{"arcfold/warm-while-active": None}, {"arcfold/paused": "true"}])
def test_it_ends_early(world, edit):
    ci = world.serve(annotations=WARM)
    ci.queue()
    world.run(30)
    ci.edit(annotations=edit)
    world.until(lambda: not ci.live_pods, within=30)


def test_a_value_that_is_no_count_is_named(world):
    ci = world.serve()
    ci.edit(annotations={"arcfold/warm-while-active": "eight"})
    world.until(lambda: "'eight' is no number of runners" in ci.ready.message)
