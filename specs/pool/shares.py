"""Divides a pool among its sets' claims."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence

from events.pools import PoolClaim

# GitHub takes a job back after about five minutes, and fails it the fourth time.
AGEING_S = 240.0


class Shares:
    """How many runners each set should have, and in which order the ones that are missing come."""

    def __init__(self, size: int, claims: Sequence[PoolClaim], now: float) -> None:
        self._now = now
        # A runner that has a job, or is on its way for one, is never taken back.
        self.of = {claim.set_key: min(claim.serving, claim.needed) for claim in claims}
        self._free = size - sum(self.of[claim.set_key] * claim.units for claim in claims)
        self.order = list(self._deal(claims, lambda claim: claim.needed))
        if all(self.of[claim.set_key] >= claim.needed for claim in claims):
            self.order += self._deal(claims, lambda claim: claim.wanted)

    def _deal(self, claims: Sequence[PoolClaim], asked: Callable[[PoolClaim], int]) -> Iterator[PoolClaim]:
        """Yields a claim for each runner that it lacks and is to get."""
        queue = [(self._rank(claim), claim) for claim in claims if self.of[claim.set_key] < asked(claim)]
        heapq.heapify(queue)
        while queue:
            claim = heapq.heappop(queue)[1]
            if claim.units > self._free:
                if self.of[claim.set_key] < claim.needed:
                    return  # places are saved up for it, or small runners would pass a large one for ever
                continue
            self._free -= claim.units
            self.of[claim.set_key] += 1
            if self.of[claim.set_key] > claim.serving:
                yield claim
            if self.of[claim.set_key] < asked(claim):
                heapq.heappush(queue, (self._rank(claim), claim))

    def _rank(self, claim: PoolClaim) -> tuple[float, bool, int, int, bool, float, str]:
        """Of its next runner: old jobs first, and probes before warm runners; then priority, then share."""
        has = self.of[claim.set_key]
        lacking = has - claim.serving
        since = claim.waits[lacking] if 0 <= lacking < len(claim.waits) else math.inf
        aged = since if since <= self._now - AGEING_S else math.inf
        is_probe = claim.probes and has == claim.needed
        return aged, not is_probe, -claim.priority, has * claim.units, lacking >= 0, since, claim.set_key
