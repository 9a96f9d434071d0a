"""How to reach GitHub for one scale set. These structs hold names, never a credential."""

import re
from urllib.parse import SplitResult, urlsplit

import msgspec


class _Settings(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Named as in the custom resources, so that `msgspec.convert` reads their fields directly."""


class ProxyServer(_Settings, frozen=True):
    url: str = ""
    credential_secret_ref: str = ""


class Proxy(_Settings, frozen=True):
    http: ProxyServer | None = None
    https: ProxyServer | None = None
    no_proxy: tuple[str, ...] = ()


class ConfigMapKey(_Settings, frozen=True):
    name: str = ""
    key: str = ""
    optional: bool = False


class CertificateSource(_Settings, frozen=True):
    config_map_key_ref: ConfigMapKey | None = None


class ServerTLS(_Settings, frozen=True):
    certificate_from: CertificateSource | None = None


class AzureKeyVault(_Settings, frozen=True):
    url: str = ""
    tenant_id: str = ""
    client_id: str = ""
    certificate_path: str = ""


class Vault(_Settings, frozen=True):
    type: str = ""
    azure_key_vault: AzureKeyVault | None = None
    proxy: Proxy | None = None


class Access(_Settings, frozen=True):
    """`secret` names a Secret in `namespace`, or an entry of the vault if there is one."""

    namespace: str
    url: str
    secret: str
    proxy: Proxy | None = None
    tls: ServerTLS | None = None
    vault: Vault | None = None


class ConfigUrl(msgspec.Struct, frozen=True):
    """A checked `githubConfigUrl`. A repository's owner is its `organization`."""

    url: str
    scheme: str
    host: str  # with the port, if one was given
    enterprise: str = ""
    organization: str = ""
    repository: str = ""

    def api_base(self, force_ghes: bool = False) -> str:
        host = self.host.lower()
        if not force_ghes:
            if host in ("github.com", "www.github.com"):
                return f"{self.scheme}://api.github.com"
            if host == "github.localhost" or host.endswith(".ghe.com"):
                return f"{self.scheme}://api.{host}"
        return f"{self.scheme}://{self.host}/api/v3"

    @property
    def registration_path(self) -> str:
        if self.enterprise:
            scope = f"enterprises/{self.enterprise}"
        elif self.repository:
            scope = f"repos/{self.organization}/{self.repository}"
        else:
            scope = f"orgs/{self.organization}"
        return f"/{scope}/actions/runners/registration-token"


_FORMS = "use https://HOST/ORG, https://HOST/OWNER/REPO or https://HOST/enterprises/NAME"
_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._~-]+")
_HOST = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f:.]+")


def parse_config_url(url: str) -> ConfigUrl:
    """Raises `ValueError` with the cause and the fix. It never quotes the URL, which may hold a token."""
    stripped = url.strip().strip("/")
    parts = _split(stripped)
    names = parts.path.strip("/").split("/")
    if names == [""]:
        raise ValueError(f"githubConfigUrl names no organization, repository or enterprise: {_FORMS}")
    if len(names) > 2:
        raise ValueError(f"githubConfigUrl has {len(names)} path segments, not one or two: {_FORMS}")
    if not all(_NAME.fullmatch(name) for name in names):
        raise ValueError(f"githubConfigUrl has a path segment that is no GitHub name: {_FORMS}")
    first, second = names[0], "".join(names[1:])
    if second and first.lower() == "enterprises":
        return ConfigUrl(stripped, parts.scheme, parts.netloc, enterprise=second)
    return ConfigUrl(stripped, parts.scheme, parts.netloc, organization=first, repository=second)


def _split(url: str) -> SplitResult:
    if not url:
        raise ValueError(f"githubConfigUrl is empty: {_FORMS}")
    if " " in url or not url.isprintable():
        raise ValueError("githubConfigUrl holds a space or a control character: remove it")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise ValueError(f"githubConfigUrl has a malformed host: {_FORMS}") from None
    if parts.scheme not in ("http", "https"):
        raise ValueError(f"githubConfigUrl does not start with https:// or http://: {_FORMS}")
    if "@" in url:
        raise ValueError(
            "githubConfigUrl holds a user name or password: "
            "remove it, and put the credentials in the Secret that githubConfigSecret names"
        )
    if not _HOST.fullmatch(parts.hostname or ""):
        raise ValueError(f"githubConfigUrl has no valid host: {_FORMS}")
    try:
        port = parts.port
    except ValueError:
        port = 0
    if port == 0:
        raise ValueError("githubConfigUrl has a bad port: use a number from 1 to 65535, or leave it out")
    if "?" in url or "#" in url:
        raise ValueError("githubConfigUrl has a query or a fragment: remove everything from the ? or # on")
    return parts
