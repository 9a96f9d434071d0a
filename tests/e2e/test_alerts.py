"""promtool judges the chart's alerts, on what the product's own collectors serve in the simulated world."""

import subprocess
from collections import defaultdict

import pytest
import yaml
from prometheus_client import CollectorRegistry

from events.facts import Decision, Outcome
from events.log.metering import Reading
from sandbox import binaries
from tests.e2e.harness import ROOT
from tests.world import World, fates
from workers.metrics import sets, work
from workers.metrics.outage import OutageGauge

RULES = ROOT / "charts" / "arcfold" / "alerts.yaml"
HEALTHY_MINUTES, MINUTES = 3, 40
CONTAINERS = {"watch": "watcher", "listen": "listener", "work": "worker"}


class Prometheus:
    """Scrapes once a minute. Only what Redis adds to a reading, and `up`, are made up here."""

    def __init__(self, world, monkeypatch):
        self.series, self._minute = defaultdict(dict), 0
        self._world, self._monkeypatch = world, monkeypatch
        self._of_worker, self._of_watcher = CollectorRegistry(), CollectorRegistry()
        monkeypatch.setattr(work, "REGISTRY", self._of_worker)
        self._meter, self._metered = work.WorkMeter(), defaultdict(int)
        self._of_watcher.register(sets.SetGauges(self._readings, "arc-systems"))
        self._polled_at = self._folded_at = world.now

    def scrape(self):
        world = self._world
        self._polled_at = world.now if world.listener.running else self._polled_at
        self._folded_at = world.now if world.worker.running else self._folded_at
        self._meter_the_logs()
        for container, role in CONTAINERS.items():
            is_up = world.redis_is_down or getattr(world, role).running
            self._store("up", {}, container, int(is_up))
            for family in self._families(role) if is_up else ():
                for sample in family.samples:
                    self._store(sample.name, sample.labels, container, sample.value)
        self._minute += 1

    def _families(self, role):
        outage = OutageGauge()
        lookout = self._world.lookouts.of(role)
        outage.reported, outage.missing = lambda: lookout.reported, lambda: lookout.state.beat.missing
        self._monkeypatch.setattr(sets, "OUTAGE", outage)
        own = {"watcher": self._of_watcher, "worker": self._of_worker}.get(role, CollectorRegistry())
        return [*outage.collect(), *own.collect()]

    def _store(self, name, labels, container, value):
        labels = {**labels, "job": "ARCFOLD_JOB", "container": container}
        pairs = ",".join(f'{key}="{each}"' for key, each in labels.items())
        self.series[f"{name}{{{pairs}}}"][self._minute] = float(value)

    def _readings(self):
        world = self._world
        unfolded_at = 0.0 if world.worker.running else self._folded_at
        return [
            Reading(key, self._meter.summary(each.fold), False, world.now, unfolded_at, self._polled_at)
            for key, each in world.sets.items()
            if not world.redis_is_down
        ]

    def _meter_the_logs(self):
        for stream in self._world.all_streams:
            for entry in stream.entries[self._metered[stream] :]:
                if isinstance(entry.event, Decision):
                    self._meter.moved(entry.event.steps)
                elif isinstance(entry.event, Outcome):
                    self._meter.ran(entry.event, 0.1, entry.event)
            self._metered[stream] = len(stream.entries)


def healthy(world, ci):
    """With a burst that fills the set for some minutes, and a restart of each part."""
    ci.queue(6, duration_s=150)
    world.crash_worker()
    world.lose_log()


def paused(world, ci):
    ci.edit(annotations={"arcfold/paused": "true"})


def redis_is_down(world, ci):
    world.stop_redis()


def no_watcher(world, ci):
    world.watcher.stop()


def no_worker(world, ci):
    world.worker.stop()


def no_listener(world, ci):
    world.listener.stop()


def pods_find_no_node(world, ci):
    ci.edit(annotations={"arcfold/capacity": "fixed"})  # or the job would go back to GitHub's queue
    world.kubelet.set_fate(fates.Unschedulable())
    world.settings.max_reassignments = 1000
    ci.queue()


def always_full(world, ci):
    ci.queue(12, duration_s=500)


def a_runner_dies_in_its_job(world, ci):
    [job] = ci.queue(duration_s=600)
    world.until_running([job])
    world.run(10)
    world.kubelet.oom_kill(ci.pod_of(job))


def calls_keep_failing(world, ci):
    world.fail("github")
    for number in range(7):
        world.install(f"new-{number}")


ALERTS = {
    healthy: set(),
    paused: set(),
    redis_is_down: {"ControllerUnavailable"},
    no_watcher: {"ControllerUnavailable", "RoleDown"},
    no_worker: {"ControllerUnavailable", "RoleDown", "FallingBehind"},
    no_listener: {"NotPolling", "RoleDown"},
    pods_find_no_node: {"ScaleSetNotReady", "JobsWaiting"},
    always_full: {"AtMaxRunners"},
    a_runner_dies_in_its_job: {"JobsLost"},
    calls_keep_failing: {"ScaleSetNotReady", "CommandsFailing"},
}


def values(by_minute):
    last = max(by_minute)
    return " ".join([*(str(by_minute.get(minute, "_")) for minute in range(last + 1)), "stale"])


@pytest.mark.parametrize("fault", ALERTS, ids=lambda fault: fault.__name__)
def test_a_fault_fires_its_alerts_and_no_other(fault, monkeypatch, tmp_path):
    monkeypatch.setattr(World, "compares_cold_fold", lambda world: False)
    world = World()
    world.lookouts.start()
    ci, prometheus = world.serve(max_runners=2), Prometheus(world, monkeypatch)
    for minute in range(MINUTES):
        if minute == HEALTHY_MINUTES:
            fault(world, ci)
        world.run(60)
        prometheus.scrape()

    fired = {
        "expr": 'max by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))',
        "eval_time": f"{MINUTES - 1}m",
        "exp_samples": [{"labels": f'{{alertname="Arcfold{each}"}}', "value": 1} for each in ALERTS[fault]],
    }
    series = [{"series": name, "values": values(each)} for name, each in prometheus.series.items()]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [fired]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
    argv = [binaries.find_promtool(), "test", "rules", tmp_path / "test.yaml"]
    verdict = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr


def test_every_alert_has_a_fault():
    declared = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
    assert declared == {f"Arcfold{each}" for fired in ALERTS.values() for each in fired}
