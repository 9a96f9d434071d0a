"""What a plan found."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from arcfold.plan.model import NO_MAXIMUM, Figures, PastJob, Policy, simulate
from arcfold.plan.search import DAYS_FOR_SCHEDULES, DAYS_TO_JUDGE, Search, Target, days_of, split
from arcfold.plan.workload import LEFT_OUT, Workload
from arcfold.report.words import counted, timestamp

MOST_ROWS = 14
_KINDS = ("fixed", "activity", "schedule")


class Option(NamedTuple):
    policy: Policy
    figures: Figures  # over all days
    held_out: Figures | None = None


class Plan(NamedTuple):
    workload: Workload
    start_s: float
    target: Target | None
    chosen: Option
    notes: list[str]
    options: tuple[Option, ...] = ()  # of a search, the least idle first
    best_fixed: Option | None = None
    is_recommended: bool = False
    judged: Option | None = None  # on held-out days; the chosen one, unless that had to be enlarged

    def fields(self) -> dict[str, Any]:
        jobs = self.workload.jobs
        fields = {
            **self._option_fields(self.chosen),
            "jobs": len(jobs),
            "leftOut": {key: self.workload.left_out[key] for key in LEFT_OUT},
            "from": timestamp(jobs[0].came_at),
            "to": timestamp(jobs[-1].came_at),
            "days": days_of(jobs),
            "startSeconds": round(self.start_s, 3),
            "runnerMinutes": round(sum(job.ran_s for job in jobs) / 60, 1),
            "notes": self.notes,
        }
        if self.options:
            fields["values"] = self.chosen.policy.values() if self.is_recommended else None
            fields["bestFixed"] = self.best_fixed and self._option_fields(self.best_fixed)
            fields["options"] = [self._option_fields(each) for each in self.options]
        if self.judged:
            judged = self._option_fields(self.judged)
            fields["heldOut"] = {"policy": judged["policy"], **judged["heldOut"]}
        return fields

    def _option_fields(self, option: Option) -> dict[str, Any]:
        policy = option.policy
        fields = {
            "policy": {
                "kind": policy.kind,
                "minRunners": policy.minimum,
                "maxRunners": None if policy.maximum == NO_MAXIMUM else policy.maximum,
                "warmWhileActive": policy.warm,
                "activeForSeconds": policy.active_for if policy.warm else None,
                "schedule": policy.schedule or None,
            },
            **self._figure_fields(option.figures),
        }
        if self.options:
            fields["heldOut"] = option.held_out and self._figure_fields(option.held_out)
        return fields

    def _figure_fields(self, figures: Figures) -> dict[str, Any]:
        return {
            "meanWaitSeconds": round(figures.mean_wait_s, 3),
            "p50WaitSeconds": round(figures.p50_wait_s, 3),
            "p95WaitSeconds": round(figures.p95_wait_s, 3),
            "maxWaitSeconds": round(figures.longest_wait_s, 3),
            "idleRunnerMinutes": round(figures.idle_minutes, 2),
            "peakPods": figures.peak_pods,
            **({"meetsTarget": self.target.is_met(figures)} if self.target else {}),
        }


def try_policy(workload: Workload, start_s: float, policy: Policy, target: Target | None) -> Plan:
    option = Option(policy, simulate(workload.jobs, policy, start_s))
    verdict = [f"It {'meets' if target.is_met(option.figures) else 'misses'} the target."] if target else []
    return Plan(workload, start_s, target, option, [*verdict, *workload.notes])


def recommend(workload: Workload, start_s: float, maximum: int, target: Target, zone: ZoneInfo) -> Plan:
    jobs, days = workload.jobs, days_of(workload.jobs)
    fitted, held_out = split(jobs)
    search = Search(fitted, start_s, target, maximum)
    search.run(zone if days >= DAYS_FOR_SCHEDULES else None)
    tried, best, fixed = search.tried, search.best(), search.best("fixed")
    chosen = best or min(tried, key=lambda each: (tried[each].mean_wait_s, tried[each].idle_minutes))
    options = {
        each: Option(each, simulate(jobs, each, start_s), simulate(held_out, each, start_s))
        if held_out
        else Option(each, tried[each])
        for each in _worth_showing(tried, [chosen, *filter(None, map(search.best, _KINDS))])
    }
    judged = options[chosen]
    notes = [_judgement(judged, target, fitted, held_out)] if best else []
    if best and not target.is_met(judged.figures):
        again = Search(jobs, start_s, target, maximum)
        again.enlarge(best)
        best, fixed = again.best(), again.best("fixed")
        options = {each: Option(each, again.tried[each]) for each in (best, fixed) if each} | options
        if best:
            chosen = best
            notes.append("So the recommended pool is larger. It was fitted to all days, and judged on none.")
    if not best:
        notes.append("No pool meets the target: jobs wait for a place below the maximum. Raise either.")
    if days < DAYS_FOR_SCHEDULES:
        notes.append(f"Schedules are searched only in {DAYS_FOR_SCHEDULES} days or more.")
    return Plan(
        workload,
        start_s,
        target,
        options[chosen],
        [*notes, *workload.notes],
        options=tuple(sorted(options.values(), key=lambda each: each.figures.idle_minutes)),
        best_fixed=options[fixed] if fixed else None,
        is_recommended=best is not None,
        judged=judged if held_out else None,
    )


def _judgement(option: Option, target: Target, fitted: Sequence[PastJob], held_out: Sequence[PastJob]) -> str:
    if not (figures := option.held_out):
        return (
            "There are too few days to judge it on some that it was not fitted to, so it may do worse on "
            f"others. That takes {DAYS_TO_JUDGE} days with jobs."
        )
    verdict = "meets" if target.is_met(figures) else "misses"
    return (
        f"The best for the first {counted(days_of(fitted), 'day')} is {option.policy}. "
        f"On the {days_of(held_out)} held out, it {verdict} the target, "
        f"with a mean wait of {figures.mean_wait_s:.1f} s and a p95 of {figures.p95_wait_s:.1f} s."
    )


def _worth_showing(tried: dict[Policy, Figures], winners: list[Policy]) -> list[Policy]:
    """The winners, and an even choice of those that no other of their kind beats on both counts."""
    front: list[Policy] = []
    shortest = dict.fromkeys(_KINDS, float("inf"))
    for policy in sorted(tried, key=lambda each: tried[each].idle_minutes):
        if tried[policy].mean_wait_s < shortest[policy.kind]:
            shortest[policy.kind] = tried[policy].mean_wait_s
            front.append(policy)
    room = MOST_ROWS - len(winners)
    return list(dict.fromkeys([*winners, *(front[i * (len(front) - 1) // (room - 1)] for i in range(room))]))
