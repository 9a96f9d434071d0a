import msgspec
import pytest

from events.access import Access, ProxyServer, parse_config_url


@pytest.mark.parametrize(
    ("url", "api", "scope"),
    [
        ("https://github.com/acme", "https://api.github.com", "orgs/acme"),
        (" https://WWW.GitHub.com/acme/app/\n", "https://api.github.com", "repos/acme/app"),
        ("https://github.com/Enterprises/big", "https://api.github.com", "enterprises/big"),
        ("https://acme.ghe.com/team", "https://api.acme.ghe.com", "orgs/team"),
        ("http://github.localhost/acme", "http://api.github.localhost", "orgs/acme"),
        ("https://git.example:8443/acme", "https://git.example:8443/api/v3", "orgs/acme"),
        ("http://[::1]:80/acme", "http://[::1]:80/api/v3", "orgs/acme"),
    ],
)
def test_a_config_url_maps_to_its_api(url, api, scope):
    config = parse_config_url(url)
    assert config.api_base(False) == api
    assert config.registration_path == f"/{scope}/actions/runners/registration-token"
    assert config.url == url.strip().rstrip("/")


def test_any_host_can_be_taken_for_an_enterprise_server():
    assert parse_config_url("https://a.ghe.com/b").api_base(True) == "https://a.ghe.com/api/v3"


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("", "is empty"),
        ("github.com/acme", "https://"),
        ("ftp://github.com/acme", "https://"),
        ("https:///acme", "no valid host"),
        ("https://[oops/acme", "malformed host"),
        ("https://me:hunter2@github.com/acme", "user name or password"),
        ("https://me:hunter2/x@github.com/acme", "user name or password"),
        ("https://github.com:99999/acme", "bad port"),
        ("https://github.com", "names no organization"),
        ("https://github.com/a/b/c", "3 path segments"),
        ("https://github.com/acme/..", "no GitHub name"),
        ("https://github.com/acme?token=hunter2", "query"),
        ("https://github.com/ac\nme", "control character"),
    ],
)
def test_a_bad_config_url_is_explained_but_never_quoted(url, words):
    with pytest.raises(ValueError, match=words) as caught:
        parse_config_url(url)
    assert "hunter2" not in str(caught.value)


def test_access_converts_from_a_custom_resource_and_can_be_a_key():
    fields = {
        "namespace": "ci",
        "url": "https://github.com/acme",
        "secret": "github",
        "proxy": {"https": {"url": "http://proxy", "credentialSecretRef": "login"}, "noProxy": [".svc"]},
        "tls": {"certificateFrom": {"configMapKeyRef": {"name": "ca", "key": "ca.crt"}}},
        "vault": {"type": "azure_key_vault", "azureKeyVault": {"tenantId": "t"}},
    }
    access = msgspec.convert(fields, Access)
    assert access.proxy.https == ProxyServer("http://proxy", "login")
    assert msgspec.json.decode(msgspec.json.encode(access)) == fields
    assert access in {msgspec.convert(fields, Access)}
