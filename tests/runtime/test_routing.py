import pytest

from events.facts import Listed, Observed, TemplateSeen, Vanished
from events.objects import Kind
from workers.watcher.routing import Listing, Router, sight

KEY = "ci/linux"


def raw(name, version=1, owner=None, namespace="ci", spec=None, **fields):
    metadata = {"name": name, "namespace": namespace, "uid": f"uid-{name}", "resourceVersion": str(version)}
    if owner:
        kind, parent = owner
        metadata["ownerReferences"] = [
            {
                "apiVersion": "actions.github.com/v1alpha1",
                "kind": kind.value,
                "name": parent,
                "uid": f"uid-{parent}",
                "controller": True,
            }
        ]
    return {"metadata": metadata, "spec": spec or {}, **fields}


def scale_set(version=1, image="runner:1", **spec):
    template = {"spec": {"containers": [{"name": "runner", "image": image}]}}
    return raw("linux", version, spec={"template": template, **spec})


def pod(version=1, **fields):
    return raw("pod", version, (Kind.RUNNER, "runner"), **fields)


FAMILY = {
    Kind.SET: [scale_set()],
    Kind.LISTENER: [
        raw(
            "listener",
            namespace="arc-systems",
            spec={"autoscalingRunnerSetNamespace": "ci", "autoscalingRunnerSetName": "linux"},
        )
    ],
    Kind.RUNNER_SET: [raw("runners", owner=(Kind.SET, "linux"))],
    Kind.RUNNER: [raw("runner", owner=(Kind.RUNNER_SET, "runners"))],
    Kind.POD: [pod()],
}


def listings(objects):
    return {kind: Listing(9, [sight(kind, each) for each in objects.get(kind, ())]) for kind in Kind}


def observed(delivery):
    return [event.object.name for event in delivery.events if isinstance(event, Observed)]


def kinds(delivery):
    return [type(event) for event in delivery.events]


@pytest.fixture
def router():
    router = Router()
    router.listed(listings(FAMILY))
    return router


def test_a_first_list_gives_whole_pictures_even_of_sets_that_are_gone():
    deliveries = Router().listed(listings(FAMILY), logged=["ci/gone"])
    assert observed(deliveries[KEY]) == ["linux", "listener", "runners", "runner", "pod"]
    assert Listed(Kind.POD, 9, ("uid-pod",)) in deliveries[KEY].events
    assert kinds(deliveries["ci/gone"]) == [Listed] * 5
    assert all(delivery.whole for delivery in deliveries.values())


def test_a_later_list_repeats_objects_only_for_unlisted_sets(router):
    delivery = router.listed(listings({**FAMILY, Kind.POD: []}))[KEY]
    assert not delivery.whole and kinds(delivery) == [Listed] * 5 and Listed(Kind.POD, 9) in delivery.events
    delivery = router.listed(listings(FAMILY), unlisted=[KEY])[KEY]
    assert delivery.whole and len(observed(delivery)) == 5 and kinds(delivery)[0] is TemplateSeen


def test_a_set_that_is_listed_alone_gets_what_the_watches_have_yet_to_bring(router):
    late = raw("late", 12, (Kind.RUNNER, "runner"))
    delivery = router.listed_alone(KEY, [sight(Kind.POD, late)])[KEY]
    assert delivery.whole and observed(delivery) == ["linux", "listener", "runners", "runner", "pod", "late"]
    assert Listed(Kind.POD, 9, ("uid-pod", "uid-late")) in delivery.events
    assert router.watched(Kind.POD, [("ADDED", late)]) == {}


def test_only_real_changes_are_sent_and_templates_only_when_new(router):
    assert router.watched(Kind.SET, [("MODIFIED", scale_set(2)), ("BOOKMARK", raw("", 3))]) == {}
    assert kinds(router.watched(Kind.SET, [("MODIFIED", scale_set(4, maxRunners=3))])[KEY]) == [Observed]
    changed = kinds(router.watched(Kind.SET, [("MODIFIED", scale_set(5, "runner:2"))])[KEY])
    assert changed[0] is TemplateSeen and changed[-1] is Observed


def test_children_wait_for_their_parents():
    router = Router()
    router.listed(listings({}))
    assert router.watched(Kind.SET, [("ADDED", scale_set())])[KEY].whole
    assert router.watched(Kind.POD, [("ADDED", pod())]) == {}
    assert router.watched(Kind.RUNNER, [("ADDED", FAMILY[Kind.RUNNER][0])]) == {}
    delivery = router.watched(Kind.RUNNER_SET, [("ADDED", FAMILY[Kind.RUNNER_SET][0])])[KEY]
    assert observed(delivery) == ["runners", "runner", "pod"] and not delivery.whole


def test_a_route_outlives_the_parent_and_the_owner_reference(router):
    assert kinds(router.watched(Kind.RUNNER, [("DELETED", FAMILY[Kind.RUNNER][0])])[KEY]) == [Vanished]
    late = raw("late", 2, (Kind.RUNNER, "runner"))
    assert observed(router.watched(Kind.POD, [("ADDED", late)])[KEY]) == ["late"]
    assert kinds(router.watched(Kind.POD, [("DELETED", raw("pod", 3))])[KEY]) == [Observed, Vanished]


def test_strangers_are_not_routed(router):
    forged = raw("forged", 2, (Kind.RUNNER, "runner"), namespace="elsewhere")
    assert router.watched(Kind.POD, [("ADDED", forged), ("ADDED", raw("bare")), ("DELETED", forged)]) == {}
    assert Router("other").listed(listings({Kind.LISTENER: FAMILY[Kind.LISTENER]})) == {}
