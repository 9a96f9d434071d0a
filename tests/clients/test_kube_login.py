"""Credentials over time, and what cannot be compared with kubectl."""

import datetime
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor

import freezegun
import pytest
import yaml
from kubernetes.config import incluster_config

from events.failures import Cause
from tests.clients.authority import Signed, make_strict_the_default
from tests.clients.fakes import failure
from tests.clients.site import b64, python_plugin
from workers.kube import Cluster, ClusterError


@pytest.fixture
def clock():
    """From now, since the certificates are."""
    with freezegun.freeze_time(datetime.datetime.now(datetime.UTC)) as frozen:
        yield frozen


def in_seconds(seconds):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)).isoformat()


def connect(site, user=None, cluster=None):
    return Cluster.connect(kubeconfig=site.write(user, cluster))


def login(site, cluster):
    """Who the server took the next request for."""
    cluster.get("Pod", "ci", "p")
    visit = site.visits[-1]
    return visit.get("certificate") or visit["authorization"][0].partition(" ")[2]


@pytest.mark.parametrize("expiry", [None, "0001-01-01T00:00:00Z", 120])
def test_twenty_requests_cost_one_run_of_a_plugin(site, expiry):
    expiry = in_seconds(expiry) if isinstance(expiry, int) else expiry
    cluster = connect(site, site.plugin({"token": "made", "expirationTimestamp": expiry}))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: login(site, cluster), range(20))) == {"made"}
    assert len(site.plugin_runs()) == 1


def test_a_plugin_runs_again_when_its_token_expires_and_the_connection_stays(site, clock):
    cluster = connect(site, site.plugin({"token": "first", "expirationTimestamp": in_seconds(600)}))
    site.plugin_gives({"token": "second"})
    clock.tick(599)
    assert login(site, cluster) == "first"
    clock.tick(2)
    assert login(site, cluster) == "second"
    assert len({seen.client_port for seen in site.server.seen}) == 1


def test_a_plugins_new_certificate_gets_new_connections(site, clock):
    def status(name):
        signed = site.authority.issue(name)
        pem = {"clientCertificateData": signed.pem, "clientKeyData": signed.key}
        return {**pem, "expirationTimestamp": in_seconds(30)}

    cluster = connect(site, site.plugin(status("first")))
    assert login(site, cluster) == "first"
    clock.tick(31)
    site.plugin_gives(status("second"))
    assert login(site, cluster) == "second"


def test_each_401_renews_a_token_but_one_that_never_works_does_not_cause_a_storm(site, clock):
    cluster = connect(site, site.plugin({"token": "a"}))
    for old, new in ("ab", "bc"):
        site.refused_logins.add(f"Bearer {old}")
        site.plugin_gives({"token": new})
        assert login(site, cluster) == new
    site.refused_logins.add("Bearer c")
    assert {failure(login, site, cluster).status for _ in range(5)} == {401}
    assert len(site.plugin_runs()) == 4


def test_a_plugin_that_fails_later_is_reported_and_tried_again(site, clock):
    cluster = connect(site, site.plugin({"token": "first", "expirationTimestamp": in_seconds(5)}))
    site.plugin_gives({})
    clock.tick(6)
    failed = failure(login, site, cluster)
    assert failed.cause is Cause.UNAVAILABLE and "plugin failed" in failed.message and not site.visits
    site.plugin_gives({"token": "second"})
    assert login(site, cluster) == "second"


def test_a_failing_plugin_is_quoted_without_credentials(site):
    with pytest.raises(ClusterError, match=r"plugin failed.*log in first") as caught:
        connect(site, python_plugin("raise SystemExit('token=hunter2\\nlog in first')"))
    assert "hunter2" not in str(caught.value) and "\n" not in str(caught.value)


def test_a_token_file_is_read_each_minute_and_on_a_401(site, clock):
    path = site.put("token", "first\n")
    cluster = connect(site, {"tokenFile": "token"})
    path.write_text("second\n")
    site.refused_logins.add("Bearer first")
    assert login(site, cluster) == "second"
    path.unlink()
    clock.tick(61)
    assert login(site, cluster) == "second"
    path.write_text("third\n")
    clock.tick(61)
    assert login(site, cluster) == "third"


