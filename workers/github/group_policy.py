"""Whose jobs a runner group admits, which only the REST API tells."""

from events.failures import Cause
from workers.github.service import Service


def admits_public_repositories(service: Service, group_id: int) -> bool:
    """For a group of an organization or an enterprise. Raises `CallFailed`."""
    cache = service.token_cache()
    config, what = cache.config, f"read runner group {group_id}"
    owner = f"enterprises/{config.enterprise}" if config.enterprise else f"orgs/{config.organization}"
    reply = cache.rest_api(service.begin(what)).ask(what, "GET", f"/{owner}/actions/runner-groups/{group_id}")
    if not reply.ok:
        raise reply.failure(Cause.CREDENTIALS_REJECTED if reply.is_refusal else Cause.UNAVAILABLE)
    admits = reply.fields.get("allows_public_repositories")
    if not isinstance(admits, bool):
        raise reply.unreadable("field allows_public_repositories")
    return admits
