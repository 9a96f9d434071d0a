"""Starts and stops the whole sandbox."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from sandbox import binaries, manifests
from sandbox.certificates import Certificate
from sandbox.cluster import Cluster
from sandbox.errors import require_extra
from sandbox.github.model import Generation, Settings
from sandbox.github.simulator import GitHub
from sandbox.kubelet.node import Kubelet
from sandbox.plane import ControlPlane
from sandbox.processes import Workspace
from sandbox.redis_server import RedisServer

_SERVERS = ("etcd", "kube-apiserver", "kube-controller-manager", "redis-server")


class Sandbox:
    """Use it in a `with` block. The attributes below exist inside that block."""

    directory: Path
    plane: ControlPlane
    cluster: Cluster
    redis: RedisServer
    kubelet: Kubelet
    github: GitHub
    admin_kubeconfig: Path
    controller_kubeconfig: Path

    def __init__(
        self,
        crds: Sequence[Mapping[str, Any]] = (),
        *,
        audit: bool = False,
        further_rights: bool = False,
        extra_controllers: Sequence[str] = (),
    ) -> None:
        self._crds = crds
        self._audit = audit
        self._further_rights = further_rights
        self._extra_controllers = extra_controllers
        self._simulators: list[GitHub] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        require_extra("aiohttp")
        for name in _SERVERS:
            binaries.find(name)
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def redis_url(self) -> str:
        return self.redis.url

    def controller_env(self) -> dict[str, str]:
        return {
            "KUBECONFIG": os.fspath(self.controller_kubeconfig),
            "REDIS_URL": self.redis_url,
            "ARCFOLD_NAMESPACE": manifests.CONTROLLER_NAMESPACE,
        }

    def add_github(self, generation: Generation = "broker", *, tls: bool = False, **settings: Any) -> GitHub:
        """Start one more simulator, on its own port. `settings` are fields of `Settings`."""
        name = f"github-{len(self._simulators)}"
        certificate = Certificate.create(self.directory, name) if tls else None
        github = GitHub(generation, Settings(**settings), certificate=certificate)
        self._simulators.append(self._cleanup.enter_context(github))
        return github

    def _start(self) -> None:
        workspace = Workspace()
        self._cleanup.callback(workspace.close)
        self.directory = workspace.directory
        self.redis = RedisServer(workspace)
        self.redis.start()

        self.plane = ControlPlane(
            workspace, self._crds, audit=self._audit, extra_controllers=self._extra_controllers
        )
        self.cluster = self.plane.cluster
        self._cleanup.callback(self.cluster.close)
        self.admin_kubeconfig = self.plane.admin_kubeconfig
        self.cluster.create_namespace(manifests.CONTROLLER_NAMESPACE)
        self.cluster.apply(manifests.controller_account())
        if self._further_rights:
            self.cluster.apply(manifests.further_rights())
        token = self.cluster.token(manifests.CONTROLLER_NAMESPACE, manifests.CONTROLLER_ACCOUNT)
        self.controller_kubeconfig = self.plane.write_kubeconfig("controller", token)

        self.github = self.add_github()
        self.kubelet = self._cleanup.enter_context(
            Kubelet(self.cluster, self._simulators, self.plane.certificate)
        )
