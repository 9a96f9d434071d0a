"""The real kubectl and our client on the same kubeconfigs: the servers must see no difference."""

import json
import os
import subprocess
import time

import jwt
import pytest
import yaml

from events.failures import CallFailed
from tests.clients import programs
from tests.clients.authority import Signed, make_strict_the_default
from tests.clients.site import NAME, V1, b64
from workers.kube import ClusterError
from workers.kube.config import find_kubeconfig
from workers.kube.transport import Transport

NO_AUTHORITY = {"certificate-authority-data": None}
IMPERSONATION = {
    "as": "zoë",
    "as-uid": "7",
    "as-groups": ["ops", "a, b"],
    "as-user-extra": {"example.com/Why 100%": ["one", "two"]},
}


@pytest.fixture(scope="session")
def kubectl():
    return programs.find("kubectl")


@pytest.fixture
def both(kubectl, site, monkeypatch):
    """For each client: what the servers saw, the plugin's runs, and the error if any."""

    def collect(error):
        visits, runs, site.visits = site.visits, site.plugin_runs(), []
        (site.folder / "bin/runs").unlink(missing_ok=True)
        return visits, runs, error

    def run():
        monkeypatch.chdir(site.folder)
        make_strict_the_default(monkeypatch)
        # With no cluster, kubectl would otherwise ask whatever listens on localhost:8080.
        env = {"PATH": os.defpath, "HOME": str(site.folder), "KUBERNETES_MASTER": site.server.url, **site.env}
        done = subprocess.run(
            [kubectl, "version"],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        theirs = collect(done.stderr if done.returncode else "")
        for name, value in site.env.items():
            monkeypatch.setenv(name, value)
        try:
            status = Transport(find_kubeconfig(None), 1, 0, 30).send("GET", "/version").status
            return theirs, collect("" if status == 200 else f"HTTP {status}")
        except (ClusterError, CallFailed) as error:
            return theirs, collect(str(error))

    return run


@pytest.fixture
def reached(both):
    def run():
        theirs, ours = both()
        assert theirs[2] == ""
        assert ours == theirs
        return {key: value for visit in ours[0] for key, value in visit.items()} | {"runs": ours[1]}

    return run


@pytest.fixture
def refused(both):
    def run():
        theirs, (visits, _, error) = both()
        assert theirs[2] and error
        assert not [visit for visit in visits if "server" in visit]
        assert "\n" not in error and "hunter2" not in error
        return error

    return run


def test_the_first_current_context_wins(site, reached):
    other = site.document(cluster={"server": site.start("other").url}, name="two")
    site.merge({"a": other, "b": site.document()})
    assert reached().items() >= {"server": "other", "authorization": ["Bearer token-two"]}.items()


def test_the_first_entry_of_a_name_wins_whole(site, reached):
    first = {"users": [{"name": "one", "user": {"token": "first"}}], "current-context": ""}
    shadowed = site.document({"token": "later", "as": "root"}, {"server": site.start("other").url})
    site.merge({"a": first, "b": {"clusters": site.document()["clusters"]}, "c": shadowed})
    visit = reached()
    assert (visit["server"], visit["authorization"]) == ("main", ["Bearer first"])
    assert "impersonate-user" not in visit


def test_missing_empty_and_repeated_files_are_passed_over(site, reached):
    nulls = "clusters: null\nusers:\ncontexts: ~\ncurrent-context:\npreferences: {}"
    site.merge({"gone": None, "empty": "", "comment": "# nothing\n", "nulls": nulls, "a": site.document()})
    site.env["KUBECONFIG"] = os.pathsep.join(["", site.env["KUBECONFIG"], "a", ""])
    assert reached()["server"] == "main"


def test_paths_are_relative_to_the_file_that_names_them(site, reached):
    signed = site.authority.issue("ann")
    for name, content in {"c/ca": site.authority.pem, "u/crt": signed.pem, "key": signed.key}.items():
        site.put(name, content)
    site.put("u/token", "from-file\n")
    user = {"client-certificate": "crt", "client-key": "../key", "tokenFile": "./token"}
    document = site.document(user, {**NO_AUTHORITY, "certificate-authority": "ca"})
    parts = {"u/config": {"users": document.pop("users")}, "c/config": {"clusters": document.pop("clusters")}}
    site.merge({**parts, "config": document})
    site.env["KUBECONFIG"] = os.pathsep.join([*parts, "config"])
    assert reached().items() >= {"certificate": "ann", "authorization": ["Bearer from-file"]}.items()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
        lambda text: f"---\n{text}---\ncurrent-context: another\n",
        lambda text: f"current-context: replaced\n{text}unknown: field\n",
        lambda text: text.replace(": one", ": 2031-01-02"),
        lambda text: text.replace(
            "token: token-one", "token: early\n    <<: [{token: token-one}, {token: b}]"
        ),
    ],
    ids=["windows", "utf-16", "json with tabs", "two documents", "repeated key", "a date for a name", "<<"],
)
def test_files_as_people_save_them(site, reached, save):
    site.put("config", save(yaml.safe_dump(site.document())))
    assert reached()["authorization"] == ["Bearer token-one"]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ("users: [{name: x, user: {token: hunter2", "invalid YAML at line"),
        ("users: [{name: x}, {name: x}]", "two users named 'x'"),
        ("users: [{name: x, user: {token: [hunter2]}}]", "users[0].user.token"),
        ("{apiVersion: v1, kind: Secret}", "is no kubeconfig"),
        ("current-context: gone", "no context 'gone'"),
        ("contexts: [{name: one, context: {cluster: one, user: gone}}]", "user 'gone'"),
    ],
)
def test_a_flaw_in_any_file_stops_both(site, refused, other, words):
    site.merge({"a": other, "b": site.document()})
    assert words in refused()


