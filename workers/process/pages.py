"""What one role's process answers."""

from http import HTTPStatus

from workers.process import health
from workers.process.http import LIVENESS, METRICS, READINESS, Answer, Pages, verdict


def _metrics() -> Answer:
    from workers.metrics.series import exposition  # not for a process that only answers probes

    return Answer(HTTPStatus.OK, exposition())


PAGES: Pages = {
    METRICS: _metrics,
    LIVENESS: lambda: verdict(health.stuck_loops()),
    READINESS: lambda: verdict(health.obstacles()),
}
