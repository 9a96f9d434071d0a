"""What sets' statuses say of shared pools, and of a capacity below the maximum."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from specs.kube import names

T = TypeVar("T")


class Capacity(msgspec.Struct, frozen=True):
    advertised: int
    reason: str = ""


class Share(msgspec.Struct, frozen=True):
    """One set's part of a pool."""

    name: str
    size: int = 0
    priority: int = 0
    held: int = 0  # places
    waiting: int = 0  # jobs


class Pool(msgspec.Struct):
    name: str
    size: int
    shares: dict[str, Share]  # by set

    @property
    def held(self) -> int:
        return sum(share.held for share in self.shares.values())

    @property
    def waiting(self) -> int:
        return sum(share.waiting for share in self.shares.values())

    @property
    def holders(self) -> Counter[str]:
        return Counter({key: share.held for key, share in sorted(self.shares.items()) if share.held})


def capacity_in(status: dict[str, Any]) -> Capacity | None:
    return _read(status.get("capacity"), Capacity)


def share_in(status: dict[str, Any]) -> Share | None:
    return _read(status.get("pool"), Share)


def pools_of(statuses: Iterable[tuple[str, dict[str, Any]]]) -> list[Pool]:
    """From each set's key and status."""
    pools: dict[str, Pool] = {}
    for key, status in statuses:
        if share := share_in(status):
            pools.setdefault(share.name, Pool(share.name, share.size, {})).shares[key] = share
    return [pools[name] for name in sorted(pools)]


def users_of_quota(pods: Iterable[dict[str, Any]]) -> Counter[str]:
    """The pods that have not finished, by their scale set, or else by their owner."""
    unfinished = (pod for pod in pods if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed"))
    return Counter(sorted(_user(pod["metadata"]) for pod in unfinished))


def _user(about: dict[str, Any]) -> str:
    if scale_set := (about.get("labels") or {}).get(names.SET_NAME_LABEL):
        return f"scale set {scale_set}"
    owner = next(iter(about.get("ownerReferences") or ()), {"kind": "Pod", "name": about["name"]})
    return f"{owner['kind']} {owner['name']}"


def _read(value: object, kind: type[T]) -> T | None:
    with suppress(msgspec.ValidationError):  # a dump may have been edited
        return msgspec.convert(value, kind)
    return None
