"""Runs a module's tests side by side under one controller, since they mostly wait for deadlines.

A test that is marked `@row` gets a `stage` of its own: a namespace and a GitHub. It must leave alone what
all rows share, such as Redis and the processes. It passes or fails under its own name.
"""

import inspect
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from tests.e2e.harness import Stage, all_run, eventually

LOG_LINES_SHOWN = 80
AT_ONCE = 12


def row(body):
    def test(request, rows, **parameters):
        rows(request.node)

    names = ["request", "rows", *list(inspect.signature(body).parameters)[1:]]
    test.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    )
    test.__name__, test.__doc__, test.body = body.__name__, body.__doc__, body
    test.pytestmark = getattr(body, "pytestmark", [])
    return test


@pytest.fixture(scope="module")
def rows(request, box, tmp_path_factory):
    """Starts every selected row of the module, and gives the function that waits for one."""
    shared = Stage(box, tmp_path_factory.mktemp("rows"))
    namespaces = {}

    def play(item):
        stage = Stage(box, shared.directory)
        stage.controller, namespaces[item] = controller, stage.namespace
        item.function.body(stage, **(item.callspec.params if hasattr(item, "callspec") else {}))
        assert stage.github.violations == []

    def await_row(item):
        try:
            outcomes[item].result()
        finally:
            lines = [line for line in controller.log.splitlines() if f"{namespaces.get(item)}/" in line]
            print(*lines[-LOG_LINES_SHOWN:], sep="\n")

    try:
        shared.grant_further_rights()
        controller = shared.start()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            mine = (item for item in request.session.items if item.parent is request.node)
            outcomes = {item: pool.submit(play, item) for item in mine}
            yield await_row
            pool.shutdown(cancel_futures=True)
        assert "Traceback" not in controller.log
    finally:
        shared.close()


def deadlines(**durations):
    """The annotations that set these deadlines for one scale set."""
    return {f"arcfold/{name.replace('_', '-')}": text for name, text in durations.items()}


def calls(stage, *operations):
    return [call for call in stage.github.calls if call.operation in operations]


def gaps(made):
    return [later.time - earlier.time for earlier, later in pairwise(made)]


def names(objects):
    return {each["metadata"]["name"] for each in objects}


def events(release, reason):
    return [each for each in release.events if each["reason"] == reason]


def warm(release, count):
    """Waits until so many runners are connected and counted, and gives their names."""
    eventually(lambda: sum(each.online for each in release.registrations) == count)
    eventually(lambda: release.status.get("runningEphemeralRunners") == count)
    release.says("Serving")
    return {each.name for each in release.registrations}


def start_job(release, **details):
    """A job that runs until it is finished, and that the controller has heard of."""
    [job] = release.queue(duration_s=None, **details)
    all_run([job])
    eventually(lambda: any(each.get("status", {}).get("jobId") == job.id for each in release.runners))
    return job


def with_image(release, image):
    template = release.object["spec"]["template"]
    template["spec"]["containers"][0]["image"] = image
    release.edit({"template": template})


def holds_for(seconds, probe):
    """For what must not happen. A slow machine can hide a fault from this, but cannot make one up."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert probe()
        time.sleep(0.25)
