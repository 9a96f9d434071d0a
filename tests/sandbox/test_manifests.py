from pathlib import Path

import pytest
import yaml

from sandbox.manifests import controller_account, release

UPSTREAM = Path(__file__).parents[3] / "shared" / "arc-data"
needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="ARC's rendered charts are not at hand")


def upstream(name):
    return list(filter(None, yaml.safe_load_all((UPSTREAM / name).read_text())))


def meaning(objects):
    """What each object does, whatever the order and grouping of its rules."""
    return {
        (obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]): {
            "finalizers": obj["metadata"].get("finalizers"),
            "cleanup": {
                k: v for k, v in (obj["metadata"].get("annotations") or {}).items() if "cleanup" in k
            },
            "rights": {
                (group, resource, verb)
                for rule in obj.get("rules", ())
                for group in rule["apiGroups"]
                for resource in rule["resources"]
                for verb in rule["verbs"]
            },
            **{key: obj.get(key) for key in ("roleRef", "subjects", "spec", "data")},
        }
        for obj in objects
    }


@needs_upstream
def test_the_controller_has_exactly_upstreams_rights():
    assert meaning(controller_account()) == meaning(upstream("controller-rbac-0.14.2.yaml"))


@needs_upstream
def test_a_release_matches_upstreams_chart():
    credentials = {"github_token": "fake-token-for-tests"}
    ours = release("arc-runner-set", "arc-runners", "https://github.com/example-org", credentials)
    theirs = upstream("scale-set-default.yaml")
    assert meaning(ours) == meaning(theirs)
    assert ours[-1]["metadata"]["labels"] == theirs[-1]["metadata"]["labels"]


def test_extra_fields_merge_into_the_spec():
    extra = {"runnerGroup": "large", "template": {"spec": {"serviceAccountName": "other"}}}
    objects = release("linux", "ci", "url", "own-secret", max_runners=0, spec=extra)
    spec = objects[-1]["spec"]
    assert (spec["maxRunners"], spec["runnerGroup"], spec["githubConfigSecret"]) == (0, "large", "own-secret")
    assert spec["template"]["spec"]["serviceAccountName"] == "other"
    assert spec["template"]["spec"]["containers"][0]["name"] == "runner"
    assert "minRunners" not in spec
    assert "Secret" not in [obj["kind"] for obj in objects]
