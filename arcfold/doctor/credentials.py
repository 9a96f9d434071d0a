"""Reads the credentials that go with a URL, from a file or the environment. No error quotes them."""

import base64
import os
import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from arcfold.errors import BadInput
from events.failures import CallFailed
from workers.github.credentials import parse_credential
from workers.github.given import GivenCredentials
from workers.github.network import tls_context
from workers.github.wire import parse_json, to_text

_TOKEN, _PRIVATE_KEY = "github_token", "github_app_private_key"
_APP_IDS = ("github_app_id", "github_app_installation_id")
_KEYS = (_TOKEN, _PRIVATE_KEY, *_APP_IDS)
_LARGEST_FILE = 2**20
_ASSIGNMENT = re.compile(r"""(?im)^(?:export +)?(?:arcfold_)?(github_\w+)=("[^"]*"|'[^']*'|.*)""")
_FORMS = "it should hold a token, an App's private key, or the keys of a credentials Secret as YAML or JSON"


def given_credentials(settings: Mapping[str, Any]) -> GivenCredentials:
    """Raises `BadInput`."""
    if path := settings["credentials_file"]:
        source, values = "standard input" if path == "-" else f"the file {path}", _from_path(path)
    else:
        source, values = _from_environment()
    for key in _APP_IDS:
        values[key] = settings[key] or values.get(key) or _variable(key.upper())
    if values.get(_PRIVATE_KEY) and not values.get(_TOKEN) and not all(values[key] for key in _APP_IDS):
        raise BadInput(
            f"{source} holds an App's private key: add --github-app-id and --github-app-installation-id"
        )
    try:
        return GivenCredentials(source, parse_credential(values, source), _trust(settings["ca_file"]))
    except CallFailed as failed:
        raise BadInput(str(failed)) from None


def _from_environment() -> tuple[str, dict[str, str]]:
    # An App's key comes first, since many shells hold a GITHUB_TOKEN for other tools.
    for prefix in ("ARCFOLD_", ""):
        for key in (_PRIVATE_KEY, _TOKEN):
            if value := _variable(name := prefix + key.upper()):
                return f"the variable {name}", {key: value}
    raise BadInput("a URL needs credentials: give --credentials-file FILE, or set GITHUB_TOKEN")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _from_path(path: str) -> dict[str, str]:
    if Path(path).is_dir():  # a mounted Secret
        return {key: _read(str(Path(path, key))) for key in _KEYS if Path(path, key).exists()}
    text = _read(path)
    if text.startswith("-----BEGIN"):
        return {_PRIVATE_KEY: text}
    if re.fullmatch(r"[\w.-]+", text):
        return {_TOKEN: text}
    values = _from_document(text) or {
        key.lower(): value.strip().strip("\"'") for key, value in _ASSIGNMENT.findall(text)
    }
    if not any(key in values for key in _KEYS):
        raise BadInput(f"found no credentials in {path}: {_FORMS}")
    return values


def _from_document(text: str) -> dict[str, str]:
    """The keys by themselves, in a Secret's manifest, or in the values of the scale-set chart."""
    try:
        document = parse_json(text) or yaml.load(text, yaml.BaseLoader)
        values = _strings(document)
        if isinstance(document, dict):
            values |= {
                key: to_text(base64.b64decode(each)) for key, each in _strings(document.get("data")).items()
            }
            values |= _strings(document.get("stringData")) | _strings(document.get("githubConfigSecret"))
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    return {key: value.strip() for key, value in values.items()}


def _strings(holder: object) -> dict[str, str]:
    pairs = holder.items() if isinstance(holder, dict) else ()
    return {
        key: str(value) for key, value in pairs if key in _KEYS and value and isinstance(value, str | int)
    }


def _trust(path: str | None) -> ssl.SSLContext:
    try:
        return tls_context(_read(path, "--ca-file") if path else None)
    except ValueError:
        raise BadInput(f"{path} holds no certificate: give --ca-file the authority as PEM") from None


def _read(path: str, flag: str = "--credentials-file") -> str:
    try:
        with Path("/dev/stdin" if path == "-" else path).open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        # The path is not quoted: it may be the token itself, given in its place.
        raise BadInput(f"cannot read the file that {flag} names: {error.strerror}") from None
    if len(data) > _LARGEST_FILE:
        raise BadInput(f"{path} is larger than 1 MiB: give {flag} another file")
    return to_text(data).strip()
