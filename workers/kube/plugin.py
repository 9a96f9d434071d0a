"""Runs a kubeconfig's exec plugin, and keeps its answer.

The `kubernetes` package would run it in another folder, let it read the answer to our own prompt,
drop its certificate if it also gives a token, and run it for each request in a token's last five minutes.
"""

import base64
import math
import os
import shutil
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import msgspec

from events.scrub import scrub
from workers.kube.kubeconfig import ClusterEntry, Exec, Unusable, UserEntry

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_PATIENCE_S = 300.0  # enough for a login in a browser


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status
    kind: Literal["ExecCredential"] = "ExecCredential"


class Plugin:
    def __init__(self, settings: Exec, cluster: ClusterEntry) -> None:
        if not settings.command:
            raise Unusable("its `exec` has no `command`: name the plugin there")
        if settings.api_version not in (_V1, _V1BETA1):
            raise Unusable(f"`exec.apiVersion` {settings.api_version!r} is not supported: use {_V1BETA1}")
        if settings.interactive_mode not in ("", "Never", "IfAvailable", "Always"):
            raise Unusable("`exec.interactiveMode` is not valid: use Never, IfAvailable or Always")
        if settings.api_version == _V1 and not settings.interactive_mode:
            raise Unusable(f"`exec.interactiveMode` is required with {_V1}: set it to IfAvailable")
        self._settings, self._cluster = settings, cluster
        self._given = UserEntry()
        self.expires_at = 0.0

    def credentials(self) -> UserEntry:
        """The plugin's last answer while that is valid, in the form of a user who needs no plugin."""
        if time.time() >= self.expires_at:
            status = self._decode(self._run())
            self._given = UserEntry(
                token=status.token or "",
                client_certificate_data=_base64((status.client_certificate_data or "").encode()),
                client_key_data=_base64((status.client_key_data or "").encode()),
            )
            expiry = status.expiration_timestamp
            # Plugins written in Go may give the zero time, in year 1, for "never".
            self.expires_at = expiry.timestamp() if expiry and expiry.year > 1 else math.inf
        return self._given

    def _run(self) -> bytes:
        settings = self._settings
        interactive = settings.interactive_mode != "Never" and _is_terminal(sys.stdin)
        if settings.interactive_mode == "Always" and not interactive:
            raise self._failed("`interactiveMode: Always` needs a terminal", "run this in one")
        request = {"apiVersion": settings.api_version, "kind": "ExecCredential"}
        spec: dict[str, Any] = {"interactive": interactive}
        if settings.provide_cluster_info:
            spec["cluster"] = self._cluster_info()
        env = {
            **os.environ,
            **{each.name: each.value for each in settings.env},
            "KUBERNETES_EXEC_INFO": msgspec.json.encode({**request, "spec": spec}).decode(),
        }
        try:
            done = subprocess.run(
                [settings.command, *settings.args],
                executable=shutil.which(settings.command),  # kubectl searches its own PATH, not that of `env`
                env=env,
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                # A person must see its prompts, but a log may only get what has been scrubbed.
                stderr=None if _is_terminal(sys.stderr) else subprocess.PIPE,
                timeout=_PATIENCE_S,
            )
        except OSError as error:
            raise self._failed(str(error.strerror), settings.install_hint or "install it") from None
        except subprocess.TimeoutExpired:
            raise self._failed(f"no answer in {_PATIENCE_S:.0f} s") from None
        if done.returncode:
            hidden = [each.value for each in settings.env if len(each.value) >= 16]
            said = scrub((done.stderr or b"").decode(errors="replace"), 100_000, secrets=hidden).strip()
            raise self._failed(f"exit code {done.returncode}. {said[-300:]}".rstrip(". "))
        return done.stdout

    def _cluster_info(self) -> dict[str, Any]:
        cluster = self._cluster
        info: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(cluster, extensions=[]))
        if path := info.pop("certificate-authority", ""):
            info["certificate-authority-data"] = _base64(Path(path).read_bytes())
        extensions = {each.name: each.extension for each in cluster.extensions}
        return {**info, "config": extensions.get(_CLUSTER_EXTENSION)}

    def _decode(self, output: bytes) -> _Status:
        try:
            answer = msgspec.json.decode(output, type=_Answer)
        except ValueError as error:
            raise self._failed(f"it printed no ExecCredential: {error}") from None
        status = answer.status
        if answer.api_version != self._settings.api_version:
            raise self._failed(f"it speaks {answer.api_version}", "set `exec.apiVersion` to that")
        if bool(status.client_certificate_data) != bool(status.client_key_data):
            raise self._failed("it gave only one of a certificate and its key")
        if not (status.token or status.client_key_data):
            raise self._failed("it gave neither a token nor a certificate")
        return status

    def _failed(self, why: str, fix: str = "log in, or repair it, until `kubectl version` works") -> Unusable:
        return Unusable(f"its credential plugin failed ({self._settings.command}: {why}): {fix}")


def _is_terminal(stream: IO[str] | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
