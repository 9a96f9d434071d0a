"""What `explain` answers with. Times are seconds since the epoch, and 0 where the source does not tell."""

from msgspec import Struct


class Finding(Struct, frozen=True):
    reason: str
    problem: str
    evidence: tuple[str, ...] = ()
    fix: str = ""
    since: float = 0.0
    fault: bool = True  # otherwise only worth knowing
    # The objects, if a healthy set can look like this for a moment; a second look must then agree.
    fleeting: frozenset[str] = frozenset()


def note(reason: str, text: str, since: float = 0.0) -> Finding:
    return Finding(reason, text, since=since, fault=False)


class Episode(Struct):
    """Something that went wrong in the past, perhaps several times."""

    reason: str
    message: str
    since: float
    until: float
    times: int = 1


class SetReport(Struct):
    namespace: str
    name: str
    controller: str
    summary: str
    as_of: float
    findings: list[Finding]
    earlier: list[Episode] = []
    unchecked: list[str] = []

    @property
    def faults(self) -> list[Finding]:
        """The gravest first."""
        return [each for each in self.findings if each.fault]


class Moment(Struct, frozen=True):
    at: float
    text: str


class StoryReport(Struct):
    """Of one runner, or of one job."""

    title: str
    namespace: str
    scale_set: str
    state: str
    as_of: float
    moments: list[Moment]
    faults: list[Finding]
    job_id: str = ""


class Spell(Struct, frozen=True):
    """A time in which GitHub gave a set no new job."""

    key: str
    why: str
    since: float
    until: float  # 0 if it goes on


class Answer(Struct):
    sets: list[SetReport] = []
    stories: list[StoryReport] = []
    missing: str = ""  # why a run was not found
    spells: list[Spell] = []  # in which it may have been held back

    @property
    def faults(self) -> list[Finding]:
        parts: list[SetReport | StoryReport] = [*self.sets, *self.stories]
        return [fault for part in parts for fault in part.faults]