def test_impersonation_is_sent(site, reached):
    site.write({"token": "t", **IMPERSONATION})
    visit = reached()
    assert visit["impersonate-group"] == ["ops", "a, b"]
    assert visit["impersonate-extra-example.com%2fwhy%20100%25"] == ["one", "two"]


def oidc(seconds_left):
    token = jwt.encode({"exp": int(time.time()) + seconds_left}, "k" * 32)
    config = {"idp-issuer-url": f"https://{NAME}", "client-id": "c", "id-token": token}
    return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.mark.parametrize(
    ("user", "login"),
    [
        (lambda: {"username": "zoë", "password": "pä:ss"}, f"Basic {b64('zoë:pä:ss')}"),
        (lambda: {"username": "me"}, f"Basic {b64('me:')}"),
        (lambda: {"token": "inline", "tokenFile": "token"}, "Bearer from-file"),
        (lambda: {"token": "inline", "tokenFile": "gone"}, "Bearer inline"),
        (lambda: {"token": "", "tokenFile": "token", "exec": None, "as": ""}, "Bearer from-file"),
        (lambda: {"token": "inline", **oidc(3600)}, "Bearer inline"),
        (lambda: oidc(120), "Bearer eyJ"),
    ],
)
def test_the_same_login_is_chosen(site, reached, user, login):
    site.put("token", " from-file\r\n")
    site.write(user())
    assert reached()["authorization"][0].startswith(login)


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({}, "has no credentials"),
        ({"token": "hunter2", "username": "me"}, "both `token` and `username`"),
        ({"token": "hunter2\nmore"}, "line break"),
        ({"token": "hunter2", "as-groups": ["ops"]}, "`as-groups` without `as`"),
        ({"token": "hunter2", "as": "me\nX: y"}, "line break"),
        ({"tokenFile": "gone"}, "`tokenFile`"),
        ({"client-certificate-data": b64("hunter2")}, "without a key"),
        ({"client-certificate-data": b64("x"), "client-key-data": b64("hunter2")}, "cannot be loaded"),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": "hunter2"}}}, "gke-gcloud-auth-plugin"),
        ({"auth-provider": {"name": "azure"}}, "`auth-provider` 'azure'"),
        (oidc(-60), "no valid `id-token`"),
        ({"exec": {"apiVersion": V1, "command": "true"}}, "`exec.interactiveMode` is required"),
        ({"exec": {"apiVersion": V1, "command": "true", "interactiveMode": "Always"}}, "needs a terminal"),
        ({"exec": {"apiVersion": f"{V1}alpha1", "command": "true"}}, "v1alpha1"),
        ({"exec": {"apiVersion": f"{V1}beta1", "command": "./gone", "installHint": "get it"}}, "get it"),
        ({"exec": {"apiVersion": f"{V1}beta1", "command": "echo", "args": ["hunter2"]}}, "no ExecCredential"),
    ],
)
def test_a_user_that_kubectl_refuses_is_refused_by_name(site, refused, user, words):
    site.write(user)
    assert words in refused()


