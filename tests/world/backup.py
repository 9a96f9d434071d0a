"""What a backup tool does: it keeps objects without their owners, status or identity."""

from events.failures import CallFailed, Cause
from events.objects import Kind
from tests.world.documents import clone
from tests.world.safety import key_of

# A restore takes the kinds that it has no order for by their names.
_ORDER = ("ServiceAccount", "Secret", "Role", "RoleBinding", Kind.POD, *sorted(set(Kind) - {Kind.POD}))
_KEPT = ("name", "namespace", "labels", "annotations", "finalizers")


def back_up(world, scale_set, *, pods):
    """Without what is being deleted, or belongs to a runner that is."""
    objects = _objects(world, scale_set)
    lasting = [each for each in objects if "deletionTimestamp" not in each["metadata"]]
    parts = (each for each in objects if each["kind"] in (Kind.RUNNER, Kind.POD, "Secret"))
    leaving = {each["metadata"]["name"] for each in parts if each not in lasting}
    runners = (each["metadata"] for each in objects if each["kind"] == Kind.RUNNER)
    leaving |= {each["name"] for each in runners if "finalizers" not in each}
    kept = (each for each in lasting if pods or each["kind"] != Kind.POD)
    return [_without_identity(each) for each in kept if each["metadata"]["name"] not in leaving]


def destroy(world, scale_set):
    """The cluster is lost, and its controller has no time to do anything about it."""
    world.worker.stop()
    world.listener.stop()
    for obj in _objects(world, scale_set):
        place = obj["kind"], obj["metadata"]["namespace"], obj["metadata"]["name"]
        world.cluster.patch(*place, {"metadata": {"finalizers": None}})
        if world.cluster.peek(*place):
            world.cluster.delete(*place, grace_s=0)
    world.lose_log()
    world.worker.start()
    world.listener.start()


def restore(world, backup, pause_s=0):
    """An object that exists by then is skipped, and so is a pod that a quota refuses."""
    for obj in backup:
        about = obj["metadata"]
        if not world.cluster.peek(obj["kind"], about["namespace"], about["name"]):
            try:
                world.cluster.create(obj["kind"], about["namespace"], obj)
            except CallFailed as refusal:
                if refusal.failure.cause != Cause.QUOTA_EXCEEDED:
                    raise
        if pause_s:
            world.run(pause_s)


def _objects(world, scale_set):
    secrets = scale_set.jit_secrets
    return [
        each
        for kind in _ORDER
        for each in world.cluster.scan(kind)
        if key_of(each) == scale_set.key or each in secrets
    ]


def _without_identity(obj):
    about = {key: value for key, value in obj["metadata"].items() if key in _KEPT}
    copy = clone({**obj, "metadata": about})
    copy.pop("status", None)
    copy.get("spec", {}).pop("nodeName", None)
    return copy
