"""Reads a secret from Azure Key Vault, through Azure's SDK: the optional extra `azure`."""

import re
from typing import Any

import httpx
import urllib3

from events.access import AzureKeyVault, Vault
from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.github.network import verify_as_go_does
from workers.github.proxies import Proxies

_AZURE = "azure_key_vault"
_SECRET_NAME = re.compile(r"[A-Za-z0-9-]{1,127}")
# A failed sign-in carries no status, only the words of Entra ID or of the library that calls it.
_REFUSED_SIGN_IN = re.compile(r"AADSTS|HTTP Error: 40[013]")
# The SDK would otherwise retry for minutes, and retries belong to the caller.
_CLIENT_OPTIONS: dict[str, Any] = {"retry_total": 0, "connection_timeout": 5, "read_timeout": 5}


def read_vault_secret(vault: Vault, proxies: Proxies, name: str) -> str:
    """The latest version of the secret `name`."""
    hidden = [secret for proxy in (proxies.http, proxies.https) if proxy for secret in proxy.secrets]

    def failure(cause: Cause, reason: str, status: int = 0, retry_after_s: float = 0.0) -> CallFailed:
        message = scrub(f"cannot read vault secret {name}: {reason}", secrets=hidden)
        return CallFailed(cause, " ".join(message.split()), status, retry_after_s)

    settings = vault.azure_key_vault or AzureKeyVault()
    if problem := _settings_problem(vault.type, settings, name):
        raise failure(Cause.CREDENTIALS_MALFORMED, problem)
    try:
        from azure.core.exceptions import AzureError, HttpResponseError
        from azure.core.pipeline.transport import RequestsTransport
        from azure.identity import CertificateCredential
        from azure.keyvault.secrets import SecretClient
    except ImportError:
        raise failure(Cause.UNAVAILABLE, "Azure's SDK is not installed; install `arcfold[azure]`") from None

    with _http_session(proxies) as session:
        transport = RequestsTransport(session=session, session_owner=False, **_CLIENT_OPTIONS)
        try:
            credential = CertificateCredential(
                settings.tenant_id,
                settings.client_id,
                settings.certificate_path,
                transport=transport,
                **_CLIENT_OPTIONS,
            )
        except OSError as error:
            # Not CREDENTIALS_MISSING, on which a teardown gives up: mounting the file fixes this.
            reason = f"{settings.certificate_path}: {error.strerror}; mount it in the controller's pods"
            raise failure(Cause.CREDENTIALS_FORBIDDEN, reason) from None
        except (ValueError, TypeError):
            reason = "check tenantId, and that certificatePath holds a certificate and its plain RSA key"
            raise failure(Cause.CREDENTIALS_MALFORMED, reason) from None
        try:
            client = SecretClient(settings.url, credential, transport=transport, **_CLIENT_OPTIONS)
            return client.get_secret(name).value or ""
        except HttpResponseError as error:
            wait = str(getattr(error.response, "headers", {}).get("Retry-After", ""))
            retry_after_s = min(float(wait), 3600.0) if wait.isdecimal() else 0.0
            raise failure(_cause(error), error.message, error.status_code or 0, retry_after_s) from None
        except (AzureError, ValueError) as error:
            raise failure(Cause.UNAVAILABLE, str(error)) from None


def _settings_problem(vault_type: str, settings: AzureKeyVault, name: str) -> str:
    if vault_type != _AZURE:
        return f"vaultConfig.type is {vault_type!r}; use {_AZURE}"
    if not (settings.tenant_id and settings.client_id and settings.certificate_path):
        return "set tenantId, clientId and certificatePath in vaultConfig.azureKeyVault"
    if not settings.url.startswith("https://"):
        return "set vaultConfig.azureKeyVault.url to the vault's https:// address"
    if not _SECRET_NAME.fullmatch(name):
        return "a vault secret's name has only letters, digits and dashes"
    return ""


def _cause(error: Any) -> Cause:
    # Only the vault's own error code counts as "not found": the SDK raises the same class for any 404.
    if error.status_code == 404 and getattr(error.error, "code", "") == "SecretNotFound":
        return Cause.CREDENTIALS_MISSING
    if error.status_code == 429:
        return Cause.RATE_LIMITED
    if error.status_code in (401, 403) or _REFUSED_SIGN_IN.search(error.message):
        return Cause.CREDENTIALS_FORBIDDEN
    return Cause.UNAVAILABLE


def _http_session(proxies: Proxies) -> Any:
    """A session for the SDK that picks a proxy for each host by the same rules as calls to GitHub."""
    import requests

    # For each connection, requests loads into it the authorities that it was told to trust.
    context = urllib3.util.create_urllib3_context()
    verify_as_go_does(context)

    class ProxyChooser(requests.adapters.HTTPAdapter):
        def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
            host, pool = super().build_connection_pool_key_attributes(*args, **options)
            return host, {**pool, "ssl_context": context}

        def cert_verify(self, conn: Any, *args: Any, **options: Any) -> None:
            super().cert_verify(conn, *args, **options)
            # A proxy's own handshake comes first, and nothing is loaded for that.
            if conn.ca_certs or conn.ca_cert_dir:
                context.load_verify_locations(conn.ca_certs, conn.ca_cert_dir)

        def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
            if proxy.startswith("https:"):
                options["proxy_ssl_context"] = context
            return super().proxy_manager_for(proxy, **options)

        def send(self, request: Any, *args: Any, **options: Any) -> Any:
            proxy = proxies.choose(httpx.URL(request.url))
            options["proxies"] = {"https": proxy.url_with_login} if proxy else {}
            return super().send(request, *args, **options)

    session = requests.Session()
    session.mount("https://", ProxyChooser())
    return session
