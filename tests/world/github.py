"""The sandbox's service core, behind the interface of `workers.github.Connections`."""

from typing import NamedTuple

import httpx

from events.access import parse_config_url
from events.failures import CallFailed, Cause
from sandbox.github import wire
from sandbox.github.model import ServiceError
from tests.world.faults import GITHUB
from workers import github
from workers.github.reply import Reply
from workers.github.secret_reader import SecretReader
from workers.github.wire import Fields, read_message, read_runner, read_session

HOST = "https://github.example.invalid"


class ServiceCall(NamedTuple):
    """One request to GitHub. `cause` is what the controller heard: None for success."""

    at: float
    operation: str
    scope: str
    arguments: tuple
    cause: Cause | None


def scope_name(url):
    return url.strip().strip("/").split("/", 3)[3]


class Connections:
    """One process's tokens. A cached one outlives the Secret that it came from, as the real one does."""

    def __init__(self, world):
        self.world = world
        self.grants = {}

    def client(self, access):
        return Client(self, access)

    def proxy_environment(self, access):
        return self.reader(access).proxy_environment()

    def reader(self, access):
        return SecretReader(access, self.world.account, self._read_vault)

    def _read_vault(self, vault, proxies, name):
        if name not in self.world.vault:
            raise CallFailed(Cause.CREDENTIALS_MISSING, f"vault secret {name} does not exist: create it")
        return self.world.vault[name]


