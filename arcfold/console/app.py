"""The console's addresses. Each view is a page, and the same data as JSON under `/api/`."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import click
import msgspec
import structlog
from flask import Flask, Response, g, redirect, render_template, request, url_for
from jinja2 import StrictUndefined
from werkzeug.exceptions import BadRequest, HTTPException, InternalServerError, NotFound, ServiceUnavailable
from werkzeug.wrappers import Response as AnyResponse

from arcfold.console import display
from arcfold.console.guard import BOUNDS, UnknownHost, guard
from arcfold.console.masks import cleaned
from arcfold.console.sources.all import Sources, Visit
from arcfold.console.sources.recent import Away
from arcfold.console.views import fleet, jobs, machines, replay, scale_set, usage
from arcfold.console.views.query import Data
from arcfold.errors import BadInput
from arcfold.report.words import timestamp

_SET = "/sets/<namespace>/<name>"
# The name of the endpoint and of its template, the page's address, that of its data, and its view.
_VIEWS: tuple[tuple[str, str, str, Callable[..., Data]], ...] = (
    ("fleet", "/", "/api/sets", fleet.fleet),
    ("set", _SET, f"/api{_SET}", scale_set.scale_set),
    ("job", f"{_SET}/job", f"/api{_SET}/job", jobs.job),
    ("jobs", "/jobs", "/api/jobs", jobs.search),
    ("usage", "/usage", "/api/usage", usage.usage),
    ("machines", "/machines", "/api/machines", machines.machines),
    ("machine", "/machines/<machine>", "/api/machines/<machine>", machines.machines),
)
# A replay can take seconds, and the other threads are kept for the other pages.
_REPLAYS_AT_ONCE = 2
_replays = threading.BoundedSemaphore(_REPLAYS_AT_ONCE)

log = structlog.get_logger()


def create_app(sources: Sources, hosts: Iterable[str]) -> Flask:
    app = Flask(__package__)
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(display.FILTERS)
    app.jinja_env.globals.update(display.GLOBALS)

    @app.before_request
    def begin() -> None:
        g.visit = Visit(sources)

    guard(app, hosts)
    for name, page, api, view in _VIEWS:
        app.add_url_rule(page, name, partial(_page, name, view))
        app.add_url_rule(api, f"api_{name}", partial(_api, view))
    app.add_url_rule("/usage.csv", "usage_csv", _usage_csv)
    app.add_url_rule(f"{_SET}/replay", "replay", _replay)
    app.add_url_rule(f"/api{_SET}/replay", "api_replay", _replay_data)
    app.add_url_rule(f"{_SET}/log.jsonl", "log", _log)
    app.add_url_rule("/healthz", "health", lambda: Response("ok\n", mimetype="text/plain"))
    app.register_error_handler(Exception, _failure)
    return app


def _whole(data: Data) -> Data:
    """All that leaves the console passes through here, but for a redacted log."""
    return dict(cleaned({**data, "notices": g.visit.notices, "asOf": timestamp(g.visit.as_of)}))


def _json(data: Data, status: int = 200) -> Response:
    return Response(msgspec.json.encode(data), status, mimetype="application/json")


def _api(view: Callable[..., Data], /, **parts: str) -> Response:
    return _json(_whole(view(g.visit, request.args, **parts)))


def _page(page: str, view: Callable[..., Data], /, **parts: str) -> AnyResponse | str:
    data = view(g.visit, request.args, **parts)
    if page == "jobs" and data["q"] and len(data["jobs"]) == 1:
        return redirect(display.job_url(data["jobs"][0]))
    if page == "fleet":
        data = display.paged(data, "sets")
    template = "machines" if page == "machine" else page
    return render_template(f"{template}.html", d=_whole(data), api=display.here(f"api_{page}"))


def _usage_csv() -> Response:
    data = usage.usage(g.visit, request.args)
    if not data["whole"]:  # a file has no place to say that it is incomplete
        raise ServiceUnavailable("There is no whole history to sum up.")
    return _download(usage.as_csv(data).encode(), "text/csv", f"usage-by-{data['by']}.csv")


def _replay(namespace: str, name: str) -> Response | str:
    with _turn():
        span = replay.span(g.visit, request.args, namespace, name)
        if not span.log:
            return render_template("parts.html", d=_whole(span.data), api=display.here("api_replay"))
        page, policy = replay.page_of(span.log, url_for("set", namespace=namespace, name=name))
    return Response(page, mimetype="text/html", headers={"Content-Security-Policy": f"{policy}; {BOUNDS}"})


def _replay_data(namespace: str, name: str) -> Response:
    with _turn():
        span = replay.span(g.visit, request.args, namespace, name)
    return _json({**_whole(span.data), "log": [msgspec.Raw(line) for line in span.log.splitlines()]})


def _log(namespace: str, name: str) -> AnyResponse:
    with _turn():
        span = replay.span(g.visit, request.args, namespace, name)
    if not span.log:
        return redirect(
            url_for("replay", **{key: span.data[key] for key in ("namespace", "name", "since", "until")})
        )
    return _download(span.log, "application/x-ndjson", f"{namespace}-{name}.jsonl")


def _download(content: bytes, mimetype: str, name: str) -> Response:
    response = Response(content, mimetype=mimetype)
    response.headers.set("Content-Disposition", "attachment", filename=name)
    return response


@contextmanager
def _turn() -> Iterator[None]:
    if not _replays.acquire(blocking=False):
        raise ServiceUnavailable("Other replays are being made. Try again in a moment.", retry_after=5)
    try:
        yield
    finally:
        _replays.release()


def _failure(error: Exception) -> Response:
    failure = _as_http(error)
    status, words = failure.code or 500, failure.description or ""
    if isinstance(failure, UnknownHost):
        return Response(f"{words}\n", status, mimetype="text/plain")
    data = _whole({"error": failure.name, "message": words[:1].upper() + words[1:]})
    if request.path.startswith("/api/"):
        response = _json(data, status)
    else:
        response = Response(render_template("error.html", d=data, api=None), status)
    response.headers.extend(each for each in failure.get_headers() if each[0] != "Content-Type")
    return response


def _as_http(error: Exception) -> HTTPException:
    if isinstance(error, NotFound) and not request.url_rule:
        return NotFound("There is no such page. The fleet is at /, and its data at /api/sets.")
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, BadInput):
        return BadRequest(f"{error.message}.")
    if isinstance(error, Away | click.ClickException):
        return ServiceUnavailable(f"{error}.")
    log.error("a page failed", path=request.path, exc_info=error)
    return InternalServerError("This is a fault of arcfold. Please report it, with the console's log.")
