"""What befalls a scale set's pods, GitHub, the watches and the controller while the storm lasts."""

import math

from events import commands as c
from events.failures import Cause
from events.objects import Kind
from specs.kube import names
from tests.simulation.users import BAD_IMAGES, GOOD_IMAGES, User, template
from tests.world import fates, policies
from tests.world.kubelet import NODE_NAME

_PASSING_FATES = (
    *(fate for fate, _ in BAD_IMAGES.values()),
    *(fates.Crash(after_s=20), fates.Unschedulable(), fates.InitFails(), fates.SlowStart(25)),
    *(fates.SidecarCrashes(), fates.SetUpFails(), fates.Crash(after_s=0)),
    *(fates.Crash(137, "", after_s=0), fates.InitFails(message="")),
    *(
        fates.NeverConnects(),
        fates.HangsAfterJob(),
        fates.StaysUpWhenDeregistered(),
        fates.StuckTerminating(),
    ),
)
_POLICIES = {**policies.HARMLESS, **policies.UNNOTICED, **policies.CRIPPLING}
_OUTAGES = (
    *(("github", cause) for cause in (Cause.UNAVAILABLE, Cause.RATE_LIMITED)),
    ("admin_token", Cause.CREDENTIALS_REJECTED),
    ("kubernetes", Cause.UNAVAILABLE),
    ("create Pod", Cause.CONFLICT),
    *((request, Cause.FORBIDDEN) for request in ("create Pod", "create Secret", "create EphemeralRunner")),
    *((operation, Cause.UNAVAILABLE) for operation in ("poll", "remove_runner", "generate_jit_config")),
)


