"""GitHub and the vault have names that resolve nowhere; only the proxy knows the way, to loopback."""

import base64
import http.client
from contextlib import closing
from urllib.parse import quote, urlsplit

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.clients.servers import Server, private_tls, self_signed, tunnel
from tests.clients.test_actions_vault import LOGIN_HOST, TENANT, VAULT_HOST, SimulatedVault
from tests.e2e.harness import SCOPE, eventually
from tests.e2e.test_serving import upstream_release

pytestmark = pytest.mark.cluster

HOST = "github.corp.invalid"
USER, PASSWORD = "ci user", "p@ss:word/1"


@pytest.fixture
def serve():
    servers = []
    yield lambda *arguments: servers.append(Server(*arguments)) or servers[-1]
    for server in servers:
        server.stop()


def under_its_own_name(github):
    """Passes requests to the simulator, whose answers would otherwise lead around the proxy."""

    def forward(exchange):
        with closing(http.client.HTTPConnection(urlsplit(github.url).netloc)) as simulator:
            simulator.request(exchange.command, exchange.path, exchange.body, dict(exchange.headers))
            answer = simulator.getresponse()
            body = answer.read().replace(github.url.encode(), f"https://{HOST}".encode())
        exchange.answer(answer.status, body, {"Content-Type": answer.getheader("Content-Type", "text/plain")})

    return forward


def with_login(port):
    expected = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    def proxy(exchange):
        if exchange.headers["Proxy-Authorization"] == expected:
            tunnel(exchange, port)
        else:
            exchange.answer(407, headers={"Proxy-Authenticate": "Basic"})

    return proxy


def test_the_manifest_with_an_app_a_proxy_and_a_private_authority_serves_jobs(stage, serve, tmp_path):
    tls, authority = private_tls(tmp_path, HOST)
    front = serve(under_its_own_name(stage.github), tls)
    proxy = serve(with_login(front.server_port))
    stage.github.add_runner_group("example-group")
    objects = upstream_release("scale-set-app-proxy-tls.yaml", stage.namespace, f"https://{HOST}/{SCOPE}", {})
    for scheme in ("http", "https"):
        objects[-1]["spec"]["proxy"][scheme]["url"] = proxy.url

    def store(kind, name, **fields):
        about = {"name": name, "namespace": stage.namespace}
        stage.cluster.apply([{"apiVersion": "v1", "kind": kind, "metadata": about, **fields}])

    store("Secret", "example-github-app", stringData=stage.github.issue_app())
    store("Secret", "example-proxy-auth", stringData={"username": USER, "password": "outdated"})
    store("ConfigMap", "example-ca", data={"ca.crt": authority})
    controller, release = stage.start(), stage.apply(objects)
    eventually(lambda: "example-proxy-auth" in release.ready.get("message", ""))
    store("Secret", "example-proxy-auth", stringData={"username": USER, "password": PASSWORD})

    release.serve(3)

    assert {each.target for each in proxy.seen} == {f"{HOST}:443"}
    answered = len(stage.github.calls)
    assert 0 < answered <= len(front.seen)  # none came around the proxy
    [container] = eventually(lambda: release.pods)[0]["spec"]["containers"]
    sources = {
        each["name"]: each["valueFrom"]["secretKeyRef"]
        for each in container["env"]
        if "proxy" in each["name"]
    }
    variables = {
        name: base64.b64decode(
            stage.cluster.get("Secret", stage.namespace, at["name"])["data"][at["key"]]
        ).decode()
        for name, at in sources.items()
    }
    url = proxy.url.replace("//", f"//{quote(USER, safe='')}:{quote(PASSWORD, safe='')}@")
    assert variables == {"http_proxy": url, "https_proxy": url, "no_proxy": "internal.example.com,.svc"}
    assert PASSWORD not in controller.log

    release.uninstall()
    eventually(lambda: not (release.remaining or release.leftovers))
    eventually(lambda: not stage.cluster.get("Secret", stage.namespace, sources["https_proxy"]["name"]))
    assert stage.github.scale_sets() == []


def test_credentials_from_a_vault_serve_jobs_once_it_allows_them_to_be_read(stage, serve, tmp_path):
    pytest.importorskip("azure.keyvault.secrets")
    vault = SimulatedVault()
    vault.entries["github"] = stage.github.issue_pat()
    vault.refusal = (403, {"error": {"code": "Forbidden", "message": "no access policy"}})
    tls, authority = private_tls(tmp_path, VAULT_HOST, LOGIN_HOST)
    port = serve(vault, tls).server_port
    (tmp_path / "ca.pem").write_text(authority)
    (tmp_path / "client.pem").write_text(
        "".join(self_signed(rsa.generate_private_key(65537, 2048), ["client"]))
    )
    login = {"tenantId": TENANT, "clientId": "client", "certificatePath": str(tmp_path / "client.pem")}
    settings = {
        "type": "azure_key_vault",
        "azureKeyVault": {"url": f"https://{VAULT_HOST}", **login},
        "proxy": {"https": {"url": serve(lambda exchange: tunnel(exchange, port)).url}},
    }
    stage.start(REQUESTS_CA_BUNDLE=tmp_path / "ca.pem")
    release = stage.install(credentials="github", spec={"vaultConfig": settings})

    assert "no access policy" in release.says("CredentialsMissing")
    vault.refusal = None

    release.serve()
