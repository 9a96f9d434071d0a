"""Exchanges a credential, through GitHub's REST API, for an admin token of the Actions service."""

import math
import os
import time

import jwt

from events.access import ConfigUrl
from events.failures import CallFailed, Cause
from workers import fibers
from workers.github.call import Call
from workers.github.credentials import App, Credential, digest
from workers.github.model import Confidential
from workers.github.network import Network
from workers.github.rate_limits import RateLimit, RateLimits
from workers.github.reply import Reply

_MARGIN_S = 60.0
_ASSUMED_LIFETIME_S = 300.0
_NEW_TOKEN_PAUSES_S = (0.25, 0.5, 1.0, 1.0, 2.0, 2.0, 2.0, 3.0, 3.0)  # in all, about as long as ARC waits
_RESERVED_SHARE = 0.2  # of the call's time, which the pauses leave for the requests after them
_ACCEPT = {"Accept": "application/vnd.github+json"}
_STILL_REFUSED = (
    "GitHub keeps refusing a token that it has just issued: "
    "check its status page, any IP allow list, and the permissions of the credentials"
)


class AdminToken(Confidential, frozen=True):
    """Times are unix seconds."""

    shown = ("expires_at",)

    service_url: str
    value: str
    renew_at: float
    expires_at: float
    limit: RateLimit


class NewTokenRefused(CallFailed):
    """GitHub kept refusing a token that it had just issued. A newer one would fare no better."""


class RestApi:
    """GitHub's REST API, for one credential and one call. `source` says where the credential is kept."""

    def __init__(
        self,
        call: Call,
        network: Network,
        config: ConfigUrl,
        credential: Credential,
        source: str,
        limits: RateLimits,
    ) -> None:
        self._call, self._network, self._credential, self._source = call, network, credential, source
        self._base = config.api_base(force_ghes="GITHUB_ACTIONS_FORCE_GHES" in os.environ)
        self.holder = digest(credential, self._base)
        self._limit = RateLimit(limits, f"rest:{self.holder}", source)
        self._limit.check(call)

    def ask(self, what: str, method: str, path: str) -> Reply:
        """With the personal token, or with a new installation token of the App."""
        if not isinstance(self._credential, App):
            return self.send(what, method, path, self._credential.token)
        issuer = f"/app/installations/{self._credential.installation_id}/access_tokens"
        reply = self.send("get an installation token", "POST", issuer, self._credential.sign_jwt())
        token = _issued_token(reply, "check the App's id, installation id and private key")
        # A 403 is a permission that the App lacks, which no pause mends.
        return self.send(what, method, path, token, too_new=(401,))

    def send(
        self,
        what: str,
        method: str,
        path: str,
        token: str,
        body: object = None,
        *,
        scheme: str = "Bearer",
        too_new: tuple[int, ...] = (),
    ) -> Reply:
        """`too_new` are the statuses with which GitHub refuses this token until all its servers know it."""
        step = self._call.step(f"{what} with {self._source}")
        reserve_s = step.time_left_s * _RESERVED_SHARE
        pauses = iter(_NEW_TOKEN_PAUSES_S)
        while True:
            reply = step.send(
                self._network, method, self._base + path, token, body, scheme=scheme, headers=_ACCEPT
            )
            if self._limit.observe(reply).status not in too_new:
                return reply
            pause_s = next(pauses, math.inf)
            if step.time_left_s - pause_s < reserve_s:
                if not reply.is_refusal:
                    return reply
                failure = reply.failure(Cause.CREDENTIALS_REJECTED, _STILL_REFUSED).failure
                raise NewTokenRefused(failure.cause, failure.message, failure.status)
            fibers.sleep(pause_s)


def sign_in(
    call: Call, network: Network, config: ConfigUrl, credential: Credential, source: str, limits: RateLimits
) -> AdminToken:
    """`source` says where the credential is kept, for messages."""
    rest = RestApi(call, network, config, credential, source, limits)
    service_limit = RateLimit(limits, f"service:{rest.holder}", source)
    service_limit.check(call)  # a token that could not be used yet is not worth the quota

    advice = _permission_advice(config, credential)
    token = _issued_token(rest.ask("get a registration token", "POST", config.registration_path), advice)
    reply = rest.send(
        "sign in to the Actions service",
        "POST",
        "/actions/runner-registration",
        token,
        {"url": config.url, "runner_event": "register"},
        scheme="RemoteAuth",
        too_new=(401, 403, 422),
    )
    # GitHub has just issued this token, so a 404 or 422 here is a fault of its own.
    _require_success(reply, (), advice)
    service_url, token = reply.fields.token("url"), reply.fields.token("token")
    if not service_url or not token:
        raise reply.unreadable("service URL or no token")
    now = time.time()
    lifetime_s = _lifetime_s(token, now)
    expires_at = now + lifetime_s
    return AdminToken(
        service_url, token, expires_at - min(_MARGIN_S, lifetime_s / 2), expires_at, service_limit
    )


def _issued_token(reply: Reply, advice: str) -> str:
    _require_success(reply, (400, 404, 422), advice)
    if issued := reply.fields.token("token"):
        return issued
    raise reply.unreadable("token; check that githubConfigUrl names a GitHub server")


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
