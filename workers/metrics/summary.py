"""What a fold leaves in Redis for the metrics of its set, since the next fold may run on another worker."""

from contextlib import suppress
from typing import Any

import msgspec

from events.access import parse_config_url
from specs.capacity.counts import Tag
from specs.capacity.demand import oldest_wait_began
from specs.fold.views import Picture
from specs.listener.phases import SESSION, SessionPhase
from specs.listener.queries import live_listeners
from specs.pool.queries import membership
from specs.runner_set.queries import current_shape
from specs.scale_set.options import is_paused
from specs.scale_set.queries import statistics
from specs.status.ready import readiness


class Summary(msgspec.Struct, frozen=True, omit_defaults=True):
    """Other versions read it during an upgrade, so each field has a default."""

    reason: str = ""  # empty when the set is gone
    scope: dict[str, str] = {}  # the parts of its URL
    waiting: int = 0
    oldest_waiting_at: float = 0.0
    at_maximum: bool = False
    capacity: int | None = None  # as GitHub is told
    capacity_reason: str = ""  # if that is below the maximum
    shape: int = 0
    pool: str = ""
    pool_size: int = 0
    pool_places: int = 0
    runners: dict[str, int] = {}  # by status
    listeners: dict[str, bool] = {}  # whether each is listening
    gauges: dict[str, int] = {}  # those of ARC's listener
    listener_metrics: Any = None


def read_summary(data: bytes) -> Summary | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(data, type=Summary)
    return None


def summarize(picture: Picture) -> Summary:
    state, load = picture.state, picture.load
    if state.set is None:
        return Summary()
    spec = (state.accepted or state.set).spec
    gauges = {
        "gha_min_runners": load.minimum,
        "gha_max_runners": load.maximum,
        "gha_desired_runners": load.target,
    }
    if counted := statistics(state):
        gauges |= {
            "gha_assigned_jobs": counted.assigned,
            "gha_running_jobs": counted.running,
            "gha_registered_runners": counted.registered,
            "gha_busy_runners": counted.busy,
            "gha_idle_runners": counted.idle,
        }
    listening = state.phase(SESSION) == SessionPhase.LISTENING
    reason, member = str(readiness(picture).reason), membership(state)
    claim = state.claims.get(member.pool) if member else None
    limited_by = reason if load.is_narrowed or is_paused(state) or not member else "SharedPool"
    is_limited = state.order is not None and state.order.capacity < load.maximum
    return Summary(
        reason=reason,
        capacity=state.order.capacity if state.order else None,
        capacity_reason=limited_by if is_limited else "",
        shape=current_shape(state),
        pool=member.pool if member else "",
        pool_size=member.size if member else 0,
        pool_places=claim.held * claim.units if claim else 0,
        scope=_scope(spec.access.url),
        waiting=load.waiting,
        oldest_waiting_at=oldest_wait_began(state, picture.counts, load) if load.waiting else 0.0,
        at_maximum=0 < load.maximum <= picture.counts.count(Tag.BUSY),
        runners={
            tag.name.lower(): picture.counts.count(tag) for tag in (Tag.PENDING, Tag.RUNNING, Tag.FAILED)
        },
        listeners={each.name: listening and not each.stopped for each in live_listeners(state)},
        gauges=gauges if state.accepted else {},
        listener_metrics=state.templates.get(spec.listener_extras, {}).get("metrics"),
    )


def _scope(url: str) -> dict[str, str]:
    parts = ("enterprise", "organization", "repository")
    try:
        parsed = parse_config_url(url)
    except ValueError:
        return dict.fromkeys(parts, "")
    return {part: getattr(parsed, part) for part in parts}