def test_a_plugin_is_run_as_kubectl_runs_it(site, reached):
    settings = {
        "args": ["a b", "c"],
        "env": [{"name": "GREETING", "value": "hi"}],
        "interactiveMode": "Never",
    }
    user = site.plugin({"token": "made"}, V1, command="../bin/plugin", provideClusterInfo=True, **settings)
    site.put("kube/ca", site.authority.pem)
    cluster = {
        **NO_AUTHORITY,
        "certificate-authority": "ca",
        "tls-server-name": NAME,
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}],
    }
    site.merge({"kube/config": site.document(user, cluster)})
    visit = reached()
    [(told, rest)] = visit["runs"]
    assert (visit["authorization"], told["spec"]["cluster"]["config"]) == (["Bearer made"], {"audience": "x"})
    assert rest == f"{site.folder.resolve()} a b c hi "


def test_a_plugin_is_looked_up_on_our_path_not_on_the_one_that_it_is_given(site, reached):
    site.put("other/plugin", "#!/bin/sh\nexit 1").chmod(0o755)
    site.write(
        site.plugin({"token": "made"}, command="plugin", env=[{"name": "PATH", "value": "other:/bin"}])
    )
    site.env["PATH"] = f"{site.folder}/bin"
    assert reached()["authorization"] == ["Bearer made"]


@pytest.mark.parametrize("token", [{}, {"token": "made"}])
def test_a_plugin_gives_a_certificate(site, reached, token):
    signed = site.authority.issue("ann")
    site.write(site.plugin({"clientCertificateData": signed.pem, "clientKeyData": signed.key, **token}))
    visit = reached()
    assert (visit["certificate"], "authorization" in visit) == ("ann", bool(token))


@pytest.mark.parametrize("other", ["token", "username", "certificate"])
def test_a_plugin_yields_to_any_other_credential(site, reached, other):
    given = site.certificate("ann") if other == "certificate" else {other: "given"}
    site.write({**site.plugin({"token": "made"}), **given})
    assert reached()["runs"] == []


@pytest.mark.parametrize(
    ("status", "words"), [({}, "neither a token"), ({"clientKeyData": "hunter2"}, "only one of")]
)
def test_a_plugins_useless_answer_is_refused(site, refused, status, words):
    site.write(site.plugin(status))
    assert words in refused()


@pytest.mark.parametrize(
    ("server", "path"),
    [
        ("https://127.0.0.1:{}/", "/version"),
        ("HTTPS://localhost:{}", "/version"),
        ("https://127.0.0.1:{}/k8s//clusters/c-1/?a=b#c", "/k8s/clusters/c-1/version"),
    ],
)
def test_a_servers_path_is_a_prefix(site, reached, server, path):
    site.write(cluster={"server": server.format(site.port)})
    assert reached()["path"] == path


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_no_credential_is_sent_without_tls(site, reached, scheme):
    port = site.start("plain", tls=False).server_port
    site.write({"token": "hunter2", "as": "ann"}, {"server": f"{scheme}127.0.0.1:{port}"})
    assert reached() == {"server": "plain", "path": "/version", "impersonate-user": ["ann"], "runs": []}


def test_without_tls_the_user_need_not_be_defined(site, reached):
    document = site.document(cluster={"server": f"http://127.0.0.1:{site.start('a', tls=False).server_port}"})
    site.merge({"config": document | {"users": []}})
    assert reached()["server"] == "a"


def test_tls_server_name_is_the_name_that_is_verified(site, reached, refused):
    url = site.start("named", site.authority.issue("named", NAME)).url
    site.write(cluster={"server": url, "tls-server-name": NAME})
    assert reached()["server"] == "named"
    site.write(cluster={"server": url})
    assert "mismatch" in refused()


def test_verification_is_skipped_only_when_asked(site, reached, refused, recwarn):
    site.write(cluster={**NO_AUTHORITY, "insecure-skip-tls-verify": True})
    assert reached()["server"] == "main"
    assert not [each for each in recwarn if "Unverified" in str(each.message)]
    site.write(cluster=NO_AUTHORITY)
    assert "certificate verify failed" in refused()


