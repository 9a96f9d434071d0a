import subprocess
import sys

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from events.access import Access
from events.codec import encode
from events.commands import DropSession, HoldSession
from events.log.folding import Commit
from events.log.watching import WatcherTerm
from tests.runtime.support import KEY, commit, deliver, lease_of, member
from workers.github.model import JobEntry
from workers.metrics.catalog import MetricSpec, metric_specs
from workers.metrics.jobs import MOST_SERIES, JobMeter
from workers.metrics.sets import SetGauges
from workers.metrics.summary import Summary

STARTS = "gha_started_jobs_total"


def lines(collector):
    registry = CollectorRegistry()
    registry.register(collector)
    generate_latest(registry)  # a job's new series is 0 in its first scrape
    return [line for line in generate_latest(registry).decode().splitlines() if not line.startswith("#")]


def summarize(store, key=KEY, **fields):
    commit(store, member(store), key, summary=encode(Summary("Serving", **fields)))


def ask_for(store, section, name, *labels, key=KEY, **more):
    summarize(store, key, listener_metrics={section: {name: {"labels": labels, **more}}})


def gauges(store):
    term = WatcherTerm(store, 60)
    assert term.acquire()
    found = lines(SetGauges(term.readings, "arc-systems"))
    term.resign()
    assert lines(SetGauges(term.readings, "arc-systems")) == []
    return found


def test_the_default_buckets_are_the_45_of_arc():
    bounds = MetricSpec().bounds
    assert (len(bounds), bounds[0], bounds[-2:]) == (46, 0.01, (3600, float("inf")))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"gauges": {STARTS: {}}}, "belongs under counters"),
        ({"counters": {STARTS: {"labels": ["job-name"]}}}, "does not allow"),
        ({"histograms": {"gha_job_startup_duration_seconds": {"labels": ["le"]}}}, "does not allow"),
        ({"histograms": {"gha_job_startup_duration_seconds": {"buckets": [1] * 201}}}, "200 buckets"),
        ({"counters": [STARTS]}, "Expected"),
    ],
)
def test_a_bad_part_of_listener_metrics_is_skipped_and_named(given, words):
    found, [problem] = metric_specs(given)
    assert not found and words in problem


@pytest.mark.parametrize(
    ("ref", "name", "target"),
    [
        ("o/r/.github/workflows/ci.yml@refs/heads/a/b", "ci", "heads/a/b"),
        ("o/r/.github/workflows/ci.yaml@refs/pull/7/merge", "ci", "pull/7"),
        ("o/r/.github/workflows/ci.yml@0a1b2c", "ci", ""),
        ("o/r/.github/workflows/ci.yml@refs/tags/a@b", "", ""),
    ],
)
def test_the_workflow_labels_come_from_its_ref(store, ref, name, target):
    ask_for(store, "counters", STARTS, "job_workflow_name", "job_workflow_target")
    meter = JobMeter(store)
    meter.received(KEY, [JobEntry("JobStarted", workflow_ref=ref)])
    assert lines(meter) == [f'{STARTS}{{job_workflow_name="{name}",job_workflow_target="{target}"}} 1.0']


def test_a_histogram_counts_whole_seconds_of_jobs_that_had_a_runner(store):
    name = "gha_job_execution_duration_seconds"
    ask_for(store, "histograms", name, buckets=[5, 0.5])
    meter = JobMeter(store)
    ran = JobEntry("JobCompleted", runner_assigned_at=10.1, finished_at=15.9)
    meter.received(KEY, [ran, JobEntry("JobCompleted", finished_at=20.0), JobEntry("JobAssigned")])
    assert [line.removeprefix(name) for line in lines(meter)] == [
        *('_bucket{le="0.5"} 0.0', '_bucket{le="5"} 1.0', '_bucket{le="+Inf"} 1.0'),
        *("_count 1.0", "_sum 5.0"),
    ]


def test_the_least_recently_used_job_series_make_room(store):
    ask_for(store, "counters", STARTS, "job_name")
    meter = JobMeter(store)
    names = [name for number in range(2 * MOST_SERIES) for name in ("usual", f"once-{number}")]
    meter.received(KEY, [JobEntry("JobStarted", display_name=name) for name in names])
    assert len(lines(meter)) == MOST_SERIES
    assert f'{STARTS}{{job_name="usual"}} {2.0 * MOST_SERIES}' in lines(meter)


def test_a_series_that_two_sets_feed_never_falls_and_goes_with_the_last(store):
    meter = JobMeter(store)
    for key in (KEY, "ci/other"):
        ask_for(store, "counters", STARTS, key=key)
        meter.received(key, [JobEntry("JobStarted")])
    meter.forget(KEY)
    assert lines(meter) == [f"{STARTS} 2.0"]
    meter.forget("ci/other")
    assert lines(meter) == []


def test_an_edit_of_listener_metrics_drops_the_earlier_series(store):
    meter = JobMeter(store)
    for label in ("job_name", "event_name"):
        ask_for(store, "counters", STARTS, label)
        meter.received(KEY, [JobEntry("JobStarted", display_name="build", event_name="push")])
    assert lines(meter) == [f'{STARTS}{{event_name="push"}} 1.0']


def test_gauges_that_no_label_tells_apart_are_added_up(store):
    for key in (KEY, "ci/other"):
        summarize(
            store, key, gauges={"gha_max_runners": 3}, listener_metrics={"gauges": {"gha_max_runners": {}}}
        )
    assert [line for line in gauges(store) if "gha_max" in line] == ["gha_max_runners 6.0"]


def test_a_set_whose_fold_crashed_is_not_ready_until_it_is_folded_again(store):
    def reasons():
        return [line.split('"')[5] for line in gauges(store) if line.startswith("arcfold_ready")]

    summarize(store)
    lease_of(store, member(store)).isolate("a crash")
    store.redis.hdel(f"arcfold:meta:{KEY}", "paused_until")
    commit(store, member(store))
    assert reasons() == ["InternalError"]
    summarize(store)
    assert reasons() == ["Serving"]


def test_an_entry_that_arrives_during_a_fold_counts_as_lag(store):
    def unfolded_at():
        term = WatcherTerm(store, 60)
        term.acquire()
        [reading] = term.readings()
        term.resign()
        return reading.unfolded_at

    lease = lease_of(store, member(store))
    deliver(store, whole=True)
    lease.commit(Commit(), go_on=False)
    assert unfolded_at() == list(store.read(KEY))[-1].at
    summarize(store)
    assert unfolded_at() == 0


def test_the_time_since_the_last_poll_is_served_only_while_a_session_is_ordered(store):
    held = HoldSession(Access("ci", "", ""), 1, 5)
    for order, is_served in ((held, True), (DropSession(held), False)):
        commit(store, member(store), order=order)
        assert any("since_last_poll" in line for line in gauges(store)) is is_served


def test_a_process_without_metrics_imports_nothing_for_them():
    program = (
        "import sys, workers.process.supervisor;"
        "import workers.watcher.main, workers.listener.main, workers.worker.main;"
        "print([name for name in sys.modules if name.startswith(('prometheus', 'workers.metrics'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
