"""Deadlines are settings, and each can be set for one scale set by an annotation."""

import pytest

from events.settings import Deadlines, Settings
from specs.scale_set.options import deadlines_of
from tests.machines.support import created
from tests.world import fates


def seconds_until_replaced(world, ci):
    world.kubelet.set_fate(fates.SlowStart(24 * 3600))
    ci.edit(spec={"minRunners": 1})
    world.until(lambda: ci.pods)
    return world.until(lambda: not ci.live_pods, 1000)


def test_an_annotation_overrides_the_setting_for_its_set_alone(make_world):
    world = make_world(Settings(deadlines=Deadlines(start_timeout=120)))
    quick, usual = world.serve("quick", annotations={"arcfold/start-timeout": "45s"}), world.serve("usual")
    assert seconds_until_replaced(world, quick) == pytest.approx(45, abs=1)
    quick.delete()
    assert seconds_until_replaced(world, usual) == pytest.approx(120, abs=1)


def test_every_deadline_has_an_annotation(world):
    given = {field: 100 + index for index, field in enumerate(Deadlines.__struct_fields__)}
    ci = world.serve(
        annotations={f"arcfold/{key.replace('_', '-')}": f"{value}s" for key, value in given.items()}
    )
    assert deadlines_of(ci.fold.state) == (Deadlines(**given), "")


def test_a_changed_deadline_applies_to_runners_that_are_waiting_already(world):
    world.kubelet.set_fate(fates.SlowStart(24 * 3600), times=1)
    ci = world.serve(min_runners=1)
    world.run(60)
    ci.edit(annotations={"arcfold/start-timeout": "45s"})
    world.until(lambda: len(created(world)) == 2, 10)


@pytest.mark.parametrize("bad", ["soon", "45", "0"])
def test_a_bad_value_gives_a_condition_and_the_default(world, bad):
    ci = world.install(annotations={"arcfold/start-timeout": bad})
    ci.until_ready("InvalidSpec", 5)
    assert "arcfold/start-timeout" in ci.ready.message
    world.until_done(ci.queue())
    world.run(5)
    assert seconds_until_replaced(world, ci) == pytest.approx(15 * 60, abs=1)


def test_a_corrected_value_ends_the_condition(world):
    ci = world.install(annotations={"arcfold/exit-grace": "soon"})
    ci.until_ready("InvalidSpec", 5)
    ci.edit(annotations={"arcfold/exit-grace": "2m"})
    ci.until_ready(within=2)
