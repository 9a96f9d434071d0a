"""Exchanges a credential, through GitHub's REST API, for an admin token of the Actions service."""

import os
import time

import jwt

from events.access import ConfigUrl
from events.failures import Cause
from workers.github.call import Call
from workers.github.credentials import App, Credential, digest
from workers.github.model import Confidential
from workers.github.network import Network
from workers.github.rate_limits import RateLimit, RateLimits
from workers.github.reply import Reply

_MARGIN_S = 60.0
_ASSUMED_LIFETIME_S = 300.0


class AdminToken(Confidential, frozen=True):
    """Times are unix seconds."""

    shown = ("expires_at",)

    service_url: str
    value: str
    renew_at: float
    expires_at: float
    limit: RateLimit


def sign_in(
    call: Call, network: Network, config: ConfigUrl, credential: Credential, source: str, limits: RateLimits
) -> AdminToken:
    """`source` says where the credential is kept, for messages."""
    api = config.api_base(force_ghes="GITHUB_ACTIONS_FORCE_GHES" in os.environ)
    holder = digest(credential, api)
    rest_limit = RateLimit(limits, f"rest:{holder}", source)
    service_limit = RateLimit(limits, f"service:{holder}", source)
    rest_limit.check(call)
    service_limit.check(call)  # a token that could not be used yet is not worth the quota

    def exchange(what: str, path: str, token: str, advice: str) -> str:
        step = call.step(f"get {what} with {source}")
        reply = step.send(
            network, "POST", api + path, token, headers={"Accept": "application/vnd.github+json"}
        )
        _require_success(rest_limit.observe(reply), (400, 404, 422), advice)
        if issued := reply.fields.token("token"):
            return issued
        raise reply.unreadable("token; check that githubConfigUrl names a GitHub server")

    if isinstance(credential, App):
        path = f"/app/installations/{credential.installation_id}/access_tokens"
        advice = "check the App's id, installation id and private key"
        token = exchange("an installation token", path, credential.sign_jwt(), advice)
    else:
        token = credential.token
    advice = _permission_advice(config, credential)
    token = exchange("a registration token", config.registration_path, token, advice)

    step = call.step(f"sign in to the Actions service with {source}")
    body = {"url": config.url, "runner_event": "register"}
    reply = step.send(network, "POST", f"{api}/actions/runner-registration", token, body, scheme="RemoteAuth")
    # GitHub has just issued this token, so a 404 or 422 here is a fault of its own.
    _require_success(rest_limit.observe(reply), (), advice)
    service_url, token = reply.fields.token("url"), reply.fields.token("token")
    if not service_url or not token:
        raise reply.unreadable("service URL or no token")
    now = time.time()
    lifetime_s = _lifetime_s(token, now)
    expires_at = now + lifetime_s
    return AdminToken(
        service_url, token, expires_at - min(_MARGIN_S, lifetime_s / 2), expires_at, service_limit
    )


def _require_success(reply: Reply, also_rejections: tuple[int, ...], advice: str) -> None:
    if reply.is_refusal or (reply.status in also_rejections and reply.fields.present):
        raise reply.failure(Cause.CREDENTIALS_REJECTED, advice)
    if not reply.ok:
        hint = "check that githubConfigUrl names a GitHub server" if reply.status == 404 else ""
        raise reply.failure(Cause.UNAVAILABLE, hint)


def _permission_advice(config: ConfigUrl, credential: Credential) -> str:
    if config.enterprise and isinstance(credential, App):
        return "an enterprise needs a classic token with manage_runners:enterprise, not an App"
    if config.enterprise:
        needed = "the scope manage_runners:enterprise"
    else:
        needed = f"write access to {'Administration' if config.repository else 'Self-hosted runners'}"
    return f"check that the credentials are current and have {needed} on {config.url}"


def _lifetime_s(token: str, now: float) -> float:
    """Assumes a short one if the expiry is unreadable, or past by our clock. A 401 renews it anyway."""
    try:
        expiry = jwt.decode(token, options={"verify_signature": False}).get("exp")
    except jwt.PyJWTError:
        return _ASSUMED_LIFETIME_S
    return expiry - now if isinstance(expiry, int | float) and now < expiry < 2**40 else _ASSUMED_LIFETIME_S
