"""What one object says of itself, in a word or two. What a runner is doing is for `Scene.state_of`."""

from arcfold.report.scene import FAILED_PHASES, job_id_of
from events.objects import AnyObject, ListenerObject, PodObject, RunnerObject, SetObject

GONE = "gone"


def look(seen: AnyObject) -> str:
    if isinstance(seen, PodObject):
        phase = seen.obstacle.reason if seen.obstacle else seen.phase
        if seen.exit and seen.phase not in ("Succeeded", "Failed"):
            phase = "Exited"
    elif isinstance(seen, ListenerObject):
        phase = "Stopped" if seen.stopped else "Present"
    else:
        phase = str(seen.status.get("phase") or "Present")
        if isinstance(seen, RunnerObject) and phase == "Running" and job_id_of(seen):
            phase = "Busy"
        elif isinstance(seen, SetObject) and seen.generation > 1:
            phase += f", generation {seen.generation}"
    return f"{phase}, deleting" if seen.deleting else phase


def looks_bad(seen: AnyObject) -> bool:
    if isinstance(seen, PodObject):
        # A pod that is being deleted ends with whatever code the signal gives it.
        ended_badly = seen.phase == "Failed" or (seen.exit is not None and seen.exit.code != 0)
        return not seen.deleting and (seen.obstacle is not None or ended_badly)
    return seen.status.get("phase") in FAILED_PHASES
