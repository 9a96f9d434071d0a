"""Files of GitHub's job records, as people save them."""

import json

import pytest

from tests.history.support import as_json
from tests.replay.support import refusal, run

CLEAN = """id,name,created_at,started_at,completed_at,conclusion
1,"build, fast",2026-03-20T10:00:00Z,2026-03-20T10:00:05Z,2026-03-20T10:05:05Z,success
2,test,2026-03-20T10:00:20Z,2026-03-20T10:00:25Z,2026-03-20T10:01:25Z,failure
3,lint,2026-03-20T13:00:00Z,2026-03-20T13:00:01Z,2026-03-20T13:02:01Z,success
"""
OPTIONS = ("plan", "-", "--start-time", "60s", "--min-runners", "1")


def job(number, created, started, completed, **more):
    times = [each and f"2026-03-20T{each}Z" for each in (created, started, completed)]
    usual = {"id": number, "status": "completed", "labels": ["linux"], "runner_name": "r", "steps": [{}]}
    return usual | dict(zip(("created_at", "started_at", "completed_at"), times, strict=True)) | more


JOBS = [
    job(1, "10:00:00", "10:00:05", "10:05:05"),
    job(2, "10:00:20", "10:00:25", "10:01:25"),
    job(3, "13:00:00", "13:00:01", "13:02:01"),
]
PAGES = [{"total_count": 3, "jobs": JOBS[:2]}, {"total_count": 3, "jobs": JOBS[2:]}]


def figures(data, *options):
    found = as_json(*OPTIONS, *options, stdin=data)
    return [found[key] for key in ("jobs", "meanWaitSeconds", "idleRunnerMinutes", "runnerMinutes", "from")]


def with_dates(form):
    return CLEAN.replace("2026-03-20T", form).replace("Z", "")


FORMS = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "other case": CLEAN.replace("created_at", " Created At").replace("started_at", "STARTED_AT"),
    "title and blank rows": "Jobs, March\n\n" + CLEAN.replace("\n2,", "\n\n,,,,,\n2,"),
    "a separator in a heading": CLEAN.replace("id,name,", 'id,"name, in full",'),
    "joined files": CLEAN + CLEAN,
    "offsets": CLEAN.replace("T10:", "T12:").replace("T13:", "T15:").replace("Z", "+02:00"),
    "day first": with_dates("20.03.2026 "),
    "month first": with_dates("3/20/2026 "),
    "pages": "".join(map(json.dumps, PAGES)),
    "pretty pages": "\n".join(json.dumps(each, indent=2) for each in PAGES),
    "array of pages": json.dumps(PAGES),
    "lines": "\n".join(map(json.dumps, reversed(JOBS))),
    "array": json.dumps(JOBS),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_gives_the_same_result_as(form):
    assert (
        figures(FORMS[form])
        == figures(CLEAN)
        == [3, pytest.approx(13.333), 179.67, 8, "2026-03-20T10:00:00Z"]
    )


def test_what_used_no_runner_is_left_out_and_counted():
    others = [
        job(4, "10:00:00", "10:00:00", "09:59:59", conclusion="skipped"),
        job(5, "10:00:00", "10:00:05", None, status="in_progress"),
        job(6, "14:00:00", "10:00:05", "10:05:05"),
        job(7, "10:00:00", "10:00:00", "10:20:00", conclusion="cancelled", runner_name=""),
        job(8, "10:00:00", "10:00:05", "10:05:05", labels=["macos"]),
        JOBS[0],
    ]
    data = json.dumps(JOBS + others)
    assert figures(data, "--label", "Linux") == figures(CLEAN)
    assert set(as_json(*OPTIONS, "--label", "linux", stdin=data)["leftOut"].values()) == {1}
    assert "the labels there are linux, macos" in refusal(run(*OPTIONS, "--label", "gpu", stdin=data))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (with_dates("03/04/2026 "), "line 2: the date '03/04/2026 10:00:00' is ambiguous"),
        (CLEAN.replace("2026-03-20T13:00:01Z", "soon"), "line 4: 'soon' is not a date"),
        (CLEAN.replace("started_at", "begun"), "line 1: there is no column started_at"),
        (CLEAN.replace('"', ""), "line 2: the row has more cells"),
        (CLEAN[:-60], "line 4: the row has fewer cells"),
        (CLEAN.replace("2026-03-20T13", "2028-03-20T13"), "the limit is 400 days"),
        (json.dumps(JOBS, indent=1)[:-40], "this is not JSON"),
        (json.dumps(JOBS).replace("2026-03-20T13:00:01Z", "soon"), "line 1: job 3: 'soon' is not"),
        ('{"message": "Not Found"}', "line 1: there is no column created_at"),
        ("[\n" * 200, "nests deeper"),
        ("", "line 1: it is empty"),
    ],
    ids=lambda each: each[-25:],
)
def test_bad_input_is_refused_with_its_line(data, words):
    assert words in refusal(run(*OPTIONS, stdin=data))
