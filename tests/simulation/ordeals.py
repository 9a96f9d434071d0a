"""Faults that last for minutes or strike at one particular moment, which chance alone seldom brings about."""

from events import commands as c
from events.failures import Cause
from events.objects import Kind
from specs.kube import names
from tests.simulation.moves import Moves
from tests.simulation.users import GROUPS, User
from tests.world.listener import PROXY_FAULTS
from tests.world.safety import OVER_POOL, owner_uids

_GATES = [{"name": "example.com/admission"}]


class Ordeals(Moves):
    def linger(self):
        seconds = self._random.choice((45, 130, 130, 330))
        self._world.prolong_faults(seconds)
        return f"for {seconds} s"

    def fail_a_call(self):
        """One kind of call fails, something makes the controller need it, and the user acts meanwhile."""
        world, random = self._world, self._random
        call, cause, provoke = random.choice(
            (
                (c.MoveScaleSet, Cause.UNAVAILABLE, self._move),
                (c.RenameScaleSet, Cause.UNAVAILABLE, self.edit_name),
                (c.LabelScaleSet, Cause.UNAVAILABLE, self._relabel),
                (c.GetScaleSet, Cause.UNAVAILABLE, self.delete_child),
                (c.DeleteScaleSet, Cause.UNAVAILABLE, self.edit_url),
                (c.DeleteScaleSet, Cause.CREDENTIALS_MISSING, self.edit_url),
                (c.Update, Cause.UNAVAILABLE, self.edit_labels),
                (c.AddFinalizer, Cause.UNAVAILABLE, self.strip_finalizers),
                (c.RemoveListenerParts, Cause.UNAVAILABLE, self.leave_arc_listener),
                (c.CreatePod, Cause.CONFLICT, self.queue_jobs),
                (c.CreatePod, Cause.FORBIDDEN, self.roll_out),
                (c.MarkPod, Cause.FORBIDDEN, self.run_a_long_job),
                (c.ReleaseChartObjects, Cause.FORBIDDEN, self.delete_set),
                (c.ReleaseLeftovers, Cause.UNAVAILABLE, self.delete_by_force),
            )
        )
        fault = world.fail(call, cause)
        self._for_a_while(fault.clear)
        provoke()
        world.run(10, or_until=lambda: fault.hits)
        meanwhile = random.choice(
            (
                *(self.edit_bounds, self.edit_url, self.delete_set, self.delete_by_force),
                *(self.lose_scale_set, self.hold_session, self.linger),
            )
        )
        meanwhile()
        return call.__name__, cause.value, meanwhile.__name__

    def _move(self):
        self._edit(spec={"runnerGroup": self._random.choice(GROUPS[1:])})

    def _relabel(self):
        self._edit(spec={"runnerScaleSetLabels": ["size-a"]})

    def run_a_long_job(self):
        """So that the next fault meets a busy runner."""
        if not (found := self._registered()):
            return None
        job = self._world.github.queue_job(found.name, duration_s=200, scope=found.scope)
        self._world.run(20, or_until=lambda: job.started_at)
        return job.name

    def gate_pods(self):
        """As a queueing system does."""
        cluster = self._world.cluster

        def gate(obj):
            if obj["kind"] == Kind.POD and not cluster.peek(
                Kind.POD, self._namespace, obj["metadata"]["name"]
            ):
                obj["spec"]["schedulingGates"] = _GATES

        def admit():
            cluster.policies.remove(gate)
            for pod in cluster.scan(Kind.POD):
                if pod["spec"].get("schedulingGates"):
                    about = pod["metadata"]
                    cluster.patch(
                        Kind.POD, about["namespace"], about["name"], {"spec": {"schedulingGates": None}}
                    )

        cluster.policies.append(gate)
        self._for_a_while(admit)
        return self.queue_jobs() or "with no job"

    def disrupt_new_pods(self):
        """A node under pressure, or a stream of pods with a higher priority."""
        world, kubelet = self._world, self._world.kubelet
        how, after_s = self._random.choice((kubelet.evict, kubelet.preempt)), self._random.choice((0.01, 3))

        def notice(change):
            if change.kind == Kind.POD and change.old is None:
                uid = change.new["metadata"]["uid"]
                world.after(after_s, lambda: world.stormy and uid in kubelet.pods and how(change.new))

        world.cluster.observers.append(notice)
        self._for_a_while(lambda: world.cluster.observers.remove(notice))
        self.queue_jobs()
        return how.__name__, after_s

    def delete_by_force(self):
        if not (obj := self._one_of(self._parents())):
            return None
        if obj["kind"] == Kind.SET and not all(map(owner_uids, (*self.set.runners, *self.set.runner_sets))):
            return None  # what a backup has restored would then wait for its set for ever
        self._set_finalizers(obj, [])
        about = obj["metadata"]
        if self._world.cluster.peek(obj["kind"], about["namespace"], about["name"]):
            self._world.cluster.delete(obj["kind"], about["namespace"], about["name"])
        return obj["kind"]

    def leave_arc_listener(self):
        """As a takeover finds it: with the image of ARC's listener pod."""
        if not (listener := self._one_of(self.set.listeners)):
            return None
        about = listener["metadata"]
        self._world.cluster.patch(
            Kind.LISTENER, about["namespace"], about["name"], {"spec": {"image": "arc:1"}}
        )
        return about["name"]

    def keep_warm_while_active(self):
        warm = {names.WARM_WHILE_ACTIVE: "2", names.OURS + "active-for": "20s"}
        self._for_a_while(lambda: self._edit(annotations=dict.fromkeys(warm)))
        return self._edit(annotations=warm) and self.queue_jobs()

    def leave_pool(self):
        if not self.set.exists or not (pool := self.set.annotations.get(names.POOL)):
            return None
        self._world.safety.allowed.add(OVER_POOL)  # it may come back with more pods than the pool has places
        self._for_a_while(lambda: self._edit(annotations={names.POOL: pool}))
        return self._edit(annotations={names.POOL: None})

    def retry(self):
        return self._edit(annotations={names.RETRY: str(self._world.now)})

    def garble_polls(self):
        listener = self._world.listener

        def become(fault):
            listener.proxy_fault = fault
            listener.nudge_all()

        become(self._random.choice(PROXY_FAULTS))
        self._for_a_while(lambda: become(None))
        return listener.proxy_fault

    def restart_listener(self):
        """With SIGTERM, or by handing its sessions to another process."""
        listener, how = self._world.listener, self._random.choice(("stop", "abandon"))
        if not listener.running:
            return None
        listener.end_pollers(how)
        return how


