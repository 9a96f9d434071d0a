"""What may go wrong with a pod, and the rules that choose which pods it happens to."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar


@dataclass(frozen=True)
class Fate:
    pass


@dataclass(frozen=True)
class Unschedulable(Fate):
    message: str = "0/1 nodes are available: 1 Insufficient cpu."
    selecting: tuple[str, ...] = ()  # if given, only pods whose nodeSelector has one of these values

    def holds_for(self, pod_spec: dict[str, Any]) -> bool:
        return not self.selecting or any(
            each in self.selecting for each in (pod_spec.get("nodeSelector") or {}).values()
        )


@dataclass(frozen=True)
class ImagePullError(Fate):
    message: str = "manifest unknown"


@dataclass(frozen=True)
class SlowStart(Fate):
    seconds: float


@dataclass(frozen=True)
class InitFails(Fate):
    """The first init container that is not a sidecar fails. A pod that has none is spared."""

    exit_code: int = 1
    message: str = "cp: cannot create directory: No space left on device"


@dataclass(frozen=True)
class SidecarCrashes(Fate):
    """The first native sidecar keeps crashing, so the runner never starts. A pod that has none is spared."""

    exit_code: int = 1
    message: str = "failed to start daemon: error initializing graphdriver: operation not permitted"


@dataclass(frozen=True)
class SetUpFails(Fate):
    """A volume or the pod's network cannot be set up, which only a Warning Event says."""

    reason: str = "FailedMount"
    message: str = 'MountVolume.SetUp failed for volume "config" : configmap "absent" not found'


@dataclass(frozen=True)
class Crash(Fate):
    """The runner prints `message` and exits without a job. With `after_s` 0, it is never seen running."""

    exit_code: int = 1
    message: str = "Must not run interactively with sudo\nExiting runner..."
    after_s: float = 0.1


@dataclass(frozen=True)
class ExitsWithoutWorking(Crash):
    exit_code: int = 0
    message: str = "Runner listener exit with terminated error, stop the service, no retry needed."


@dataclass(frozen=True)
class Deprecated(Crash):
    """Exits 7 if the pod's environment asks for that code, else 0. Old runners always exit 0."""

    exit_code: int = 7
    message: str = (
        "Listening for Jobs\n"
        "An error occurred: Runner version v2.300.0 is deprecated and cannot receive messages."
    )


@dataclass(frozen=True)
class NeverConnects(Fate):
    pass


@dataclass(frozen=True)
class HangsAfterJob(Fate):
    pass


@dataclass(frozen=True)
class StaysUpWhenDeregistered(Fate):
    pass


@dataclass(frozen=True)
class StuckTerminating(Fate):
    pass


F = TypeVar("F", bound=Fate)


@dataclass(eq=False)
class Rule:
    """As a context manager, it clears itself at the end."""

    fate: Fate
    namespace: str | None
    image: str | None
    times: int | None
    on_clear: Callable[["Rule"], None] = field(repr=False)
    pod_uids: set[str] = field(default_factory=set, repr=False)

    @property
    def hits(self) -> int:
        return len(self.pod_uids)

    def clear(self) -> None:
        self.on_clear(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()


class Rules:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rules: list[Rule] = []

    def add(self, rule: Rule) -> None:
        with self._lock:
            self._rules.append(rule)

    def remove(self, rule: Rule | None) -> None:
        """Remove one rule, or all."""
        with self._lock:
            self._rules = [kept for kept in self._rules if rule is not None and kept is not rule]

    def fate_of(self, kind: type[F], uid: str, namespace: str, images: frozenset[str]) -> F | None:
        """The newest rule of this kind that matches the pod decides."""
        with self._lock:
            for rule in reversed(self._rules):
                if (
                    isinstance(rule.fate, kind)
                    and rule.namespace in (None, namespace)
                    and (rule.image is None or rule.image in images)
                    and (rule.times is None or rule.hits < rule.times or uid in rule.pod_uids)
                ):
                    rule.pod_uids.add(uid)
                    return rule.fate
        return None
