"""Kubernetes objects as the log holds them: an allow-list of fields, with templates replaced by digests."""

from enum import StrEnum
from typing import Any, ClassVar

from events.access import Access
from events.base import Tagged, Value


class Kind(StrEnum):
    SET = "AutoscalingRunnerSet"
    LISTENER = "AutoscalingListener"
    RUNNER_SET = "EphemeralRunnerSet"
    RUNNER = "EphemeralRunner"
    POD = "Pod"


class Ref(Value, frozen=True):
    kind: str
    namespace: str
    name: str
    uid: str = ""


class Meta(Value, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Template(Value, frozen=True):
    """The facts that guards need of a pod template. Its body is stored once, under its digest."""

    digest: str = ""
    image: str = ""
    has_runner: bool = False
    work_folder: str = ""
    uses_hooks: bool = False
    restarts: bool = False  # it asks for the runner to be restarted, which its pod never is


class Fallback(Value, frozen=True):
    """The patches of `arcfold/fallback`. They may hold literal values, so they are stored apart."""

    digest: str = ""
    count: int = 0
    problem: str = ""


class SetSpec(Value, frozen=True):
    access: Access
    template: Template
    group: str = ""
    scale_set_name: str = ""
    scale_set_labels: tuple[str, ...] = ()
    min_runners: int = 0
    max_runners: int | None = None
    listener_extras: str = ""  # digest of the fields that only pass through to the listener
    listener_meta: Meta = Meta()
    runner_set_meta: Meta = Meta()
    runner_meta: Meta = Meta()
    secret_meta: Meta = Meta()
    fallback: Fallback = Fallback()
    unreadable: str = ""  # why a field could not be taken over
    undecodable: str = ""  # why the whole spec could not


class RunnerSpec(Value, frozen=True):
    """A runner set's `ephemeralRunnerSpec`."""

    access: Access
    scale_set_id: int
    template: Template
    secret_meta: Meta = Meta()


class ListenerSpec(Value, frozen=True):
    """A listener's spec, but for its phase."""

    access: Access
    scale_set_id: int
    runner_set: str
    min_runners: int = 0
    max_runners: int = 0
    extras: str = ""
    image: str = ""  # set only by ARC, whose listeners have a pod


class Object(Tagged, frozen=True, kw_only=True):
    kind: ClassVar[Kind]

    namespace: str
    name: str
    uid: str
    version: int
    created_at: float = 0.0
    deleting: bool = False
    finalizers: tuple[str, ...] = ()

    @property
    def ref(self) -> Ref:
        return Ref(self.kind.value, self.namespace, self.name, self.uid)


class SetObject(Object, frozen=True, kw_only=True):
    kind = Kind.SET

    spec: SetSpec
    generation: int = 1
    meta: Meta = Meta()
    status: dict[str, Any] = {}


class ListenerObject(Object, frozen=True, kw_only=True):
    kind = Kind.LISTENER

    set_name: str
    spec: ListenerSpec
    stopped: bool = False
    meta: Meta = Meta()
    status: dict[str, Any] = {}


class RunnerSetObject(Object, frozen=True, kw_only=True):
    kind = Kind.RUNNER_SET

    spec: RunnerSpec
    owner_uid: str = ""
    owner_name: str = ""
    revision: int = 0
    replicas: int = 0
    patch_id: int = 0
    anchored: bool | None = None  # has the second owner that stops a cascade; None in older logs
    runner_meta: Meta = Meta()
    meta: Meta = Meta()
    status: dict[str, Any] = {}


class RunnerObject(Object, frozen=True, kw_only=True):
    kind = Kind.RUNNER

    owner_uid: str = ""
    revision: int = 0
    scale_set_id: int = 0
    url: str = ""
    secret: str = ""
    uses_hooks: bool = False
    probe: bool = False
    shape: int = 0
    candidate: str = ""
    status: dict[str, Any] = {}


class Exit(Value, frozen=True):
    """How a pod's runner ended. There is no code when the container never ran."""

    container: str = ""
    code: int | None = None
    reason: str = ""
    message: str = ""
    cut: bool = False  # the kubelet kept too little of the output to show the error


class PodWarning(Value, frozen=True):
    """A Warning Event about a pod."""

    reason: str
    message: str = ""
    overcome: bool = False  # the pod has made progress since


class Obstacle(Value, frozen=True):
    """Why a pod's containers are not starting, in the scheduler's or the kubelet's words."""

    reason: str
    message: str = ""
    image: str = ""


NO_REQUESTS = (0, 0, 0)


class PodObject(Object, frozen=True, kw_only=True):
    kind = Kind.POD

    owner_uid: str = ""
    phase: str = "Pending"
    up: bool = False  # the runner container is running
    ready: bool = False
    node: str = ""
    grace_s: int = 0  # of its deletion
    exit: Exit | None = None
    obstacle: Obstacle | None = None
    disruption: Exit | None = None  # why the cluster is stopping it
    sidecar_crash: Exit | None = None
    shows_job: bool = False
    requests: tuple[int, int, int] = NO_REQUESTS  # millicores, MiB and GPUs
    unwatched: bool = False  # it lost the label by which runner pods are watched

    @property
    def live(self) -> bool:
        """Neither finished nor terminating: what `maxRunners` limits."""
        return not self.deleting and self.phase not in ("Succeeded", "Failed")


AnyObject = SetObject | ListenerObject | RunnerSetObject | RunnerObject | PodObject
