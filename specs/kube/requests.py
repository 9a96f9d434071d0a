"""What a pod asks of its node."""

import re
from functools import lru_cache
from typing import Any

_QUANTITY = re.compile(r"([0-9]{1,20}(?:\.[0-9]{0,20})?(?:[eE][-+]?[0-9]{1,2})?)(m|[kMGTP]|[KMGTP]i)?")
_UNITS = {None: 1.0, "m": 0.001}
for _power, _letter in enumerate("KMGTP", 1):
    _UNITS |= {_letter.replace("K", "k"): 1000.0**_power, f"{_letter}i": 1024.0**_power}


def requests_of(spec: dict[str, Any]) -> tuple[int, int, int]:
    """Millicores, MiB and GPUs, of the containers that run during a job. A limit stands in for a request."""
    sidecars = (each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always")
    cores = memory = gpus = 0.0
    for container in (*(spec.get("containers") or ()), *sidecars):
        resources = container.get("resources") or {}
        for name, text in {**(resources.get("limits") or {}), **(resources.get("requests") or {})}.items():
            amount = _amount(str(text))
            cores += amount * (name == "cpu")
            memory += amount * (name == "memory")
            gpus += amount * (name.endswith("/gpu") or name.startswith("gpu."))
    return min(round(cores * 1000), 2**31), min(round(memory / 2**20), 2**31), min(round(gpus), 2**31)


@lru_cache(maxsize=256)
def _amount(text: str) -> float:
    found = _QUANTITY.fullmatch(text)
    return float(found[1]) * _UNITS[found[2]] if found else 0.0
