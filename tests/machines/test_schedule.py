"""Recurring windows override a set's bounds."""

from datetime import UTC, datetime

import pytest

from specs.scale_set.windows import override_at, parse_schedule
from tests.machines.support import assert_survives, land_job_as_runner_is_retired, names, until_online

SCHEDULE = "arcfold/schedule"
OFFICE = "Mon-Fri 08:00-18:00 Europe/Berlin min=20 max=50"
NONE = (None, None)


def in_force(text, utc):
    """The bounds at a moment in UTC, and the next change."""
    windows, fault = parse_schedule(text)
    assert fault == ""
    bounds, change = override_at(windows, datetime.fromisoformat(utc).replace(tzinfo=UTC).timestamp())
    return bounds, change and datetime.fromtimestamp(change, UTC).strftime("%Y-%m-%d %H:%M")


@pytest.mark.parametrize(
    ("text", "utc", "bounds", "change"),
    [
        # 2027-01-15 is a Friday.
        (OFFICE, "2027-01-15 06:59", NONE, "2027-01-15 07:00"),
        (OFFICE, "2027-01-15 07:00", (20, 50), "2027-01-15 17:00"),
        (OFFICE, "2027-01-15 17:00", NONE, "2027-01-18 07:00"),
        ("Fri 22:00-06:00 UTC min=1", "2027-01-16 05:00", (1, None), "2027-01-16 06:00"),
        ("Fri 22:00-06:00 UTC min=1", "2027-01-15 05:00", NONE, "2027-01-15 22:00"),
        ("Fri 22:00-06:00 UTC min=1", "2027-01-16 06:00", NONE, "2027-01-22 22:00"),
        ("Fri-Mon 00:00-24:00 UTC max=0", "2027-01-15 12:00", (None, 0), "2027-01-19 00:00"),
        ("tuesday, Thu 9:00-10:00 Asia/Kolkata MIN = 2", "2027-01-15 12:00", NONE, "2027-01-19 03:30"),
        ("daily 00:00-24:00 UTC min=1", "2027-01-15 12:00", (1, None), None),
    ],
)
def test_windows_open_and_close_by_their_zones_clock(text, utc, bounds, change):
    assert in_force(text, utc) == (bounds, change)


@pytest.mark.parametrize(
    ("hours", "utc", "is_open", "change"),
    [
        # Berlin skips from 02:00 to 03:00 on 28 March 2027, at 01:00 UTC.
        ("08:00-18:00", "2027-03-27 17:00", False, "2027-03-28 06:00"),
        ("22:00-06:00", "2027-03-27 21:00", True, "2027-03-28 04:00"),
        ("02:30-05:00", "2027-03-28 00:00", False, "2027-03-28 01:30"),
        ("01:00-02:30", "2027-03-28 00:00", True, "2027-03-28 01:30"),
        # It passes from 02:00 to 03:00 twice on 31 October, from 00:00 to 02:00 UTC.
        ("08:00-18:00", "2027-10-30 16:00", False, "2027-10-31 07:00"),
        ("02:15-02:45", "2027-10-31 00:00", False, "2027-10-31 00:15"),
        ("02:15-02:45", "2027-10-31 00:15", True, "2027-10-31 01:45"),
    ],
)
def test_daylight_saving_changes(hours, utc, is_open, change):
    assert in_force(f"daily {hours} Europe/Berlin min=1", utc) == ((1, None) if is_open else NONE, change)


def test_a_window_that_the_clocks_skip_opens_again_a_week_later():
    skipped = "Sun 02:30-03:00 Europe/Berlin min=1"
    assert in_force(skipped, "2027-03-21 02:00") == (NONE, "2027-04-04 00:30")


def test_windows_of_two_zones_that_meet_in_winter_part_in_summer():
    both = "daily 00:00-12:00 UTC min=1; daily 12:00-24:00 Europe/London min=1"
    assert in_force(both, "2027-01-15 12:00") == ((1, None), "2027-03-28 23:00")


