"""One organization, repository or enterprise: its groups, scale sets, runners and sessions."""

import base64
import itertools
import json
import math
from collections.abc import Sequence

from sandbox.github.jobs import Dispatcher
from sandbox.github.model import (
    DEFAULT_GROUP_ID,
    Message,
    MessageQueue,
    Runner,
    RunnerEnd,
    RunnerGroup,
    ScaleSet,
    ServiceError,
    Session,
    SessionFault,
    World,
)

_FIRST_MESSAGE_ID = {"broker": 100_000_001, "pipelines": 1}


class Scope:
    """The calls that a controller makes. Ids count from 1 in each scope, so two scopes do share ids."""

    def __init__(self, name: str, world: World, organization: "Scope | None" = None) -> None:
        self.name = name
        self.organization = organization or self
        self.groups = {DEFAULT_GROUP_ID: RunnerGroup(DEFAULT_GROUP_ID, "Default")}
        self.scale_sets: dict[int, ScaleSet] = {}
        self.runners: dict[int, Runner] = {}
        self.registrations_capped_until = 0.0
        self.jobs = Dispatcher(world, self._forget_runner)
        self._world = world
        self._scale_sets_by_name: dict[tuple[int, str], ScaleSet] = {}
        self._runners_by_name: dict[str, Runner] = {}
        self._scale_set_ids = itertools.count(1)
        self._runner_ids = itertools.count(1)

    # Runner groups

    def add_group(self, name: str, *, allows_public_repositories: bool = False) -> RunnerGroup:
        """A group that exists, such as Default, gets the new setting."""
        group = self.find_group(name) or RunnerGroup(max(self.groups) + 1, name)
        group.allows_public_repositories = allows_public_repositories
        self.groups[group.id] = group
        for scale_set in self.scale_sets.values():
            self.jobs.fill(scale_set)
        return group

    def find_group(self, name: str) -> RunnerGroup | None:
        return next(
            (group for group in self.groups.values() if group.name.casefold() == name.casefold()), None
        )

    # Scale sets

    def find_scale_set(self, name: str, group_id: int = DEFAULT_GROUP_ID) -> ScaleSet | None:
        return self._scale_sets_by_name.get((group_id, name.casefold()))

    def get_scale_set(self, scale_set_id: int) -> ScaleSet:
        if scale_set_id not in self.scale_sets:
            message = f"No runner scale set found with identifier {scale_set_id}."
            raise ServiceError(404, "RunnerScaleSetNotFoundException", message)
        return self.scale_sets[scale_set_id]

    def create_scale_set(
        self,
        name: str,
        group_id: int = DEFAULT_GROUP_ID,
        labels: Sequence[str] = (),
        disable_update: bool = False,
    ) -> ScaleSet:
        group = self._group_with_room_for(name, group_id)
        scale_set = ScaleSet(
            id=next(self._scale_set_ids),
            name=name,
            scope=self.name,
            group=group,
            labels=tuple(labels) or (name,),
            disable_update=disable_update,
            created_at=self._world.now(),
            queue=MessageQueue(_FIRST_MESSAGE_ID[self._world.generation]),
        )
        self.scale_sets[scale_set.id] = scale_set
        self._index(scale_set)
        return scale_set

    def update_scale_set(
        self,
        scale_set_id: int,
        name: str | None = None,
        group_id: int | None = None,
        labels: Sequence[str] = (),
    ) -> ScaleSet:
        scale_set = self.get_scale_set(scale_set_id)
        name = name or scale_set.name
        group = self._group_with_room_for(name, group_id or scale_set.group.id, scale_set)
        self._unindex(scale_set)
        scale_set.name, scale_set.group = name, group
        if labels and self._world.settings.patch_changes_labels:
            scale_set.labels = tuple(labels)
        self._index(scale_set)
        self.jobs.fill(scale_set)
        return scale_set

    def delete_scale_set(self, scale_set_id: int, *, force: bool = False) -> None:
        """`force` is the service losing it: then even busy runners go, and their jobs fail."""
        scale_set = self.get_scale_set(scale_set_id)
        if scale_set.running and not force:
            message = f"Runner scale set {scale_set.name} has a runner that is still running a job."
            raise ServiceError(400, "JobStillRunningException", message)
        del self.scale_sets[scale_set_id]
        self._unindex(scale_set)
        self.forget_session(scale_set)
        self.jobs.requeue_all(scale_set)
        for runner in list(scale_set.runners.values()):
            self.remove_runner(runner.id, force=True)

    def skew_statistics(self, scale_set: ScaleSet, assigned: int) -> None:
        scale_set.assigned_skew = assigned
        scale_set.queue.add()
        self._world.wake_polls(scale_set)

    # Runners

    def register_runner(self, scale_set_id: int, name: str, work_folder: str = "") -> Runner:
        scale_set = self.get_scale_set(scale_set_id)
        if self._world.now() < self.organization.registrations_capped_until:
            status, message = (
                self._world.settings.registration_cap_status,
                "Too many runners were configured.",
            )
            raise ServiceError(status, "ConfigureTooManyRunnersException", message)
        if self.find_runner(name):
            raise ServiceError(409, "AgentExistsException", f"A runner exists with the same name {name}.")
        runner_id = next(self._runner_ids)
        jit_config = self._jit_config(runner_id, name, work_folder)
        runner = Runner(runner_id, name, scale_set, jit_config, self._world.now())
        runner.tells_if_busy = self._world.generation == "broker"
        self.runners[runner_id] = scale_set.runners[runner_id] = runner
        self._runners_by_name[name.casefold()] = self._world.runners_by_jit_config[jit_config] = runner
        return runner

    def find_runner(self, name: str) -> Runner | None:
        return self._runners_by_name.get(name.casefold())

    def get_runner(self, runner_id: int) -> Runner:
        if runner_id not in self.runners:
            raise ServiceError(404, "AgentNotFoundException", f"No runner found with identifier {runner_id}.")
        return self.runners[runner_id]

    def remove_runner(self, runner_id: int, *, force: bool = False) -> None:
        runner = self.runners.get(runner_id)
        if runner is None:
            return
        if runner.busy and not force:
            message = f'Runner "{runner.name}" is still running a job.'
            raise ServiceError(400, "JobStillRunningException", message)
        if runner.job is None:
            self._forget_runner(runner, RunnerEnd.DEREGISTERED)
        else:
            self.jobs.complete(runner.job, "failed")

    # Sessions

    def create_session(self, scale_set_id: int, owner: str) -> Session:
        scale_set, now = self.get_scale_set(scale_set_id), self._world.now()
        held = scale_set.session
        if held and (held.open_polls or now - held.last_seen < self._world.settings.session_conflict_s):
            message = (
                f"The actions runner scaleset {scale_set.name} already has an active session "
                f"for owner {held.owner}."
            )
            raise ServiceError(409, "RunnerScaleSetSessionConflictException", message)
        scale_set.session = Session(self._world.new_uuid(), owner, scale_set, now)
        return scale_set.session

    def refresh_session(self, scale_set_id: int, session_id: str) -> Session:
        session = self.get_scale_set(scale_set_id).session
        if session is None:
            raise ServiceError(404, "RunnerAdminException", f"Session {session_id} was not found.")
        if session.id != session_id:
            raise _session_expired(session_id)
        if session.broken == "resume":
            raise ServiceError(500, None, "An internal error occurred.", "InternalError")
        self._touch(session)
        return session

    def delete_session(self, scale_set_id: int, session_id: str) -> None:
        scale_set = self.get_scale_set(scale_set_id)
        if scale_set.session is None or scale_set.session.id != session_id:
            raise _session_expired(session_id)
        self.forget_session(scale_set)

    def forget_session(self, scale_set: ScaleSet) -> None:
        scale_set.session = None
        self._world.wake_polls(scale_set)

    def break_session(self, session: Session, how: SessionFault) -> None:
        """Its polls get 400; or 401 whatever their token; or 401, and its refreshes 500. A new one works."""
        session.broken = how
        self._world.wake_polls(session.scale_set)

    def hold_session(self, scale_set: ScaleSet, owner: str) -> Session:
        """Put another client in the session's place, which never falls silent."""
        self.forget_session(scale_set)
        scale_set.session = Session(self._world.new_uuid(), owner, scale_set, last_seen=math.inf)
        return scale_set.session

    # The queue

    def poll(self, session: Session, cursor: int = 0, capacity: int | None = None) -> Message | None:
        """The next message, without waiting. A capacity holds until another poll declares one."""
        self._touch(session)
        if session.broken == "poll":
            raise ServiceError(400, None, "The session is invalid.", "RunnerSessionInvalid")
        if session.broken:
            raise ServiceError(401, "InvalidTokenException", "The token is not valid.")
        if capacity is not None:
            session.capacity = capacity
            self.jobs.fill(session.scale_set)
        return session.scale_set.queue.next_after(cursor)

    def acknowledge(self, session: Session, message_id: int) -> None:
        self._touch(session)
        if not session.scale_set.queue.acknowledge(message_id) and self._world.settings.repeated_ack_is_404:
            raise ServiceError(404, "MessageNotFoundException", f"Message {message_id} was not found.")

    def acquire_jobs(self, session: Session, request_ids: Sequence[int]) -> list[int]:
        self._touch(session)
        return self.jobs.acquire(session.scale_set, request_ids)

    def _touch(self, session: Session) -> None:
        if not session.current:
            raise ServiceError(401, "InvalidTokenException", "The token's session no longer exists.")
        session.last_seen = max(session.last_seen, self._world.now())

    def _group_with_room_for(self, name: str, group_id: int, itself: ScaleSet | None = None) -> RunnerGroup:
        if group_id not in self.groups:
            message = f"No runner group found with identifier {group_id}."
            raise ServiceError(404, "RunnerGroupNotFoundException", message)
        if self.find_scale_set(name, group_id) not in (None, itself):
            message = f"A runner scale set named {name} already exists in this runner group."
            raise ServiceError(400, "RunnerScaleSetExistsException", message)
        return self.groups[group_id]

    def _index(self, scale_set: ScaleSet) -> None:
        self._scale_sets_by_name[scale_set.group.id, scale_set.name.casefold()] = scale_set
        self.jobs.attach(scale_set)

    def _unindex(self, scale_set: ScaleSet) -> None:
        del self._scale_sets_by_name[scale_set.group.id, scale_set.name.casefold()]
        self.jobs.detach(scale_set)

    def _forget_runner(self, runner: Runner, why: RunnerEnd) -> None:
        del self.runners[runner.id], self._runners_by_name[runner.name.casefold()]
        del runner.scale_set.runners[runner.id]
        runner.scale_set.idle_runners.pop(runner.id, None)
        runner.registered = runner.online = False
        on_end, runner.on_end = runner.on_end, None
        if on_end is not None:
            on_end(why)

    def _jit_config(self, runner_id: int, name: str, work_folder: str) -> str:
        # Shaped and sized like a real one, since its size is part of what a Secret costs the API server.
        files = {
            ".runner": {
                "AgentId": runner_id,
                "AgentName": name,
                "WorkFolder": work_folder or "_work",
                "Ephemeral": True,
            },
            ".credentials": {"Scheme": "OAuth", "Data": {"ClientId": self._world.new_uuid()}},
            ".credentials_rsaparams": {"d": base64.b64encode(self._world.random.randbytes(1500)).decode()},
        }
        return _encoded({file: _encoded(content) for file, content in files.items()})


def _encoded(value: object) -> str:
    return base64.b64encode(json.dumps(value).encode()).decode()


def _session_expired(session_id: str) -> ServiceError:
    return ServiceError(400, "RunnerScaleSetSessionExpiredException", f"Session {session_id} has expired.")
