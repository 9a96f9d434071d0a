"""What a machine can ask the world to do. Commands are data: they name Secrets and never hold one.

Every `Call` is answered by one `Outcome` event. Bodies refer to a stored template as `{"$template": digest}`.
"""

from typing import Any

from events.access import Access
from events.base import Tagged
from events.jobs import Job
from events.objects import Meta, Ref

TEMPLATE_KEY = "$template"


class Call(Tagged, frozen=True):
    @property
    def urgent(self) -> bool:
        """It goes ahead of clean-up."""
        return isinstance(self, CreateRunner | RegisterRunner | CreatePod)


class ServiceCall(Call, frozen=True):
    access: Access


# Kubernetes


class Create(Call, frozen=True):
    body: dict[str, Any]


class Update(Call, frozen=True):
    """Merges labels and annotations, where None removes a key, and replaces the given keys of the spec."""

    ref: Ref
    labels: dict[str, str | None] = {}
    annotations: dict[str, str | None] = {}
    spec: dict[str, Any] = {}


class WriteStatus(Call, frozen=True):
    ref: Ref
    status: dict[str, Any]
    news: bool = False  # it must not wait behind the clean-up of the runners that it is about

    @property
    def urgent(self) -> bool:
        return self.news


class WriteReplicas(Call, frozen=True):
    ref: Ref
    replicas: int


class AddFinalizer(Call, frozen=True):
    ref: Ref
    finalizer: str


class Release(Call, frozen=True):
    """Removes our finalizers from those that the object was last seen with, then deletes it if asked."""

    ref: Ref
    ours: tuple[str, ...]
    others: bool = False  # it had further finalizers, so it must be read first
    delete: bool = False


class Delete(Call, frozen=True):
    ref: Ref


class Look(Call, frozen=True):
    """Reads objects directly, since absence from a watch proves nothing."""

    refs: tuple[Ref, ...]


class FindRunners(Call, frozen=True):
    runner_set: Ref
    selector: str


class CreateRunner(Call, frozen=True):
    name: str


class CreatePod(Call, frozen=True):
    name: str
    timeout_s: float  # enforced by the API server, so that a stalled worker cannot create it later


class RemovePod(Call, frozen=True):
    """Deletes a runner's pod and JIT Secret, and what its container hooks left behind."""

    pod: Ref
    hooks: bool = False


class MarkPod(Call, frozen=True):
    pod: Ref
    job: Job | None = None
    protect: bool = True


class KeepBudget(Call, frozen=True):
    """Creates, updates or deletes the PodDisruptionBudgets over a set's busy pods and its jobs' own pods."""

    owner: Ref
    wanted: bool = True
    runners_made: int | None = None  # with container hooks: grows whenever the list of runners does


class AddAnchor(Call, frozen=True):
    """Makes the namespace's default ServiceAccount a second owner."""

    ref: Ref


class ReadLog(Call, frozen=True):
    """Reads a container's last output and its pod's Warning Events, as far as the rights allow."""

    pod: Ref
    init_container: str = ""  # empty for the runner


class ReadWarnings(Call, frozen=True):
    pods: tuple[Ref, ...]


class RemoveListenerParts(Call, frozen=True):
    """Deletes the pod, Secrets, account and role that ARC made for a listener."""

    listener: Ref
    set_namespace: str


class ReleaseChartObjects(Call, frozen=True):
    refs: tuple[Ref, ...]
    finalizer: str
    owner: Ref | None = None  # a later set of its name has a chart with the same names


class ReleaseLeftovers(Call, frozen=True):
    """Lets go of chart objects that the set does not use, and removes its listeners in other namespaces."""

    refs: tuple[Ref, ...]
    owner: Ref  # without a UID if it is gone: then all of its chart's objects that are terminating go


# The Actions service


class CheckAccess(ServiceCall, frozen=True):
    group: str = ""


class RegisterScaleSet(ServiceCall, frozen=True):
    """Adopts the scale set of this name in this group, or else creates it."""

    name: str
    group: str = ""
    labels: tuple[str, ...] = ()


class GetScaleSet(ServiceCall, frozen=True):
    scale_set_id: int


class MoveScaleSet(ServiceCall, frozen=True):
    scale_set_id: int
    group: str = ""


class RenameScaleSet(ServiceCall, frozen=True):
    scale_set_id: int
    name: str


class LabelScaleSet(ServiceCall, frozen=True):
    """Patches the extra labels if they differ, and reads them back."""

    scale_set_id: int
    labels: tuple[str, ...] = ()


class DeleteScaleSet(ServiceCall, frozen=True):
    """Takes the scale set's session first, and so fails with a conflict while another client has it."""

    scale_set_id: int
    manager_binding: str = ""  # once this RoleBinding is gone, a forbidden Secret counts as missing
    own_session: str = ""  # one of ours that may still be open


class RegisterRunner(ServiceCall, frozen=True):
    """Fetches a JIT config and stores it in the runner's Secret; only the runner's id comes back."""

    runner: Ref
    scale_set_id: int
    work_folder: str = ""
    secret_meta: Meta = Meta()


class DeregisterRunner(ServiceCall, frozen=True):
    name: str
    scale_set_id: int
    runner_id: int = 0  # 0: find it by name
    look_first: bool = False
    manager_binding: str = ""


class CheckRunners(ServiceCall, frozen=True):
    runner_ids: dict[str, int]


# Not answered


class HoldSession(Tagged, frozen=True):
    access: Access
    scale_set_id: int
    capacity: int
    session_id: str = ""  # one to resume


class DropSession(Tagged, frozen=True):
    held: HoldSession | None = None  # what to close if the process that held it has died


class RecordEvent(Tagged, frozen=True):
    """A log line and, given the right to create one, a Kubernetes Event."""

    about: Ref
    reason: str
    message: str
    warning: bool = True
    job: Job | None = None  # apart from the message, so that an export can mask it


AnyCall = (
    Create
    | Update
    | WriteStatus
    | WriteReplicas
    | AddFinalizer
    | Release
    | Delete
    | Look
    | FindRunners
    | CreateRunner
    | CreatePod
    | RemovePod
    | MarkPod
    | KeepBudget
    | AddAnchor
    | ReadLog
    | ReadWarnings
    | RemoveListenerParts
    | ReleaseChartObjects
    | ReleaseLeftovers
    | CheckAccess
    | RegisterScaleSet
    | GetScaleSet
    | MoveScaleSet
    | RenameScaleSet
    | LabelScaleSet
    | DeleteScaleSet
    | RegisterRunner
    | DeregisterRunner
    | CheckRunners
)
SessionOrder = HoldSession | DropSession
