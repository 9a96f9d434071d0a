"""What Ready says of shared pools, fallback shapes and rollouts."""

from collections.abc import Iterator

from specs.capacity.counts import Tag
from specs.fold.views import Picture, present
from specs.pool.phases import MEMBERSHIP, MembershipPhase
from specs.pool.queries import membership, pool_problem
from specs.runner_set.phases import ROLLOUT, RolloutPhase
from specs.runner_set.queries import current_shape
from specs.status.diagnosis import Diagnosis, Reason, sentences
from specs.status.fixes import Fix, Meanwhile


def remarks(p: Picture) -> Iterator[str]:
    if shape := current_shape(p.state):
        yield f"New runners get shape {shape} of arcfold/fallback: {present(p.state.shapes).why}"
    if waiting := _waits_for_pool(p):
        yield waiting


def unknown_pool(p: Picture) -> Diagnosis | None:
    problem = pool_problem(p.state)
    return Diagnosis(Reason.INVALID_SPEC, problem, meanwhile=Meanwhile.NO_LAUNCHES) if problem else None


def pool_is_full(p: Picture) -> Diagnosis | None:
    evidence = _waits_for_pool(p) if p.state.phase(MEMBERSHIP) == MembershipPhase.CROWDED else ""
    return Diagnosis(Reason.PODS_REFUSED, evidence, Fix.POOL) if evidence else None


def rollout_failing(p: Picture) -> Diagnosis | None:
    rollout = p.state.rollout
    if not rollout or not rollout.evidence or rollout.digest != p.context.candidate:
        return None
    evidence = sentences("The canary of the new template fails", rollout.evidence)
    return Diagnosis(Reason.ROLLOUT_FAILING, evidence, Fix.ROLLOUT, Meanwhile.LAST_GOOD_TEMPLATE)


def rollout_under_way(p: Picture) -> Diagnosis | None:
    if not p.context.candidate or rollout_failing(p):
        return None
    if canaries := p.counts.members(Tag.CANDIDATE):
        evidence = f"Runner {min(canaries)} is the canary of the new template, and has yet to prove it"
    elif p.state.phase(ROLLOUT) == RolloutPhase.WAITING:
        evidence = "The canary of the new template waits for a free place"
    else:
        evidence = "The new template is not proven yet, and another canary is about to start"
    return Diagnosis(Reason.RECONCILING, evidence, meanwhile=Meanwhile.LAST_GOOD_TEMPLATE)


def _waits_for_pool(p: Picture) -> str:
    member = membership(p.state)
    claim = p.state.claims.get(member.pool) if member else None
    if not member or not claim or not claim.waits:
        return ""
    return f"Jobs wait for a place in the shared pool {member.pool}, which has {member.size}"
