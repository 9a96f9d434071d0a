"""What users and workflows do to one scale set while the storm lasts."""

from events.objects import Kind
from sandbox.manifests import CHART_VERSION
from specs.kube import names
from tests.world import HOST, URL, backup, fates
from tests.world.sweeps import start_sweeps

OTHER_URL = f"{HOST}/other-org"
BAD_URL = "github.example.invalid/no-scheme"
GROUPS = ("Default", "blue", "green")
UNKNOWN_GROUP = "nowhere"
UNSERVED_VERSION = "0.4.0"
FOREIGN_FINALIZER = "example.com/backup"
GOOD_IMAGES = ("runner:1", "runner:2", "runner:3")
BAD_IMAGES = {
    "runner:crashes": (fates.Crash(), "RunnersFailing"),
    "runner:idles": (fates.ExitsWithoutWorking(), "RunnersFailing"),
    "runner:old": (fates.Deprecated(), "RunnerOutdated"),
    "runner:absent": (fates.ImagePullError(), "PodsNotStarting"),
}
_CHOICES = {
    names.CAPACITY: "fixed",
    names.ROLLOUT: "canary",
    names.FALLBACK: "[{nodeSelector: {kind: on-demand}}, {nodeSelector: {kind: reserved}}]",
    names.PRIORITY: "1",
}
_CONTROLS = (
    *_CHOICES.items(),
    # The virtual clock starts at 08:00 UTC, so these windows open and close during a storm.
    (names.SCHEDULE, "daily 08:00-08:01 UTC min=2"),
    (names.SCHEDULE, "daily 08:01-08:02 UTC max=0"),
    *((names.PAUSED, "true"), (names.RETRY, "now"), (names.DRAIN_PROTECTION, "false")),
    (names.OURS + "pause", "true"),  # a typo
    *((names.OURS + "max-idle-age", "5s"), (names.OURS + "canary-interval", "5s")),
)


def template(image, container="runner"):
    containers = [{"name": container, "image": image}]
    init = [
        {"name": "setup", "image": "setup:1"},
        {"name": "dind", "image": "dind:1", "restartPolicy": "Always"},
    ]
    return {"spec": {"initContainers": init, "containers": containers, "nodeSelector": {"kind": "spot"}}}