class Moves(User):
    """A user's moves, and these accidents."""

    # Pods

    def set_fate(self):
        fate, times = self._random.choice(_PASSING_FATES), self._random.choice((1, 3, None))
        self._for_a_while(self._world.kubelet.set_fate(fate, self._namespace, times=times).clear)
        return type(fate).__name__, times

    def hit_pod(self):
        kubelet, pod = self._world.kubelet, self._one_of(self.set.live_pods)
        if not pod:
            return None
        from_outside = (kubelet.evict, kubelet.preempt, kubelet.drain, kubelet.lose_node, kubelet.vanish)
        how = self._random.choice((kubelet.oom_kill, kubelet.kill_listener, self._delete, *from_outside))
        how(pod)
        return how.__name__, pod["metadata"]["name"]

    def _delete(self, pod):
        self._world.cluster.delete("Pod", self._namespace, pod["metadata"]["name"])

    def unlabel_pod(self):
        """To a watch, a pod that loses its label looks deleted."""
        cluster, pod = self._world.cluster, self._one_of(self.set.live_pods)
        if not pod:
            return None
        name = pod["metadata"]["name"]

        def label(value):
            if cluster.peek("Pod", self._namespace, name):
                cluster.patch(
                    "Pod", self._namespace, name, {"metadata": {"labels": {names.RUNNER_POD_LABEL: value}}}
                )

        label(None)
        self._for_a_while(lambda: label("True"))
        return name

    def lose_nodes(self):
        kinds = ("spot", "on-demand")[: self._random.choice((1, 2))]
        self._edit(annotations={names.FALLBACK: "[{nodeSelector: {kind: on-demand}}]"})
        self._for_a_while(self._world.kubelet.set_fate(fates.Unschedulable(selecting=kinds)).clear)
        return kinds

    def cordon(self):
        if not self._world.watcher.running or not self.set.live_pods:
            return None
        self._world.watcher.cordon(NODE_NAME)
        return NODE_NAME

    def roll_out(self):
        return self._edit(annotations={names.ROLLOUT: "canary"}) and self.edit_template()

    def limit_pods(self):
        quota = self._world.cluster.pod_quota
        quota[self._namespace] = limit = self._random.randrange(3)
        self._for_a_while(lambda: quota.pop(self._namespace, None))
        return f"to {limit}"

    # GitHub

    def lose_scale_set(self):
        found = self._registered()
        if not found:
            return None
        self._world.github.scope(found.scope).delete_scale_set(found.id, force=True)
        return found.id

    def lose_session(self):
        found = self._registered()
        if not found or not found.session:
            return None
        self._world.github.scope(found.scope).forget_session(found)
        return found.id

    def lose_registration(self):
        found = self._registered()
        runner = found and self._one_of(list(found.idle_runners.values()))
        if not runner:
            return None
        self._world.github.scope(found.scope).remove_runner(runner.id)
        return runner.name

    def race_a_retirement(self):
        """An idle runner takes a job just as it is told to go."""
        found = self._registered()
        runner = found and next(iter(found.idle_runners.values()), None)
        if not runner or not self._world.cluster.peek(Kind.RUNNER, self._namespace, runner.name):
            return None
        self._world.cluster.delete(Kind.RUNNER, self._namespace, runner.name)
        self._world.run(self._world.delays_s["fold"])
        self._world.github.queue_job(found.name, duration_s=10, scope=found.scope)
        return runner.name

    def hold_session(self):
        found = self._registered()
        if not found:
            return None
        scope = self._world.github.scope(found.scope)
        held = scope.hold_session(found, "another-controller")
        self._for_a_while(lambda: held.current and scope.forget_session(found))
        return found.id

    def skew_statistics(self):
        found = self._registered()
        if not found:
            return None
        scope, by = self._world.github.scope(found.scope), self._random.choice((-2, -1, 1))
        scope.skew_statistics(found, by)
        self._for_a_while(lambda: scope.skew_statistics(found, 0))
        return by

    def misreport_a_job(self):
        """Its completion is reported while it runs on, or its runner never accepts it."""
        github, found = self._world.github, self._registered()
        job = found and self._one_of([job for job in found.running.values() if job.runner.online])
        if not job:
            return None
        how = self._random.choice(("runs on", "runner exits", "runner stays", "runner takes another"))
        if how == "runs on":
            github.report_completion_early(job)
            self._for_a_while(self._world.fail("remove_runner").clear)
        else:
            github.cancel_before_acceptance(job, runner_exits=how == "runner exits")
        if how == "runner takes another":
            github.queue_job(found.name, duration_s=45, scope=found.scope)
        return job.name, how

    def strand_runner(self):
        found = self._registered()
        runner = found and self._one_of(list(found.idle_runners.values()))
        if not runner:
            return None
        self._world.github.strand_runner(runner)
        self._for_a_while(lambda: self._world.github.scope(found.scope).remove_runner(runner.id, force=True))
        return runner.name

    def break_session(self):
        """Nothing but another session ends this."""
        found, how = self._registered(), self._random.choice(("poll", "token", "resume"))
        if not found or not found.session:
            return None
        self._world.github.scope(found.scope).break_session(found.session, how)
        return how

    def cap_registrations(self):
        if not (found := self._registered()):
            return None
        scope = self._world.github.scope(found.scope)
        scope.registrations_capped_until = math.inf
        self._for_a_while(lambda: setattr(scope, "registrations_capped_until", 0))
        return scope.name

    def offer_while_paused(self):
        if not (found := self._registered()):
            return None
        self._edit(annotations={names.PAUSED: "true"})
        self._world.run(1)
        self._world.github.queue_job(found.name, duration_s=2, scope=found.scope)
        self._for_a_while(lambda: self._edit(annotations={names.PAUSED: None}))
        job = found.session and self._world.github.scope(found.scope).jobs.offer_regardless(found)
        return job.name if job else "but nothing was offered"

    def _registered(self):
        return self.set.exists and self._world.safety.recorded_scale_set(self.set.object)

    def outage(self):
        target, cause = self._random.choice(_OUTAGES)
        self._for_a_while(self._world.fail(target, cause).clear)
        return target, cause.value

    # Observations

    def delay_watch(self):
        watcher, kind = self._world.watcher, self._random.choice(list(Kind))
        watcher.pause(kind)
        self._for_a_while(lambda: watcher.resume(kind))
        return kind.value

    def lose_observations(self):
        watcher, kind = self._world.watcher, self._random.choice(list(Kind))

        def skip():
            watcher.drop(kind)
            watcher.resume(kind)
            self._for_a_while(watcher.relist)

        watcher.pause(kind)
        self._for_a_while(skip)
        return kind.value

    def repeat_observations(self):
        for kind in Kind:
            self._world.watcher.repeat(kind)
        return "of every kind"

    # The cluster

    def rewrite_objects(self):
        field, policy = self._random.choice(sorted(_POLICIES.items()))
        active = self._world.cluster.policies

        def remove():
            active.remove(policy)
            # A status that it has rewritten is put right only when the set next changes.
            for each in self._world.sets.values():
                if each.exists:
                    each.edit(annotations={names.RETRY: str(self._world.now)})

        active.append(policy)
        self._for_a_while(remove)
        self.edit_template()
        return field

    def write_empty_keys(self):
        """As Helm does with a key that has no value. A merge patch would drop it."""
        if not self.set.exists:
            return None
        empty = template(self._random.choice(GOOD_IMAGES))
        empty["spec"]["nodeSelector"] = empty["spec"]["containers"][0]["resources"] = None
        operations = [{"op": "add", "path": "/spec/template", "value": empty}]
        self._world.cluster.json_patch(Kind.SET, self._namespace, self._name, operations)
        return "in the template"

    # The controller

    def hang_for_long(self):
        """A call gets no answer, which no diagnosis knows, while a job needs it."""
        world, call = self._world, self._random.choice((c.DeregisterRunner, c.RemovePod, c.CreateRunner))
        if not (found := self._registered()):
            return None
        with world.hold(call):
            if call is not c.CreateRunner:
                self._edit(spec={"minRunners": 1, "maxRunners": 1})
                world.run(5)
                self._edit(spec={"template": template(self._random.choice(GOOD_IMAGES))})
                for runner in list(found.idle_runners.values()):
                    world.github.disconnect_runner(runner)
            world.github.queue_job(found.name, duration_s=2, scope=found.scope)
            world.lull(world.controller_settings.deadlines.job_wait_limit + 100)
        return call.__name__

    def kill_process(self):
        world, role = self._world, self._random.choice(("worker", "listener", "watcher"))
        if role == "worker":
            world.kill_worker()
        elif role == "watcher":
            world.watcher.restart()
        else:
            world.listener.stop()
            self._for_a_while(world.listener.start)
        return role

    def stay_dead(self):
        """For minutes, while a job waits."""
        world, part = self._world, self._random.choice(("watcher", "worker", "Redis"))
        if not (found := self._registered()):
            return None
        with world.without(part):
            world.github.queue_job(found.name, duration_s=2, scope=found.scope)
            world.lull(world.controller_settings.deadlines.job_wait_limit + 100)
        return part

    def drop_cache(self):
        worker, key = self._world.worker, self.set.key
        if key not in self._world.streams:
            return None
        if self._random.random() < 0.3:
            worker.forget(key)
            return "at once"
        worker.checkpoint(key)
        self._for_a_while(lambda: worker.forget(key))
        return "after a checkpoint"

    def begin_epoch(self):
        if not self._world.watcher.is_following or self.set.key not in self._world.streams:
            return None
        self._world.begin_epoch(self.set)
        return "of this set"

    def lose_log(self):
        self._world.lose_log()
        return "of every set"
