"""The two kinds of GitHub credential, checked as they are read."""

import hashlib
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeAlias

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from events.failures import CallFailed, Cause
from events.scrub import scrub
from workers.github.model import Confidential
from workers.github.wire import as_count, fits_a_header

_TOKEN_KEY = "github_token"
_APP_KEYS = ("github_app_id", "github_app_installation_id", "github_app_private_key")
_APP_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_PEM = re.compile(r"(-----BEGIN [A-Z ]{1,32}-----)([^-]+)(-----END [A-Z ]{1,32}-----)")


class PersonalToken(Confidential, frozen=True):
    token: str


class App(Confidential, frozen=True):
    shown = ("id", "installation_id")

    id: str  # the numeric App id, or the client id
    installation_id: int
    key: RSAPrivateKey

    def sign_jwt(self) -> str:
        # Backdated, and short of GitHub's ten minutes, to allow for a clock that is off either way.
        now = int(time.time())
        return jwt.encode({"iss": self.id, "iat": now - 60, "exp": now + 480}, self.key, algorithm="RS256")


Credential: TypeAlias = PersonalToken | App


def digest(credential: Credential, api_base: str) -> str:
    """Identifies the credential for rate limits, without revealing it."""
    holder = credential.installation_id if isinstance(credential, App) else credential.token
    return hashlib.sha256(f"{api_base} {type(credential).__name__} {holder}".encode()).hexdigest()[:32]


def malformed(source: str, problem: str) -> CallFailed:
    return CallFailed(Cause.CREDENTIALS_MALFORMED, scrub(f"{source} {problem}"))


def parse_credential(values: Mapping[str, str], source: str) -> Credential:
    token = values.get(_TOKEN_KEY, "")
    lacking = [key for key in _APP_KEYS if not values.get(key)]
    if token and not lacking:
        raise malformed(source, f"holds both {_TOKEN_KEY} and a GitHub App's keys: remove one of the two")
    if token:  # as in ARC, some of an App's keys beside a token are ignored
        if not fits_a_header(token):
            raise malformed(
                source, f"has a space or a non-ASCII character inside {_TOKEN_KEY}: paste it again"
            )
        return PersonalToken(token)
    if len(lacking) == len(_APP_KEYS):
        raise malformed(source, f"holds no credentials: set {_TOKEN_KEY}, or all of {', '.join(_APP_KEYS)}")
    if lacking:
        raise malformed(source, f"holds only part of a GitHub App's keys: add {' and '.join(lacking)}")
    app_id, installation, pem = (values[key] for key in _APP_KEYS)
    if not _APP_ID.fullmatch(app_id):
        raise malformed(source, "has a bad github_app_id: use the App's id or its client id")
    if not as_count(installation):
        raise malformed(
            source, "has a bad github_app_installation_id: use the number that ends the installation's URL"
        )
    if (key := _load_key(pem)) is None:
        raise malformed(
            source, "has a bad github_app_private_key: use the whole .pem file (RSA, no password) from GitHub"
        )
    return App(app_id, as_count(installation), key)


@lru_cache(maxsize=256)  # checking a key takes 36 ms, during which no other thread runs
def _load_key(pem: str) -> RSAPrivateKey | None:
    """Restores the line breaks, which YAML and secret stores fold, indent or escape."""
    block = _PEM.search(pem.replace("\\r", "").replace("\\n", "\n"))
    if block is None:
        return None
    try:
        key = load_pem_private_key("\n".join([block[1], *block[2].split(), block[3], ""]).encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, RSAPrivateKey) else None
