"""The chart's dashboard, against a real Prometheus that scrapes the sandbox as the PodMonitor says."""

import json
import re
from contextlib import suppress
from string import Template

import pytest
import urllib3
import yaml

from sandbox import binaries
from sandbox.processes import LOOPBACK, free_port
from tests.e2e.harness import eventually
from tests.e2e.helm import Helm, container_of, of_kind

pytestmark = pytest.mark.cluster

# What ARC's sample dashboard asks of its listeners.
OF_ARC = (
    *(f"gha_{each}" for each in ("assigned_jobs", "running_jobs", "desired_runners", "idle_runners")),
    *("gha_registered_runners", "gha_job_startup_duration_seconds_bucket"),
    "gha_job_execution_duration_seconds_bucket",
)


def start_prometheus(stage, endpoint, target):
    """Gives the function that runs a query."""
    names = {"sourceLabels": "source_labels", "targetLabel": "target_label"}
    job = {
        "job_name": "arcfold",
        "scrape_interval": "500ms",
        "static_configs": [{"targets": [target], "labels": {"namespace": "of-the-controller"}}],
        "honor_labels": endpoint["honorLabels"],
        "metric_relabel_configs": [
            {names.get(key, key): value for key, value in rule.items()}
            for rule in endpoint["metricRelabelings"]
        ],
    }
    config, address = stage.directory / "prometheus.yaml", f"{LOOPBACK}:{free_port()}"
    config.write_text(yaml.safe_dump({"scrape_configs": [job]}))
    flags = (f"--config.file={config}", f"--web.listen-address={address}")
    stage.spawn([binaries.find("prometheus"), *flags], cwd=stage.directory)

    def query(text):
        with suppress(urllib3.exceptions.NewConnectionError):
            reply = urllib3.request(
                "GET", f"http://{address}/api/v1/query", fields={"query": text}, retries=False
            )
            assert reply.status in (200, 503), (text, reply.data)
            found = reply.json()["data"]["result"] if reply.status == 200 else []
            return [each for each in found if each["value"][1] != "NaN"]
        return []

    return query


def test_every_query_has_an_answer_and_so_have_those_of_arcs_dashboard(stage):
    values = {"podMonitor": {"enabled": True}, "dashboard": {"enabled": True}, "sharedPools": {"gpu": 4}}
    objects = Helm(stage.box.admin_kubeconfig, stage.directory).render(values)
    [monitor] = of_kind(objects, "PodMonitor")
    [holder] = (
        each for each in of_kind(objects, "ConfigMap") if "grafana_dashboard" in each["metadata"]["labels"]
    )
    dashboard = json.loads(holder["data"]["arcfold.json"])
    of_chart = container_of(of_kind(objects, "Deployment")[0])["args"]
    address = f"{LOOPBACK}:{free_port()}"
    stage.start(
        "run", *(each for each in of_chart if re.match("--(job-|shared-)", each)), f"--metrics-addr={address}"
    )
    query = start_prometheus(stage, monitor["spec"]["podMetricsEndpoints"][0], address)

    release = stage.install(max_runners=4, annotations={"arcfold/pool": "gpu"})
    stage.install("broken", min_runners=2, max_runners=1)
    eventually(lambda: query("arcfold_ready"))
    stage.github.inject("generate_jit_config", status=500, times=1)
    release.serve(3)

    variables = {"namespace": stage.namespace, "set": "linux", "__rate_interval": "5m", "__range": "1h"}
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    assert len(queries) > 25
    for text in (Template(each).substitute(variables) for each in queries):
        eventually(lambda text=text: query(text), 30)
    for variable in dashboard["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        found = query(Template(selector).substitute(variables))
        assert variables[variable["name"]] in {each["metric"][label] for each in found}

    prefix = "actions_github_com_scale_set"
    of_set = f'{prefix}_name="linux", {prefix}_namespace="{stage.namespace}", namespace="{stage.namespace}"'
    assert [name for name in OF_ARC if not query(f"{name}{{{of_set}}}")] == []
    assert not query(f'gha_controller_running_listeners{{{prefix}_name!=""}}')
