"""What must hold once the faults have stopped. Each function lists what does not hold yet."""

from events.objects import Kind
from events.pools import is_pool
from specs.kube import names
from tests.simulation.users import BAD_IMAGES, BAD_URL, UNKNOWN_GROUP, UNSERVED_VERSION


def spec_faults(scale_set):
    """The reasons that are true of the spec itself. While there is one, Serving would be false."""
    spec = scale_set.spec
    true_if = {
        "UnsupportedVersion": scale_set.object["metadata"]["labels"][names.VERSION_LABEL] == UNSERVED_VERSION,
        "RunnerGroupNotFound": spec.get("runnerGroup") == UNKNOWN_GROUP,
        "InvalidSpec": spec["githubConfigUrl"] == BAD_URL
        or spec.get("minRunners", 0) > spec.get("maxRunners", names.UNBOUNDED)
        or _container(spec)["name"] != "runner",
    }
    return {reason for reason, holds in true_if.items() if holds}


def true_reasons(world, scale_set):
    reasons, token, image = (
        spec_faults(scale_set),
        scale_set.stored_token(),
        _container(scale_set.spec)["image"],
    )
    if token not in world.valid_tokens:
        reasons.add("CredentialsRejected" if token else "CredentialsMissing")
    if image in BAD_IMAGES:
        reasons.add(BAD_IMAGES[image][1])
    if scale_set.annotations.get(names.ROLLOUT) and (last_good := _last_good_image(scale_set)) not in (
        None,
        image,
    ):
        reasons |= {"RolloutFailing"} if image in BAD_IMAGES else set()
        reasons |= {BAD_IMAGES[last_good][1]} if last_good in BAD_IMAGES and image in BAD_IMAGES else set()
    if scale_set.spec.get("maxRunners") == 0 and "canary" in scale_set.ready.message:  # none fits
        reasons |= {"Stalled", "RolloutFailing"} if scale_set.annotations.get(names.ROLLOUT) else set()
    # Only a probe or a new template takes a refusal back, and no probe fits under a maximum of 0.
    if scale_set.spec.get("maxRunners") == 0 and scale_set.ready.reason == "RunnerOutdated":
        reasons.add("RunnerOutdated")
    if namesakes(scale_set):
        reasons.add("InvalidSpec")
    if _is_kept_out_of_its_pool(world, scale_set):
        reasons.add("PodsRefused")
    return reasons


def _pool_mates(world, scale_set):
    pool, others = scale_set.annotations.get(names.POOL), world.sets.values()
    alive = (each for each in others if pool and each is not scale_set and each.exists)
    return [each for each in alive if each.annotations.get(names.POOL) == pool]


def _is_kept_out_of_its_pool(world, scale_set):
    """Without credentials, a set cannot remove a runner that may have a job."""
    mates = _pool_mates(world, scale_set)
    held = sum(len(each.live_pods) for each in mates if each.stored_token() not in world.valid_tokens)
    return held > 0 and held >= world.controller_settings.pools.get(scale_set.annotations[names.POOL], 0)


def _last_good_image(scale_set):
    specs = (each["spec"]["ephemeralRunnerSpec"] for each in scale_set.runner_sets)
    return next((_container({"template": spec})["image"] for spec in specs), None)


def namesakes(scale_set):
    """Scale sets that were left behind earlier, and stand in the way of a move or a rename."""
    own = scale_set.spec["githubConfigUrl"] != BAD_URL and scale_set.at_github
    if not own:
        return []
    name, group = scale_set.spec.get("runnerScaleSetName", own.name), scale_set.spec.get("runnerGroup")
    found = (each for each in scale_set.scope.scale_sets.values() if each is not own and each.name == name)
    return [each for each in found if each.group.name == (group or own.group.name)]


