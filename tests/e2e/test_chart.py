import re
import subprocess
import urllib.request

import pytest
import redis
import yaml

from arcfold import __version__
from sandbox.manifests import release as release_objects
from sandbox.processes import LOOPBACK
from specs.kube.crds import crds
from tests.e2e.arc_objects import ERAS, LeftByArc
from tests.e2e.harness import HOME, ROOT, SCOPE, all_run, all_succeed, eventually
from tests.e2e.helm import CHART, Helm, Node, container_of, memory_of, of_kind

ALL_OPTIONAL = dict.fromkeys(("events", "podLogs", "patchPods", "podDisruptionBudgets"), True)
VALUES_OF_ARC = {
    "replicaCount": 2,
    "labels": {"team": 7},
    "podLabels": {"tier": "ci"},
    "podAnnotations": {"note": "yes"},
    "imagePullSecrets": [{"name": "pull"}],
    "env": [{"name": "GIVEN", "value": "yes"}],
    "volumes": [{"name": "vault", "secret": {"secretName": "vault"}}],
    "volumeMounts": [{"name": "vault", "mountPath": "/vault"}],
    "resources": {"limits": {"memory": "128Mi"}},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "priorityClassName": "system-cluster-critical",
    "metrics": {"controllerManagerAddr": ":8080", "listenerAddr": ":9090", "listenerEndpoint": "/other"},
    "pprof": {"addr": ":6060"},
    "flags": {
        "logLevel": "debug",
        "logFormat": "json",
        "updateStrategy": "eventual",
        "runnerMaxConcurrentReconciles": 2,
        "excludeLabelPropagationPrefixes": ["a.example/", "b.example/"],
        "k8sClientRateLimiterQPS": 200,
        "k8sClientRateLimiterBurst": 300,
        "rateLimiter": {"name": "typed_rate_limiter"},
        "healthProbeBindAddress": ":8080",
    },
}


@pytest.fixture
def offline(tmp_path):
    (tmp_path / "no-cluster").touch(0o600)
    return Helm(tmp_path / "no-cluster", tmp_path)


@pytest.fixture
def helm(stage):
    return Helm(stage.box.admin_kubeconfig, stage.directory)


@pytest.fixture
def install(stage, helm):
    """Installs the release `fold`, and gives Helm's notes and a node for its pods."""
    nodes = []

    def install(namespace, values):
        nodes.append((namespace, Node(stage.box, stage.directory, namespace)))
        return helm("install", "fold", CHART, "--namespace", namespace, values=values), nodes[-1][1]

    yield install
    for namespace, node in nodes:
        stage.processes += node.processes
        for process in reversed(node.processes):
            process.stop()
        helm("uninstall", "fold", "--namespace", namespace, "--ignore-not-found")


def bound_to_the_chart(stage, objects, home):
    """As the scale-set chart does it: the account is read off the one Deployment with ARC's label."""
    [found] = stage.cluster.list("Deployment", labels="app.kubernetes.io/part-of=gha-rs-controller")
    labels, prefix = found["metadata"]["labels"], "actions.github.com/controller-service-account"
    assert labels[f"{prefix}-namespace"] == home
    for binding in of_kind(objects, "RoleBinding"):
        binding["subjects"] = [
            {"kind": "ServiceAccount", "name": labels[f"{prefix}-name"], "namespace": home}
        ]
    return objects


def requests_of(stage, home):
    account = f"system:serviceaccount:{home}:fold-gha-rs-controller"
    return [each for each in stage.box.plane.audit_events() if each["user"]["username"] == account]


def answers(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://{LOOPBACK}:{port}{path}", timeout=10
        ):
            return True
    except OSError:
        return False


def takes_logins(url):
    try:
        with redis.Redis.from_url(url) as client:
            return client.ping()
    except redis.ConnectionError:
        return False


