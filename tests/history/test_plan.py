"""`plan`: its model against the machines, and its search."""

import random

import pytest
import yaml

from arcfold.plan.model import PastJob, Policy, simulate
from events.history import iso
from tests.history.support import as_json
from tests.replay.recording import exported
from tests.replay.support import refusal, run
from tests.world import fates

MONDAY = 1_799_625_600


def csv_of(jobs):
    rows = (f"{iso(at)},{iso(at + 2)},{iso(at + 2 + ran_s)}" for at, ran_s in jobs)
    return "\n".join(["created_at,started_at,completed_at", *rows])


def planned(jobs, *options):
    return as_json("plan", "-", "--start-time", "60s", *options, stdin=csv_of(jobs))


def office_hours(days):
    """Single jobs, too far apart for an activity pool to help."""
    return [
        (MONDAY + day * 86400 + hour * 3600 + 600, 300)
        for day in range(days)
        for hour in (9, 12, 15)
        if day % 7 < 5
    ]


def test_a_queue_worked_out_by_hand():
    jobs = [PastJob(0, 100), PastJob(10, 100), PastJob(200, 40)]
    assert simulate(jobs, Policy(minimum=1), 60) == (
        pytest.approx(50 / 3),
        0,
        50,
        50,
        pytest.approx(130 / 60),
        3,
    )
    assert simulate(jobs, Policy(maximum=1), 60)[3:] == (210, 0, 1)


@pytest.mark.parametrize(
    "policy", [Policy(minimum=2), Policy(warm=3, active_for=240), Policy(minimum=2, maximum=4)], ids=str
)
def test_it_agrees_with_the_machines_within_a_tenth(world, policy):
    world.kubelet.set_fate(fates.SlowStart(40))
    values, draw = policy.values(), random.Random(7)
    ci = world.serve(
        min_runners=policy.minimum, max_runners=policy.maximum, annotations=values.get("annotations")
    )
    world.run(45)
    began, jobs = world.now, []
    for _ in range(6):
        for _ in range(draw.randint(2, 6)):
            jobs += ci.queue(duration_s=draw.uniform(20, 90))
            world.run(draw.uniform(0, 15))
        world.run(draw.choice([60, 200, 400]))
    jobs += ci.queue()
    world.until_done(jobs, within=600)
    ended = world.now
    world.run(10)
    log = exported(ci, world)
    start_s = as_json("plan", "-", stdin=log)["startSeconds"]
    assert start_s == pytest.approx(41, abs=1.5)
    model = simulate([PastJob(job.queued_at, job.duration_s) for job in jobs], policy, start_s)
    real = as_json("usage", "-f", "-", "--since", iso(began), stdin=exported(ci, world, until=iso(ended)))
    assert model.mean_wait_s == pytest.approx(
        sum(job.started_at - job.queued_at for job in jobs) / len(jobs), rel=0.1
    )
    assert model.idle_minutes == pytest.approx(real["total"]["idleMinutes"], rel=0.1)


def test_its_own_records_are_read_in_every_form(world):
    ci = world.serve()
    world.until_done(ci.queue(3) + ci.queue(2, duration_s=50), within=100)
    world.run(20)
    log = exported(ci, world)
    forms = [log, *(run("jobs", "-f", "-", "-o", form, stdin=log).stdout for form in ("json", "csv"))]
    plans = [as_json("plan", "-", "--min-runners", "2", "--label", ci.name, stdin=each) for each in forms]
    assert plans[0]["jobs"] == 5 and plans[0] == plans[1] == plans[2]


def test_bursts_get_an_activity_pool_whose_values_give_the_same_figures():
    jobs = [(MONDAY + hour * 3600 + job * 70, 30) for hour in range(0, 40, 4) for job in range(10)]
    found = planned(jobs, "--mean-wait", "7s")
    assert found["meanWaitSeconds"] <= 7 and found["heldOut"] is None
    assert found["idleRunnerMinutes"] < found["bestFixed"]["idleRunnerMinutes"] / 5
    assert "too few days" in found["notes"][0]
    options = [
        word for key, value in found["values"]["annotations"].items() for word in (f"--{key[8:]}", value)
    ]
    assert planned(jobs, *options)["idleRunnerMinutes"] == found["idleRunnerMinutes"]


def test_steady_work_gets_a_plain_minimum():
    jobs = [(MONDAY + job * 100, 3000 if job == 999 else 30) for job in range(1000)]
    assert planned(jobs, "--mean-wait", "1s")["values"] != {"minRunners": 1}
    assert planned([*jobs[:-1], (jobs[-1][0], 400)], "--mean-wait", "1s")["values"] == {"minRunners": 1}


def test_two_weeks_get_a_schedule_that_is_judged_on_the_last():
    jobs = [(at + extra, ran) for at, ran in office_hours(21) for extra in (0, 3600, 7200)]
    found = planned(jobs, "--p95-wait", "1s", "--time-zone", "Europe/Berlin")
    assert found["values"]["annotations"] == {"arcfold/schedule": "Mon-Fri 10:00-19:00 Europe/Berlin min=1"}
    assert found["heldOut"]["meetsTarget"]
    assert not planned(jobs[:80], "--p95-wait", "1s")["policy"]["schedule"]


def test_days_that_differ_from_those_fitted_are_said_to_miss():
    jobs = office_hours(14) + [(at, 60) for at, _ in office_hours(19)[-3:] for _ in range(10)]
    found = planned(jobs, "--mean-wait", "5s")
    assert not found["heldOut"]["meetsTarget"] and "misses the target" in found["notes"][0]
    assert found["meanWaitSeconds"] <= 5 and found["bestFixed"]["meetsTarget"]
    assert found["heldOut"]["policy"] != found["policy"] and "fitted to all days" in found["notes"][1]


def test_a_target_that_the_maximum_forbids_gets_no_values():
    options = ("--start-time", "60s", "--mean-wait", "5s", "--max-runners", "1")
    text = run("plan", "-", *options, stdin=csv_of([(MONDAY, 600)] * 3)).stdout
    assert "No pool meets the target" in text and "minRunners" not in text


def test_the_text_ends_in_values_and_the_page_has_a_point_for_each_row(tmp_path):
    options = ("--start-time", "60s", "--mean-wait", "5s", "--html", tmp_path / "plan.html")
    text = run("plan", "-", *options, stdin=csv_of(office_hours(3))).stdout
    assert "minRunners" in yaml.safe_load(text.partition("chart values:")[2])
    page = (tmp_path / "plan.html").read_text()
    assert page.count("</title></circle>") == page.count("<tr>") - 1 > 1


def test_githubs_records_need_a_start_time():
    assert "add --start-time" in refusal(run("plan", "-", stdin=csv_of([(MONDAY, 5)])))
