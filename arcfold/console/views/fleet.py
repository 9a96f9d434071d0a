"""Every scale set, those in trouble first."""

from arcfold.console.sources.all import Visit
from arcfold.console.sources.glances import Glance
from arcfold.console.views.query import Data, Query, choice, text
from arcfold.report.sharing import Pool, pools_of
from arcfold.report.words import timestamp
from specs.status.diagnosis import Reason

SHOWS = ("all", "trouble", "waiting", "busy")


def fleet(visit: Visit, query: Query) -> Data:
    words, show = text(query, "q"), choice(query, "show", SHOWS)
    rows = sorted(_rows(visit), key=_urgency)
    known = [row["waiting"] for row in rows if row["waiting"] is not None]
    return {
        "q": words,
        "show": show,
        "totals": {
            "sets": len(rows),
            "notReady": sum(not row["ready"] for row in rows),
            "waiting": sum(known) if known else None,
            **{state: sum(_count(row, state) for row in rows) for state in ("busy", "idle", "starting")},
        },
        "pools": [
            _pool(each) for each in pools_of((f"{row['namespace']}/{row['name']}", row) for row in rows)
        ],
        "sets": [row for row in rows if _fits(row, words.lower().split(), show)],
    }


def waiting_fields(glance: Glance | None, controller: str) -> Data:
    """Only the controller hears of waiting jobs, so under stock ARC they are not known."""
    if not glance or controller != "arcfold":
        return {"waiting": None, "waitingSince": None}
    since = glance.waiting_since
    return {"waiting": glance.waiting, "waitingSince": timestamp(since) if since else None}


def _rows(visit: Visit) -> list[Data]:
    rows, glances, stale = visit.look.rows, visit.glances or {}, not visit.sees_cluster
    if stale:
        rows = rows | {key: each.row for key, each in glances.items() if each.row}
    return [
        {**row, **waiting_fields(glances.get(key), row["controller"]), "stale": stale}
        for key, row in rows.items()
    ]


def _pool(pool: Pool) -> Data:
    sets = [
        {"namespace": key.partition("/")[0], "name": key.partition("/")[2]}
        | {"priority": share.priority, "held": share.held, "waiting": share.waiting}
        for key, share in sorted(pool.shares.items(), key=lambda each: (-each[1].held, each[0]))
    ]
    return {"name": pool.name, "size": pool.size, "held": pool.held, "waiting": pool.waiting, "sets": sets}


def _count(row: Data, state: str) -> int:
    return row["counts"][state] if row["counts"] else 0


def _urgency(row: Data) -> tuple[object, ...]:
    """Counts change all the time, and a row that jumps cannot be clicked."""
    return row["ready"], row["reason"] == Reason.PAUSED, row["namespace"], row["name"]


def _fits(row: Data, words: list[str], show: str) -> bool:
    shown = {"all": True, "trouble": not row["ready"], "waiting": row["waiting"], "busy": _count(row, "busy")}
    about = f"{row['namespace']}/{row['name']} {row['reason']}".lower()
    return bool(shown[show]) and all(word in about for word in words)
