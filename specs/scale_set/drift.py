"""Names the fields in which the cluster has not kept what we wrote."""

from collections.abc import Iterator
from typing import Any

from events import commands as c
from events.objects import Kind, Meta
from specs.fold.state import Repeat
from specs.fold.views import Picture
from specs.kube import build, metadata, names
from specs.listener.queries import live_listeners
from specs.scale_set.desired import needs_replacing, wanted_digest
from specs.scale_set.repeats import FREE_REPEATS

MOST_FIELDS = 5


def undone_writes(p: Picture) -> Iterator[tuple[str, str]]:
    """The key of each write that was repeated in vain, and what is missing of it, in words."""
    for key, repeat in sorted(p.state.repeats.items()):
        if repeat.count >= FREE_REPEATS and (fields := _undone_fields(p, repeat)):
            # An object that we had to delete no longer shows what was wrong with it.
            earlier = repeat.reported if isinstance(repeat.write, c.Create) else ""
            yield key, earlier or f"{', '.join(fields[:MOST_FIELDS])} of its {key.partition(' ')[2]}"


def _undone_fields(p: Picture, repeat: Repeat) -> list[str]:
    write, state = repeat.write, p.state
    kind = write.body["kind"] if isinstance(write, c.Create) else write.ref.kind
    listener = next(iter(live_listeners(state)), None)
    found = {Kind.SET: state.set, Kind.RUNNER_SET: p.current, Kind.LISTENER: listener}[Kind(kind)]
    if isinstance(write, c.Create):
        # Users delete things too, so this takes more.
        if repeat.count <= FREE_REPEATS:
            return []
        is_replaced = (
            found is listener and listener and p.plan.listener and needs_replacing(listener, p.plan.listener)
        )
        return _listener_fields(p) if is_replaced else [] if found else ["the existence"]
    if not found or found.uid != write.ref.uid:
        return []
    if isinstance(write, c.AddFinalizer):
        return [] if write.finalizer in found.finalizers else ["metadata.finalizers"]
    if isinstance(write, c.AddAnchor):
        return [] if p.current and p.current.anchored else ["metadata.ownerReferences"]
    if kind == Kind.SET:
        labels = metadata.differences(found.meta.labels, write.labels)
        return _meta_fields(labels, metadata.differences(found.meta.annotations, write.annotations))
    if repeat.wanted != wanted_digest(p.plan, kind):
        return []  # what an edit asks for has not been written yet
    return _runner_set_fields(p) if kind == Kind.RUNNER_SET else _listener_fields(p)


def _runner_set_fields(p: Picture) -> list[str]:
    has, wanted = p.current, p.plan.runner_set
    if not has or not wanted:
        return []

    if has.spec.template.digest not in p.state.templates:
        return ["spec.ephemeralRunnerSpec"]

    def spec_of(spec: Any, runner_meta: Meta) -> build.Body:
        runner = build.filled(p.state, build.runner_spec(spec))
        return {"ephemeralRunnerSpec": runner, "ephemeralRunnerMetadata": build.meta_fields(runner_meta)}

    paths = _paths(spec_of(has.spec, has.runner_meta), spec_of(wanted.spec, wanted.runner_meta), "spec")
    return [*paths, *_meta_fields(*metadata.changes(has.meta, wanted.meta))]


def _listener_fields(p: Picture) -> list[str]:
    has, wanted = next(iter(live_listeners(p.state)), None), p.plan.listener
    if not has or not wanted:
        return []
    if has.spec.extras and has.spec.extras not in p.state.templates:
        return ["spec"]
    specs = (build.filled(p.state, build.listener_spec(p.state, each.spec)) for each in (has, wanted))
    stopped = ["spec.phase"] if has.stopped and p.plan.may_listen else []
    return [
        *stopped,
        *_paths(next(specs), next(specs), "spec"),
        *_meta_fields(*metadata.changes(has.meta, wanted.meta)),
    ]


def _meta_fields(labels: metadata.Changes, annotations: metadata.Changes) -> list[str]:
    keys = (key for key in annotations if key != names.MANAGED_KEYS or len(labels) + len(annotations) == 1)
    return [*(f"the label {key}" for key in labels), *(f"the annotation {key}" for key in keys)]


def _paths(has: Any, wanted: Any, path: str) -> Iterator[str]:
    if isinstance(has, dict) and isinstance(wanted, dict):
        for key in sorted({*has, *wanted}):
            yield from _paths(has.get(key), wanted.get(key), f"{path}.{key}")
    elif isinstance(has, list) and isinstance(wanted, list) and len(has) == len(wanted):
        for index, pair in enumerate(zip(has, wanted, strict=True)):
            yield from _paths(pair[0], pair[1], f"{path}[{index}]")
    elif has != wanted:
        yield path
