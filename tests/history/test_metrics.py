"""What a dashboard by scale set needs of the job metrics."""

from tests.runtime.test_metrics import STARTS, ask_for
from workers.github.model import JobEntry
from workers.metrics.jobs import JobMeter

SETS = ("ci/linux", "ml/gpu")


def scrape(meter):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in meter.collect()
        for sample in family.samples
    }


def test_job_metrics_can_be_labelled_by_set(store):
    meter = JobMeter(store)
    for count, key in enumerate(SETS, 1):
        ask_for(store, "counters", STARTS, "name", "namespace", key=key)
        meter.received(key, [JobEntry("JobStarted")] * count)
    scrape(meter)
    assert scrape(meter) == {(STARTS, "linux", "ci"): 1, (STARTS, "gpu", "ml"): 2}


def test_each_new_series_is_zero_in_its_first_scrape(store):
    name, meter = "gha_job_startup_duration_seconds", JobMeter(store)
    ask_for(store, "histograms", name, "job_name", key=SETS[0], buckets=[5])

    def start(job_name):
        job = JobEntry("JobStarted", display_name=job_name, assigned_at=10.0, runner_assigned_at=13.0)
        meter.received(SETS[0], [job])

    start("old")
    assert list(scrape(meter).values()) == [0, 0, 0, 0]
    start("new")
    counts = [
        [each[f"{name}_count", job] for job in ("old", "new")] for each in (scrape(meter), scrape(meter))
    ]
    assert counts == [[1, 0], [1, 1]]