@pytest.mark.cluster
def test_one_install_takes_over_and_serves_with_its_own_redis_and_rights(stage, helm, install):
    volume_comes_later = {"redis": {"persistence": {"checkClass": False}}}
    notes, node = install(HOME, {**VALUES_OF_ARC, **volume_comes_later, "rbac": {"optional": ALL_OPTIONAL}})
    [stateful_set], deployments = (
        stage.cluster.list("StatefulSet", HOME),
        stage.cluster.list("Deployment", HOME),
    )
    arc = LeftByArc(stage, ERAS["0.14.2"])
    stage.cluster.apply(of_kind(bound_to_the_chart(stage, arc.release.objects, HOME), "RoleBinding"))
    arc.add_listener(runner_set := arc.add_runner_set())
    inherited = arc.start_job(runner_set)

    node.run_redis(stateful_set)
    env = node.environment(deployments[-1])
    eventually(lambda: takes_logins(env["REDIS_URL"]))
    assert not takes_logins(f"redis://{LOOPBACK}:{node.redis_port}")
    roles = [node.run_role(each) for each in deployments]
    arc.end_session_with_pod()
    arc.release.serve(3)

    for deployment, role in zip(deployments, roles, strict=True):
        container = container_of(deployment)
        probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
        [metrics] = [each["containerPort"] for each in container["ports"] if each["name"] == "metrics"]
        for get in (*probes, {"port": metrics, "path": "/metrics"}):
            eventually(lambda role=role, get=get: answers(role.ports[get["port"]], get["path"]))
        assert role.log.count("has no effect") == notes.count("has no effect") == 7
    assert "little for Python" in notes
    eventually(lambda: stage.cluster.list("PodDisruptionBudget", stage.namespace))
    arc.release.says("Serving")
    for command in (["status"], ["explain", arc.release.key], ["export", arc.release.key]):
        shown = subprocess.run(["arcfold", *command], env=env, capture_output=True, text=True, timeout=60)
        assert (shown.returncode, "linux" in shown.stdout) == (0, True), shown.stderr
    refused = (each for each in requests_of(stage, HOME) if each["responseStatus"]["code"] == 403)
    assert {each["requestURI"].partition("?")[0] for each in refused} <= {
        "/api/v1/nodes"
    }  # an optional right

    arc.release.uninstall()
    stage.github.finish_job(inherited)
    all_succeed([inherited])
    eventually(lambda: not (arc.release.remaining or arc.release.leftovers or arc.remaining_listener_parts()))

    helm("upgrade", "fold", CHART, "--namespace", HOME, values={})
    assert node.environment(deployments[-1])["REDIS_URL"] == env["REDIS_URL"]


@pytest.mark.cluster
def test_single_namespace_mode_makes_no_cluster_wide_request_and_takes_an_external_redis(
    stage, helm, install
):
    home, cluster = stage.new_namespace(), stage.cluster
    about = {"name": "cache", "namespace": home}
    cluster.create({"kind": "Secret", "metadata": about, "stringData": {"url": stage.box.redis_url}})
    values = {
        "flags": {"watchSingleNamespace": stage.namespace},
        "redis": {"external": {"secretName": "cache"}},
        "rbac": {"takeover": False, "optional": {"events": False}},
    }
    _, node = install(home, values)
    made = {each["kind"] for each in helm.render(values)}
    assert made == {"ServiceAccount", "Role", "RoleBinding", "Deployment"}
    [_] = cluster.list(
        "Deployment", home, f"actions.github.com/controller-watch-single-namespace={stage.namespace}"
    )

    for deployment in cluster.list("Deployment", home):
        node.run_role(deployment)
    unwatched = stage.install("unwatched", namespace=stage.new_namespace())
    objects = release_objects(
        "linux", stage.namespace, stage.github.config_url(SCOPE), stage.github.issue_pat()
    )
    release = stage.apply(bound_to_the_chart(stage, objects, home))
    [job] = release.queue(duration_s=None)
    all_run([job])
    release.uninstall()
    stage.github.finish_job(job)
    eventually(lambda: not (release.remaining or release.leftovers))

    assert (job.result, unwatched.status) == ("succeeded", {})
    targets = [each["objectRef"] for each in requests_of(stage, home) if "objectRef" in each]
    # Asking for one's own rights has no namespace, and needs no grant.
    reached = {each.get("namespace") for each in targets if each["resource"] != "selfsubjectaccessreviews"}
    assert reached == {home, stage.namespace}

    heartbeat = ("ServiceAccount", home, f"arcfold-heartbeat-{stage.namespace}")
    assert [each["kind"] for each in cluster.get(*heartbeat)["metadata"]["ownerReferences"]] == ["Role"]
    helm("uninstall", "fold", "--namespace", home)
    eventually(lambda: not cluster.get(*heartbeat))


