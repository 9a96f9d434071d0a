"""How an object looks from outside, in a word or two."""

from events.objects import AnyObject, ListenerObject, PodObject, RunnerObject, SetObject

GONE = "gone"

_BAD_PHASES = ("Failed", "Outdated")


def look(seen: AnyObject) -> str:
    if isinstance(seen, PodObject):
        phase = seen.obstacle.reason if seen.obstacle else seen.phase
        if seen.exit and seen.phase not in ("Succeeded", "Failed"):
            phase = "Exited"
    elif isinstance(seen, ListenerObject):
        phase = "Stopped" if seen.stopped else "Present"
    else:
        phase = str(seen.status.get("phase") or "Present")
        if (
            isinstance(seen, RunnerObject)
            and phase == "Running"
            and (seen.status.get("jobId") or seen.status.get("jobRequestId"))
        ):
            phase = "Busy"
        elif isinstance(seen, SetObject) and seen.generation > 1:
            phase += f", generation {seen.generation}"
    return f"{phase}, deleting" if seen.deleting else phase


def looks_bad(seen: AnyObject) -> bool:
    if isinstance(seen, PodObject):
        # A pod that is being deleted ends with whatever code the signal gives it.
        ended_badly = seen.phase == "Failed" or (seen.exit is not None and seen.exit.code != 0)
        return not seen.deleting and (seen.obstacle is not None or ended_badly)
    return seen.status.get("phase") in _BAD_PHASES