MOVES = tuple(name for name in (*vars(User), *vars(Moves), *vars(Ordeals)) if not name.startswith("_"))
EVERYDAY = ("queue_jobs", "race_a_retirement")
# Moves that meet in the same machines. Drawn from all, they would seldom meet at all.
THEMES = (
    ("edit_group", "edit_name", "edit_labels", "edit_url", "lose_scale_set", "delete_set"),
    ("edit_url", "edit_secret_name", "remove_secret", "rotate_token", "delete_set"),
    ("delete_set", "delete_child", "delay_watch", "strip_finalizers", "add_foreign_finalizer"),
    ("set_fate", "hit_pod", "limit_pods", "lose_registration", "edit_bounds", "edit_template", "unlabel_pod"),
    ("edit_template", "set_fate", "annotate", "break_spec", "mend", "lose_log"),
    ("begin_epoch", "delay_watch", "edit_bounds", "delete_set", "delete_child", "edit_template"),
    ("lose_log", "kill_process", "delay_watch", "lose_observations", "edit_bounds", "cancel_job"),
    ("lose_session", "hold_session", "skew_statistics", "outage", "kill_process", "set_fate"),
    ("misreport_a_job", "strand_runner", "hit_pod", "edit_template", "outage", "cap_registrations"),
    ("break_session", "offer_while_paused", "kill_process", "lose_session", "lose_log"),
    ("rewrite_objects", "write_empty_keys", "hang_for_long", "edit_bounds", "lose_log", "delete_child"),
    ("stay_dead", "set_fate", "hit_pod", "lose_log", "edit_template", "delete_set"),
    ("lose_nodes", "cordon", "roll_out", "limit_pods", "lose_log", "set_fate", "edit_bounds"),
    ("duplicate", "edit_duplicate", "restore", "delete_set", "kill_process"),
    ("fail_a_call", "delete_by_force", "leave_arc_listener", "add_foreign_finalizer", "linger"),
    ("run_a_long_job", "unlabel_pod", "misreport_a_job", "set_fate", "hit_pod", "strand_runner", "linger"),
    ("gate_pods", "disrupt_new_pods", "keep_warm_while_active", "limit_pods", "lose_nodes", "leave_pool"),
    ("edit_template", "set_fate", "retry", "linger", "delete_set", "edit_bounds", "roll_out"),
    ("restart_listener", "break_session", "outage", "edit_secret_name", "garble_polls", "linger"),
)