class Client:
    def __init__(self, connections, access):
        self._connections, self._access, self._world = connections, access, connections.world

    @property
    def scope(self):
        return self._world.github.scope(scope_name(self._access.url))

    def check_credentials(self):
        self._sign_in()

    def find_group(self, name):
        group = self._ask("find_runner_group", self.scope.find_group, name)
        if group is None:
            words = f"cannot find the runner group {name!r}: GitHub has none of that name"
            raise CallFailed(Cause.GROUP_NOT_FOUND, words)
        return github.Group(group.id, group.name)

    def find_scale_set(self, group_id, name):
        return _scale_set(self._ask("find_scale_set", self.scope.find_scale_set, name, group_id))

    def get_scale_set(self, id):
        return _scale_set(self._ask("get_scale_set", self.scope.get_scale_set, id))

    def create_scale_set(self, name, group_id, labels):
        def create(*arguments):
            created = self.scope.create_scale_set(*arguments, disable_update=True)
            self._world.safety.scale_set_created(created)
            return created

        return _scale_set(self._ask("create_scale_set", create, name, group_id, tuple(labels)))

    def update_scale_set(self, id, *, name=None, group_id=None, labels=None):
        def update(*arguments):
            self._world.safety.scale_set_changes(self.scope.scale_sets.get(id))
            return self.scope.update_scale_set(*arguments)

        return _scale_set(self._ask("update_scale_set", update, id, name, group_id, labels or ()))

    def delete_scale_set(self, id):
        def delete(id):
            self._world.safety.scale_set_changes(self.scope.scale_sets.get(id))
            self.scope.delete_scale_set(id)

        self._ask_unless_gone("delete_scale_set", delete, id)

    def generate_jit_config(self, scale_set_id, name, work_folder):
        def register(*arguments):
            registered = self.scope.register_runner(*arguments)
            self._world.safety.runner_registered(registered)
            return registered

        runner = self._ask("generate_jit_config", register, scale_set_id, name, work_folder)
        return github.JitConfig(_runner(runner), runner.jit_config)

    def get_runner(self, id):
        return _runner(self._ask("get_runner", self.scope.runners.get, id))

    def find_runner(self, name):
        return _runner(self._ask("find_runner", self.scope.find_runner, name))

    def remove_runner(self, id):
        self._ask("remove_runner", self.scope.remove_runner, id)

    # Sessions are the core's own objects.

    def create_session(self, scale_set_id, owner):
        def create(*arguments):
            session = self.scope.create_session(*arguments)
            self._world.safety.session_opened(session)
            return session

        return self._ask("create_session", create, scale_set_id, owner)

    def refresh_session(self, scale_set_id, session_id):
        return self._ask("refresh_session", self.scope.refresh_session, scale_set_id, session_id)

    def delete_session(self, scale_set_id, session_id):
        self._ask_unless_gone("delete_session", self.scope.delete_session, scale_set_id, session_id)

    def statistics(self, session):
        return read_session(Fields({"statistics": wire.statistics(session.scale_set.statistics)})).statistics

    def poll(self, session, cursor, capacity):
        def poll(*arguments):
            message = self.scope.poll(session, *arguments)
            return message and read_message(
                Fields(wire.message(message, session.scale_set, self._world.github.world))
            )

        return self._as_listener(session, "poll", poll, cursor, capacity)

    def open_offers(self, scale_set_id):
        return self._ask("acquirable_jobs", lambda: tuple(self.scope.get_scale_set(scale_set_id).available))

    def acquire(self, session, request_ids):
        self._as_listener(
            session, "acquire_jobs", lambda ids: self.scope.acquire_jobs(session, ids), request_ids
        )

    def acknowledge(self, session, message_id):
        self._as_listener(session, "acknowledge", lambda id: self.scope.acknowledge(session, id), message_id)

    def _as_listener(self, session, operation, action, *arguments):
        if not session.current or session.broken in ("token", "resume"):
            self.refresh_session(session.scale_set.id, session.id)
        return self._send(operation, action, *arguments)

    def _ask_unless_gone(self, operation, action, *arguments):
        try:
            self._ask(operation, action, *arguments)
        except CallFailed as failed:
            if failed.cause not in (Cause.SCALE_SET_GONE, Cause.SESSION_GONE):
                raise

    def _ask(self, operation, action, *arguments):
        token, expires_at = self._connections.grants.get(self._access, ("", 0.0))
        if self._world.now >= expires_at or token not in self._world.valid_tokens:
            self._sign_in()
        return self._send(operation, action, *arguments)

    def _sign_in(self):
        world, reader = self._world, self._connections.reader(self._access)
        try:
            parse_config_url(self._access.url)
        except ValueError as error:
            raise CallFailed(Cause.INVALID, str(error)) from None
        token = reader.credential().token
        if self._access.proxy or self._access.tls:
            reader.network()

        def check():
            if token not in world.valid_tokens:
                words = f"GitHub rejects the credentials in {reader.name}: HTTP 401: Bad credentials"
                raise CallFailed(Cause.CREDENTIALS_REJECTED, words, 401)

        self._send("admin_token", check)
        self._connections.grants[self._access] = token, world.now + world.settings.admin_token_ttl_s

    def _send(self, operation, action, *arguments):
        def request():
            try:
                return action(*arguments)
            except ServiceError as error:
                raise self._classified(operation, error) from None

        world, cause = self._world, None
        try:
            return world.faults.attempt(GITHUB, operation, request)
        except CallFailed as failed:
            cause = failed.cause
            raise
        finally:
            calls = world.queue_calls if operation in ("poll", "acknowledge") else world.service_calls
            calls.append(ServiceCall(world.now, operation, self.scope.name, arguments, cause))

    def _classified(self, operation, error):
        response = wire.refusal(error, self._world.settings)
        reply = Reply(operation.replace("_", " "), response.status, httpx.Headers(), response.body, ())
        failed = reply.error(about_scale_set=True)
        if operation == "refresh_session" and error.status == 404 and failed.cause != Cause.SCALE_SET_GONE:
            return reply.failure(Cause.SESSION_GONE)
        return failed


def _scale_set(found):
    return found and github.ScaleSet(found.id, found.name, found.group.id, found.group.name, found.labels)


def _runner(found):
    return found and read_runner(Fields(wire.runner(found)))
