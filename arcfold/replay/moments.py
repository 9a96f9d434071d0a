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


class Moment(Struct, eq=False, gc=False):
    at: float
    position: int
    resource: str  # a kind, or a machine
    name: str
    life: Life | None


class Transition(Moment, eq=False):
    step: Step
    cause: Entry | None  # the newest fact about its subject since the last decision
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


class ReadyChange(Moment, eq=False):
    source: str
    reason: str
    message: str
    ok: bool
