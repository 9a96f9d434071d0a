"""Extends the service's URLs, which are opaque: whatever path and query they came with is kept."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

SCALE_SETS = "/_apis/runtime/runnerscalesets"
RUNNERS = "/_apis/distributedtask/pools/0/agents"
GROUPS = "/_apis/runtime/runnergroups/"
API_VERSION = "6.0-preview"


def extend(url: str, path: str = "", query: Mapping[str, str | int] | None = None) -> str:
    base, _, own_query = url.partition("#")[0].partition("?")
    added = urlencode(query or {}, quote_via=quote, errors="replace")
    whole_query = "&".join(filter(None, (own_query, added)))
    return (base.rstrip("/") + path if path else base) + (f"?{whole_query}" if whole_query else "")


def service_url(base: str, path: str, query: Mapping[str, str | int] | None = None) -> str:
    version = {} if "api-version=" in base.partition("?")[2] else {"api-version": API_VERSION}
    return extend(base, path, {**(query or {}), **version})


def session_path(scale_set_id: int, session_id: str) -> str:
    # The id may come from an object's status, so dots are escaped: ".." would address the scale set.
    return f"{SCALE_SETS}/{scale_set_id}/sessions/{quote(session_id, safe='').replace('.', '%2E')}"
