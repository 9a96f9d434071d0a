"""Reports a job that has waited too long for a pod to come up."""

from specs.capacity.counts import Tag
from specs.capacity.demand import wait_began
from specs.capacity.idle_audit import jobs_wait
from specs.capacity.phases import SCHEDULING
from specs.capacity.phases import SlowStartPhase as P
from specs.fold.views import View
from specs.runner.queries import started_at
from statemachine import Machine, Phase, at, go


def jobs_wait_for_a_pod(v: View) -> bool:
    return v.counts.count(Tag.PENDING) > 0 and jobs_wait(v)


def oldest_job_is_overdue(v: View) -> bool:
    return job_wait_limit(v) <= v.now


def job_wait_limit(v: View) -> float:
    limit = v.deadlines.job_wait_limit
    due = wait_began(v.state, v.counts, v.load) + limit
    if due > v.now or v.counts.count(Tag.UNSCHEDULABLE) or v.counts.count(Tag.GATED):
        return due
    # A pod that shows no obstacle is to blame only if it has itself been starting for that long.
    pending = (v.state.runners[name] for name in v.counts.members(Tag.PENDING))
    return max(due, min(map(started_at, pending)) + limit)


SCHEDULING_MACHINE = Machine[View](
    SCHEDULING,
    "Tells slow node autoscaling and slow starts from pods that will never come up.",
    Phase(
        P.QUIET,
        "No job has waited long for a pod that is not up.",
        at(job_wait_limit, go=P.OVERDUE, when=jobs_wait_for_a_pod),
    ),
    Phase(
        P.OVERDUE,
        "A job has waited too long.",
        go(P.QUIET, unless=jobs_wait_for_a_pod),
        go(P.QUIET, unless=oldest_job_is_overdue),
        waits_for="the pod; Ready says PodsNotStarting",
    ),
)