class User:
    """Each public method is one move. It returns words for the story, or nothing if it did not apply."""

    def __init__(self, world, name, namespace):
        self._world, self._random, self._name, self._namespace = world, world.random, name, namespace
        start_sweeps(world)
        self._install()

    def _install(self):
        random = self._random
        minimum = random.choice((0, 0, 0, 1, 1, 2))
        self.set = self._world.install(
            self._name,
            self._namespace,
            min_runners=minimum,
            max_runners=random.choice((None, minimum + 1, minimum + 2)),
            spec={"template": template(GOOD_IMAGES[0])},
            annotations={
                names.POOL: next(iter(self._world.controller_settings.pools), ""),
                **{key: value for key, value in _CHOICES.items() if random.random() < 0.2},
            },
        )

    def _edit(self, **patch):
        if self.set.exists:
            self.set.edit(**patch)
            return patch
        return None

    def _for_a_while(self, undo):
        self._world.undo_after(self._random.choice((1, 8, 40)), undo)

    def _one_of(self, things):
        return self._random.choice(things) if things else None

    def _can_create(self):
        return self._namespace not in self._world.cluster.terminating

    # Workflows

    def queue_jobs(self):
        if self.set.spec["githubConfigUrl"] == BAD_URL:
            return None
        count, duration_s = self._random.choice((1, 1, 1, 3)), self._random.choice((0.01, 2, 10, 45))
        self.set.queue(count, duration_s)
        return count, duration_s

    def cancel_job(self):
        job = self._one_of([job for job in self._world.github.jobs if not job.result])
        return job and (self._world.cancel(job) or job.name)

    # Edits

    def edit_bounds(self):
        minimum = self._random.choice((0, 0, 1, 2))
        maximum = self._random.choice((None, minimum, minimum + 1, minimum + 2))
        return self._edit(spec={"minRunners": minimum, "maxRunners": maximum})

    def edit_template(self):
        image = self._random.choice((*GOOD_IMAGES, *GOOD_IMAGES, *BAD_IMAGES))
        return self._edit(spec={"template": template(image)}) and image

    def edit_group(self):
        return self._edit(spec={"runnerGroup": self._random.choice((*GROUPS, None, UNKNOWN_GROUP))})

    def edit_name(self):
        suffix = self._random.choice(("", "-x", "-y"))
        return self._edit(spec={"runnerScaleSetName": self._name + suffix})

    def edit_labels(self):
        value = self._random.choice((None, "a", "b"))
        return self._edit(
            **self._random.choice(
                (
                    {"labels": {"team": value}},
                    {"spec": {"runnerScaleSetLabels": value and [f"size-{value}"]}},
                    {"spec": {"ephemeralRunnerMetadata": value and {"labels": {"team": value}}}},
                )
            )
        )

    def edit_url(self):
        return self._edit(spec={"githubConfigUrl": self._random.choice((URL, OTHER_URL))})

    def edit_secret_name(self):
        name = f"{self._name}-secret-{self._random.randrange(2)}"
        if self._random.random() < 0.8 and self._can_create():
            self.set.write_secret(name=name)
        return self._edit(spec={"githubConfigSecret": name})

    def annotate(self):
        key, value = self._random.choice(_CONTROLS)
        self._for_a_while(lambda: self._edit(annotations={key: None}))
        return self._edit(annotations={key: value})

    def break_spec(self):
        return self._edit(
            **self._random.choice(
                (
                    {"spec": {"minRunners": 3, "maxRunners": 1}},
                    {"spec": {"template": template(GOOD_IMAGES[0], container="main")}},
                    {"spec": {"githubConfigUrl": BAD_URL}},
                    {"labels": {names.VERSION_LABEL: UNSERVED_VERSION}},
                )
            )
        )

    def mend(self):
        """Takes away every lasting cause for which the set may refuse to serve."""
        if not self.set.exists or not self._can_create():
            return None
        spec, patch = self.set.spec, {}
        container = spec["template"]["spec"]["containers"][0]
        if container["name"] != "runner" or container["image"] in BAD_IMAGES:
            patch["template"] = template(GOOD_IMAGES[0])
        if spec.get("maxRunners", names.UNBOUNDED) < max(1, spec.get("minRunners", 0)):
            patch |= {"minRunners": 0, "maxRunners": 2}
        if spec["githubConfigUrl"] == BAD_URL:
            patch["githubConfigUrl"] = URL
        if spec.get("runnerGroup") == UNKNOWN_GROUP:
            patch["runnerGroup"] = GROUPS[1]
        self.set.write_secret(name=spec["githubConfigSecret"])
        return self._edit(spec=patch, labels={names.VERSION_LABEL: CHART_VERSION})

    # Credentials

    def remove_secret(self):
        name = self.set.spec["githubConfigSecret"]
        if not self._world.cluster.peek("Secret", self._namespace, name):
            return None
        self.set.remove_secret(name)
        return name

    def rotate_token(self):
        token = self.set.stored_token()
        if not token or not self._can_create():
            return None
        self._world.revoke(token)
        if self._random.random() < 0.3:
            return "without a new one"
        self.set.write_secret(name=self.set.spec["githubConfigSecret"])
        return "with a new one"

    # Deletions

    def delete_set(self):
        if not self.set.exists:
            return None
        how = self._random.choice((self.set.delete, self.set.uninstall))
        how()
        self._for_a_while(self.create_again)
        return how.__name__

    def delete_namespace(self):
        if not self._can_create() or self._random.random() < 0.7:
            return None
        self._world.cluster.delete_namespace(self._namespace)
        return self._namespace

    def create_again(self):
        if self.set.exists or not self._can_create() or not self._world.stormy:
            return None
        self._install()
        return self.set.key

    def restore(self):
        """The cluster is lost, and the set comes back from a backup without owners or status."""
        world = self._world
        is_whole = self.set.exists and "deletionTimestamp" not in self.set.object["metadata"]
        if not is_whole or not self._can_create() or not world.worker.running:
            return None
        kept = backup.back_up(world, self.set, pods=(pods := self._random.random() < 0.5))
        # Those of an earlier release may be terminating, and the set would come back without rights.
        if not {"Role", "RoleBinding"} <= {each["kind"] for each in kept}:
            return None
        for obj in kept:
            obj["metadata"]["finalizers"] = [
                each for each in obj["metadata"].get("finalizers", ()) if each != FOREIGN_FINALIZER
            ]
        # Nothing can know of a runner that the backup lacks.
        lost = {each["metadata"]["name"] for each in self.set.runners} - {
            each["metadata"]["name"] for each in kept if each["kind"] == Kind.RUNNER
        }
        world.safety.orphan_reports += [f"Runner {name} was lost with the cluster" for name in sorted(lost)]
        backup.destroy(world, self.set)
        backup.restore(world, kept)
        return "with pods" if pods else "without pods"

    def duplicate(self):
        """Another release in another namespace names the same scale set."""
        world, key = self._world, f"copy-of-{self._namespace}/{self._name}"
        if key in world.sets or not self.set.exists or self.set.spec["githubConfigUrl"] == BAD_URL:
            return None
        spec = {key: self.set.spec.get(key) for key in ("runnerGroup", "runnerScaleSetName")}
        copy = world.install(
            *reversed(key.split("/")), url=self.set.spec["githubConfigUrl"], min_runners=1, spec=spec
        )
        self._for_a_while(copy.uninstall)
        return key

    def edit_duplicate(self):
        copy = self._world.sets.get(f"copy-of-{self._namespace}/{self._name}")
        if not copy or not copy.exists:
            return None
        edits = {
            "runnerScaleSetName": f"{self._name}-copy",
            "runnerGroup": "blue",
            "runnerScaleSetLabels": ["copy"],
        }
        key = self._random.choice(sorted(edits))
        copy.edit(spec={key: edits[key]})
        return key

    def delete_child(self):
        scale_set = self.set
        kinds = [each for each in (scale_set.listeners, scale_set.runner_sets, scale_set.runners) if each]
        child = self._one_of(self._one_of(kinds))
        if not child:
            return None
        about = child["metadata"]
        self._world.cluster.delete(child["kind"], about["namespace"], about["name"])
        return child["kind"], about["name"]

    def strip_finalizers(self):
        """Of the set or of a child; followed by a deletion, this is a forced one."""
        if not (obj := self._one_of(self._parents())):
            return None
        self._set_finalizers(obj, [])
        return obj["kind"]

    def add_foreign_finalizer(self):
        obj = self._one_of([each for each in self._parents() if "deletionTimestamp" not in each["metadata"]])
        if not obj or FOREIGN_FINALIZER in (had := obj["metadata"].get("finalizers", [])):
            return None

        def take_off():
            if now := self._world.cluster.peek(
                obj["kind"], obj["metadata"]["namespace"], obj["metadata"]["name"]
            ):
                has = now["metadata"].get("finalizers", ())
                self._set_finalizers(now, [each for each in has if each != FOREIGN_FINALIZER])

        self._set_finalizers(obj, [*had, FOREIGN_FINALIZER])
        self._for_a_while(take_off)
        return obj["kind"]

    def _parents(self):
        return [*filter(None, [self.set.object]), *self.set.listeners, *self.set.runner_sets]

    def _set_finalizers(self, obj, finalizers):
        about = obj["metadata"]
        self._world.cluster.patch(
            obj["kind"], about["namespace"], about["name"], {"metadata": {"finalizers": finalizers}}
        )
