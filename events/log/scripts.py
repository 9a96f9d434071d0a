"""Assembles the Lua scripts, through which every write goes."""

from importlib.resources import files

from events.codec import FORMAT_VERSION, encode
from events.facts import LOST_WRITES, WITHOUT_LOG, EpochBegan, PictureComplete
from events.history import HISTORY_FORMAT
from events.pools import POOLS

SESSIONS_CHANNEL = "arcfold:sessions"
INSTALLATION = "arcfold:installation"
PAGE = 1000  # entries in one read

_EPOCH_PLACEHOLDER = "@epoch@"
_NEEDS_MEMBERSHIP = ("folding", "working")
# A full Redis refuses new facts. Leases and outcomes go on, so that nothing in flight is lost meanwhile.
_REFUSED_WHEN_FULL = ("watching.deliver", "listening.report", "working.sweep", "working.report_unheld")


def epoch_began(why: str) -> str:
    """Encoded. A script may begin epochs for many sets, so it fills in the id."""
    return encode(EpochBegan(_EPOCH_PLACEHOLDER, why)).decode()


_CONSTANTS = {
    "FORMAT": str(FORMAT_VERSION),
    "SESSIONS_CHANNEL": SESSIONS_CHANNEL,
    "INSTALLATION": INSTALLATION,
    "PAGE": PAGE,
    "POOLS": POOLS,
    "HISTORY_FORMAT": str(HISTORY_FORMAT),
    "RECENT_JOBS": 2000,  # of one set, whose records are not added twice
    "LONGEST_LEVEL_MS": 400 * 86_400_000,
    "RECENT_JOBS_MS": 86_400_000,
    "WAKEUP_TTL_MS": 1500,  # after this, the sweep checks that the job is still queued
    "WRITER_TTL_MS": 3_600_000,
    "EPOCH_PLACEHOLDER": _EPOCH_PLACEHOLDER,
    "BEGAN_WITHOUT_LOG": epoch_began(WITHOUT_LOG),
    "BEGAN_AFTER_LOSS": epoch_began(LOST_WRITES),
    "BEGAN_AFTER_SHELVING": epoch_began("its namespace is watched again"),
    "BEGAN_WITH_NEW_MACHINES": epoch_began("the machines changed"),
    "PICTURE_COMPLETE": encode(PictureComplete()).decode(),
}


def lua_file(name: str) -> str:
    return (files("events.log") / "lua" / f"{name}.lua").read_text(encoding="utf-8")


def source(name: str) -> str:
    """`name` is `file.function`.

    It returns the generation, the write count, wake-ups, its result and the log's time. If it suspects a
    step of the clock, it does nothing, and returns only what Redis's clock says.
    """
    file, function = name.split(".")
    return "\n".join(
        [
            "#!lua" if name in _REFUSED_WHEN_FULL else "#!lua flags=allow-oom",
            *(f"local {constant} = {value!r}" for constant, value in _CONSTANTS.items()),
            *map(lua_file, ("header", "clock", "common")),
            lua_file("membership") if file in _NEEDS_MEMBERSHIP else "",
            lua_file(file),
            f"return {{generation, writes, wakeups, script.{function}() or false, now}}",
        ]
    )