def unexplained(world, scale_set):
    """A set is gone if it was deleted, has a true Ready: False, or else is as its spec says."""
    if not scale_set.exists:
        return
    ready = scale_set.ready
    if "deletionTimestamp" in scale_set.object["metadata"]:
        yield f"{scale_set.key} is not gone: {ready}"
    elif ready.status == "False" and ready.reason in true_reasons(world, scale_set):
        return
    elif ready[:2] != ("True", "Serving") or spec_faults(scale_set):
        yield f"{scale_set.key} says {ready}, and true are {sorted(true_reasons(world, scale_set))}"
    else:
        yield from (f"{scale_set.key} says Serving, but {each}" for each in _not_serving(world, scale_set))


def _not_serving(world, scale_set):
    spec, status, found = scale_set.spec, scale_set.status, scale_set.at_github
    if not found or found.scope != scale_set.scope.name or not (found.session and found.session.open_polls):
        yield "it has no session"
        return
    if (found.name, found.group.name) != (
        spec.get("runnerScaleSetName", found.name),
        spec.get("runnerGroup", found.group.name),
    ):
        yield f"GitHub has it as {found.name} in {found.group.name}"
    if (status["phase"], status.get("observedGeneration")) != (
        "Running",
        scale_set.object["metadata"]["generation"],
    ):
        yield f"its status is {status}"
    for job in world.github.jobs if spec.get("maxRunners") != 0 else ():
        if not job.result and job.scope == found.scope and found.answers_to.issuperset(job.labels):
            yield f"{job.name} is {job.state}"
    pods, minimum = scale_set.live_pods, spec.get("minRunners", 0)
    if size := world.controller_settings.pools.get(scale_set.annotations.get(names.POOL)):
        others = (each for each in world.sets.values() if each is not scale_set and each.exists)
        minimum = min(minimum, size - sum(each.status.get("pool", {}).get("held", 0) for each in others))
    if (len(pods), status["currentRunners"], status["runningEphemeralRunners"]) != (minimum,) * 3:
        yield f"it has {len(pods)} pods for a minimum of {minimum}, and shows {status}"
    if any(pod["spec"]["containers"][0]["image"] != _container(spec)["image"] for pod in pods):
        yield "a pod has an earlier template"


def leaks(world, may_remain):
    """For a world at rest. `may_remain` says of a scale set at GitHub whether it is none of our business."""
    cluster, sets = world.cluster, [each for each in world.sets.values() if each.exists]
    serving = {pod["metadata"]["name"] for each in sets for pod in each.live_pods}
    secrets = [each for each in cluster.scan("Secret") if names.JIT_KEY in each.get("data", {})]
    for kind, objects in (
        *((kind, cluster.scan(kind)) for kind in (Kind.POD, Kind.RUNNER)),
        ("Secret", secrets),
    ):
        if odd := serving ^ {each["metadata"]["name"] for each in objects}:
            yield f"{kind} {min(odd)} is left over or missing"
    for kind in (Kind.LISTENER, Kind.RUNNER_SET):
        if len(cluster.scan(kind)) != len(sets):
            yield f"there are {len(cluster.scan(kind))} of {kind} for {len(sets)} sets"
    in_use = [each.at_github for each in sets]
    for scope in world.github.scopes.values():
        for found in scope.scale_sets.values():
            if found not in in_use and not may_remain(found):
                yield f"scale set {found.id} ({found.name}) is left over in {scope.name}"
            if found not in in_use and found.session and found.session.open_polls:
                yield f"the session of scale set {found.id} in {scope.name} is still polled"
        for runner in scope.runners.values():
            if runner.name not in serving and not world.safety.was_reported_as_orphan(
                f"Runner {runner.name} "
            ):
                yield f"the registration of {runner.name} is left over in {scope.name}"
    for key, stream in world.streams.items():
        is_in_use = bool(sets) if is_pool(key) else world.sets[key].exists
        if not is_in_use and not stream.retired:
            yield f"the log of {key} is not retired"


def _container(spec):
    return spec["template"]["spec"]["containers"][0]
