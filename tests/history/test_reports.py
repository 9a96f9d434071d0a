"""`jobs`, `usage` and the story of a run, from exports."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

from arcfold.cli import cli
from arcfold.explain.diagnose import report_on
from arcfold.explain.dump import read_dump
from arcfold.status.views import Status, tree
from tests.explain.support import JOB, as_dump, healthy, pod, runner
from tests.history.support import as_json, url_of
from tests.replay.recording import exported
from tests.replay.support import refusal, run
from tests.world import World, fates

FORMULAS = ["=cmd|' /C calc'!A0", " +1", "-2;=3", "@SUM(A1)", "\t=1", "\x1b[31m=1"]


@pytest.fixture(scope="module")
def day():
    world = World()
    container = {"name": "runner", "image": "runner:1", "resources": {"requests": {"cpu": "2"}}}
    ci = world.serve(min_runners=1, spec={"template": {"spec": {"containers": [container]}}})
    jobs = [job for name in FORMULAS for job in ci.queue(duration_s=60, name=name, repository="octo/app")]
    jobs += ci.queue(2, duration_s=180, repository="octo/web", result="failed")
    world.until_done(jobs, within=300)
    world.run(400)
    ci.edit(spec={"minRunners": 0})
    world.run(30)
    return world, ci, exported(ci, world)


def test_usage_sums_up_by_repository(day):
    world, _, log = day
    found = as_json("usage", "-f", "-", "--price-per-minute", "0.5", "--price-per-cpu-hour", "10", stdin=log)
    rows = {each["repository"]: each for each in found["usage"]}
    assert [(each["jobs"], each["failures"]) for each in map(rows.get, ("octo/app", "octo/web"))] == [
        (6, 0),
        (2, 2),
    ]
    assert rows["octo/app"]["runnerMinutes"] == pytest.approx(6, abs=0.05)
    assert found["total"]["cpuHours"] == pytest.approx(0.4, abs=0.01)
    assert found["total"]["cost"] == pytest.approx(12 * 0.5 + 0.4 * 10, abs=0.1)
    assert found["total"]["idleMinutes"] == pytest.approx((world.elapsed - 25) / 60, abs=0.4)
    assert found["total"]["p50WaitSeconds"] <= found["total"]["p95WaitSeconds"] < 30


@pytest.mark.parametrize("by", ["workflow", "set", "hour", "day"])
def test_every_grouping_adds_up_to_the_total(day, by):
    found = as_json("usage", "-f", "-", "--by", by, stdin=day[2])
    assert sum(each["jobs"] for each in found["usage"]) == found["total"]["jobs"] == 8
    if by != "workflow":
        assert sum(each["idleMinutes"] for each in found["usage"]) == pytest.approx(
            found["total"]["idleMinutes"]
        )


def test_exports_that_overlap_count_nothing_twice(day, tmp_path):
    world, ci, log = day
    (tmp_path / "a").write_bytes(log)
    (tmp_path / "b").write_bytes(exported(ci, world, since="+40s"))
    both = as_json("usage", "-f", tmp_path / "b", "-f", tmp_path / "a")
    assert both["total"] == pytest.approx(as_json("usage", "-f", tmp_path / "a")["total"], abs=0.01)


def test_no_cell_of_a_csv_is_a_formula(day):
    text = run("jobs", "-f", "-", "-o", "csv", stdin=day[2]).stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) == 8 and float(rows[0]["runSeconds"]) == pytest.approx(60, abs=0.1)
    assert "'=cmd|' /C calc'!A0" in [row["name"] for row in rows]
    assert not [cell for row in rows for cell in row.values() if cell.strip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize(("form", "shown"), [("csv", "日本".encode()), ("text", rb"\u65e5\u672c")])
def test_any_name_is_printed_in_any_locale(world, form, shown):
    ci = world.serve()
    world.until_done(ci.queue(name="日本"))
    world.run(10)
    result = CliRunner(charset="latin-1").invoke(cli, ["jobs", "-f", "-", "-o", form], exported(ci, world))
    assert shown in result.stdout_bytes


def test_a_table_has_no_control_character(day):
    text = run("jobs", "-f", "-", stdin=day[2]).stdout
    assert "\x1b" not in text and text.count("octo/") == 8


def test_since_and_the_sets_name_select(day):
    _, ci, log = day
    assert len(as_json("jobs", ci.key, "-f", "-", "--since", "+2m", stdin=log)["jobs"]) == 2
    assert len(as_json("jobs", "-f", "-", "--until", "+2m", stdin=log)["jobs"]) == 6
    assert f"has no scale set other; it has {ci.key}" in refusal(run("jobs", "other", "-f", "-", stdin=log))


def test_idle_time_of_an_export_ends_with_the_period(day):
    found = as_json("usage", "-f", "-", "--since", "+5m", "--until", "+7m", stdin=day[2])
    assert found["total"]["idleMinutes"] == pytest.approx(2, abs=0.01)


def test_waits_that_may_have_begun_unseen_are_said_to(world, day):
    ci = world.serve(max_runners=1)
    world.until_done(ci.queue(2, duration_s=100), within=400)
    world.run(5)
    for command in (("usage", "-f"), ("jobs", "-f"), ("plan",)):
        assert "count from the assignment" in run(*command, "-", stdin=exported(ci, world)).stdout
        assert "count from the assignment" not in run(*command, "-", stdin=day[2]).stdout


def test_status_tells_who_holds_the_runners():
    def busy(suffix, run_id, name):
        job = {"jobId": suffix, "jobDisplayName": name, "workflowRunId": run_id}
        ref = {"jobWorkflowRef": "example-org/app/.github/workflows/ci.yml@refs/heads/main"}
        return [runner(suffix, **JOB | ref | job), pod(suffix)]

    runners = [*busy("a", 2, "lint"), *busy("b", 2, "\x1b[2Jtest")]
    runners += [each for run_id in range(3, 14) for each in busy(f"r{run_id}", run_id, "build")]
    [scene], _ = read_dump(as_dump(healthy(runner=runners, pod=[])))
    lines = [line.strip("│├└─ ") for line in tree(Status(scene, report_on(scene))).splitlines()]
    first = lines.index("13 runners busy") + 1
    assert lines[first].startswith("2 for example-org/app, ci.yml, run 2: lint, ")
    assert "\x1b" not in lines[first]
    assert lines[first + 1] == "1 for example-org/app, ci.yml, run 3: build"
    assert lines[first + 10] == "2 more runs; -o json lists them"


@pytest.mark.parametrize("command", ["jobs", "usage"])
def test_without_a_source_it_says_what_to_give(command):
    assert "REDIS_URL is not set" in refusal(run(command))


def explained(world, ci, url, *options):
    return run("explain", url, "-f", "-", *options, stdin=exported(ci, world))


def test_a_run_that_never_got_a_runner_is_told_whole(world):
    ci = world.serve(annotations={"arcfold/capacity": "fixed"})
    world.kubelet.set_fate(fates.ImagePullError())
    [job] = ci.queue()
    world.run(1300)
    result = explained(world, ci, url_of(job))
    assert "Runner pods do not start" in result.stdout
    assert result.stdout.count("assigned it again") == 3
    assert "It waited 20m, in 4 assignments" in result.stdout
    assert "for image pull" in result.stdout and "ImagePullBackOff" in result.stdout
    by_id = explained(world, ci, job.id)
    assert [by_id.stdout.count(each) for each in ("GitHub assigned", "withdrew", "job completed")] == [
        4,
        3,
        1,
    ]
    assert by_id.stdout.partition("It waited")[2] == result.stdout.partition("It waited")[2]
    assert json.loads(explained(world, ci, job.id, "-o", "json").stdout)["reason"] == "PodsNotStarting"


def test_a_job_that_a_narrowed_set_gave_back_is_one_job(world):
    ci = world.serve()
    with world.kubelet.set_fate(fates.ImagePullError()):
        [job] = ci.queue()
        world.run(400)
        assert "takes back to its queue" in " ".join(explained(world, ci, url_of(job)).stdout.split())
    world.until_done([job])
    world.run(10)
    [record] = as_json("jobs", "-f", "-", stdin=exported(ci, world))["jobs"]
    assert (record["result"], len(record["assignments"])) == ("succeeded", 2)
    assert record["waitSeconds"] == pytest.approx(400, abs=10)


def test_a_job_that_waits_now_is_told_what_holds_the_pods_up(world):
    ci = world.serve()
    world.kubelet.set_fate(fates.Unschedulable())
    [job] = ci.queue()
    world.run(100)
    told = explained(world, ci, url_of(job)).stdout
    assert "Insufficient cpu" in told and told == explained(world, ci, job.id).stdout


def test_a_runners_story_has_the_causes_of_its_jobs_wait(world):
    ci = world.serve()
    with world.kubelet.set_fate(fates.SlowStart(40)):
        [job] = jobs = ci.queue()
        world.until_done(jobs, within=100)
    world.run(10)
    for name in (job.id, job.runner_name):
        result = explained(world, ci, name)
        assert "Problem" not in result.stdout
        assert "registered with GitHub" in result.stdout and "s for image pull and start" in result.stdout


@pytest.mark.parametrize("tail", ["", "/", "/job/555?pr=3", "/attempts/2", "#summary"])
def test_a_job_that_still_runs_is_told_with_the_time_that_the_set_was_full(world, tail):
    ci = world.serve(max_runners=1)
    _, second = ci.queue(2, duration_s=100)
    world.until_running([second], within=200)
    world.run(5)
    result = explained(world, ci, url_of(second, tail), "-o", "json")
    [story] = json.loads(result.stdout)["stories"]
    assert story["state"] == "running"
    assert any("the set was full" in each["text"] for each in story["story"])


def test_a_run_that_is_not_found_gets_the_times_in_which_jobs_were_held_back(world):
    ci = world.serve()
    ci.edit(annotations={"arcfold/paused": "true"})
    world.run(60)
    [job] = ci.queue()
    world.run(60)
    result = explained(world, ci, url_of(job))
    assert f"{ci.key} was paused from" in result.stdout
    assert "GitHub tells a scale set nothing" in refusal(result)
    assert (
        json.loads(explained(world, ci, url_of(job), "-o", "json").stdout)["heldBack"][0]["why"] == "paused"
    )


def test_another_url_is_refused():
    assert "not the URL of a workflow run" in refusal(run("explain", "https://github.com/octo/app/pull/3"))
