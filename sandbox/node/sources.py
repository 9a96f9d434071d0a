"""The two versions of the project that the node runs: the released one, and the working tree."""

import hashlib
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from sandbox.node.progress import Steps

RELEASED_COMMIT = "f6a33dc"
# What a short image name stands for.
LIBRARY = "docker.io/library/"
WORKING_TREE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Source:
    tag: str
    root: Path

    @property
    def image(self) -> str:
        return f"{LIBRARY}arcfold:{self.tag}"

    @property
    def chart(self) -> Path:
        return self.root / "charts" / "arcfold"

    @property
    def base_images(self) -> set[str]:
        return set(re.findall(r"^FROM (\S+:\S+)", (self.root / "Dockerfile").read_text(), re.MULTILINE))

    @property
    def redis_image(self) -> str:
        image = yaml.safe_load((self.chart / "values.yaml").read_text())["redis"]["image"]
        return f"{image['repository']}:{image['tag']}".removeprefix(LIBRARY)

    def context(self) -> dict[Path, str]:
        """The digest of each file that a build can see."""
        # The first rule bars everything.
        _, *rules = re.findall(r"^[^#\n].*", (self.root / ".dockerignore").read_text(), re.MULTILINE)
        files = {self.root / "Dockerfile", self.root / ".dockerignore"}
        for rule in rules:
            if rule.startswith("!"):
                files |= {each for top in self.root.glob(rule[1:]) for each in (top, *top.rglob("*"))}
            else:
                files = {each for each in files if not self._bars(rule, each)}
        return {
            each.relative_to(self.root): hashlib.sha256(each.read_bytes()).hexdigest()
            for each in sorted(files)
            if each.is_file()
        }

    def copy_context(self, target: Path) -> None:
        for each in self.context():
            (target / each).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.root / each, target / each)

    def _bars(self, rule: str, path: Path) -> bool:
        relative = path.relative_to(self.root)
        return any(each.match(rule.removeprefix("**/")) for each in (relative, *relative.parents[:-1]))


def working() -> Source:
    return Source("working", WORKING_TREE)


def released(steps: Steps) -> Source:
    def extract(target: Path) -> None:
        archive = steps.folder.state / "released.tar"
        steps.run(
            f"read the released commit {RELEASED_COMMIT}",
            ["git", "-C", WORKING_TREE, "archive", "--output", archive, RELEASED_COMMIT],
            advice="The upgrade starts from it. Use a full clone, or run: git fetch --unshallow",
        )
        steps.run(
            "unpack the released source", ["tar", "--extract", "--file", archive, "--directory", target]
        )

    title = f"The released source, commit {RELEASED_COMMIT}"
    return Source("released", steps.cached("released", title, RELEASED_COMMIT, extract))
