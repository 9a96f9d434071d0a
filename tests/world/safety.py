"""What must never happen, judged from the cluster and the service rather than from the controller's state."""

from collections import defaultdict

from events import commands as c
from events.notes import AcceptSpec, RecordEnding
from events.objects import Kind
from specs.kube import names
from specs.runner.guards import ABANDONED
from tests.world.cluster import CONTROLLER, is_live
from tests.world.github import scope_name
from tests.world.replay import restored

BUSY_RUNNER = "busy runner removed"
OVER_MAXIMUM = "above maxRunners"
OVER_POOL = "above the pool's size"
JIT_REUSED = "JIT config used twice"
SECOND_REGISTRATION = "second registration"
SECOND_SESSION = "second session"
TAKEN_OVER = "scale set changed under another client"
EARLY_RELEASE = "finalizer released early"
UNCLAIMED = "created before the finalizer"
CREDENTIAL_LOGGED = "credential in the log"
HANDLER_CRASHED = "handler crashed"
COLD_FOLD_DIFFERS = "cold fold differs"
REPLAY_DIFFERS = "replay differs"

TOKEN_PREFIX = "ghp_world"
LONGEST_NEWS_S = 60  # until a set must know that it has lost its session
_JIT_PREFIX = b"eyIucnVubmVyIjo"  # how every encoded JIT config begins


class Violation(AssertionError):
    def __init__(self, rule, details):
        super().__init__(f"{rule}: {details}")
        self.rule = rule


def key_of(obj):
    """The scale set that an object belongs to."""
    about = obj["metadata"]
    if obj["kind"] == Kind.SET:
        return f"{about['namespace']}/{about['name']}"
    if obj["kind"] == Kind.LISTENER:
        spec = obj["spec"]
        return f"{spec.get('autoscalingRunnerSetNamespace')}/{spec.get('autoscalingRunnerSetName')}"
    return f"{about['namespace']}/{about.get('labels', {}).get(names.SET_NAME_LABEL)}"


def owner_uids(obj):
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())]


