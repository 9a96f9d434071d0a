"""How many runners a set needs: GitHub's statistics, corrected by what we see of the runners."""

from itertools import islice

from events.jobs import Statistics
from specs.capacity.counts import Counts, Tag
from specs.capacity.phases import ACTIVITY, NARROWING, SPARES, ActivityPhase, NarrowingPhase, SparesPhase
from specs.fold.state import Demand, State
from specs.listener.queries import may_be_a_duplicate
from specs.pool.queries import places_left
from specs.runner.queries import started_at
from specs.runner_set.queries import is_outdated
from specs.scale_set.options import bounds, is_paused, warm_while_active
from specs.scale_set.queries import statistics

MOST_SPARES = 5
LAPSE_S = 240.0  # GitHub takes a job back after about 300 s; one that goes sooner was cancelled
NEXT_ASSIGNMENT_S = 10.0  # after a longer break, no queue waits behind that job

_NO_STATISTICS = Statistics()


def idle_wanted(minimum: int, warm: int, is_active: bool) -> int:
    return max(minimum, warm) if is_active else minimum


def target_of(idle: int, jobs: int, maximum: int) -> int:
    """`jobs` are those that wait or run. `arcfold plan` uses this too."""
    return min(idle + jobs, maximum)


class Load:
    """The figures that scaling and the diagnoses read, taken at one moment."""

    target: int  # runners that the set should have
    capacity: int  # runners that it has and that can serve, those on their way included
    without_job: int  # of those
    shortfall: int  # runners to launch
    surplus: int  # runners to dismiss
    free_slots: int  # below the maximum
    waiting: int  # assigned jobs that no runner has
    uncounted: int  # assigned jobs that the statistics miss
    spares: int  # runners for those
    held: int  # runners that GitHub will not remove, and that have no job
    for_jobs: int  # runners that assigned jobs need, those that run included
    servable: int  # jobs that it can run without a pod that is in doubt
    is_narrowed: bool  # GitHub is told only those
    placeless: int  # jobs that GitHub counts, and that hold no place here
    extra_capacity: int  # to tell GitHub, beyond the maximum

    def __init__(self, state: State, counts: Counts) -> None:
        known = statistics(state)
        github = known or _NO_STATISTICS
        minimum, self.maximum = bounds(state)
        is_active = state.phase(ACTIVITY) == ActivityPhase.ACTIVE
        self.minimum = min(idle_wanted(minimum, warm_while_active(state), is_active), self.maximum)
        if is_paused(state) or may_be_a_duplicate(state):
            self.minimum = 0
        busy, suspects = counts.count(Tag.BUSY), counts.count(Tag.SUSPECT)
        # GitHub goes on counting a job for a while after its runner has ended. Such jobs are taken off,
        # but only as far as it counts more than our busy runners and the jobs known to wait.
        unexplained = max(github.running, github.assigned - len(state.demand.waiting)) - busy
        finished = min(counts.count(Tag.UNREPORTED), max(0, unexplained))
        # A held runner serves nobody, unless GitHub counts a running job that can only be its own.
        held_with_job = min(counts.count(Tag.HELD), max(0, github.running - busy - finished))
        self.held = counts.count(Tag.HELD) - held_with_job
        not_started = max(0, github.assigned - finished - busy - held_with_job)

        self.waiting = max(0, github.assigned - max(busy + finished, github.running) - suspects)
        self.uncounted = max(0, len(state.demand.waiting) - not_started - held_with_job) if known else 0
        self.spares = min(self.uncounted, MOST_SPARES) if state.phase(SPARES) == SparesPhase.SPARING else 0
        self.for_jobs = min(not_started + busy + self.spares, self.maximum)
        self.target = target_of(self.minimum, self.for_jobs, self.maximum)

        narrowing = state.phase(NARROWING) or NarrowingPhase.FULL
        self.is_narrowed = narrowing != NarrowingPhase.FULL
        pods_start = narrowing in (NarrowingPhase.FULL, NarrowingPhase.SHORT, NarrowingPhase.EASING)
        self.servable = busy + counts.count(Tag.IDLE) + (counts.count(Tag.PLACED) if pods_start else 0)
        # No job comes that would show when the cause has gone, so one runner always tries.
        with_probe = min(min(self.servable, self.target) + 1, self.maximum) if self.is_narrowed else 0
        self.target = max(self.target, with_probe)
        if is_outdated(state):
            self.target = 0

        without_job = self.without_job = counts.count(Tag.PENDING) + counts.count(Tag.IDLE)
        capacity = self.capacity = without_job + busy
        self.free_slots = min(self.maximum - counts.count(Tag.SLOT), places_left(state))
        held_back = suspects + counts.count(Tag.TURNED_AWAY)
        self.shortfall = min(self.target - capacity - held_back, self.free_slots)

        # GitHub fills the capacity that we tell it with jobs that hold no place here: those that were lost,
        # and those that run on no runner of ours, such as the last ones of a set that was moved.
        accounted_for = counts.count(Tag.SLOT) - without_job + counts.count(Tag.UNREPORTED) + suspects
        elsewhere = max(0, github.running - accounted_for - len(state.demand.waiting))
        self.placeless = max(0, min(counts.count(Tag.JOB_LOST) + elsewhere, unexplained - held_with_job))
        self.extra_capacity = self.placeless if github.assigned >= self.maximum > 0 else 0

        # Scaling down does not take `finished` off, since for a moment GitHub may have done so too.
        tolerated = self.minimum + max(github.assigned, busy) + self.spares if known else self.maximum
        tolerated = min(max(tolerated, with_probe), self.maximum)
        self.surplus = min(capacity - tolerated, without_job - counts.count(Tag.PROBE))


def has_lapsed_unserved(demand: Demand, assigned_at: float, withdrawn_at: float) -> bool:
    """GitHub took the job back, and no other started while it waited."""
    return withdrawn_at - assigned_at >= LAPSE_S and assigned_at >= demand.last_start_at


def unserved_since(demand: Demand, assigned_at: float) -> float:
    """A job that follows those that GitHub took back goes on with their wait."""
    if demand.lapsed and assigned_at <= demand.lapsed[1] + NEXT_ASSIGNMENT_S:
        return min(assigned_at, demand.lapsed[0])
    return assigned_at


def wait_began(state: State, counts: Counts, load: Load) -> float:
    """What `job-wait-limit` is counted from."""
    return unserved_since(state.demand, oldest_wait_began(state, counts, load))


def oldest_wait_began(state: State, counts: Counts, load: Load) -> float:
    """Of the jobs that wait. A job whose start was never reported must not count as the oldest for ever."""
    demand = state.demand
    if load.waiting <= len(demand.waiting):
        return next(islice(demand.waiting.values(), len(demand.waiting) - load.waiting, None), state.now)
    # No message named some, as after a restart. They are at least as old as the runners made for them.
    made = (
        (started_at(state.runners[name]) for name in counts.members(Tag.PENDING)) if not load.minimum else ()
    )
    unnamed = max(min((demand.unnamed_since or state.now, *made)), demand.last_start_at)
    return min(unnamed, next(iter(demand.waiting.values()), unnamed))
