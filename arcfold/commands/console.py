import re
from typing import Any

import click

from arcfold.setting_types import ADDRESS, Parsed
from arcfold.settings import CLUSTER_SETTINGS, GENERAL_SETTINGS, REDIS_SETTING, Setting, with_settings


def _address(value: str) -> str:
    try:
        if ADDRESS.convert(value, None, None):
            return value
    except click.BadParameter:
        pass
    raise ValueError(f"{value[:70]!r} is not an address; write it like 127.0.0.1:8088, or :8088 for all")


def _host(value: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*\.?|\[[0-9A-Fa-f:.]+\]", value, re.ASCII):
        raise ValueError(
            f"{value[:70]!r} is not a host name; write it like ci.example.com, with no scheme, port or *"
        )
    return value


SETTINGS = (
    Setting(
        "listen",
        Parsed("[HOST]:PORT", _address),
        "Where to serve; port 0 takes a free one.",
        "127.0.0.1:8088",
    ),
    Setting(
        "allowed-host",
        Parsed("NAME", _host),
        "A further host name to answer, such as that of your proxy. Repeatable.",
        unset="only localhost and the host of --listen",
        repeatable=True,
    ),
    *CLUSTER_SETTINGS,
    REDIS_SETTING._replace(help="Adds waiting jobs, history and replays.", unset="none"),
    *(each for each in GENERAL_SETTINGS if each.name in ("log-level", "log-format")),
)


@click.command("console")
@with_settings(SETTINGS)
def command(**values: Any) -> None:
    """Serve a web console of scale sets, jobs, usage and replays. It works on stock ARC too, and only reads.

    It has no login: whoever reaches it sees all that it reads. To share it, put it behind a proxy that
    authenticates.
    """
    from arcfold.console.server import serve

    serve(values)
