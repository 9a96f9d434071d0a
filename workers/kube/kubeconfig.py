"""Merges kubeconfig files, and picks the cluster and user that kubectl would.

The `kubernetes` package has a merger too, but it takes the last `current-context`, not the first.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import yaml


class Unusable(Exception):
    """Why a kubeconfig cannot be used, and what to do about it, without quoting a credential."""


class _Fields(msgspec.Struct, kw_only=True, rename="kebab", omit_defaults=True):
    """Unknown fields are skipped, as kubectl skips them."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class Extension(_Fields):
    name: str = ""
    extension: Any = None


class ClusterEntry(_Fields):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(_Fields):
    name: str
    value: str = ""


class Exec(_Fields, rename="camel"):
    command: str = ""
    api_version: str = ""
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(_Fields):
    name: str = ""
    config: dict[str, str] = {}


class UserEntry(_Fields):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _ContextEntry(_Fields):
    cluster: str = ""
    user: str = ""


class _Named(_Fields):
    name: str = ""


class _NamedCluster(_Named):
    cluster: ClusterEntry = msgspec.field(default_factory=ClusterEntry)


class _NamedUser(_Named):
    user: UserEntry = msgspec.field(default_factory=UserEntry)


class _NamedContext(_Named):
    context: _ContextEntry = msgspec.field(default_factory=_ContextEntry)


class _File(_Fields):
    kind: Literal["Config", ""] = ""
    api_version: Literal["v1", ""] = msgspec.field(default="", name="apiVersion")
    current_context: str = ""
    clusters: list[_NamedCluster] = []
    users: list[_NamedUser] = []
    contexts: list[_NamedContext] = []


class Selection(NamedTuple):
    """One context, with its entries. Their paths are absolute."""

    context: str
    cluster: ClusterEntry
    user_name: str
    user: UserEntry


N = TypeVar("N", bound=_Named)


def select(paths: Sequence[Path], context: str = "") -> Selection:
    """The first file that sets a thing wins, and entries of one name are never blended."""
    files = [_read(path) for path in paths]
    context = context or next((file.current_context for file in files if file.current_context), "")
    if not context:
        raise Unusable("no current-context is set: choose one with `kubectl config use-context`")
    found = _first([each for file in files for each in file.contexts], context)
    if found is None:
        raise Unusable(f"there is no context {context!r}: choose one with `kubectl config use-context`")
    names = found.context
    cluster = _first([each for file in files for each in file.clusters], names.cluster)
    user = _first([each for file in files for each in file.users], names.user)
    # Without TLS no user is needed, as behind `kubectl proxy`.
    if cluster is None or (names.user and not user and cluster.cluster.server.lower().startswith("https:")):
        missing = f"cluster {names.cluster!r}" if cluster is None else f"user {names.user!r}"
        raise Unusable(
            f"context {context!r} names the {missing}, which no file defines: add its file to KUBECONFIG"
        )
    return Selection(context, cluster.cluster, names.user, user.user if user else UserEntry())


def _first(entries: list[N], name: str) -> N | None:
    return next((entry for entry in entries if entry.name == name), None)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """kubectl's parser is a port of libyaml, which unlike the pure loader takes JSON with tabs."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """To kubectl, a `<<` overrides the keys above it. The YAML standard has it the other way."""
        singles = [yaml.MappingNode(node.tag, [pair]) for pair in node.value]
        for single in singles:
            super().flatten_mapping(single)
        node.value = [pair for single in singles for pair in single.value]


_Loader.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_yaml_str)  # a name, here


def _read(path: Path) -> _File:
    try:
        # As bytes, so that the parser sees a byte order mark. kubectl reads only the first document.
        document = next(yaml.load_all(path.read_bytes(), _Loader), None)
        file = msgspec.convert({} if document is None else _without_nulls(document), _File)
    except FileNotFoundError:
        return _File()
    except OSError as error:
        raise Unusable(f"cannot read {path} ({error.strerror}): name a file that you may read") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Unusable(f"{path} {_flaw(error)}: repair it until `kubectl config view` works") from None
    for kind in ("clusters", "users", "contexts"):
        names = [entry.name for entry in getattr(file, kind)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise Unusable(f"{path} has two {kind} named {repeated[0]!r}: remove one")
    _anchor_paths(file, path.absolute().parent)
    return file


def _flaw(error: Exception) -> str:
    """A YAML error quotes the file, which may hold a token."""
    if isinstance(error, msgspec.ValidationError):
        return f"is no kubeconfig ({error})"
    mark = getattr(error, "problem_mark", None)
    return f"has invalid YAML at line {mark.line + 1}" if mark else "is not valid YAML"


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _anchor_paths(file: _File, folder: Path) -> None:
    def anchored(path: str) -> str:
        return os.path.normpath(folder / path) if path and not Path(path).is_absolute() else path

    for cluster in (each.cluster for each in file.clusters):
        cluster.certificate_authority = anchored(cluster.certificate_authority)
    for user in (each.user for each in file.users):
        user.token_file = anchored(user.token_file)
        user.client_certificate = anchored(user.client_certificate)
        user.client_key = anchored(user.client_key)
        if user.exec and os.sep in user.exec.command:  # a bare name is looked up on PATH
            user.exec.command = anchored(user.exec.command)
