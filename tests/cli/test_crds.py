import json

import pytest

from sandbox.manifests import CONTROLLER_NAMESPACE, release
from specs.kube.crds import crds
from tests.cli.support import needs_upstream, upstream_crds

OPEN = "x-kubernetes-preserve-unknown-fields"


def schema_of(crd):
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def misfits(theirs, ours, path):
    """The paths of their schema whose values ours would drop or refuse."""
    if ours is None or any(key in ours and ours[key] != theirs.get(key) for key in ("type", "minimum")):
        yield path
        return
    for name, field in theirs.get("properties", {}).items():
        if name in ours.get("properties", {}) or not ours.get(OPEN):
            yield from misfits(field, ours.get("properties", {}).get(name), f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in theirs:
            yield from misfits(theirs[key], ours.get(key), f"{path}[]")


@needs_upstream
def test_every_field_of_upstreams_crds_fits():
    ours = {crd["metadata"]["name"]: crd for crd in crds()}
    for theirs in upstream_crds():
        crd = ours.pop(theirs["metadata"]["name"])
        assert crd["spec"]["names"] == theirs["spec"]["names"]
        assert list(misfits(schema_of(theirs), schema_of(crd), crd["spec"]["names"]["kind"])) == []
    assert ours == {}


def test_nothing_is_required_defaulted_or_validated_across_fields():
    text = json.dumps(crds())
    assert [key for key in ("required", "default", "x-kubernetes-validations") if f'"{key}"' in text] == []


@pytest.mark.parametrize("crd", crds(), ids=lambda crd: crd["spec"]["names"]["kind"])
def test_every_column_shows_a_field_that_exists(crd):
    for column in crd["spec"]["versions"][0]["additionalPrinterColumns"]:
        if column["name"] != "Age":
            field = schema_of(crd)
            for name in column["jsonPath"].replace('[?(@.type=="Ready")]', "").split(".")[1:]:
                field = field.get("items", field)["properties"][name]
            assert field["type"] == column["type"]


@pytest.mark.cluster
def test_a_pod_template_is_stored_untouched_and_the_table_shows_ready(box):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"future": 1, "containers": [{"ports": [{}]}]}}
    scale_set = release("stored", CONTROLLER_NAMESPACE, "", "secret", max_runners=5)[-1]
    scale_set["spec"]["template"] = template
    assert box.cluster.create(scale_set)["spec"]["template"] == template

    place = ("AutoscalingRunnerSet", CONTROLLER_NAMESPACE, "stored")
    ready = {"type": "Ready", "status": "False", "reason": "InvalidSpec", "message": "No URL."}
    box.cluster.patch(*place, {"status": {"conditions": [ready], "currentRunners": 2}}, "status")
    path = f"/apis/actions.github.com/v1alpha1/namespaces/{CONTROLLER_NAMESPACE}/autoscalingrunnersets/stored"
    table = box.cluster.send("GET", path, accept="application/json;as=Table;v=v1;g=meta.k8s.io").json()
    box.cluster.delete(*place)
    names = [column["name"] for column in table["columnDefinitions"]]
    row = dict(zip(names, table["rows"][0]["cells"], strict=True))
    expected = {"Ready": "False", "Reason": "InvalidSpec", "Max": 5, "Current": 2, "Message": "No URL."}
    assert expected.items() <= row.items()


@pytest.mark.cluster
def test_the_status_of_old_runners_fits(box):
    metadata = {"name": "old", "namespace": CONTROLLER_NAMESPACE}
    box.cluster.create(
        {"apiVersion": "actions.github.com/v1alpha1", "kind": "EphemeralRunner", "metadata": metadata}
    )
    place = ("EphemeralRunner", CONTROLLER_NAMESPACE, "old")
    status = {"failures": {"a": True, "b": "2026-01-01T00:00:00Z"}, "runnerJITConfig": "x"}
    stored = box.cluster.patch(*place, {"status": status}, "status")
    box.cluster.delete(*place)
    assert stored["status"] == status
