"""What many scenarios do alike."""

from events import commands as c
from events.notes import RecordFailure
from events.objects import Kind
from sandbox.manifests import RUNNER_IMAGE
from tests.world import HOST, fates

ID = "runner-scale-set-id"
GH = "actions.github.com/"
OTHER_URL = f"{HOST}/other-org"
FOREIGN_FINALIZER = "example.com/hold"
FIXED = {"arcfold/capacity": "fixed"}  # so no runner probes that no job or minimum asks for
HOOKS = {"env": [{"name": "ACTIONS_RUNNER_CONTAINER_HOOKS", "value": "/hooks/index.js"}]}


def name(obj):
    return obj["metadata"]["name"]


def names(objects):
    return {name(each) for each in objects}


def uid(obj):
    return obj["metadata"]["uid"]


def labels(obj):
    return obj["metadata"].get("labels", {})


def annotations(obj):
    return obj["metadata"].get("annotations", {})


def finalizers(obj):
    return obj["metadata"].get("finalizers", [])


def only(items):
    (item,) = items
    return item


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def template(runner=None, **pod_spec):
    """The `spec` option for a release whose runner container or pod has further fields."""
    container = {"name": "runner", "image": RUNNER_IMAGE, **(runner or {})}
    return {"template": {"spec": {"containers": [container], **pod_spec}}}


def place(obj):
    return obj["kind"], obj["metadata"]["namespace"], name(obj)


def patch(world, obj, **body):
    return world.cluster.patch(*place(obj), body)


def delete(world, obj):
    world.cluster.delete(*place(obj))


def current(world, obj):
    return world.cluster.peek(*place(obj))


def set_finalizers(world, obj, *kept):
    patch(world, obj, metadata={"finalizers": list(kept) or None})


def hold_with_foreign_finalizer(world, obj):
    set_finalizers(world, obj, *finalizers(obj), FOREIGN_FINALIZER)


def force_delete(world, obj):
    """As an impatient operator does it."""
    set_finalizers(world, obj)
    if current(world, obj):
        delete(world, obj)


def history(world):
    """A growing list of ("created" | "released" | "gone", kind, name), in the order of the cluster."""
    seen = []

    def note(change):
        if change.old is None:
            seen.append(("created", change.kind, name(change.new)))
        elif finalizers(change.old) and (change.gone or not finalizers(change.new)):
            seen.append(("released", change.kind, name(change.new)))
        if change.gone:
            seen.append(("gone", change.kind, name(change.new)))

    world.cluster.observers.append(note)
    return seen


def events(world, reason):
    return [each for each in world.events if each.reason == reason]


def failures(scale_set):
    return [
        effect for step in scale_set.steps for effect in step.effects if isinstance(effect, RecordFailure)
    ]


def reasons_within(world, scale_set, seconds):
    seen = set()
    for _ in range(seconds):
        world.run(1)
        seen.add(scale_set.ready.reason)
    return seen


def online(scale_set):
    return [each for each in scale_set.registrations if each.online]


def until_online(world, scale_set, count, within=60):
    return world.until(lambda: len(online(scale_set)) == len(scale_set.live_pods) == count, within)


def start_job(world, scale_set, **options):
    """A job that runs until it is finished, and that the controller has heard of."""
    jobs = scale_set.queue(duration_s=None, **options)
    world.until_running(jobs)
    world.run(7)
    return jobs[0]


def assert_survives(world, scale_set, job, seconds=30):
    world.run(seconds)
    assert name(scale_set.pod_of(job)) in names(scale_set.live_pods)
    world.finish(job)
    assert job.result == "succeeded"


def land_job_as_runner_is_retired(world, scale_set, trigger=None, within=60):
    """The job starts between the decision to retire a runner and the call, and no message tells in time."""
    world.settings.started_message_delay_s = 5
    with world.hold(c.DeregisterRunner) as hold:
        if trigger:
            trigger()
        world.until(lambda: hold.commands, within)
        return land_job_on(world, scale_set.scope.find_runner(hold.commands[0].name))


def land_job_on(world, runner):
    """Whatever the capacity is by now: GitHub may have assigned the job just before it fell."""
    at_github, jobs = runner.scale_set, world.github.scope(runner.scale_set.scope).jobs
    at_github.idle_runners.move_to_end(runner.id, last=False)
    job = world.github.queue_job(at_github.name, duration_s=None, scope=at_github.scope)
    if job.scale_set is None:
        del jobs._line_of(job)[job.request_id]
        jobs._offer(at_github, job)
    assert job.runner is runner
    return job


def park(world, scale_set):
    """GitHub refuses the runner's version until the returned rule is cleared."""
    refusal = world.kubelet.set_fate(fates.Deprecated(), image=RUNNER_IMAGE)
    scale_set.edit(spec={"minRunners": len(scale_set.live_pods) + 1})
    scale_set.until_ready("RunnerOutdated", within=30)
    world.run(5)
    return refusal


def lose_credentials(world, scale_set):
    scale_set.remove_secret()
    world.forget_tokens()


def times_of(world, operation):
    return [call.at for call in world.calls(operation)]


def most_within(times, seconds):
    return max(sum(start <= each < start + seconds for each in times) for start in times)


def created(world, kind=Kind.POD):
    return [each for each in world.writes if (each.verb, each.kind, each.cause) == ("create", kind, None)]


def fail_first_attempts(world, command_type, after_effect=False):
    """Every command of this type fails once, and works when it is repeated."""
    fault, tried = world.fail(command_type, after_effect=after_effect), []
    takes = fault.takes

    def takes_if_new(targets, key):
        if command_type not in targets:
            return False
        command = world.commands(command_type)[-1]
        is_new = command not in tried
        tried.append(command)
        return is_new and takes(targets, key)

    fault.takes = takes_if_new
    return fault