def test_an_intermediate_authority_is_enough(site, reached):
    middle = Signed("intermediate", site.authority)
    url = site.start("below", middle.issue("below", "127.0.0.1")).url
    site.write(cluster={"server": url, "certificate-authority-data": b64(middle.pem)})
    assert reached()["server"] == "below"


@pytest.mark.parametrize(
    "certificate",
    [
        lambda authority: authority.issue("expired", "localhost", days_left=-1),
        lambda authority: Signed("cluster authority").issue("forged", "localhost"),
        lambda authority: authority.issue("a user").issue("signed by no authority", "localhost"),
        lambda authority: authority.issue("localhost"),
    ],
    ids=["expired", "forged", "signed by a user", "named only in its subject"],
)
def test_a_bad_certificate_is_still_refused(site, refused, certificate):
    port = site.start("bad", certificate(site.authority)).server_port
    site.write(cluster={"server": f"https://localhost:{port}"})
    assert "certificate verify failed" in refused()


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ({"insecure-skip-tls-verify": True}, "both an authority and `insecure-skip-tls-verify`"),
        ({"certificate-authority": "config"}, "both `certificate-authority`"),
        ({"certificate-authority-data": b64("junk")}, "holds no PEM certificate"),
        ({"certificate-authority-data": "abcde"}, "`certificate-authority-data` is not base64"),
        ({**NO_AUTHORITY, "certificate-authority": "gone"}, "gone"),
        ({"proxy-url": f"socks4://me:hunter2@{NAME}"}, "`proxy-url` is not supported"),
    ],
)
def test_a_cluster_that_kubectl_refuses_is_refused_by_name(site, refused, cluster, words):
    site.write(cluster=cluster)
    assert words in refused()


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
def test_a_proxy_gets_its_login_and_resolves_the_name(site, reached, scheme, source):
    address = site.socks("zoë:p@ss") if scheme == "socks5" else site.proxy("zoë:p@ss", tls=scheme == "https")
    setting = {source: f"{scheme}://zo%C3%AB:p%40ss@{address}"}
    site.write(cluster={"server": f"https://{NAME}", **setting})
    site.env |= setting
    assert reached().items() >= {"proxy": NAME, "server": "main"}.items()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_refused_proxy_login_names_the_proxy(site, refused, scheme):
    address = site.socks("me:right") if scheme == "socks5" else site.proxy("me:right")
    site.write(cluster={"proxy-url": f"{scheme}://me:hunter2@{address}"})
    assert f"through the proxy {scheme}://{address}" in refused()


def test_proxy_url_has_no_exceptions(site, reached):
    site.write(cluster={"proxy-url": f"http://{site.proxy()}"})
    site.env |= {"NO_PROXY": "*", "HTTPS_PROXY": site.proxy("another:proxy")}
    assert reached()["proxy"] == "127.0.0.1"


def test_a_plain_request_through_a_proxy_keeps_its_groups_apart(site, reached):
    site.write(IMPERSONATION, {"server": f"http://{NAME}"})
    site.env["HTTP_PROXY"] = f"me:word@{site.proxy('me:word')}"
    assert reached() == {"proxy": f"http://{NAME}/version", "groups": ["ops", "a, b"], "runs": []}


# 0.0.0.0 leads to our own loopback server, but is not a loopback address to either client.
@pytest.mark.parametrize(
    ("host", "variables", "proxied"),
    [
        ("127.0.0.1", {"HTTPS_PROXY": "{proxy}"}, False),
        ("localhost", {"https_proxy": "{proxy}"}, False),
        ("0.0.0.0", {"https_proxy": "{proxy}"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "https_proxy": "wrong:login@{proxy}"}, True),
        ("0.0.0.0", {"HTTP_PROXY": "{proxy}", "ALL_PROXY": "http://{proxy}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "a.test, 0.0.0.0/8"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "no_proxy": "0.0.0.0:{port}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "0.0.0.0:1", "no_proxy": "*"}, True),
        (NAME, {"HTTPS_PROXY": "{proxy}", "NO_PROXY": f".{NAME},luster.test"}, True),
    ],
)
def test_the_environment_is_read_as_go_reads_it(site, reached, host, variables, proxied):
    site.write(cluster={"server": f"https://{host}:{site.port}"})
    proxy = site.proxy()
    site.env |= {name: value.format(proxy=proxy, port=site.port) for name, value in variables.items()}
    assert ("proxy" in reached()) == proxied
