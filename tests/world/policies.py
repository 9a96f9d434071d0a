"""Mutating admission policies. Each changes an object of one kind, in place, whenever it is written."""

from events.objects import Kind


def setting(kind, *path, to):
    """With `to=None` it removes the field. A path that leads nowhere is left alone."""

    def policy(obj):
        holder = obj if obj["kind"] == kind else None
        for key in path[:-1]:
            holder = holder[key] if isinstance(holder, list) else (holder or {}).get(key)
        if holder is not None and to is None:
            holder.pop(path[-1], None)
        elif holder is not None:
            holder[path[-1]] = to

    return policy


_RUNNER = ("spec", "ephemeralRunnerSpec")
_TEMPLATE = (*_RUNNER, "spec")

# By the words that must name the field.
HARMLESS = {
    "spec.ephemeralRunnerSpec.spec.priorityClassName": setting(
        Kind.RUNNER_SET, *_TEMPLATE, "priorityClassName", to="ci"
    ),
    "containers[0].imagePullPolicy": setting(
        Kind.RUNNER_SET, *_TEMPLATE, "containers", 0, "imagePullPolicy", to="Always"
    ),
    "the label app.kubernetes.io/part-of of its EphemeralRunnerSet": setting(
        Kind.RUNNER_SET, "metadata", "labels", "app.kubernetes.io/part-of", to="platform"
    ),
    "the label helm.sh/chart of its AutoscalingListener": setting(
        Kind.LISTENER, "metadata", "labels", "helm.sh/chart", to=None
    ),
    "spec.minRunners of its AutoscalingListener": setting(Kind.LISTENER, "spec", "minRunners", to=7),
    "metadata.finalizers of its AutoscalingListener": setting(
        Kind.LISTENER, "metadata", "finalizers", to=None
    ),
    "the annotation arcfold/registered-labels": setting(
        Kind.SET, "metadata", "annotations", "arcfold/registered-labels", to=None
    ),
}
UNNOTICED = {
    "replicas": setting(Kind.RUNNER_SET, "spec", "replicas", to=9),
    "a runner's revision": setting(
        Kind.RUNNER, "metadata", "annotations", "actions.github.com/actionable-revision", to=None
    ),
    "a count in the status": setting(Kind.SET, "status", "currentRunners", to=9),
}
CRIPPLING = {
    "metadata.finalizers of its AutoscalingRunnerSet": setting(Kind.SET, "metadata", "finalizers", to=None),
    "the annotation runner-scale-set-id": setting(
        Kind.SET, "metadata", "annotations", "runner-scale-set-id", to=None
    ),
    "spec.ephemeralRunnerSpec.runnerScaleSetId": setting(
        Kind.RUNNER_SET, *_RUNNER, "runnerScaleSetId", to=99
    ),
    "spec.runnerScaleSetId of its AutoscalingListener": setting(
        Kind.LISTENER, "spec", "runnerScaleSetId", to=99
    ),
    "spec.phase of its AutoscalingListener": setting(Kind.LISTENER, "spec", "phase", to="Stopped"),
}
