"""What can be told of a scale set's spec without asking anybody."""

import re

from events.access import Proxy, parse_config_url
from events.objects import SetObject, SetSpec
from specs.kube import names
from specs.kube.parse import MASKED_USERINFO

OLDEST_CHART = (0, 9, 3)
FIRST_UNKNOWN_CHART = (0, 16, 0)
SERVED_CHARTS = "0.9.3 to 0.15"

_VERSION = re.compile(r"v?([0-9]{1,9})\.([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:[-+_].*)?")


def unsupported_version(scale_set: SetObject) -> str:
    """The chart version that the set's label names, if it is not served."""
    label = scale_set.meta.labels.get(names.VERSION_LABEL, "")
    parts = _VERSION.fullmatch(label)
    if parts and OLDEST_CHART <= tuple(int(part or 99) for part in parts.groups()) < FIRST_UNKNOWN_CHART:
        return ""
    return label


def spec_problem(spec: SetSpec) -> str:
    """The first thing that is wrong and how to mend it, or nothing."""
    access = spec.access
    if spec.undecodable:
        return f"the spec cannot be read, since {spec.undecodable}: correct it"
    if spec.unreadable:
        return f"a proxy, TLS or vault field cannot be read ({spec.unreadable}): correct it"
    try:
        parse_config_url(access.url)
    except ValueError as error:
        return str(error)
    if not access.secret:
        return "githubConfigSecret is empty: name the Secret that holds the GitHub credentials"
    if not spec.template.has_runner:
        return f"template.spec has no container named {names.RUNNER_CONTAINER!r}: add one, or rename yours"
    if spec.min_runners < 0 or (spec.max_runners or 0) < 0:
        return "minRunners and maxRunners cannot be negative: correct them"
    if spec.max_runners is not None and spec.min_runners > spec.max_runners:
        return f"minRunners ({spec.min_runners}) is above maxRunners ({spec.max_runners}): change one of them"
    if _holds_password(access.proxy) or _holds_password(access.vault.proxy if access.vault else None):
        return (
            "a proxy URL holds a user name or password: move it to the Secret that credentialSecretRef names"
        )
    return ""


def _holds_password(proxy: Proxy | None) -> bool:
    return proxy is not None and any(
        each and MASKED_USERINFO in each.url for each in (proxy.http, proxy.https)
    )
