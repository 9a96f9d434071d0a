import base64
import shlex
import signal

import pytest

from tests.e2e.harness import HOME, ROOT, all_run, all_succeed, arc_documents, eventually

pytestmark = pytest.mark.cluster


def upstream_release(file, namespace, url, credentials):
    """The chart's own output, with only its URL, its credentials and its namespace changed."""
    objects = arc_documents(file)
    for each in objects:
        each["metadata"]["namespace"] = namespace
        for subject in each.get("subjects", []):
            subject["namespace"] = subject["namespace"].replace("arc-runners", namespace)
        if each["kind"] == "Secret":
            each["data"] = {
                key: base64.b64encode(value.encode()).decode() for key, value in credentials.items()
            }
        if each["kind"] == "AutoscalingRunnerSet":
            each["spec"]["githubConfigUrl"] = url
    return objects


@pytest.mark.slow
def test_the_manifests_of_arc_serve_jobs_with_both_kinds_of_credentials_on_both_generations(stage):
    stage.start()
    releases = []
    for github in (stage.github, stage.box.add_github("pipelines")):
        for scope, credentials in (("pat-org", github.issue_pat()), ("app-org/repo", github.issue_app())):
            namespace = stage.new_namespace()
            for mode in ("default", "dind", "kubernetes-mode", "0.9.3"):
                objects = upstream_release(
                    f"scale-set-{mode}.yaml", namespace, github.config_url(scope), credentials
                )
                releases.append(stage.apply(objects, scope, github))

    all_succeed([job for release in releases for job in release.queue(2)])
    for release in releases:
        release.says("Serving")
        release.uninstall()
    for release in releases:
        eventually(lambda release=release: not (release.remaining or release.leftovers))
        assert release.github.violations == []
    assert [each for release in releases for each in release.github.scale_sets(release.scope)] == []


def test_the_lines_of_the_procfile_serve_a_job_and_stop_cleanly(stage):
    lines = (ROOT / "Procfile").read_text().splitlines()
    roles = [stage.spawn(shlex.split(line.partition(":")[2])) for line in lines if line.strip()]
    release = stage.install(scope="enterprises/example")

    release.serve()

    assert len(stage.github.sessions(release.scope)) == 1
    assert [role.stop() for role in roles] == [0, 0, 0]
    assert stage.github.sessions(release.scope) == []


def test_a_busy_runner_and_its_objects_follow_the_contract_of_arc(stage):
    stage.start()
    container = {"name": "runner", "image": "example.invalid/runner:1", "resources": {"limits": {"cpu": 1}}}
    template = {"spec": {"containers": [container], "fieldOfTomorrow": True}}
    release = stage.install(spec={"template": template})
    [job] = release.queue(duration_s=None, name="build <b>")

    [runner] = eventually(lambda: [each for each in release.runners if each.get("status", {}).get("jobId")])
    [pod], [secret], [runner_set], [listener] = (
        release.pods,
        release.jit_secrets,
        release.runner_sets,
        release.listeners,
    )

    def owner(child):
        return child["metadata"]["ownerReferences"][0]["uid"]

    assert (
        runner["metadata"]["name"] == pod["metadata"]["name"] == secret["metadata"]["name"] == job.runner_name
    )
    assert (runner["status"]["jobDisplayName"], runner["status"]["phase"]) == ("build <b>", "Running")
    assert runner["spec"]["spec"]["fieldOfTomorrow"] is True
    assert owner(pod) == owner(secret) == runner["metadata"]["uid"]
    assert (owner(runner), owner(runner_set)) == (
        runner_set["metadata"]["uid"],
        release.object["metadata"]["uid"],
    )
    assert set(secret["data"]) == {"jitToken", "runnerName", "runnerId", "scaleSetId"}
    assert listener["metadata"]["namespace"] == HOME
    eventually(lambda: release.listeners[0].get("status") == {"sessionId": stage.github.sessions()[0].id})
    eventually(lambda: release.status["runningEphemeralRunners"] == release.status["currentRunners"] == 1)
    eventually(lambda: release.runner_sets[0]["spec"]["replicas"] == 1)
    assert (release.status["phase"], release.status["observedGeneration"]) == ("Running", 1)


def test_an_edit_of_the_bounds_applies_at_once_and_keeps_the_session(stage):
    stage.start("run", "--scale-down-delay=1h")
    release = stage.install(min_runners=3, max_runners=3)
    eventually(lambda: release.status.get("runningEphemeralRunners") == 3)
    session_id = eventually(stage.github.sessions)[0].id

    release.edit({"minRunners": 0, "maxRunners": 1})
    eventually(lambda: not release.leftovers and stage.github.sessions()[0].capacity == 1)
    jobs = release.queue(4, duration_s=None)
    all_run(jobs[:1])
    release.edit({"maxRunners": 4})

    all_run(jobs, within=30)
    assert [session.id for session in stage.github.sessions()] == [session_id]


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param("none", marks=pytest.mark.slow),
        "redis flushed",
        pytest.param("worker frozen", marks=pytest.mark.slow),
    ],
)
def test_200_jobs_run_on_at_most_50_pods_and_leave_nothing(stage, fault):
    roles = stage.start_roles()
    release = stage.install(max_runners=50)
    release.says("Serving")
    if fault == "worker frozen":
        stage.start("work")

    jobs = release.queue(200, duration_s=1.0)
    eventually(lambda: sum(job.state == "completed" for job in jobs) >= 90, every=0.01)
    if fault == "redis flushed":
        stage.box.redis.flush()
    elif fault == "worker frozen":
        roles["work"].signal(signal.SIGSTOP)
        eventually(lambda: sum(job.state == "completed" for job in jobs) >= 160)
        eventually(lambda: stage.box.redis.client().hlen("arcfold:workers") == 1)
        roles["work"].signal(signal.SIGCONT)

    all_succeed(jobs, within=120)
    eventually(lambda: not release.leftovers)
    assert 40 <= stage.kubelet.peak_live_pods(stage.namespace) <= 50


def test_deleting_a_whole_release_lets_its_job_finish_and_then_removes_everything(stage):
    stage.start()
    release = stage.install(min_runners=2)
    [job] = release.queue(duration_s=None)
    all_run([job])

    release.uninstall()
    eventually(lambda: "1 running job" in release.ready["message"] and len(release.pods) == 1)
    assert (job.state, release.listeners) == ("running", [])
    stage.github.finish_job(job)

    eventually(lambda: not (release.remaining or release.leftovers or release.runner_sets))
    assert (job.result, stage.github.scale_sets()) == ("succeeded", [])


def test_a_broken_scale_set_stops_neither_the_processes_nor_another_set(stage):
    controller = stage.start(REDIS_URL=None)
    nonsense = {
        "spec": {"containers": [{"name": "runner", "env": "x"}], "volumes": 1},
    }
    broken = stage.install("broken", min_runners=1, spec={"template": nonsense})
    unreadable = stage.install("unreadable", spec={"githubConfigUrl": "not a URL"})

    stage.install().serve()

    assert "githubConfigUrl" in unreadable.says("InvalidSpec")
    assert "cannot" in broken.says("PodsRefused")
    assert controller.stop() == 0
