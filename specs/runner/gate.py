"""When a pod may be deleted. `arcfold check` proves that no path through the tables gets around this."""

from specs.fold.calls import succeeded
from specs.fold.views import RunnerView
from specs.runner import actions as do
from specs.runner import guards
from specs.runner.phases import RunnerPhase
from statemachine import Gate, Proof

POD_GATE = Gate[RunnerView](
    "a pod whose runner may be alive is never deleted",
    protects=(do.remove_pod, do.release),  # the runner's object takes its pod along
    shut_by=(do.create_pod,),
    proofs=(
        Proof("GitHub removed the registration, or has none", when=(succeeded,), where=do.deregister),
        Proof("The runner has exited", when=(guards.pod_has_ended,)),
        Proof("The runner has failed", when=(guards.failed_without_saying_why,)),
        Proof("Somebody else has deleted the pod", when=(guards.pod_is_terminating,)),
        Proof("No pod was asked for yet", when=(guards.was_planned,), where=RunnerPhase.NEW),
        Proof(
            "The API server refused the pod",
            unless=(succeeded, guards.outcome_is_unknown, guards.has_had_a_pod),
            where=do.create_pod,
        ),
        Proof(
            "A direct read found no pod",
            when=(succeeded,),
            unless=(guards.pod_exists, guards.read_found_the_pod),
            where=do.look_for_pod,
        ),
        Proof(
            "The one exception: a set that is going has no credentials left to ask with",
            when=(guards.set_is_winding_down,),
            unless=(guards.took_a_job,),
            at=guards.teardown_grace,
            where=do.deregister,
        ),
    ),
)
