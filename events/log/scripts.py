"""Assembles the Lua scripts, through which every write goes."""

from importlib.resources import files

from events.codec import FORMAT_VERSION

QUEUE = "arcfold"
FOLD_FUNCTION = "arcfold.fold"
SESSIONS_CHANNEL = "arcfold:sessions"

_CONSTANTS = (
    f"local FORMAT, QUEUE, FOLD_FUNCTION, SESSIONS_CHANNEL = "
    f"'{FORMAT_VERSION}', '{QUEUE}', '{FOLD_FUNCTION}', '{SESSIONS_CHANNEL}'"
)
_NEEDS_CREW = ("folding", "working")
# A full Redis refuses new facts. Leases and outcomes go on, so that nothing in flight is lost meanwhile.
_REFUSED_WHEN_FULL = ("watching.deliver", "listening.report", "working.sweep", "working.report_unheld")


def lua_file(name: str) -> str:
    return (files("events.log") / "lua" / f"{name}.lua").read_text(encoding="utf-8")


def source(name: str) -> str:
    """`name` is `file.function`. The script answers with the generation, the write count and its result."""
    file, function = name.split(".")
    return "\n".join(
        [
            "#!lua" if name in _REFUSED_WHEN_FULL else "#!lua flags=allow-oom",
            _CONSTANTS,
            lua_file("common"),
            lua_file("crew") if file in _NEEDS_CREW else "",
            lua_file(file),
            f"return {{generation, writes, script.{function}() or false}}",
        ]
    )