def test_the_chart_has_the_crds_and_the_version_of_the_code():
    shipped = list(yaml.safe_load_all((CHART / "crds" / "crds.yaml").read_text()))
    if shipped != crds():
        pytest.fail("the chart's CRDs have drifted: run `arcfold crds > charts/arcfold/crds/crds.yaml`")
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_the_values_of_arc_reach_the_pods(offline):
    deployments = of_kind(
        offline.render({**VALUES_OF_ARC, "roles": {"watch": {"replicas": 0}}}), "Deployment"
    )

    assert [each["spec"]["replicas"] for each in deployments] == [0, 2, 2]
    for deployment in deployments:
        template, container = deployment["spec"]["template"], container_of(deployment)
        assert {"team": "7", "tier": "ci"}.items() <= template["metadata"]["labels"].items()
        for key in ("imagePullSecrets", "nodeSelector", "tolerations", "priorityClassName"):
            assert template["spec"][key] == VALUES_OF_ARC[key]
        for key, holder in (("env", container), ("volumeMounts", container), ("volumes", template["spec"])):
            assert VALUES_OF_ARC[key][0] in holder[key]
        assert container["resources"] == VALUES_OF_ARC["resources"]
        prefixes = {f"--exclude-label-propagation-prefix={each}.example/" for each in "ab"}
        assert {"--log-format=json", "--api-qps=200", *prefixes} <= set(container["args"])


@pytest.mark.parametrize(
    ("values", "account", "is_made"),
    [
        ({}, "arc-gha-rs-controller", True),
        ({"nameOverride": "other"}, "arc-other", True),
        ({"fullnameOverride": "whole"}, "whole", True),
        ({"serviceAccount": {"create": False, "name": "kept"}}, "kept", False),
    ],
)
def test_the_account_is_the_one_that_the_same_values_give_with_arc(offline, values, account, is_made):
    objects = offline.render(values, release="arc")

    assert [each["metadata"]["name"] for each in of_kind(objects, "ServiceAccount")] == [account] * is_made
    assert {subject["name"] for each in objects for subject in each.get("subjects", [])} == {account}
    assert {
        each["spec"]["template"]["spec"]["serviceAccountName"] for each in of_kind(objects, "Deployment")
    } == {account}


def test_optional_rights_can_be_kept_to_some_namespaces(offline):
    objects = offline.render({"rbac": {"optional": {**ALL_OPTIONAL, "namespaces": ["a", "b"]}}})

    def granted_in(resource, verb):
        rules = [
            (each["metadata"].get("namespace"), rule) for each in objects for rule in each.get("rules", [])
        ]
        return {where for where, rule in rules if resource in rule["resources"] and verb in rule["verbs"]}

    assert granted_in("pods", "patch") == granted_in("pods/log", "get") == {"a", "b"}
    assert granted_in("secrets", "get") == granted_in("pods", "create") == set()
    assert granted_in("autoscalingrunnersets", "delete") == set()


