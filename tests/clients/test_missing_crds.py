"""A kind has no objects only if discovery says that its CRD is gone."""

import pytest

from events.failures import CallFailed
from events.objects import Kind
from events.settings import Settings
from workers.kube import Cluster
from workers.process.config import Config
from workers.watcher.feeds import Source
from workers.watcher.routing import Listing

GROUP = "/apis/actions.github.com/v1alpha1"
PODS = {"/api/v1/pods": {"items": [], "metadata": {"resourceVersion": "77"}}}
NO_GROUP = {"/apis": {"kind": "APIGroupList", "groups": []}}
WITH_GROUP = {"/apis": {"kind": "APIGroupList", "groups": [{"versions": [{"groupVersion": GROUP[6:]}]}]}}


def serving(plural):
    return {GROUP: {"kind": "APIResourceList", "resources": [{"name": plural}]}}


def list_runners(site, pages, outlives_crds=True):
    def handle(exchange):
        page = pages.get(exchange.path.partition("?")[0])
        exchange.answer(*((200, page) if page else (404, b"404 page not found")))

    site.server.handler = handle
    cluster = Cluster.connect(kubeconfig=site.write({"token": "any"}))
    return Source(Config("", Settings()), cluster, outlives_crds=outlives_crds).list(Kind.RUNNER)


@pytest.mark.parametrize("discovery", [NO_GROUP, WITH_GROUP | serving("autoscalingrunnersets")])
def test_a_kind_that_discovery_lacks_is_empty_as_of_now(site, discovery):
    assert list_runners(site, PODS | discovery) == Listing(77, [])
    with pytest.raises(CallFailed, match="is not installed"):
        list_runners(site, PODS | discovery, outlives_crds=False)


@pytest.mark.parametrize(
    "pages",
    [
        pytest.param({}, id="a wrong address"),
        pytest.param(PODS, id="a proxy for the core group"),
        pytest.param(PODS | {"/apis": {"status": "ok"}}, id="a stranger's page"),
        pytest.param(PODS | WITH_GROUP, id="a proxy that hides the group"),
        pytest.param(PODS | WITH_GROUP | {GROUP: {"status": "ok"}}, id="a stranger's page for the group"),
        pytest.param(PODS | WITH_GROUP | serving("ephemeralrunners"), id="a proxy that hides the kind"),
        pytest.param(NO_GROUP, id="no pods"),
    ],
)
def test_any_other_404_is_a_failure(site, pages):
    with pytest.raises(CallFailed):
        list_runners(site, pages)
