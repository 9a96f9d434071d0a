"""Log lines on standard error, as text or JSON. No value can start a line of its own or steer a terminal."""

import json
import logging
import re
import sys
import threading
import traceback
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import structlog

from events.scrub import scrub

LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
FORMATS = ("text", "json")

# Their warnings repeat failures that our own code reports with a cause, and may quote a URL with a token.
_QUIET = ("azure", "httpcore", "httpx", "kubernetes", "rq", "urllib3")
_BARE_VALUE = re.compile(r"[!#-<>-\[\]-~]+")  # printable ASCII but for space, quote, = and backslash
_CAUSES_SHOWN = 5
_ATOMIC_WRITE = 4000  # a pipe may mix a longer one with those of other processes
_AS_JSON = structlog.processors.JSONRenderer(default=str, skipkeys=True, separators=(",", ":"))

Record = MutableMapping[str, Any]


class LogStyle(NamedTuple):
    level: str = "info"
    format: str = "text"


def configure(style: LogStyle, role: str) -> None:
    """May be called again, as a forked child does to name its own role."""
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.ExceptionRenderer(_traceback_lines),
            partial(_complete, role),
            partial(_render, style.format),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(LEVELS[style.level]),
        logger_factory=lambda *_: _STDERR,
    )
    logging.basicConfig(handlers=[_Forwarder(logging.WARNING)], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.ERROR)
    threading.excepthook = _log_thread_crash


def escaped(text: str) -> str:
    """Shows newlines and other control characters as their escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _complete(role: str, _logger: object, _method: str, record: Record) -> Record:
    stamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if lines := record.pop("exception", None):
        record["traceback"] = lines
    head = {"time": stamp, "level": record.pop("level"), "role": role, "event": record.pop("event", "")}
    return head | dict(record)


def _traceback_lines(exc_info: Any) -> Any:
    """Frames without their locals, which hold tokens."""
    error = exc_info[1]
    lines: list[str] = []
    for _ in range(_CAUSES_SHOWN):
        if error is None:
            break
        lines.append(f"{'caused by ' if lines else ''}{type(error).__name__}: {scrub(str(error))}")
        frames = traceback.extract_tb(error.__traceback__)
        lines += (f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in reversed(frames))
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return lines


def _render(form: str, logger: Any, method: str, record: Record) -> str | bytes:
    """A line that is data for other programs asks for JSON, whatever the format of the rest."""
    is_data = record.pop("json_line", False)
    return _AS_JSON(logger, method, record) if is_data or form == "json" else _as_text(record)


def _as_text(record: Record) -> str:
    head = f"{record.pop('time')} {record.pop('level'):<7} {record.pop('role'):<6} {record.pop('event')}"
    trace = record.pop("traceback", ())
    line = " ".join([head, *(f"{key}={_quoted(value)}" for key, value in record.items())])
    return "\n    ".join(map(escaped, [line, *trace]))


def _quoted(value: object) -> str:
    text = str(value)
    return text if _BARE_VALUE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


@contextmanager
def together() -> Iterator[None]:
    """Writes this thread's lines at the block's end, since at each write the other threads take a turn."""
    lines: list[str] = []
    _STDERR.held = lines
    try:
        yield
    finally:
        _STDERR.held, text = None, ""
        for line in lines:
            if text and len(text) + len(line) >= _ATOMIC_WRITE:
                _STDERR.write(text)
                text = ""
            text = f"{text}\n{line}" if text else line
        if text:
            _STDERR.write(text)


class _Stderr(threading.local):
    held: list[str] | None = None

    def write(self, line: str) -> None:
        if self.held is not None:
            self.held.append(line)
            return
        # One write, so that processes which share the stream do not mix their lines.
        # A reader that has gone must not stop the controller.
        with suppress(OSError, ValueError):
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = write


_STDERR = _Stderr()


class _Forwarder(logging.Handler):
    """Gives the records of other packages the same form as ours."""

    def emit(self, record: logging.LogRecord) -> None:
        # Some of them set their own level when they are imported.
        if record.levelno < logging.ERROR and record.name.partition(".")[0] in _QUIET:
            return
        level = logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING
        message = scrub(record.getMessage())
        structlog.get_logger().log(level, message, logger=record.name, exc_info=record.exc_info)


def _log_thread_crash(crash: threading.ExceptHookArgs) -> None:
    if crash.exc_type is not SystemExit:
        name = crash.thread.name if crash.thread else ""
        structlog.get_logger().error("a thread crashed", thread=name, exc_info=crash.exc_value)
