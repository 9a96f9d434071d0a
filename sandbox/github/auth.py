"""The chain of credentials: PAT or App, installation token, registration token, admin token, queue token."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from sandbox.github.core import scope_key
from sandbox.github.model import ServiceError, Session, World

TokenKind = Literal["pat", "installation", "registration", "admin", "queue"]
_PREFIXES = {"pat": "ghp_", "installation": "ghs_", "registration": "REG"}
_MAX_APP_JWT_LIFE_S = 600
_CLOCK_SKEW_S = 5


@dataclass(eq=False, slots=True)
class Account:
    """A person with a PAT, or an App's installation. Every token leads back to one."""

    scopes: frozenset[str] | None
    is_app: bool = False
    permitted: bool = True
    revoked: bool = False
    tokens: list["Token"] = field(default_factory=list)

    def reaches(self, scope: str) -> bool:
        return self.scopes is None or not self.scopes.isdisjoint((scope, scope.partition("/")[0]))


@dataclass(eq=False, slots=True)
class Token:
    value: str = field(repr=False)
    kind: TokenKind
    account: Account = field(repr=False)
    expires_at: float
    scope: str = ""
    session: Session | None = None
    revoked: bool = False
    valid_from: float = 0


@dataclass(frozen=True, slots=True)
class App:
    id: str
    client_id: str
    installation_id: int
    public_key: RSAPublicKey
    account: Account


class Authority:
    def __init__(self, world: World) -> None:
        self.tokens: dict[str, Token] = {}
        self.apps: dict[int, App] = {}
        self._world = world
        self._signing_key = world.random.randbytes(32)
        self._app_numbers = itertools.count(1)

    def issue_pat(self, scopes: Iterable[str] | None = None) -> Token:
        return self._issue("pat", Account(_keys(scopes)), float("inf"))

    def register_app(self, public_key: RSAPublicKey, scopes: Iterable[str] | None = None) -> App:
        number = next(self._app_numbers)
        account = Account(_keys(scopes), is_app=True)
        app = App(str(1000 + number), f"Iv23li{number:014d}", 5000 + number, public_key, account)
        self.apps[app.installation_id] = app
        return app

    def installation_token(self, installation_id: int, app_jwt: str) -> Token:
        app = self._signer_of(app_jwt)
        if app.installation_id != installation_id:
            raise ServiceError(404, None, "Not Found")
        return self._issue("installation", app.account, self._world.settings.installation_token_ttl_s)

    def runner_manager(self, bearer: str, scope: str) -> Account:
        """The bearer's account, if it may manage the runners of `scope`."""
        account = self.check(bearer, "pat", "installation").account
        if not account.reaches(scope):
            raise ServiceError(404, None, "Not Found")
        if not account.permitted or (account.is_app and scope.startswith("enterprises/")):
            holder = "integration" if account.is_app else "personal access token"
            raise ServiceError(403, None, f"Resource not accessible by {holder}")
        return account

    def registration_token(self, bearer: str, scope: str) -> Token:
        account = self.runner_manager(bearer, scope)
        token = self._issue("registration", account, self._world.settings.registration_token_ttl_s, scope)
        token.valid_from = self._world.now() + self._world.settings.registration_token_lag_s
        return token

    def admin_token(self, registration_token: str, scope: str) -> Token:
        token = self.check(registration_token, "registration")
        if token.scope != scope:
            raise ServiceError(404, None, "Not Found")
        return self._issue("admin", token.account, self._world.settings.admin_token_ttl_s, scope)

    def queue_token(self, admin: Token, session: Session) -> Token:
        return self._issue(
            "queue", admin.account, self._world.settings.queue_token_ttl_s, admin.scope, session
        )

    def check(self, value: str, *kinds: TokenKind, at: float | None = None) -> Token:
        token = self.tokens.get(value)
        now = self._world.now() if at is None else at
        if token and token.kind in kinds and not token.revoked and token.valid_from <= now < token.expires_at:
            return token
        if kinds[0] in ("admin", "queue"):
            raise ServiceError(401, "InvalidTokenException", "The token is not valid, or has expired.")
        raise ServiceError(401, None, "Bad credentials")

    def revoke(self, account: Account, *, derived: bool = True) -> None:
        """Revoke a PAT or an App's key. Without `derived`, tokens obtained with it live out their time."""
        account.revoked = True
        for token in account.tokens:
            token.revoked |= derived or token.kind == "pat"

    def set_permitted(self, account: Account, permitted: bool) -> None:
        """Losing the permission also ends the admin tokens, so that the loss shows on the next call."""
        account.permitted = permitted
        for token in account.tokens:
            token.revoked |= not permitted and token.kind in ("registration", "admin")

    def _signer_of(self, app_jwt: str) -> App:
        try:
            issuer = str(jwt.decode(app_jwt, options={"verify_signature": False}).get("iss"))
            app = next((app for app in self.apps.values() if issuer in (app.id, app.client_id)), None)
            if app is None:
                raise ServiceError(401, None, "Integration not found")
            # Times are checked below, against the service's clock instead of the machine's.
            claims = jwt.decode(
                app_jwt,
                app.public_key,
                algorithms=["RS256"],
                options={"verify_exp": False, "verify_iat": False, "verify_nbf": False},
            )
        except jwt.PyJWTError:
            raise ServiceError(401, None, "A JSON web token could not be decoded") from None
        if app.account.revoked:
            raise ServiceError(401, None, "A JSON web token could not be decoded")
        now, issued, expires = self._world.now(), claims.get("iat"), claims.get("exp")
        if not isinstance(issued, int) or issued > now + _CLOCK_SKEW_S:
            raise ServiceError(401, None, "'Issued at' claim ('iat') must be an integer time in the past")
        if not isinstance(expires, int) or expires <= now:
            raise ServiceError(
                401, None, "'Expiration time' claim ('exp') must be an integer time in the future"
            )
        if expires > now + _MAX_APP_JWT_LIFE_S + _CLOCK_SKEW_S:
            raise ServiceError(401, None, "'Expiration time' claim ('exp') is too far in the future")
        return app

    def _issue(
        self, kind: TokenKind, account: Account, ttl_s: float, scope: str = "", session: Session | None = None
    ) -> Token:
        expires_at, nonce = self._world.now() + ttl_s, self._world.random.randbytes(18).hex()
        if kind in _PREFIXES:
            value = _PREFIXES[kind] + nonce
        else:
            value = jwt.encode({"jti": nonce, "exp": int(expires_at)}, self._signing_key, "HS256")
        token = self.tokens[value] = Token(value, kind, account, expires_at, scope, session)
        account.tokens.append(token)
        return token


def _keys(scopes: Iterable[str] | None) -> frozenset[str] | None:
    return None if scopes is None else frozenset(map(scope_key, scopes))