@pytest.mark.cluster
def test_every_pod_passes_the_restricted_standard_and_only_the_roles_reach_redis(stage, offline):
    enforced = {"pod-security.kubernetes.io/enforce": "restricted"}
    stage.cluster.patch("Namespace", None, stage.namespace, {"metadata": {"labels": enforced}})
    objects = offline.render({"serviceAccount": {"name": "fold"}}, namespace=stage.namespace)
    stage.cluster.apply(of_kind(objects, "ServiceAccount"))
    templates = [each["spec"]["template"] for each in objects if "template" in each.get("spec", {})]
    [policy] = of_kind(objects, "NetworkPolicy")

    def selected(selector):
        found = []
        for labels in (each["metadata"]["labels"] for each in templates):
            among = all(
                labels[each["key"]] in each["values"] for each in selector.get("matchExpressions", [])
            )
            if among and selector["matchLabels"].items() <= labels.items():
                found.append(labels["app.kubernetes.io/component"])
        return sorted(found)

    for template in templates:
        pod = {"metadata": {"name": "probe"}, "spec": template["spec"]}
        admitted = stage.cluster.request("POST", f"/api/v1/namespaces/{stage.namespace}/pods?dryRun=All", pod)
        assert admitted["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert selected(policy["spec"]["podSelector"]) == ["redis"]
    assert selected(policy["spec"]["ingress"][0]["from"][0]["podSelector"]) == ["listen", "watch", "work"]


@pytest.mark.parametrize(
    ("retention", "redis_values", "expected"),
    [
        ({}, {}, ("256Mi", "768Mi", 1216, "1824Mi")),
        ({"size": "32Mi"}, {}, ("32Mi", "768Mi", 1216, "1824Mi")),
        ({"size": "1Gi"}, {}, ("1024Mi", "3072Mi", 4672, "7008Mi")),
        ({"size": "0.5Gi", "scaleSets": 4}, {}, ("512Mi", "2048Mi", 3136, "4704Mi")),
        ({"total": "128Mi"}, {}, ("256Mi", "128Mi", 256, "384Mi")),
        ({"total": "128Mi", "scaleSets": 1}, {}, ("256Mi", "128Mi", 448, "672Mi")),
        ({"size": "32Mi"}, {"resources": {"limits": {"memory": "256Mi"}}}, ("32Mi", "96Mi", 208, "256Mi")),
        ({"size": "32Mi"}, {"persistence": {"size": "768Mi"}}, ("32Mi", "128Mi", 256, "384Mi")),
    ],
)
def test_the_memory_of_redis_follows_the_retention(offline, retention, redis_values, expected):
    size, total, *memory = expected
    objects = offline.render({"retention": retention, "redis": redis_values})

    assert memory_of(*of_kind(objects, "StatefulSet")) == tuple(memory)
    for container in map(container_of, of_kind(objects, "Deployment")):
        assert f"--retention-size={size}" in container["args"]
        assert {"name": "ARCFOLD_RETENTION_TOTAL", "value": total} in container["env"]


@pytest.mark.parametrize(("size", "memory"), [("64Mi", (1216, "1824Mi")), ("1Gi", (2112, "3168Mi"))])
def test_redis_makes_room_for_a_larger_job_history(offline, size, memory):
    objects = offline.render({"settings": {"history": "90d", "history-size": size}})

    assert memory_of(*of_kind(objects, "StatefulSet")) == memory
    for container in map(container_of, of_kind(objects, "Deployment")):
        assert {"--history=90d", f"--history-size={size}"} <= set(container["args"])


@pytest.mark.parametrize(("version", "is_raised"), [("1.35.2-eks-1", True), ("1.35.4", False)])
def test_a_broken_redis_does_not_count_against_its_own_replacement(offline, version, is_raised):
    assert ("maxUnavailable: 2" in offline("template", CHART, "--kube-version", version)) == is_raised


def test_your_own_redis_has_a_total_only_if_you_give_one(offline):
    own = {"redis": {"external": {"secretName": "cache"}}}
    assert "RETENTION_TOTAL" not in str(offline.render(own))
    assert "RETENTION_TOTAL" in str(offline.render({**own, "retention": {"total": "1Gi"}}))


def test_monitoring_scrapes_a_port_that_exists_and_alerts_on_series_that_do(offline):
    objects = offline.render({"podMonitor": {"enabled": True}, "alerts": {"enabled": True}})

    [monitor], [rules] = of_kind(objects, "PodMonitor"), of_kind(objects, "PrometheusRule")
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    for container in map(container_of, of_kind(objects, "Deployment")):
        assert {"name": endpoint["port"], "containerPort": 8080} in container["ports"]
        assert "--metrics-addr=:8080" in container["args"]
    queries = " ".join(rule["expr"] for rule in rules["spec"]["groups"][0]["rules"])
    source = " ".join(path.read_text() for path in (ROOT / "workers").rglob("*.py"))
    series = set(re.findall(r"arcfold_(\w+?)(?:_total)?\b", queries))
    assert series
    assert {name for name in series if f"arcfold_{name}" not in source} == set()
    assert 'job="control/arcfold"' in queries


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"image": {"repository": "mirror/gha-runner-scale-set-controller"}}, "names ARC's image"),
        ({"serviceAccount": {"create": False}}, "set serviceAccount.name"),
        ({"serviceAccount": {"name": "default"}}, "choose another name"),
        ({"retention": {"size": "lots"}}, "write it like 256Mi"),
        ({"retention": {"total": 768}}, "write it like 768Mi"),
        ({"retention": {"total": "768m"}}, "write it like 256Mi"),
        ({"retention": {"scaleSets": 0}}, "1 or more"),
        ({"settings": {"retention-total": "1Gi"}}, "use retention.total"),
        ({"redis": {"resources": {"limits": {"memory": "256Mi"}}}}, "lower retention.size"),
        ({"settings": {"watch-single-namespace": "ci"}}, "use flags.watchSingleNamespace"),
        ({"metrics": {"controllerManagerAddr": 8080}}, 'write it like ":8080"'),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_fix(offline, values, words):
    result = offline.attempt("template", CHART, values=values)
    assert result.returncode == 1
    assert words in result.stderr
