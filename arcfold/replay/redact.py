"""Masks environment values, and the names of repositories and jobs, so that the log still verifies.

A decision quotes and compares what facts say, so each mask must come out the same wherever its text occurs.
The log is therefore read twice: once to learn the names, and once to replace them.
"""

import hashlib
import re
import secrets
import string
from functools import lru_cache
from typing import Any

from specs.kube import metadata, names

_JOB_FIELDS = {"repository": "repository", "workflow_ref": "workflow", "name": "job"}
_STATUS_FIELDS = {"jobRepositoryName": "repository", "jobWorkflowRef": "workflow", "jobDisplayName": "job"}
_LABEL_ROLES = dict(zip(metadata.URL_LABELS, ("owner", "owner", "repo"), strict=True))
_FREE_TEXT = frozenset(
    {
        *("message", "tail", "log_tail", "words", "refusal_words", "over_quota", "trouble", "lost", "ending"),
        *("evidence", "why", "refused"),
    }
)

_PATH = re.compile(r"(?<![\w.~-])[\w.~-]++(?:/[\w.~-]++)+")
_LISTENER_HASH = re.compile(r"(?<=-)[4-9bcdf]{1,8}(?=-listener\b)")
_CONFIG_URL = re.compile(r"(?:\w+://)?(?:[^/]*[:@\]])?([^/:@]*)/+([^/?#]+)(?:/([^/?#]+))?")
_SHORTEST_ECHO = 8
_MOST_SALTS = 2000


