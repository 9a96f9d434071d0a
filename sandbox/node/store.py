"""containerd's store with the images unpacked. It is cached, since unpacking takes longer than the start."""

from collections.abc import Sequence
from pathlib import Path

from sandbox.node.daemons import Daemons
from sandbox.node.guest import Guest
from sandbox.node.progress import Steps
from sandbox.node.tools import Tools

PATH = "/var/lib/containerd"


def load(steps: Steps, tools: Tools, images: Sequence[Path]) -> Path:
    def make(entry: Path) -> None:
        folders = {f"/images/{number}": each.parent for number, each in enumerate(images)}
        root = steps.folder.state / "loader"
        guest = Guest(root, tools, read_only=folders, writable={PATH: entry}, own_network=True)
        guest.write(
            "/etc/containerd/config.toml", 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]'
        )
        with guest:
            daemons = Daemons(steps, guest)
            daemons.spawn("containerd")
            daemons.wait("containerd", lambda: daemons.answers("ctr", "version"))
            for folder, image in zip(folders, images, strict=True):
                what = "unpack an image (the folder's file system must allow overlays)"
                daemons.run(what, "ctr", "--namespace=k8s.io", "images", "import", f"{folder}/{image.name}")

    inputs = [tools.system.name, *(each.parent.name for each in images)]
    return steps.cached("store", "The images, unpacked by containerd", inputs, make)


def copy(steps: Steps, loaded: Path) -> Path:
    """A store for one run. Layers never change, so they are linked; the databases are copied."""
    target = steps.folder.state / "containerd"
    steps.run("copy the images", ["cp", "--archive", "--link", loaded, target])
    databases = [each.relative_to(loaded) for each in loaded.glob("*/*.db")]
    for each in databases:
        steps.run(
            "copy the images", ["cp", "--archive", "--remove-destination", loaded / each, target / each]
        )
    return target
