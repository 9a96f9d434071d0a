"""Azure's real SDK against a simulated vault and sign-in service, both behind a loopback proxy."""

import json
import sys

import pytest
from msgspec.structs import replace

from events.access import AzureKeyVault, Proxy, ProxyServer, Vault
from events.failures import Cause
from tests.clients.authority import Signed, make_strict_the_default
from tests.clients.fakes import ACCESS, PAT, failure
from tests.clients.servers import key_pem, self_signed, tunnel

TENANT = "11111111-2222-3333-4444-555555555555"
VAULT_HOST, LOGIN_HOST = "ci.vault.azure.net", "login.microsoftonline.com"
AUTHORITY = f"https://{LOGIN_HOST}/{TENANT}"


class SimulatedVault:
    def __init__(self):
        self.entries = {"github": {"github_token": PAT, "github_app_installation_id": 0}}
        self.refusal = None
        self.knows_client = True

    def __call__(self, exchange):
        def answer(status, body, headers=None):
            exchange.answer(status, body, {"Content-Type": "application/json", **(headers or {})})

        name = exchange.route.strip("/").removeprefix("secrets/")
        if exchange.route.endswith("/openid-configuration"):
            endpoints = {
                "token_endpoint": f"{AUTHORITY}/token",
                "authorization_endpoint": f"{AUTHORITY}/auth",
            }
            answer(200, {"issuer": f"{AUTHORITY}/v2.0", **endpoints})
        elif (
            exchange.route.endswith("/token") and self.knows_client and b"client_assertion=" in exchange.body
        ):
            answer(200, {"access_token": "vault-token", "token_type": "Bearer", "expires_in": 3600})
        elif exchange.route.endswith("/token"):
            answer(401, {"error": "invalid_client", "error_description": "AADSTS700027: unknown certificate"})
        elif exchange.headers["Authorization"] != "Bearer vault-token":
            challenge = f'Bearer authorization="{AUTHORITY}", resource="https://vault.azure.net"'
            answer(401, {}, {"WWW-Authenticate": challenge})
        elif self.refusal:
            answer(*self.refusal)
        elif name in self.entries:
            answer(
                200, {"id": f"https://{VAULT_HOST}/secrets/{name}/1", "value": json.dumps(self.entries[name])}
            )
        else:
            answer(404, {"error": {"code": "SecretNotFound", "message": "no such secret"}})


@pytest.fixture
def vault():
    return SimulatedVault()


@pytest.fixture
def proxy_has_tls():
    return False


@pytest.fixture
def access(vault, proxy_has_tls, serve, rsa_key, tmp_path, monkeypatch):
    pytest.importorskip("azure.keyvault.secrets")
    make_strict_the_default(monkeypatch)
    authority = Signed("a proxy that inspects TLS")
    server = serve(vault, authority.issue("vault", VAULT_HOST, LOGIN_HOST).server_context(tmp_path))
    proxy_tls = authority.issue("proxy", "127.0.0.1").server_context(tmp_path) if proxy_has_tls else None
    proxy = serve(lambda exchange: tunnel(exchange, server.server_port), proxy_tls)
    (tmp_path / "ca.pem").write_text(authority.pem)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    (tmp_path / "client.pem").write_text("".join(self_signed(rsa_key, ["client.test"])))
    settings = AzureKeyVault(f"https://{VAULT_HOST}", TENANT, "client", str(tmp_path / "client.pem"))
    return replace(ACCESS, vault=Vault("azure_key_vault", settings, Proxy(https=ProxyServer(proxy.url))))


@pytest.mark.parametrize("proxy_has_tls", [False, True])
def test_credentials_and_the_proxy_login_come_from_the_vault(
    access, vault, connections, secrets, github, rsa_key
):
    vault.entries = {
        "github": {
            "github_app_id": "12",
            "github_app_installation_id": 34,
            "github_app_private_key": key_pem(rsa_key),
        },
        "login": {"username": "me", "password": "secret"},
    }
    access = replace(access, proxy=Proxy(http=ProxyServer("http://proxy.test", "login")))
    assert connections.client(access).get_scale_set(7).id == 7
    assert github.rest_requests[0].url.path == "/app/installations/34/access_tokens"
    assert connections.proxy_environment(access)["http_proxy"] == "http://me:secret@proxy.test"
    assert secrets.reads == 0


@pytest.mark.parametrize("proxy_has_tls", [False, True])
def test_another_authority_is_not_trusted(access, connections, tmp_path):
    (tmp_path / "ca.pem").write_text(Signed("another").pem)
    assert "certificate verify failed" in failure(connections.client(access).get_scale_set, 7).message


@pytest.mark.parametrize(
    ("change", "cause", "wait_s"),
    [
        ({"entries": {}}, Cause.CREDENTIALS_MISSING, 0),
        ({"entries": {"github": "just a token"}}, Cause.CREDENTIALS_MALFORMED, 0),
        ({"knows_client": False}, Cause.CREDENTIALS_FORBIDDEN, 0),
        (
            {"refusal": (403, {"error": {"code": "Forbidden", "message": "no"}})},
            Cause.CREDENTIALS_FORBIDDEN,
            0,
        ),
        ({"refusal": (429, {}, {"Retry-After": "9"})}, Cause.RATE_LIMITED, 9),
        ({"refusal": (404, b"<p>Not here")}, Cause.UNAVAILABLE, 0),
        ({"refusal": (503, {})}, Cause.UNAVAILABLE, 0),
    ],
)
def test_only_the_vaults_own_not_found_is_permanent(access, vault, connections, change, cause, wait_s):
    vars(vault).update(change)
    failed = failure(connections.client(access).check_credentials)
    assert (failed.cause, failed.retry_after_s) == (cause, wait_s)
    assert "vault secret github" in failed.message


def test_a_certificate_that_is_not_mounted_is_named(access, connections, tmp_path):
    (tmp_path / "client.pem").unlink()
    failed = failure(connections.client(access).check_credentials)
    assert failed.cause is Cause.CREDENTIALS_FORBIDDEN and "client.pem" in failed.message


def test_without_the_sdk_the_message_names_the_extra(access, connections, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    assert "arcfold[azure]" in failure(connections.client(access).check_credentials).message


def test_an_unknown_kind_of_vault_is_malformed(connections):
    failed = failure(connections.client(replace(ACCESS, vault=Vault("other"))).check_credentials)
    assert failed.cause is Cause.CREDENTIALS_MALFORMED and "azure_key_vault" in failed.message
