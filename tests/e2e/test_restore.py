"""A cluster is lost, and a set comes back from a backup. ARC's rights only."""

import pytest

from tests.e2e.leftovers import force_delete, is_gone
from tests.e2e.rig import names, warm
from tests.waiting import eventually

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

KEPT = ("name", "namespace", "labels", "annotations", "finalizers")


@pytest.mark.parametrize("kept", [KEPT, (*KEPT, "ownerReferences")], ids=["no owners", "stale owners"])
def test_a_restored_set_serves_and_can_be_deleted(stage, kept):
    controller = stage.start()
    linux = stage.install(min_runners=2, max_runners=2)
    before = warm(linux, 2)
    children = (*linux.listeners, *linux.runner_sets, *linux.runners, *linux.jit_secrets, *linux.pods)
    backup = [*linux.remaining, *children]
    assert controller.stop() == 0
    for each in reversed(backup):
        force_delete(stage, each)
    eventually(lambda: is_gone(linux))
    stage.box.redis.flush()

    for each in backup:
        each["metadata"] = {key: value for key, value in each["metadata"].items() if key in kept}
        each.pop("status", None)
        each.get("spec", {}).pop("nodeName", None)
        stage.cluster.create(each)
    stage.start()
    linux.serve(3, within=120)
    eventually(lambda: not before & (names(linux.runners) | names(linux.pods)))
    assert not before & warm(linux, 2)

    linux.uninstall()
    eventually(lambda: is_gone(linux))
    assert (stage.github.scale_sets(), stage.github.runners()) == ([], [])
    with stage.github.locked() as core:  # the restore itself starts pods with configs that are spent
        core.world.violations[:] = [
            each
            for each in core.world.violations
            if each.kind != "jit-config-reused" or each.runner_name not in before
        ]