class Redactor:
    """Give every line to `learn`, call `prepare`, then give every line to `mask`. Lines are decoded JSON."""

    def __init__(self, namespace: str, name: str) -> None:
        self._namespace = namespace
        self._salt = b""
        # Two neighbours in a path, in lower case, and the role in which each is masked.
        self._neighbours: dict[tuple[str, str], tuple[str, str]] = {}
        self._url_parts: dict[tuple[str, str], str] = {}  # by role and label value
        self._listeners: set[tuple[str, str]] = set()  # the group and URL that each name is a hash of
        self._hashes_seen: set[str] = set()
        self._hashes: dict[str, str] = {}
        self._jobs: set[str] = set()
        self._values: set[str] = set()
        self._kept = {namespace, name}  # what our own messages may quote
        self._echoes: list[tuple[str, str]] = []
        self._text = lru_cache(2**16)(self._masked_text)
        self._free_text = lru_cache(2**10)(self._masked_free_text)

    def learn(self, value: Any, key: str = "") -> None:
        if isinstance(value, list):
            for item in value:
                self.learn(item, key)
        elif isinstance(value, dict):
            self._learn_from(value, key)
            for inner, item in value.items():
                self.learn(item, inner)
        elif isinstance(value, str) and "-listener" in value:
            self._hashes_seen.update(_LISTENER_HASH.findall(value))

    def prepare(self) -> None:
        # Listeners take their turns in the order of their names, so the new names must keep it.
        for _ in range(_MOST_SALTS):
            self._salt = secrets.token_bytes(16)
            renamed = {
                self._listener_hash(group, url): self._listener_hash(group, _PATH.sub(self._masked_path, url))
                for group, url in self._listeners
            }
            self._hashes = renamed
            order = [renamed.get(each, each) for each in sorted(self._hashes_seen)]
            if order == sorted(order):
                break
        self._echoes = sorted(self._find_echoes(), key=lambda echo: -len(echo[0]))

    def mask(self, value: Any, key: str = "") -> Any:
        if isinstance(value, str):
            if key in _LABEL_ROLES:
                role = _LABEL_ROLES[key]
                return self._name(role, self._url_parts.get((role, value), value))
            return self._free_text(value) if key in _FREE_TEXT else self._text(value)
        if isinstance(value, list):
            return [self.mask(item, key) for item in value]
        if not isinstance(value, dict):
            return value
        if key in _FREE_TEXT and all(
            isinstance(item, str) and inner.isdigit() for inner, item in value.items()
        ):
            return {inner: self._free_text(item) for inner, item in value.items()}
        roles = _roles(key)
        return {
            self._text(inner): self._whole(roles[inner], item) if inner in roles else self.mask(item, inner)
            for inner, item in value.items()
        }

    def _learn_from(self, holder: dict[str, Any], key: str) -> None:
        for field, role in _roles(key).items():
            text = holder.get(field)
            if not text or not isinstance(text, str):
                continue
            if role == "repository":
                owner, _, repository = text.lower().partition("/")
                self._neighbours[owner, repository] = ("owner", "repo")
            elif role in ("job", "value"):
                (self._jobs if role == "job" else self._values).add(text)
        if key == "spec" and isinstance(holder.get("access"), dict):
            self._listeners.add((holder.get("group", ""), holder["access"].get("url", "")))
            self._kept.update(_strings(holder))
        urls = [holder.get("githubConfigUrl"), holder.get(names.REGISTERED_URL), holder.get("found_at_url")]
        # An access, or a runner: the URL of a proxy or a vault has no Secret beside it under this key.
        urls.append(holder.get("url") if "secret" in holder or "first_seen" in holder else None)
        for url in filter(None, urls):
            self._learn_url(str(url))

    def _learn_url(self, url: str) -> None:
        if not (found := _CONFIG_URL.match(url.strip())):
            return
        host, owner, repository = found.groups("")
        if owner.lower() == "enterprises" and repository:
            host, owner, repository = owner, repository, ""
        for before in (host.lower(), "orgs", "repos"):
            self._neighbours.setdefault((before, owner.lower()), ("", "owner"))
        self._url_parts["owner", metadata.label_value(owner)] = owner
        if repository:
            self._neighbours[owner.lower(), repository.lower()] = ("owner", "repo")
            self._url_parts["repo", metadata.label_value(repository)] = repository

    def _find_echoes(self) -> list[tuple[str, str]]:
        """What a pod's last words may repeat. A plain word is left, since our own messages may use it."""
        echoes = [
            (form.format(job), form.format(self._name("job", job)))
            for job in self._jobs
            for form in ("Running job: {}", "Job {} completed")
        ]
        kept = "\n".join(self._kept)
        for role, texts in (("value", self._values), ("job", self._jobs)):
            for text in texts:
                for line in (each.strip(" .:") for each in text.splitlines()):
                    plain = line.replace(" ", "").isalpha() or line.isdigit()
                    if len(line) >= _SHORTEST_ECHO and not plain and line not in kept:
                        echoes.append((line, self._name(role, text)))
        return echoes

    def _listener_hash(self, group: str, url: str) -> str:
        return names.listener_name(self._namespace, "", group, url).split("-")[1]

    def _whole(self, role: str, text: Any) -> Any:
        if not text:
            return text
        if role != "repository":
            return self._name(role, str(text))
        owner, slash, repository = str(text).partition("/")
        return (
            f"{self._name('owner', owner)}/{self._name('repo', repository)}"
            if slash
            else self._name("repo", owner)
        )

    def _masked_free_text(self, text: str) -> str:
        for echo, mask in self._echoes:
            text = text.replace(echo, mask)
        return self._masked_text(text)

    def _masked_text(self, text: str) -> str:
        if "-listener" in text:
            text = _LISTENER_HASH.sub(lambda found: self._hashes.get(found[0], found[0]), text)
        return _PATH.sub(self._masked_path, text) if "/" in text else text

    def _masked_path(self, found: re.Match[str]) -> str:
        path = found[0].rstrip(".")  # the end of a sentence
        parts = path.split("/")
        roles = [""] * len(parts)
        for index in range(len(parts) - 1):
            first, second = parts[index].lower(), parts[index + 1].lower()
            known = self._neighbours.get((first, second)) or self._neighbours.get(
                (first, second.removesuffix(".git"))
            )
            if known:
                roles[index], roles[index + 1] = roles[index] or known[0], known[1]
        masked = (self._name(role, part) if role else part for role, part in zip(roles, parts, strict=True))
        return "/".join(masked) + found[0][len(path) :]

    def _name(self, role: str, text: str) -> str:
        """GitHub's names are compared both with and without their case, so their masks keep both results."""
        folded = text.lower() if role in ("owner", "repo") else text
        letters = [string.ascii_lowercase[byte % 26] for byte in self._digest(folded)]
        if text != folded:
            flips = [1, *self._digest(text)]
            letters = [each.upper() if flip % 2 else each for each, flip in zip(letters, flips, strict=False)]
        return f"{role}-{''.join(letters)}"

    def _digest(self, text: str) -> bytes:
        return hashlib.blake2s(text.encode(), key=self._salt, digest_size=10).digest()


def _roles(key: str) -> dict[str, str]:
    """The fields that are masked whole, in an object that stands under this key."""
    return _JOB_FIELDS if key == "job" else {"value": "value"} if key == "env" else _STATUS_FIELDS


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []
