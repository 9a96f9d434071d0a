import time

import pytest

from tests.e2e.arc_objects import ERAS, LeftByArc
from tests.e2e.harness import all_succeed, eventually

pytestmark = pytest.mark.cluster


def names(objects):
    return {each["metadata"]["name"] for each in objects}


def test_every_release_of_arc_is_taken_over_and_no_job_is_lost(stage):
    sets = [LeftByArc(stage, era, f"era{n}", min_runners=1) for n, era in enumerate(ERAS.values())]
    several = [arc for arc in sets if not arc.era.one_runner_set]
    stale = {arc: arc.add_runner_set("example.invalid/older:1") for arc in several}
    time.sleep(1)  # the newest runner set is told by a timestamp of whole seconds
    current = {arc: arc.add_runner_set() for arc in sets}
    jobs, idle, surplus = [], {}, set()
    for arc in sets:
        arc.add_listener(current[arc])
        jobs += [arc.start_job(stale.get(arc, current[arc])), arc.start_job(current[arc], recorded=False)]
        idle[arc] = arc.add_runner(current[arc])
        surplus.add(arc.add_runner(current[arc], failed=True))
        surplus |= {arc.add_runner(stale[arc])} if arc in stale else set()

    controller = stage.start()
    for arc in sets:
        arc.end_session_with_pod()

    for arc in sets:
        release = arc.release
        release.says("Serving")
        eventually(lambda arc=arc: not arc.remaining_listener_parts())
        eventually(lambda release=release: surplus.isdisjoint(names(release.runners) | names(release.pods)))
        [listener] = eventually(lambda release=release: len(found := release.listeners) == 1 and found)
        assert "image" not in listener["spec"]
        assert stage.github.scale_set(arc.name).id == arc.id
        assert idle[arc] in names(release.pods)
    all_succeed([job for arc in sets for job in arc.release.queue(2)])
    assert {job.state for job in jobs} == {"running"}

    redis = stage.box.redis.client()
    logged = repr([redis.xrange(key) for key in redis.scan_iter(_type="stream")])
    assert all(job.runner_name in logged for job in jobs)
    assert not [secret for secret in stage.github.issued_credentials if secret in logged + controller.log]

    for job in jobs:
        stage.github.finish_job(job)
    all_succeed(jobs)
    for arc in sets:
        eventually(lambda arc=arc: names(arc.release.runner_sets) == names([current[arc]]))
        arc.release.uninstall()
    for release in (arc.release for arc in sets):
        eventually(
            lambda release=release: not (release.remaining or release.leftovers or release.runner_sets)
        )
    assert stage.github.scale_sets() == []


def test_a_job_that_the_listener_of_arc_accepted_with_no_controller_running_gets_its_runner(stage):
    arc = LeftByArc(stage, ERAS["0.14.2"])
    arc.add_listener(arc.add_runner_set())
    jobs = arc.release.queue(2)
    eventually(lambda: {job.state for job in jobs} == {"assigned"})

    stage.start()
    arc.end_session_with_pod()

    all_succeed(jobs)


def test_what_arcfold_leaves_is_what_arc_needs_to_come_back(stage):
    controller = stage.start()
    release = stage.install(min_runners=1)
    labels = release.objects[-1]["metadata"]["labels"]
    [job] = release.queue(duration_s=None)
    [runner] = eventually(lambda: [each for each in release.runners if each.get("status", {}).get("jobId")])

    assert controller.stop() == 0

    about, [runner_set] = release.object["metadata"], release.runner_sets
    assert stage.github.sessions() == []
    assert labels.items() <= about["labels"].items()  # ARC deletes a set whose version label is not its own
    assert about["annotations"]["runner-scale-set-id"] == str(stage.github.scale_set("linux").id)
    assert runner_set["metadata"]["finalizers"] == ["ephemeralrunner.actions.github.com/finalizer"]
    assert {"patchID", "ephemeralRunnerSpec"} <= runner_set["spec"].keys()
    assert runner["status"]["runnerId"] == next(each.id for each in release.registrations if each.job is job)
