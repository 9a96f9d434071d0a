"""Picks what is worth quoting from a container's output."""

import re
from itertools import chain, pairwise

from events.scrub import scrub

MESSAGE_LIMIT = 600
_LONGEST_OUTPUT = 256_000
_LONGEST_LINE = 4000

# Of .NET, Java and Node, with or without the prefix of the runner's log; of Python; of Go.
_STACK_FRAME = re.compile(
    r"""(?:\[[^]]{0,80}\])?\s*
      (?:at\ (?:async\ |new\ )?[^\s(]+\ ?\(.* | at\ \S*\.\S*\ .*[()].* | at\ \S+:\d+
      | ---\ End\ of\ .*|\.\.\.\ \d+\ more)
    | \s+File\ ".*",\ line\ \d+.*
    | goroutine\ \d+\ \[.* | \s+\S+\.go:\d+.* | [\w./()*-]+\.[\w()*]+\([^()]*\)""",
    re.VERBOSE,
)
_FATAL_ERROR = re.compile(r"An error occurred:|Unhandled exception|^(?:panic|fatal)\b", re.IGNORECASE)


def last_words(text: str) -> str:
    """The end of some output without its stack frames, led by the error if that came earlier."""
    lines = _lines(text)
    words = "\n".join(line for line in lines if not _is_frame(line))
    error = _error_line(lines)[: MESSAGE_LIMIT // 2]
    if error in words[-MESSAGE_LIMIT:]:
        return words[-MESSAGE_LIMIT:]
    return f"{error}\n…{words[len(error) + 2 - MESSAGE_LIMIT :]}"


def shows_error(text: str) -> bool:
    return any(_FATAL_ERROR.search(line) for line in _lines(text))


def joined_lines(text: str) -> str:
    return " | ".join(line.strip() for line in text.splitlines() if line.strip())


def _lines(text: str) -> list[str]:
    """Scrubbed before anything is cut, so that no half of a credential survives."""
    return scrub(text[-_LONGEST_OUTPUT:], limit=2 * _LONGEST_OUTPUT).strip().splitlines()


def _is_frame(line: str) -> bool:
    return len(line) < _LONGEST_LINE and _STACK_FRAME.fullmatch(line) is not None


def _error_line(lines: list[str]) -> str:
    """The last that calls itself fatal, or else the one that the first stack follows."""
    fatal = (line for line in reversed(lines) if _FATAL_ERROR.search(line) and not _is_frame(line))
    followed = (line for line, after in pairwise(lines) if _is_frame(after) and not _is_frame(line))
    return next(chain(fatal, followed), "")
