"""What the user names on the command line."""

import re
from collections.abc import Container
from typing import NamedTuple

from arcfold.errors import BadInput
from arcfold.report.scene import Scene
from arcfold.report.words import some

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")

_KIND = re.compile(r"(?i)(po|(pod|job|(ephemeral)?runner|autoscalingrunnerset)s?)(\.actions\.github\.com)?")


class Target(NamedTuple):
    namespace: str | None  # None is any
    name: str  # empty is every set

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def fits(self, namespace: str, name: str) -> bool:
        return self.namespace in (None, namespace) and self.name in ("", name)


def parse_target(text: str | None) -> Target:
    """`NS/NAME`, `NS/` or `NAME`. A job's name may hold a slash itself, as in `build / test`."""
    first, slash, rest = (text or "").strip().partition("/")
    return (
        Target(first, rest) if slash and _NAMESPACE.fullmatch(first) else Target(None, first + slash + rest)
    )


def without_kind(target: Target, namespaces: Container[str]) -> Target:
    """`pod/NAME`, as kubectl prints it. A namespace of that name comes first."""
    first, _, name = str(target).partition("/")
    return Target(None, name) if name and first not in namespaces and _KIND.fullmatch(first) else target


def sets_of(scenes: list[Scene], target: Target) -> list[Scene]:
    return [scene for scene in scenes if target.fits(scene.namespace, scene.name)]


def one_set(scenes: list[Scene], target: Target) -> Scene:
    found = sets_of(scenes, target)
    if len(found) > 1:
        raise BadInput(f"several scale sets fit {target}: name one of {some([each.key for each in found])}")
    if not found:
        raise not_found(f"there is no scale set {target}", scenes)
    return found[0]


def not_found(words: str, scenes: list[Scene]) -> BadInput:
    known = some([each.key for each in scenes])
    return BadInput(
        f"{words}; the sets there are {known}" if known else f"{words}; `arcfold status` lists them"
    )
