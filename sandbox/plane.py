"""etcd, kube-apiserver and kube-controller-manager on loopback."""

import base64
import json
import secrets
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sandbox import binaries
from sandbox.certificates import Certificate
from sandbox.cluster import Cluster, Object
from sandbox.errors import SandboxError
from sandbox.processes import LOOPBACK, Server, Workspace, free_port

CONTROLLERS = (
    "garbage-collector-controller",
    "namespace-controller",
    "serviceaccount-controller",
    "resourcequota-controller",
)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class ControlPlane:
    """Running once constructed. The workspace stops it."""

    def __init__(
        self,
        workspace: Workspace,
        crds: Sequence[Mapping[str, Any]] = (),
        *,
        audit: bool = False,
        extra_controllers: Sequence[str] = (),
    ) -> None:
        self._workspace = workspace
        directory = workspace.directory
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.certificate = Certificate.create(directory, "kubernetes")
        self.audit_log = directory / "audit.log" if audit else None
        token = secrets.token_hex(24)
        (directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.admin_kubeconfig = self.write_kubeconfig("admin", token)
        self.cluster = Cluster(self.url, token, self.certificate.path)

        self._etcd_url = self._start_etcd()
        self._api_server: Server | None = None
        self.start_api_server()
        # The garbage collector looks for new kinds only every 30 s, so they must be there before it starts.
        self._install(crds)
        self._start_controller_manager([*CONTROLLERS, *extra_controllers])

    def write_kubeconfig(self, name: str, token: str) -> Path:
        path = self._workspace.directory / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(kubeconfig(self.url, self.certificate, name, token))
        return path

    def start_api_server(self) -> None:
        if self._api_server is not None:
            raise SandboxError("The API server is running already.")
        certificate, key = self.certificate.path, self.certificate.key_path
        flags = [
            f"--etcd-servers={self._etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--profiling=false",
            "--allow-privileged",  # Docker-in-Docker runners need it.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--kubelet-preferred-address-types=InternalIP",
        ]
        if self.audit_log:
            (self._workspace.directory / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
            flags += [
                "--audit-policy-file=audit-policy.json",
                f"--audit-log-path={self.audit_log}",
                "--audit-log-maxsize=100000",  # In megabytes: a rotated log would lose requests.
            ]
        self._api_server = self._workspace.spawn(binaries.find("kube-apiserver"), flags)
        self._api_server.wait_until_ready(self.cluster.is_ready)

    def stop_api_server(self) -> None:
        """Kill it, as a crash would. etcd keeps the objects."""
        if self._api_server is not None:
            self._api_server.stop()
            self._api_server = None

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def audit_events(self) -> list[Object]:
        """One audit event for each request that a ServiceAccount has made, oldest first."""
        if self.audit_log is None:
            raise SandboxError("There is no audit log: start the sandbox with audit=True.")
        # The last piece is empty, or a line that is still being written.
        events = map(json.loads, self.audit_log.read_bytes().split(b"\n")[:-1])
        # A watch is logged twice, when it starts and when it ends.
        return list({event["auditID"]: event for event in events}.values())

    def _start_etcd(self) -> str:
        port = free_port()
        client_url, peer_url = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{free_port()}"
        flags = [
            "--data-dir=etcd",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            "--heartbeat-interval=10",
            "--election-timeout=100",
            "--experimental-watch-progress-notify-interval=5s",
            "--logger=zap",
            "--log-level=error",
        ]
        self._workspace.spawn(binaries.find("etcd"), flags).wait_until_ready(lambda: _is_listening(port))
        return client_url

    def _install(self, crds: Sequence[Mapping[str, Any]]) -> None:
        assert self._api_server is not None
        for crd in crds:
            self.cluster.create(crd)
        kinds = [crd["spec"]["names"]["kind"] for crd in crds]
        self._api_server.wait_until_ready(lambda: all(map(self.cluster.serves, kinds)))

    def _start_controller_manager(self, controllers: Sequence[str]) -> None:
        flags = [
            f"--kubeconfig={self.admin_kubeconfig}",
            "--leader-elect=false",
            f"--bind-address={LOOPBACK}",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            f"--controllers={','.join(controllers)}",
        ]
        manager = self._workspace.spawn(binaries.find("kube-controller-manager"), flags)
        manager.wait_until_ready(lambda: self.cluster.get("ServiceAccount", "default", "default"))


def kubeconfig(url: str, certificate: Certificate, name: str, token: str) -> str:
    authority = base64.b64encode(certificate.path.read_bytes()).decode()
    cluster = {"server": url, "certificate-authority-data": authority}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
        "current-context": "sandbox",
    }
    return json.dumps(config, indent=2)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
