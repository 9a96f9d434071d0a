"""Which request is which operation."""

import re

from sandbox.github.model import Generation

REST_OPERATIONS = ("installation_token", "registration_token", "admin_token", "get_runner_group")
SERVICE_ROOTS = {"broker": "/broker/rest", "pipelines": "/_services/pipelines/tenant"}
BROKER_QUEUE = "/broker/scalesets/message"
SCALE_SETS = "/_apis/runtime/runnerscalesets"

Route = tuple[str, str, str]


def _table(generation: Generation) -> list[Route]:
    root = SERVICE_ROOTS[generation]
    scale_sets = root + SCALE_SETS
    scale_set = scale_sets + r"/(?P<scale_set>\d+)"
    runners = root + "/_apis/distributedtask/pools/0/agents"
    queue = BROKER_QUEUE if generation == "broker" else scale_set + "/messages"
    scope = r"(?:orgs/(?P<org>[^/]+)|repos/(?P<repo>[^/]+/[^/]+)|(?P<enterprise>enterprises/[^/]+))"
    return [
        ("poll", "GET", queue),
        ("acknowledge", "DELETE", queue + r"/(?P<message>\d+)"),
        ("generate_jit_config", "POST", scale_set + "/generatejitconfig"),
        ("remove_runner", "DELETE", runners + r"/(?P<runner>\d+)"),
        ("get_runner", "GET", runners + r"/(?P<runner>\d+)"),
        ("find_runner", "GET", runners),
        ("acquire_jobs", "POST", scale_set + "/acquirejobs"),
        ("acquirable_jobs", "GET", scale_set + "/acquirablejobs"),
        ("create_session", "POST", scale_set + "/sessions"),
        ("refresh_session", "PATCH", scale_set + "/sessions/(?P<session>[^/]+)"),
        ("delete_session", "DELETE", scale_set + "/sessions/(?P<session>[^/]+)"),
        ("find_scale_set", "GET", scale_sets),
        ("create_scale_set", "POST", scale_sets),
        ("get_scale_set", "GET", scale_set),
        ("update_scale_set", "PATCH", scale_set),
        ("delete_scale_set", "DELETE", scale_set),
        ("find_runner_group", "GET", root + "/_apis/runtime/runnergroups/?"),
        ("installation_token", "POST", r"/api/v3/app/installations/(?P<installation>\d+)/access_tokens"),
        ("registration_token", "POST", f"/api/v3/{scope}/actions/runners/registration-token"),
        ("admin_token", "POST", "/api/v3/actions/runner-registration"),
        ("get_runner_group", "GET", rf"/api/v3/{scope}/actions/runner-groups/(?P<group>\d+)"),
    ]


OPERATIONS = tuple(operation for operation, _, _ in _table("broker"))


class Router:
    def __init__(self, generation: Generation) -> None:
        self._routes = [(name, method, re.compile(path)) for name, method, path in _table(generation)]

    def match(self, method: str, path: str) -> tuple[str, dict[str, str]]:
        """The operation and the named parts of its path. The operation is "unknown" if none matches."""
        for operation, route_method, pattern in self._routes:
            if method == route_method and (found := pattern.fullmatch(path)):
                return operation, {name: part for name, part in found.groupdict().items() if part}
        return "unknown", {}
