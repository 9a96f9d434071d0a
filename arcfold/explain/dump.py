"""Turns the output of `kubectl get -o yaml` or `-o json` into scenes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from arcfold.explain.documents import parse
from arcfold.explain.limits import UnreadableDump
from arcfold.report.grouping import group
from arcfold.report.objects import Item, MalformedObject, Raw, pod_of_event, read_item, read_warning
from arcfold.report.scene import PARTS, Part, Scene, Source
from events.objects import Kind
from specs.kube.pods import warnings_among

TAKE_A_DUMP = (
    "kubectl get autoscalingrunnersets,autoscalinglisteners,ephemeralrunnersets,ephemeralrunners,pods "
    "-A -o yaml"
)

# What `kubectl describe` and a plain `kubectl get` begin with.
_FOR_PEOPLE = re.compile(r"(?:.*\n){0,3}?\s*(?:Name: +\S+\s*\nNamespace: |(?:NAMESPACE +)?NAME {2,}[A-Z])")
_KINDS = {kind.value: kind for kind in Kind}


def read_dump(text: str) -> tuple[list[Scene], list[str]]:
    """The scenes, and warnings about the file. Raises `UnreadableDump`."""
    if _FOR_PEOPLE.match(text[:4000]):
        raise UnreadableDump(
            "it is what `kubectl describe` or `kubectl get` prints for people, which leaves fields out; "
            f"give the output of `{TAKE_A_DUMP}`"
        )
    warnings: list[str] = []
    objects = [(line, raw) for line, document in parse(text) for raw in _objects(document, line, warnings)]
    items = list(_items(objects))
    now = max((item.newest_time for item in items), default=0.0)
    scenes = group(items, Source.DUMP, now, frozenset())
    if not scenes:
        raise UnreadableDump(_why_useless([raw for _, raw in objects]))

    namespaces: defaultdict[Kind, set[str]] = defaultdict(set)
    for item in items:
        namespaces[item.seen.object.kind].add(item.seen.object.namespace)
    secrets: defaultdict[str, set[str]] = defaultdict(set)
    pod_events: defaultdict[tuple[str, str], list[Raw]] = defaultdict(list)
    by_key = {scene.key: scene for scene in scenes}
    for _, raw in objects:
        if raw["kind"] == "Secret":
            secrets[_metadata(raw, "namespace")].add(_metadata(raw, "name"))
        elif raw["kind"] == "Event" and (warning := read_warning(raw)) and warning[0] in by_key:
            by_key[warning[0]].events.append(warning[1])
        elif raw["kind"] == "Event" and (pod := pod_of_event(raw)):
            pod_events[pod].append(raw)
    has_runner_pods = any(each.pod for scene in scenes for each in scene.runners.values())
    # One List is one request, so its pods were asked for in every namespace that it spans.
    lists_with_pods = {line for line, raw in objects if raw["kind"] == Kind.POD}
    asked = {_metadata(raw, "namespace") for line, raw in objects if line in lists_with_pods}
    for scene in scenes:
        for runner in scene.runners.values():
            runner.warnings = warnings_among(pod_events.get((scene.namespace, runner.name), ()))
        scene.secrets = frozenset(secrets[scene.namespace] | secrets[""])
        scene.shown = frozenset(_shown(scene, namespaces, has_runner_pods or scene.namespace in asked))
    return scenes, warnings


def _shown(scene: Scene, namespaces: dict[Kind, set[str]], pods_were_asked: bool) -> Iterator[Part]:
    """A dump does not say what was asked for, so a kind counts as shown only if it has one of them."""
    # The controller's namespace holds the listeners of sets in namespaces that were never dumped.
    if any(scene.namespace in namespaces[kind] for kind in Kind if kind != Kind.LISTENER):
        yield from (PARTS[kind] for kind in (Kind.SET, Kind.RUNNER_SET, Kind.RUNNER) if namespaces[kind])
        # Other pods may come from a look at the controller's namespace alone.
        if pods_were_asked:
            yield Part.PODS
    if namespaces[Kind.LISTENER]:
        yield Part.LISTENERS
    # The runner pods of a namespace that the listeners share may have been picked by their label.
    homes = {each.object.namespace for each in scene.listeners} or namespaces[Kind.LISTENER]
    if scene.listener_pods or (homes - {scene.namespace}) & namespaces[Kind.POD]:
        yield Part.LISTENER_PODS
    if scene.secrets:
        yield Part.SECRETS


def _objects(document: Any, line: int, warnings: list[str], kind: str = "") -> Iterator[Raw]:
    if isinstance(document, list):
        for each in document:
            yield from _objects(each, line, warnings, kind)
    elif isinstance(document, dict) and "items" in document:
        # kubectl writes a List's kind after its items. The API's own lists name the kind only once.
        if "kind" not in document and "apiVersion" in document:
            warnings.append(f"the List on line {line} has no `kind`, so it may be cut off")
        yield from _objects(
            document["items"], line, warnings, str(document.get("kind", "")).removesuffix("List")
        )
    elif isinstance(document, dict) and (kind := str(document.get("kind") or kind)):
        yield {**document, "kind": kind}


def _items(objects: list[tuple[int, Raw]]) -> Iterator[Item]:
    wanted = [(line, raw) for line, raw in objects if raw["kind"] in _KINDS]
    named = (_metadata(raw, "namespace") for _, raw in wanted if raw["kind"] not in (Kind.LISTENER, Kind.POD))
    usual_namespace = next(filter(None, named), "default")
    for line, raw in wanted:
        try:
            yield read_item(_KINDS[raw["kind"]], raw, usual_namespace)
        except MalformedObject as error:
            what = f"{raw['kind']} {_metadata(raw, 'name')[:100]}".strip()
            raise UnreadableDump(
                f"in the document that begins here, {what} is malformed: {error}", line
            ) from None


def _metadata(raw: Raw, key: str) -> str:
    metadata = raw.get("metadata")
    value = metadata.get(key) if isinstance(metadata, dict) else None
    return value if isinstance(value, str) else ""


def _why_useless(objects: list[Raw]) -> str:
    if any("summerwind" in str(raw.get("apiVersion")) for raw in objects):
        return "it is of ARC's legacy mode (actions.summerwind.dev); only runner scale sets can be explained"
    kinds = sorted({raw["kind"][:40] for raw in objects})
    holds = (
        f"it holds no scale set, only {', '.join(kinds[:5])}" if kinds else "it holds no Kubernetes object"
    )
    return f"{holds}; give a log of `arcfold export` or `arcfold record`, or the output of `{TAKE_A_DUMP}`"
