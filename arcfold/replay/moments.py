"""What a timeline is made of. A moment only points at the log's data; words are found when it is shown."""

from msgspec import Struct

from events.facts import Entry, Step
from events.jobs import Job, JobUpdate
from events.objects import AnyObject


class Life(Struct, eq=False):
    """What is known so far of one runner. Its moments share it."""

    name: str
    job: Job | None = None
    troubled: bool = False
    over: bool = False
    probe: bool = False
    fate: tuple[object, ...] = ()  # its first trouble, to compare with another's
    repeats: bool | None = None  # a probe that failed as the one before it did; none until that is asked


class Origin(Struct, frozen=True, gc=False):
    """What made a move due."""

    entry: Entry | None = None
    asked: Step | None = None  # whose call the entry answers
    move: Step | None = None  # an earlier one of the same decision, through which it came
    timed: bool = False  # a deadline had passed
    rivals: int = 0  # other facts since the last decision, which may as well be the cause
    named: tuple["Origin", ...] = ()  # the latest of those


class Moment(Struct, eq=False, gc=False):
    at: float
    position: int
    resource: str  # a kind, or a machine
    name: str
    life: Life | None


class Transition(Moment, eq=False):
    step: Step
    origin: Origin
    outcome: Entry | None = None  # filled in when the log gets there
    told_early: bool = False  # before its outcome was known


class Answer(Moment, eq=False):
    """The outcome of a call whose transition cannot show it."""

    entry: Entry
    asked: Transition | None  # none if the call is older than the log


class Change(Moment, eq=False):
    """An object came, went, or began to look different."""

    entry: Entry
    source: str
    target: str
    object: AnyObject


class JobNews(Moment, eq=False):
    entry: Entry
    update: JobUpdate


class Fact(Moment, eq=False):
    """Anything else that the log says of the set as a whole."""

    entry: Entry


class Summary(Moment, eq=False):
    """Stands for what healthy runners and their jobs did from `at` to `until`."""

    until: float
    started: int = 0
    finished: int = 0
    names: list[str] = []  # of the first few runners
    jobs: dict[str, int] = {}  # by stage


class Repeats(Moment, eq=False):
    """Stands for attempts that failed as the one before them did."""

    what: str  # was attempted; empty for a probe
    count: int
    since: float
    until: float


class ReadyChange(Moment, eq=False):
    source: str
    reason: str
    message: str
    ok: bool
    since: float  # before `at` if the set was like this when the log began
    origin: Origin
