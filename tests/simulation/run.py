"""One seed: a storm, then calm with the user's mistakes in place, then mended, then at rest."""

import traceback
from typing import NamedTuple

from arcfold import __version__
from events.codec import in_fold_order
from events.facts import Outcome
from events.logfile import Header, write_log
from events.objects import Kind
from events.results import ScaleSetFound
from tests.simulation import ending
from tests.simulation.ordeals import EVERYDAY, MOVES, THEMES, Ordeals
from tests.simulation.promise import Promise
from tests.simulation.users import BAD_IMAGES, BAD_URL, GROUPS, OTHER_URL
from tests.simulation.weather import StormyWorld
from tests.world import URL, Violation
from tests.world.cluster import USER
from tests.world.github import scope_name
from tests.world.safety import key_of

NOT_LIVE = "not live"
LEAK = "leak"
NOT_QUIET = "not quiet"
STRANGER_TOUCHED = "another's scale set touched"

# The slowest honest recovery is that of an outdated set, whose probes are 15 minutes apart.
RECOVERY_BOUND_S = 20 * 60
SETTLING_S = 120
QUIET_S = 600


class Failed(NamedTuple):
    seed: int
    rule: str
    report: str


class Run:
    def __init__(self, seed):
        self.seed, self.story = seed, []
        self.world = world = StormyWorld(seed)
        self._random = world.random
        Promise(world)
        for url in (URL, OTHER_URL):
            scope = world.github.scope(scope_name(url))
            for group in GROUPS:
                scope.add_group(group)
        # Ids mean something only at their URL, so those that our sets get first belong to others there.
        self._strangers = [scope.create_scale_set(f"stranger-{number}") for number in range(2)]
        self._strangers_were = self._strangers_now()
        self._recorded = set()
        self._forced = set()  # whose sets went without our finalizer; with it, this would be unsafe
        self._forced_names = set()
        world.cluster.observers.append(self._notice_record)
        for image, (fate, _) in BAD_IMAGES.items():
            world.kubelet.set_fate(fate, image=image)

    def play(self):
        self._storm()
        self._calm()
        self._mend()
        self._rest()
        self.world.verify()

    def write_logs(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for key in self.world.streams:
            namespace, name = key.split("/")
            entries = (
                entry
                for each in self.world.all_streams
                if each.key == key
                for entry in in_fold_order(each.entries)
            )
            path = folder / f"seed-{self.seed}-{name}.jsonl"
            with path.open("wb") as out:
                write_log(out, Header(product_version=__version__, namespace=namespace, name=name), entries)
            yield path

    def _storm(self):
        world, random = self.world, self._random
        places = [("ci", "runners"), ("gpu", random.choice(("runners", "lab")))]
        count = 2 if world.controller_settings.pools else random.choice((1,) * 19 + (2,))
        self._users = [Ordeals(world, *place) for place in places[:count]]
        repertoire = [*random.sample(random.choice(THEMES), 3), *random.sample(MOVES, 2), *EVERYDAY]
        if random.random() < 0.5:
            self._users[0].queue_jobs()
        world.run(random.choice((0, 3, 6)))
        world.stormy = True
        for _ in range(random.choice((3, 4, 6, 10))):
            user = random.choice(self._users)
            for move in random.sample(repertoire, len(repertoire)):
                if details := getattr(user, move)():
                    self._tell(f"{user.set.key}: {move} {details}")
                    break
            self._pause()

    def _pause(self):
        """For some time, or until the controller is in the middle of what the last move set off."""
        world, random = self.world, self._random
        if random.random() < 0.5:
            world.run(random.choice((0.05, 1, 5, 25)) * random.random())
        else:
            enough = len(world.worker.commands) + random.randint(1, 8)
            world.run(10, or_until=lambda: len(world.worker.commands) >= enough)

    def _calm(self):
        self.world.calm_down()
        self._tell("the storm ends")
        self._serve_a_job_or_say_why()

    def _mend(self):
        unwell = [
            each for each in self._users if each.set.exists and ending.true_reasons(self.world, each.set)
        ]
        for user in unwell:
            self._tell(f"{user.set.key}: mend {user.mend()}")
        if unwell:
            self._serve_a_job_or_say_why(clear_the_way=True)

    def _rest(self):
        world = self.world
        if self._random.random() < 0.3:
            self._tell("everything is uninstalled")
            for user in self._users:
                user.set.uninstall()
        self._await(NOT_LIVE, self._unexplained)
        self._await(LEAK, lambda: ending.leaks(world, self._may_remain))
        # The service fails a dead runner's job minutes later, which changes the demand.
        self._await(NOT_LIVE, self._jobs_of_dead_runners)
        world.run(SETTLING_S)
        world.clear_records()
        world.run(QUIET_S)
        if noise := [*world.writes, *world.service_calls]:
            raise Violation(NOT_QUIET, noise[0])
        if self._strangers_now() != self._strangers_were:
            raise Violation(STRANGER_TOUCHED, self._strangers_now())

    def _serve_a_job_or_say_why(self, clear_the_way=False):
        def unexplained():
            for user in self._users if clear_the_way else ():
                for namesake in ending.namesakes(user.set) if user.set.exists else ():
                    user.set.scope.delete_scale_set(namesake.id, force=True)
            return self._unexplained()

        self._await(NOT_LIVE, unexplained)
        for user in self._users:
            if (
                user.set.exists
                and user.set.spec["githubConfigUrl"] != BAD_URL
                and (found := user.set.at_github)
            ):
                user.set.queue(1, 1.0, runs_on=found.name)
        self._await(NOT_LIVE, unexplained)

    def _jobs_of_dead_runners(self):
        registered = (each for user in self._users if user.set.exists for each in user.set.registrations)
        return (f"{each.name} still has a job" for each in registered if each.busy)

    def _unexplained(self):
        return (problem for user in self._users for problem in ending.unexplained(self.world, user.set))

    def _await(self, rule, problems):
        world, pause_s = self.world, 4.0
        deadline = world.now + RECOVERY_BOUND_S
        while True:
            world.run(pause_s)
            self._lapse_silent_sessions()
            if not (problem := next(problems(), None)):
                return
            if world.now >= deadline:
                raise Violation(rule, f"{problem}, at {world.elapsed:.3f} s")
            pause_s = min(2 * pause_s, 60)

    def _lapse_silent_sessions(self):
        """The sandbox's service would keep jobs with a scale set that was left behind for ever."""
        world = self.world
        for scope in world.github.scopes.values():
            for found in scope.scale_sets.values():
                session = found.session
                if session and not session.open_polls and world.now - session.last_seen > 300:
                    scope.forget_session(found)
                if not found.session and found.available and self._may_remain(found):
                    scope.jobs.requeue_all(found)

    def _may_remain(self, found):
        orphans = self.world.safety.orphan_reports
        reported = any(f"Scale set {found.id} of" in each and f"/{found.scope}:" in each for each in orphans)
        is_forced = found in self._forced or (
            found.name in self._forced_names and found not in self._recorded
        )
        return reported or is_forced or found in self._strangers or not self._was_known(found)

    def _was_known(self, found):
        """If the answer to its creation is lost and the spec then changes, nothing can find it again."""
        outcomes = (entry.event for stream in self.world.streams.values() for entry in stream.entries)
        results = (each.result for each in outcomes if isinstance(each, Outcome))
        heard = any(
            isinstance(each, ScaleSetFound) and (each.id, each.name) == (found.id, found.name)
            for each in results
        )
        # Ids count from 1 at each URL, so what was heard may be a namesake's at the other.
        twin = any(each and each is not found and each.id == found.id for each in self._recorded)
        return (heard and not twin) or found in self._recorded

    def _notice_record(self, change):
        if change.kind == Kind.SET:
            recorded_in = self.world.safety.recorded_scale_set
            recorded = recorded_in(change.new)
            self._recorded.add(recorded)
            if change.gone:
                self._forced.add(recorded)
            elif change.old and not recorded and not recorded_in(self.world.cluster.mutated(change.old)):
                self._forced.add(recorded_in(change.old))  # a policy has erased the id
            if change.gone and change.actor == USER and key_of(change.new) in self.world.streams:
                # A new id may not have been recorded yet.
                known = self.world.worker.fold_of(key_of(change.new)).state.registration
                if known.found:
                    scope = self.world.github.scope(scope_name(known.found_at_url))
                    self._forced.add(scope.scale_sets.get(known.found.id))
                # Or the answer to its creation may be on its way.
                self._forced_names.add(
                    change.new["spec"].get("runnerScaleSetName", change.new["metadata"]["name"])
                )

    def _strangers_now(self):
        scope = self.world.github.scope(scope_name(OTHER_URL))
        return [
            (each.id in scope.scale_sets, each.name, each.group, each.labels, each.session, len(each.runners))
            for each in self._strangers
        ]

    def _tell(self, words):
        self.story.append(f"{self.world.elapsed:9.3f} s  {words}")


def run_seed(seed, log_folder=None):
    """None if all went well."""
    run = Run(seed)
    try:
        run.play()
    except Violation as violation:
        rule, cause = violation.rule, str(violation)
    except Exception as error:
        rule, cause = type(error).__name__, traceback.format_exc()
    else:
        return None
    logs = [f"arcfold replay {path}" for path in run.write_logs(log_folder)] if log_folder else []
    again = f"python -m tests.simulation --first {seed} --seeds 1"
    return Failed(seed, rule, "\n".join([f"seed {seed}: {cause}", *run.story, again, *logs]))
