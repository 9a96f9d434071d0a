"""What a machine can ask the fold to remember. Notes are recorded with the decision and cause no I/O."""

from enum import StrEnum

from msgspec import field

from events.base import Tagged, Value
from events.objects import Exit, Kind, Meta, Ref, SetSpec


class AcceptedSpec(Value, frozen=True):
    """The last good spec of a scale set, with the labels that its children inherit."""

    spec: SetSpec
    generation: int = 0  # 0: read back from the children, because the set's own spec is bad
    meta: Meta = Meta()


class RunnerStep(StrEnum):
    """The step at which runners fail; a later runner that clears the same step ends the streak."""

    LAUNCH = "launch"
    START = "start"
    WORK = "work"


class Purpose(StrEnum):
    DEMAND = "demand"
    PROBE = "probe"
    CANARY = "canary"


class AcceptSpec(Tagged, frozen=True):
    accepted: AcceptedSpec = field(name="blueprint")


class PlanListener(Tagged, frozen=True):
    name: str


class PlanRunnerSet(Tagged, frozen=True):
    name: str


class PlanRunners(Tagged, frozen=True):
    names: tuple[str, ...]
    purpose: Purpose = Purpose.DEMAND
    trial_s: float = 0.0  # how long each must stay up to show that runners work again
    shape: int = 0  # the number of a fallback patch; 0 is the template as it is
    candidate: str = ""  # the digest of a new template that they are to prove


class DismissRunners(Tagged, frozen=True):
    names: tuple[str, ...]
    why: str


class RecordEnding(Tagged, frozen=True):
    exit: Exit
    node: str = ""


class RecordFailure(Tagged, frozen=True):
    step: RunnerStep = field(name="hurdle")
    reason: str
    message: str
    retry_after_s: float = 0.0
    lifetime_s: float = 0.0
    conclusive: bool = False  # one is enough to back off
    removal: bool = False  # from outside, which must happen more often to mean anything


class ClearFailures(Tagged, frozen=True):
    pass


class RecordDisruption(Tagged, frozen=True):
    """Of a pod that was too young to have been of use."""

    message: str


class ClearDisruptions(Tagged, frozen=True):
    pass


class PassTrial(Tagged, frozen=True):
    pass


class RecordRefusal(Tagged, frozen=True):
    """GitHub refused a runner of the current revision as too old."""

    words: str = ""


class ForgetJobs(Tagged, frozen=True):
    ids: tuple[str, ...]


class ForgetLeftovers(Tagged, frozen=True):
    refs: tuple[Ref, ...]


class ApplySchedule(Tagged, frozen=True):
    """The bounds that the schedule in `text` overrides, and when that changes."""

    text: str = ""
    minimum: int | None = None
    maximum: int | None = None
    until: float | None = None


class MarkAged(Tagged, frozen=True):
    """Only in older logs."""


class RetryMarks(Tagged, frozen=True):
    """The right to patch pods has been granted."""


class RestoreFailure(Tagged, frozen=True):
    """What an earlier epoch left in the set's status."""

    failure: RecordFailure
    since: float


class ReportRepeat(Tagged, frozen=True):
    key: str
    fields: str


class AcceptRewrite(Tagged, frozen=True):
    """The child stays as the cluster keeps it, while its spec and what is wanted have this digest."""

    kind: Kind
    wanted: str


class ReportTypos(Tagged, frozen=True):
    keys: tuple[str, ...]


class Narrow(Tagged, frozen=True):
    """Why GitHub is told less than the maximum, and how many runners the cluster had room for."""

    reason: str = ""
    message: str = ""
    room: int = 0


class RuleOutShape(Tagged, frozen=True):
    shape: int
    why: str
    by_quota: bool = False
    candidate: str = ""  # only for the canaries of this new template


class RefuseShape(Tagged, frozen=True):
    """The API server calls its pod invalid."""

    shape: int
    why: str


class TryFirstShape(Tagged, frozen=True):
    runner: str


class ResetShapes(Tagged, frozen=True):
    keep_refusals: bool = False
    keep_first: bool = False  # the template's own shape stays ruled out


class BeginRollout(Tagged, frozen=True):
    digest: str


class FailRollout(Tagged, frozen=True):
    digest: str
    evidence: str


class ProveTemplate(Tagged, frozen=True):
    digest: str


class ReturnPlaces(Tagged, frozen=True):
    """That a pool had granted, and that no runner has taken."""

    count: int


class Forget(Tagged, frozen=True):
    """Nothing is left to do for the step's subject."""

    kind: Kind


Note = (
    AcceptSpec
    | ApplySchedule
    | MarkAged
    | RetryMarks
    | Forget
    | PlanListener
    | PlanRunnerSet
    | PlanRunners
    | DismissRunners
    | RecordEnding
    | RecordFailure
    | ClearFailures
    | RecordDisruption
    | ClearDisruptions
    | PassTrial
    | RecordRefusal
    | ForgetJobs
    | RestoreFailure
    | ReportRepeat
    | AcceptRewrite
    | ReportTypos
    | ForgetLeftovers
    | Narrow
    | RuleOutShape
    | RefuseShape
    | TryFirstShape
    | ResetShapes
    | BeginRollout
    | FailRollout
    | ProveTemplate
    | ReturnPlaces
)
