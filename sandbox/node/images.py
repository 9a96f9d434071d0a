"""The images that the node runs. Those that a registry would give are stand-ins, made from packages."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sandbox.binaries import Package
from sandbox.errors import SandboxError
from sandbox.node import archives, builder, packages
from sandbox.node.configs import PAUSE_IMAGE, RUNNER_IMAGE
from sandbox.node.progress import Steps
from sandbox.node.runners import ADDRESS_VARIABLES
from sandbox.node.sources import LIBRARY, Source
from sandbox.node.tools import SLIM, Tools

_PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CONDA_NAMES = {"python": "python", "redis": "redis-server"}
_RUNNER_FILES = Path(__file__).with_name("runner")
_ARCHIVE = "image.tar"


class Images:
    def __init__(self, steps: Steps, tools: Tools, *, pull: bool) -> None:
        self._steps, self._tools, self._pull = steps, tools, pull
        self._slim = steps.cached("slim", "A slim system for the images, from apt", SLIM, self._make_slim)

    def for_node(self, sources: Sequence[Source]) -> list[Path]:
        redis = [self._public(name) for name in sorted({each.redis_image for each in sources})]
        bases = {name: self._public(name) for name in sorted(set().union(*(s.base_images for s in sources)))}
        return [self._pause(), self._runner(), *redis, *(self._product(each, bases) for each in sources)]

    def _product(self, source: Source, bases: Mapping[str, Path]) -> Path:
        own = [bases[name] for name in sorted(source.base_images)]
        return self._cached(
            f"arcfold:{source.tag}",
            "from its Dockerfile",
            (source.context(), [each.parent.name for each in own]),
            lambda archive: builder.build(self._steps, self._tools, source, own, archive),
        )

    def _public(self, name: str) -> Path:
        full_name = name if "/" in name else LIBRARY + name
        if self._pull:
            return self._cached(
                name,
                "from its registry",
                "pulled",
                lambda archive: builder.pull(self._steps, self._tools, full_name, archive),
            )
        found = re.match(r"(\w+):(\d+\.\d+\.\d+)", name)
        if not found or found[1] not in _CONDA_NAMES:
            raise SandboxError(f"There is no stand-in for the image {name}. Pull it: set TEST_NODE_PULL=1.")
        package = Package(_CONDA_NAMES[found[1]], found[2])

        def fill(root: Path) -> None:
            packages.from_conda(self._steps, [package], root / "usr" / "local", Path("/usr/local"))
            for unused in ("conda-meta", "include", "share/man"):
                shutil.rmtree(root / "usr" / "local" / unused, ignore_errors=True)

        return self._stand_in(name, full_name, package, fill, {"Env": [_PATH]})

    def _runner(self) -> Path:
        scripts = {each.name: each.read_text() for each in sorted(_RUNNER_FILES.iterdir())}

        def fill(root: Path) -> None:
            (home := root / "home" / "runner").mkdir(parents=True)
            for name, script in scripts.items():
                (home / name).write_text(script)
                (home / name).chmod(0o755)

        config = {"Env": [_PATH, *ADDRESS_VARIABLES], "User": "1001", "WorkingDir": "/home/runner"}
        return self._stand_in("runner", RUNNER_IMAGE, scripts, fill, config)

    def _pause(self) -> Path:
        def fill(root: Path) -> None:
            shutil.copy(self._tools.system / "usr" / "bin" / "catatonit", root)

        config = {"Entrypoint": ["/catatonit", "-P"]}
        return self._stand_in("pause", PAUSE_IMAGE, self._tools.system.name, fill, config)

    def _stand_in(
        self,
        name: str,
        full_name: str,
        inputs: object,
        fill: Callable[[Path], None],
        config: Mapping[str, object],
    ) -> Path:
        def make(archive: Path) -> None:
            root, layer = archive.with_name("root"), archive.with_name("layer.tar")
            root.mkdir()
            fill(root)
            archives.write_layer(root, layer)
            archives.write_image(archive, full_name, [self._slim / "layer.tar", layer], config)
            shutil.rmtree(root)
            layer.unlink()

        return self._cached(name, "a stand-in", (full_name, inputs, config, self._slim.name), make)

    def _cached(self, name: str, origin: str, inputs: object, make: Callable[[Path], None]) -> Path:
        key, title = "image-" + re.sub(r"[:/]", "-", name), f"Image {name}, {origin}"
        return self._steps.cached(key, title, inputs, lambda entry: make(entry / _ARCHIVE)) / _ARCHIVE

    def _make_slim(self, entry: Path) -> None:
        packages.from_apt(self._steps, SLIM, entry / "root")
        archives.write_layer(entry / "root", entry / "layer.tar")
        shutil.rmtree(entry / "root")
