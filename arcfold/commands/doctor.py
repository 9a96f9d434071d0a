import re
from typing import Any

import click
from click.core import ParameterSource

from arcfold.errors import BadInput
from arcfold.explain.target import Target
from arcfold.setting_types import duration, text
from arcfold.settings import CLUSTER_SETTINGS, REDIS_SETTING, Setting, with_settings
from events.access import ConfigUrl, parse_config_url
from workers.process import logs

_FOR_A_URL = (
    Setting("url", text("URL"), "The same as the argument URL.", unset="none", arc_name="github-config-url"),
    Setting(
        "credentials-file",
        text("FILE"),
        "A token, an App's private key, or the keys of a credentials Secret; - is standard input.",
        unset="GITHUB_APP_PRIVATE_KEY, or else GITHUB_TOKEN",
        arc_name="token-file",
    ),
    Setting("github-app-id", text("ID"), "Goes with an App's private key.", unset="GITHUB_APP_ID"),
    Setting(
        "github-app-installation-id",
        text("ID"),
        "Goes with an App's private key.",
        unset="GITHUB_APP_INSTALLATION_ID",
    ),
    Setting("runner-group", text("NAME"), "The runner group to try.", unset="GitHub's default group"),
    Setting("ca-file", text("FILE"), "An authority to trust, besides the system's.", unset="none"),
)
_FOR_BOTH = (
    *CLUSTER_SETTINGS,
    REDIS_SETTING._replace(unset="none, so Redis is not checked"),
    Setting("timeout", duration(), "How long one call may take.", "20s"),
    Setting("poll-time", duration(), "How long to hold a poll; 2m shows whether a proxy cuts it.", "3s"),
)
_FORMS = "name a scale set like arc-runners/linux, or give a URL like https://github.com/ORG"


@click.command("doctor")
@click.argument("name", metavar="NS/NAME|URL", required=False)
@click.option("-o", "--output", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
@with_settings([*_FOR_A_URL, *_FOR_BOTH])
def command(name: str | None, output: str, **values: Any) -> int:
    """Check the cluster, Redis and GitHub against what arcfold relies on. Exits 1 if a check fails.

    At GitHub it creates a scale set with a random name, tries each call on that, and removes it, also
    after Ctrl-C. It touches no existing scale set. A scale set brings its own URL, credentials and group;
    a URL needs neither a cluster nor Redis.

    \b
      arcfold doctor arc-runners/linux
      arcfold doctor https://github.com/ORG --credentials-file token.txt
      GITHUB_TOKEN=... arcfold doctor https://github.com/ORG -o json
    """
    target = _target((name or "").strip(), values["url"])
    logs.configure(logs.LogStyle("warn"), "doctor")

    from arcfold.doctor.examination import examine

    return examine(target, values, as_json=output == "json")


def _target(name: str, url: str | None) -> Target | ConfigUrl:
    """Neither is quoted in an error, since a token may have been pasted there."""
    if name and _typed("url"):
        raise BadInput("give an argument or --url, not both")
    if "://" in name or (url and not name):
        try:
            return parse_config_url(name or url or "")
        except ValueError as error:
            raise BadInput(str(error).replace("githubConfigUrl", "the URL", 1)) from None
    if not (parts := re.fullmatch(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-.a-z0-9]*)", name)):
        raise BadInput(f"{'that is neither NS/NAME nor a URL' if name else 'nothing to check'}: {_FORMS}")
    if flag := next((each.name for each in _FOR_A_URL if _typed(each.name)), None):
        raise BadInput(f"--{flag} goes with a URL: a scale set is checked with what its spec names")
    return Target(parts[1], parts[2])


def _typed(flag: str) -> bool:
    source = click.get_current_context().get_parameter_source(flag.replace("-", "_"))
    return source is ParameterSource.COMMANDLINE
