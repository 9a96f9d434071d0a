"""The node's addresses, and the configuration of its parts. Paths are those inside the node."""

import json

from sandbox.cluster import Object
from sandbox.node.tools import PREFIX

# These exist only in the node's network namespace, which has no link to the machine's.
ADDRESS = "10.88.0.1"
PODS = "10.88.0.0/24"
SERVICES = "10.96.0.0/24"
API_SERVICE = "10.96.0.1"
API_URL = f"https://{ADDRESS}:6443"
BRIDGE = "cni0"

PAUSE_IMAGE = "localhost/pause:1"
RUNNER_IMAGE = "localhost/runner:1"
HOME = "/etc/kubernetes"
KUBECONFIG = f"{HOME}/admin.kubeconfig"
STORAGE_CLASS = "local"
VOLUMES = [f"/var/lib/volumes/{number}" for number in range(8)]

_CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
# A user namespace can neither lower an OOM score, load a profile nor limit huge pages.
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = "{PREFIX}/lib/cni" }}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": BRIDGE,
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": PODS},
        }
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": ADDRESS,
    "authentication": {"anonymous": {"enabled": False}, "x509": {"clientCAFile": f"{HOME}/node.crt"}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [ADDRESS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "featureGates": {"KubeletInUserNamespace": True},
    "oomScoreAdj": 0,
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    # As under cgroup v1, so that a runner's wrapper outlives its listener on every machine.
    "singleProcessOOMKill": True,
    # The disk is the machine's, and however full it is, an image that is removed cannot be pulled again.
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "100Mi"},
}
_PROXY = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "clientConnection": {"kubeconfig": KUBECONFIG},
    "mode": "nftables",
    # Replies then pass the node's rules even where the kernel has no br_netfilter.
    "nftables": {"masqueradeAll": True},
    # Zero leaves each of these as the machine has it.
    "oomScoreAdj": 0,
    "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
}
_COREDNS = f"""
. {{
    bind {ADDRESS}
    errors
    kubernetes cluster.local {{
        kubeconfig {KUBECONFIG} sandbox
    }}
}}
"""

FILES = {
    "/etc/hosts": "127.0.0.1 localhost\n",
    "/etc/machine-id": "0" * 31 + "1\n",
    "/etc/containerd/config.toml": _CONTAINERD,
    "/etc/cni/net.d/pods.conflist": json.dumps(_NETWORK),
    f"{HOME}/kubelet.json": json.dumps(_KUBELET),
    f"{HOME}/proxy.json": json.dumps(_PROXY),
    f"{HOME}/Corefile": _COREDNS,
}

_CERTIFICATE, _KEY = f"{HOME}/node.crt", f"{HOME}/node.key"
_CLIENT = [f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0"]
FLAGS = {
    "containerd": [],
    "etcd": [
        "--data-dir=/var/lib/etcd",
        "--unsafe-no-fsync",
        "--logger=zap",
        "--experimental-watch-progress-notify-interval=5s",
    ],
    "kube-apiserver": [
        "--etcd-servers=http://127.0.0.1:2379",
        f"--bind-address={ADDRESS}",
        f"--advertise-address={ADDRESS}",
        f"--service-cluster-ip-range={SERVICES}",
        f"--tls-cert-file={_CERTIFICATE}",
        f"--tls-private-key-file={_KEY}",
        f"--kubelet-client-certificate={_CERTIFICATE}",
        f"--kubelet-client-key={_KEY}",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={_CERTIFICATE}",
        f"--service-account-signing-key-file={_KEY}",
        f"--token-auth-file={HOME}/tokens.csv",
        "--authorization-mode=RBAC",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    ],
    "kube-controller-manager": [
        *_CLIENT,
        f"--root-ca-file={_CERTIFICATE}",
        "--flex-volume-plugin-dir=/run/flex",
    ],
    "kube-scheduler": _CLIENT,
    "kubelet": [
        f"--config={HOME}/kubelet.json",
        f"--kubeconfig={KUBECONFIG}",
        f"--node-ip={ADDRESS}",
        "--volume-plugin-dir=/run/flex",
    ],
    "kube-proxy": [f"--config={HOME}/proxy.json"],
    "coredns": [f"-conf={HOME}/Corefile"],
}


def storage() -> list[Object]:
    """A default StorageClass, and volumes for it. Each serves one claim, and is not used again."""
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {
            "name": STORAGE_CLASS,
            "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
        },
        "provisioner": "kubernetes.io/no-provisioner",
    }
    on_linux = {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}
    volumes = [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": f"local-{number}"},
            "spec": {
                "storageClassName": STORAGE_CLASS,
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "100Gi"},
                # Unlike a hostPath, this is writable only through the pod's fsGroup, as a real disk is.
                "local": {"path": path},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_linux]}]}},
            },
        }
        for number, path in enumerate(VOLUMES)
    ]
    return [storage_class, *volumes]