@pytest.mark.parametrize("separator", ["\n", ";", " ;\r\n\n"])
def test_the_later_window_wins_each_bound_that_it_gives(separator):
    text = separator.join(["daily 08:00-18:00 UTC min=2 max=9", "daily 12:00-13:00 UTC min=5"])
    assert in_force(text, "2027-01-15 11:00") == ((2, 9), "2027-01-15 12:00")
    assert in_force(text, "2027-01-15 12:00") == ((5, 9), "2027-01-15 13:00")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Mon-Fri 08:00-18:00 min=1", "a time zone"),
        ("Mo-Fr 08:00-18:00 UTC min=1", "'Mo' is not a day"),
        ("Mon 8-18 UTC min=1", "'8-18' is not"),
        ("Mon 08:00-08:00 UTC min=1", "two different times"),
        ("Mon 08:00-24:01 UTC min=1", "00:00 to 24:00"),
        ("Mon 08:00-18:00 Europe/Atlantis min=1", "'Europe/Atlantis' is not a time zone"),
        ("Mon 08:00-18:00 Europe min=1", "'Europe' is not a time zone"),
        ("Mon 08:00-18:00 ../UTC min=1", "is not a time zone"),
        ("Mon 08:00-18:00 UTC min=-1", "neither min=N nor max=N"),
        ("Mon 08:00-18:00 UTC min=3 max=2", "min is above max"),
        (f"{OFFICE}; nonsense", "in 'nonsense'"),
        (";".join([OFFICE] * 51), "the limit is 50"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_text_gives_no_window_and_names_the_fault(text, named):
    windows, fault = parse_schedule(text)
    assert (windows, named in fault) == ((), True), fault


# The world's clock starts on a Friday, at 09:00 in Berlin.
SOON = "Fri 09:10-09:20 Europe/Berlin min=3 max=4"


def test_the_pool_follows_the_window_and_the_status_shows_it(world):
    ci = world.serve(min_runners=1, max_runners=9, annotations={SCHEDULE: SOON})
    assert ci.status["schedule"] == {"minRunners": 1, "maxRunners": 9, "nextChange": "2027-01-15T08:10:00Z"}
    until_online(world, ci, 3, within=600)
    assert (600 < world.elapsed < 605, ci.session.capacity) == (True, 4)
    assert ci.status["schedule"] == {"minRunners": 3, "maxRunners": 4, "nextChange": "2027-01-15T08:20:00Z"}
    until_online(world, ci, 1, within=610)
    assert (world.elapsed > 1200, ci.session.capacity) == (True, 9)
    assert [each.reason for each in world.events] == ["Serving"]


def test_a_job_that_lands_as_the_window_closes_finishes(world):
    ci = world.serve(annotations={SCHEDULE: "Fri 09:00-09:01 Europe/Berlin min=1"})
    assert_survives(world, ci, land_job_as_runner_is_retired(world, ci, within=70), 200)


@pytest.mark.parametrize(("bounds", "expected"), [("min=5", 3), ("max=1", 1)])
def test_the_maximum_caps_the_minimum_wherever_each_comes_from(world, bounds, expected):
    ci = world.serve(min_runners=2, max_runners=3, annotations={SCHEDULE: f"daily 00:00-24:00 UTC {bounds}"})
    assert len(ci.pods) == expected


def test_an_open_window_survives_a_loss_of_the_log_and_ends_with_its_annotation(world):
    ci = world.serve(annotations={SCHEDULE: "daily 00:00-24:00 UTC min=2"})
    warm = names(ci.pods)
    world.lose_log()
    world.run(30)
    assert names(ci.pods) == warm != set()
    ci.edit(annotations={SCHEDULE: None})
    until_online(world, ci, 0, within=10)
    assert "schedule" not in ci.status


def test_a_bad_schedule_gives_a_condition_and_the_specs_bounds_hold(world):
    ci = world.serve(min_runners=1, annotations={SCHEDULE: "daily 00:00-24:00 UTC min=2"})
    ci.edit(annotations={SCHEDULE: "daily 00:00-24:00 Mars min=2"})
    ci.until_ready("InvalidSpec", 2)
    until_online(world, ci, 1, within=10)
    assert (SCHEDULE in ci.ready.message, "'Mars'" in ci.ready.message) == (True, True)
    world.until_done(ci.queue())