class Safety:
    """Findings are kept for the world to raise, since the executor turns exceptions into outcomes."""

    def __init__(self, world):
        self.violations = []
        self.allowed = set()
        self.abandoned = set()  # runners given up for want of credentials, with no job known
        self._world, self._cluster = world, world.cluster
        self._maxima = defaultdict(dict)  # of each set's specs, by UID and generation, oldest first
        self._accepted, self._launched_under = {}, {}
        self._claimed = set()
        self._registered = set()
        self._spent_configs = set()
        self.orphan_reports = []
        self._holders, self._last_sessions = {}, {}
        world.cluster.observers.append(self._observe)

    def broken(self, rule, details):
        if rule not in self.allowed:
            self.violations.append(Violation(rule, f"{details}, at {self._world.elapsed:.3f} s"))

    def was_reported_as_orphan(self, words):
        return any(report.startswith(words) for report in self.orphan_reports)

    def logged(self, data):
        if TOKEN_PREFIX.encode() in data or _JIT_PREFIX in data:
            self.broken(CREDENTIAL_LOGGED, data[:60])

    def executed(self, outcome):
        if outcome.failure and "failed unexpectedly" in outcome.failure.message:
            self.broken(HANDLER_CRASHED, outcome.failure.message)

    def decided(self, key, warm, now):
        """The warm fold looks only at what was touched; one that looks at everything must agree."""
        cold = restored(warm)
        if missed := cold.decide(now):
            self.broken(COLD_FOLD_DIFFERS, f"{key} missed {missed.steps[0]}")
        elif cold.next_deadline != warm.next_deadline:
            self.broken(COLD_FOLD_DIFFERS, f"{key} wakes at {warm.next_deadline}, not {cold.next_deadline}")

    def committed(self, key, state, decision):
        for step in decision.steps:
            for effect in step.effects:
                if isinstance(effect, AcceptSpec):
                    self._accepted[key] = state.set.uid, effect.accepted.generation
                elif isinstance(effect, c.CreatePod):
                    self._launched_under[effect.name] = self._accepted[key]
                elif isinstance(effect, c.RecordEvent) and effect.reason.endswith(("Orphaned", "InUse")):
                    self.orphan_reports.append(effect.message)
                elif isinstance(effect, RecordEnding) and effect.exit.reason == ABANDONED:
                    runner = state.runners[step.subject]
                    if not runner.job and not runner.reported_busy:
                        self.abandoned.add(step.subject)

    def scale_set_created(self, created):
        owner = self._cluster.peek(Kind.SET, *self._world.faults.key.split("/"))
        recorded = owner and self.recorded_scale_set(owner)
        if recorded and recorded is not created and recorded.scope == created.scope:
            self.broken(SECOND_REGISTRATION, f"scale set {created.id} was created beside {recorded.id}")

    def session_opened(self, session):
        key = self._holders[session] = self._world.faults.key
        self._last_sessions[key, session.scale_set] = session

    def scale_set_changes(self, found):
        key, session = self._world.faults.key, found and found.session
        in_use = session and (session.open_polls or session.last_seen > self._world.now)
        if not in_use or self._holders.get(session) == key:
            return
        own = self._last_sessions.get((key, found))
        if not own or not (own.open_polls or self._world.now - own.last_seen < LONGEST_NEWS_S):
            self.broken(TAKEN_OVER, f"{key} changes scale set {found.id}")

    def runner_registered(self, runner):
        if runner.name in self._registered:
            self.broken(SECOND_REGISTRATION, f"runner {runner.name} was registered again")
        self._registered.add(runner.name)

    def recorded_scale_set(self, owner):
        annotations = owner["metadata"].get("annotations", {})
        url, id = annotations.get(names.REGISTERED_URL), annotations.get(names.SCALE_SET_ID, "")
        return (
            self._world.github.scope(scope_name(url)).scale_sets.get(int(id))
            if url and id.isdigit()
            else None
        )

    def _observe(self, change):
        about = change.new["metadata"]
        if change.kind == Kind.SET:
            maximum = change.new.get("spec", {}).get("maxRunners", names.UNBOUNDED)
            self._maxima[key_of(change.new)][about["uid"], about["generation"]] = maximum
            if names.SET_FINALIZER in about.get("finalizers", ()):
                self._claimed |= {about["uid"], key_of(change.new)}
        if change.actor != CONTROLLER:
            return
        if change.old is None:
            self._check_creation(change.kind, change.new)
            return
        if change.kind == Kind.POD:
            self._check_pod_removal(change)
        kept = () if change.gone else about.get("finalizers", ())
        if self._cluster.policies and not self._cluster.mutated(change.old)["metadata"].get("finalizers"):
            return  # a policy takes them off, at any write
        if set(change.old["metadata"].get("finalizers", ())) - set(kept) and (
            left := self._still_needs(change.old)
        ):
            self.broken(EARLY_RELEASE, f"{change.kind} {about['name']} was released before {left}")

    def _check_creation(self, kind, obj):
        name = obj["metadata"]["name"]
        if kind == Kind.POD:
            self._check_maximum(obj)
            self._check_pool(obj)
            self._check_jit_config(obj)
        elif kind == Kind.RUNNER_SET and not self._claimed.issuperset(owner_uids(obj)):
            self.broken(UNCLAIMED, f"runner set {name}")
        elif kind == Kind.LISTENER:
            if key_of(obj) not in self._claimed:
                self.broken(UNCLAIMED, f"listener {name}")
            running = [each for each in self._of(kind, key_of(obj)) if each["spec"].get("phase") != "Stopped"]
            if len(running) > 1:
                self.broken(SECOND_SESSION, f"listener {name} runs beside another")

    def _check_maximum(self, pod):
        """An edit binds once it is accepted, so any spec since the launch justifies a pod."""
        maxima, spec = self._maxima[key_of(pod)], self._launched_under.get(pod["metadata"]["name"])
        since = list(maxima).index(spec) if spec in maxima else 0
        limit = max(list(maxima.values())[since:], default=names.UNBOUNDED)
        if limit < names.UNBOUNDED and (live := sum(map(is_live, self._of(Kind.POD, key_of(pod))))) > limit:
            self.broken(OVER_MAXIMUM, f"pod {pod['metadata']['name']} makes {live} of {limit}")

    def _check_pool(self, pod):
        pools = self._world.controller_settings.pools
        members = (
            {key_of(each): each["metadata"].get("annotations", {}) for each in self._cluster.scan(Kind.SET)}
            if pools
            else {}
        )
        if (pool := members.get(key_of(pod), {}).get(names.POOL)) in pools:
            live = (members.get(key_of(each), {}) for each in self._cluster.scan(Kind.POD) if is_live(each))
            places = sum(int(each.get(names.POOL_UNITS, 1)) for each in live if each.get(names.POOL) == pool)
            if places > pools[pool]:
                self.broken(OVER_POOL, f"pod {pod['metadata']['name']} makes {places} of {pools[pool]}")

    def _check_jit_config(self, pod):
        about = pod["metadata"]
        secret = self._cluster.peek("Secret", about["namespace"], about["name"])
        if config := (secret or {}).get("data", {}).get(names.JIT_KEY):
            if config in self._spent_configs:
                self.broken(JIT_REUSED, f"by pod {about['name']}")
            self._spent_configs.add(config)

    def _check_pod_removal(self, change):
        name = change.new["metadata"]["name"]
        removed = change.gone or "deletionTimestamp" in change.new["metadata"]
        if removed and self._world.kubelet.pod_of(change.new).is_working and name not in self.abandoned:
            self.broken(BUSY_RUNNER, f"pod {name} was deleted during its job")

    def _still_needs(self, obj):
        about, kind = obj["metadata"], obj["kind"]
        if kind == Kind.RUNNER:
            return self._left_of_runner(obj)
        if kind == Kind.LISTENER:
            return ""
        if kind not in (Kind.SET, Kind.RUNNER_SET):
            owner = self._cluster.peek(Kind.SET, *key_of(obj).split("/"))
            return owner and self._left_of_set(owner)
        return self._left_of_set(obj) if kind == Kind.SET else self._dependent(Kind.RUNNER, about)

    def _left_of_runner(self, obj):
        about, spec = obj["metadata"], obj["spec"]
        pod = self._cluster.peek(Kind.POD, about["namespace"], about["name"])
        if pod and self._world.kubelet.pod_of(pod).is_working and about["name"] not in self.abandoned:
            return "its job ended"
        found = self._world.github.scope(scope_name(spec["githubConfigUrl"])).find_runner(about["name"])
        ours = found and found.scale_set.id == spec.get("runnerScaleSetId")
        return (
            ours and not self.was_reported_as_orphan(f"Runner {about['name']} ") and "its registration went"
        )

    def _left_of_set(self, obj):
        if "deletionTimestamp" not in obj["metadata"]:
            return "its scale set was deleted"
        if recorded := self.recorded_scale_set(obj):
            return f"scale set {recorded.id} was deleted at GitHub"
        listeners = self._of(Kind.LISTENER, key_of(obj))
        return "its listener went" if listeners else self._dependent(Kind.RUNNER_SET, obj["metadata"])

    def _dependent(self, kind, owner):
        left = (
            each for each in self._cluster.scan(kind, owner["namespace"]) if owner["uid"] in owner_uids(each)
        )
        return next((f"{kind} {each['metadata']['name']} went" for each in left), "")

    def _of(self, kind, key):
        return [each for each in self._cluster.scan(kind) if key_of(each) == key]
