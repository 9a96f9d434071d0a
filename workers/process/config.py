"""Everything that a role process is told at its start."""

import msgspec

from events.settings import Settings

MIB = 1024 * 1024


class Config(msgspec.Struct, frozen=True):
    """Only `settings` enters the log. `redis_url` may hold a password, so never print a Config."""

    redis_url: str
    settings: Settings
    watch_namespace: str = ""  # empty: all namespaces
    lease_s: float = 4.0
    retention_s: float = 86400.0
    retention_bytes: int = 256 * MIB  # of one scale set's log
    api_qps: float = 0.0  # 0: no limit
    metrics_addr: str = ""  # `:port` or `host:port`; empty: off
    health_addr: str = ""  # likewise, and it may be the same
    retention_total_bytes: int | None = None  # of all logs together
    job_metrics_by_set: bool = False
    landmarks: dict[str, str] = {}  # what tells this cluster from others
    outage_delay_s: float = 30.0
    history_s: float = 35 * 86400.0
    history_bytes: int | None = None

    @property
    def history_size(self) -> int:
        """By default it fits the margin that Redis has above the logs."""
        return self.history_bytes or (self.retention_total_bytes or 768 * MIB) // 6