def test_a_401_takes_up_a_new_login_of_the_same_context_only(site):
    cluster = connect(site)
    site.refused_logins.add("Bearer token-one")
    document, other = site.document({"token": "new"}), site.document(name="admin")
    for kind in ("clusters", "users", "contexts"):
        other[kind] += document[kind]
    site.put("config", yaml.safe_dump(other))
    assert login(site, cluster) == "new"


@pytest.mark.parametrize("change", ["server", "as"])
def test_a_401_never_leads_to_another_cluster_or_user(site, change):
    cluster = connect(site)
    site.refused_logins.add("Bearer token-one")
    if change == "server":
        site.write({"token": "new"}, {"server": site.start("other").url})
    else:
        site.write({"token": "new", "as": "root"})
    assert failure(login, site, cluster).status == 401
    assert {(each["server"], *each["authorization"]) for each in site.visits} == {
        ("main", "Bearer token-one")
    }


def test_no_key_stays_on_disk(site, monkeypatch):
    scratch = site.folder / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    user = site.certificate("ann")
    assert [login(site, connect(site, user)) for _ in range(2)] == ["ann", "ann"]
    assert not list(scratch.iterdir())


def test_a_key_is_not_written_to_disk_again_each_minute(site, clock, monkeypatch):
    path = site.put("token", "first")
    cluster = connect(site, {**site.certificate("ann"), "tokenFile": "token"})
    monkeypatch.setattr(tempfile, "tempdir", str(site.folder / "nowhere to write"))
    path.write_text("second")
    clock.tick(61)
    assert login(site, cluster) == "ann"
    assert site.visits[-1]["authorization"] == ["Bearer second"]


def test_a_401_without_tls_says_that_no_credential_was_sent(site, serve):
    port = serve(lambda exchange: exchange.answer(401)).server_port
    failed = failure(login, site, connect(site, cluster={"server": f"http://127.0.0.1:{port}"}))
    assert failed.status == 401 and "no credential is sent over http://" in failed.message


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps, lambda each: b64(json.dumps(each))])
def test_a_kubeconfigs_content_in_place_of_its_path_is_not_quoted(site, monkeypatch, dump):
    content = dump(site.document({"token": "hunter2"}))
    monkeypatch.setenv("KUBECONFIG", content)
    with pytest.raises(ClusterError, match="KUBECONFIG") as caught:
        Cluster.connect()
    assert "hunter2" not in str(caught.value) and content[-40:] not in str(caught.value)


def test_a_pod_trusts_an_old_authority_and_follows_rotations(site, clock, monkeypatch):
    make_strict_the_default(monkeypatch)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(site.put("token", "first")))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(site.put("ca", Signed("former").pem)))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(site.port))
    cluster = Cluster.connect()
    assert "certificate verify failed" in failure(login, site, cluster).message
    site.put("token", "second")
    site.put("ca", site.authority.pem)
    clock.tick(61)
    assert login(site, cluster) == "second"
    assert str(cluster.destination) == f"the pod's own cluster at {site.server.url}"


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ("", "no valid `server`"),
        ("ftp://127.0.0.1", "no valid `server`"),
        ("127.0.0.1/prefix", "no valid `server`"),
        ("https://127.0.0.1:port", "no valid `server`"),
        ("https://me:hunter2@127.0.0.1", "a login inside `server`"),
    ],
)
def test_a_server_that_is_no_plain_address_is_refused(site, server, words):
    with pytest.raises(ClusterError, match=words) as caught:
        connect(site, cluster={"server": server})
    assert "hunter2" not in str(caught.value)


def test_a_tilde_in_a_list_is_refused_since_kubectl_would_skip_that_file(site):
    path = site.write()
    assert Cluster.connect(kubeconfig="~/config").host == site.server.url
    with pytest.raises(ClusterError, match=r"write \$HOME instead"):
        Cluster.connect(kubeconfig=f"~/config:{path}")
