"""Runs the installed controller on the sandbox, and looks at a scale set as its user would."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from sandbox.cluster import ClusterError
from sandbox.manifests import further_rights, release
from tests.waiting import eventually

ROOT = Path(__file__).parents[2]
ARC_DATA = ROOT.parent / "shared" / "arc-data"
SCRIPTS = Path(sys.executable).parent
HOME = "arc-systems"
SCOPE = "example-org"
KINDS = ("AutoscalingRunnerSet", "AutoscalingListener", "EphemeralRunnerSet", "EphemeralRunner")

_numbers = itertools.count(1)


def arc_documents(name):
    if not (ARC_DATA / name).exists():
        pytest.skip("the manifests of ARC are not beside this checkout")
    return [each for each in yaml.safe_load_all((ARC_DATA / name).read_text()) if each]


class Process:
    def __init__(self, argv, env, log_path, cwd=None):
        self.log_path = log_path
        with log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        """The exit code after SIGTERM."""
        if self.popen.poll() is None:
            self.signal(signal.SIGCONT)
            self.popen.terminate()
        try:
            return self.popen.wait(20)
        except subprocess.TimeoutExpired:
            self.kill()
            raise


class Stage:
    """One test's namespace, GitHub and controller processes."""

    def __init__(self, box, directory):
        self.box, self.cluster, self.kubelet, self.directory = box, box.cluster, box.kubelet, directory
        self.github = box.add_github("broker")
        self.namespace = self.new_namespace()
        self.processes = []
        self.expects_tracebacks = False
        self._grants = []

    def new_namespace(self):
        name = f"ci-{next(_numbers)}"
        self.cluster.create_namespace(name)
        return name

    def environment(self, **extra):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("ARCFOLD_")}
        given = {**inherited, **self.box.controller_env(), "PATH": f"{SCRIPTS}:{os.environ['PATH']}", **extra}
        return {key: str(value) for key, value in given.items() if value is not None}

    def spawn(self, argv, cwd=None, **env):
        log_path = self.directory / f"process-{len(self.processes)}.log"
        self.processes.append(Process(argv, self.environment(**env), log_path, cwd))
        return self.processes[-1]

    def start(self, command="run", *flags, **env):
        """A variable set to None is left out."""
        return self.spawn([SCRIPTS / "arcfold", command, *flags], **env)

    def start_roles(self, *flags, **env):
        return {role: self.start(role, *flags, **env) for role in ("watch", "listen", "work")}

    def arcfold(self, *arguments, **env):
        argv = [SCRIPTS / "arcfold", *arguments]
        return subprocess.run(argv, env=self.environment(**env), capture_output=True, text=True, timeout=60)

    def grant_further_rights(self):
        self._grants = further_rights()
        self.cluster.apply(self._grants)

    def install(self, name="linux", *, credentials=None, scope=SCOPE, namespace=None, github=None, **values):
        github, namespace = github or self.github, namespace or self.namespace
        objects = release(
            name, namespace, github.config_url(scope), credentials or github.issue_pat(), **values
        )
        return self.apply(objects, scope, github)

    def apply(self, objects, scope=SCOPE, github=None):
        self.cluster.apply(objects)
        return Release(self, objects, scope, github or self.github)

    def close(self):
        for process in reversed(self.processes):
            process.stop()
        self.kubelet.clear_fates()
        self.github.clear_faults()
        for grant in self._grants:
            self.cluster.delete(grant["kind"], grant["metadata"].get("namespace"), grant["metadata"]["name"])
        # The next test's controller would find them.
        for kind in reversed(KINDS):
            for each in self.cluster.list(kind):
                where = (kind, each["metadata"]["namespace"], each["metadata"]["name"])
                if self.cluster.get(*where):
                    with suppress(ClusterError):
                        self.cluster.patch(*where, {"metadata": {"finalizers": None}})
                        self.cluster.delete(*where)
        for each in self.cluster.list("ServiceAccount", HOME, "arcfold/heartbeat"):
            self.cluster.delete("ServiceAccount", HOME, each["metadata"]["name"])
        self.box.redis.flush()


class Release:
    def __init__(self, stage, objects, scope, github):
        self.cluster, self.objects, self.scope, self.github = stage.cluster, objects, scope, github
        about = next(each for each in objects if each["kind"] == "AutoscalingRunnerSet")["metadata"]
        self.namespace, self.name = about["namespace"], about["name"]
        self.key = f"{self.namespace}/{self.name}"

    @property
    def object(self):
        return self.cluster.get("AutoscalingRunnerSet", self.namespace, self.name)

    @property
    def status(self):
        return self.object.get("status", {})

    @property
    def ready(self):
        return next(iter(self.status.get("conditions", [])), {})

    def says(self, reason, within=60.0):
        """Waits for this reason of the Ready condition, and gives its message."""
        try:
            return eventually(
                lambda: (ready := self.ready).get("reason") == reason and ready["message"], within
            )
        except AssertionError:
            raise AssertionError(f"Ready never said {reason}; it says {self.ready}") from None

    def _own(self, kind, namespace):
        prefix = "actions.github.com/scale-set"
        own = f"{prefix}-name={self.name},{prefix}-namespace={self.namespace}"
        return self.cluster.list(kind, namespace, own)

    @property
    def runners(self):
        return self._own("EphemeralRunner", self.namespace)

    @property
    def runner_sets(self):
        return self._own("EphemeralRunnerSet", self.namespace)

    @property
    def listeners(self):
        return self._own("AutoscalingListener", HOME)

    @property
    def pods(self):
        return self._own("Pod", self.namespace)

    @property
    def jit_secrets(self):
        secrets = self.cluster.list("Secret", self.namespace)
        return [each for each in secrets if each["metadata"]["name"].startswith(f"{self.name}-runner-")]

    @property
    def registrations(self):
        return [
            each for each in self.github.runners(self.scope) if each.name.startswith(f"{self.name}-runner-")
        ]

    @property
    def leftovers(self):
        return [*self.runners, *self.pods, *self.jit_secrets, *self.registrations]

    @property
    def events(self):
        found = (*self.cluster.list("Event", self.namespace), *self.cluster.list("Event", HOME))
        about = (self.namespace, self.name)
        return [
            each
            for each in found
            if (each["involvedObject"].get("namespace"), each["involvedObject"]["name"]) == about
        ]

    def edit(self, spec=None, *, annotations=None, labels=None):
        patch = {"spec": spec or {}, "metadata": {"annotations": annotations or {}, "labels": labels or {}}}
        self.cluster.patch("AutoscalingRunnerSet", self.namespace, self.name, patch)

    def queue(self, count=1, duration_s=0.2, **details):
        return self.github.queue_jobs(self.name, count, duration_s, self.scope, **details)

    def serve(self, count=1, duration_s=0.2, within=60.0):
        jobs = self.queue(count, duration_s)
        all_succeed(jobs, within)
        return jobs

    def uninstall(self):
        """As Helm does: every object at once."""
        for each in self.objects:
            self.cluster.delete(each["kind"], self.namespace, each["metadata"]["name"])

    @property
    def remaining(self):
        found = (
            self.cluster.get(each["kind"], self.namespace, each["metadata"]["name"]) for each in self.objects
        )
        return [each for each in found if each]


def all_run(jobs, within=60.0):
    eventually(lambda: all(job.state == "running" for job in jobs), within)


def all_succeed(jobs, within=60.0):
    eventually(lambda: all(job.state == "completed" for job in jobs), within)
    assert {job.result for job in jobs} == {"succeeded"}
