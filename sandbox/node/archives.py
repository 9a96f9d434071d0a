"""Writes an image in the format of `docker save`, which both buildah and containerd read."""

import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def write_layer(root: Path, layer: Path) -> None:
    with tarfile.open(layer, "w") as archive:
        for each in sorted(root.iterdir()):
            archive.add(each, each.name)


def write_image(path: Path, name: str, layers: Sequence[Path], config: Mapping[str, object]) -> None:
    digests = []
    for layer in layers:
        with layer.open("rb") as content:
            digests.append(hashlib.file_digest(content, "sha256").hexdigest())
    documents = {
        "config.json": {
            "os": "linux",
            "architecture": _ARCHITECTURES.get(platform.machine(), platform.machine()),
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{each}" for each in digests]},
            "history": [{"created_by": "sandbox.node"} for _ in layers],
        },
        "manifest.json": [{"Config": "config.json", "RepoTags": [name], "Layers": digests}],
    }
    with tarfile.open(path, "w") as archive:
        for layer, digest in zip(layers, digests, strict=True):
            archive.add(layer, digest)
        for file_name, document in documents.items():
            text = json.dumps(document).encode()
            member = tarfile.TarInfo(file_name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
