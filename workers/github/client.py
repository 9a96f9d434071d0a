"""The operations on runner groups, scale sets, runners and sessions."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from events.failures import CallFailed, Cause
from workers.github.call import Call
from workers.github.model import Group, JitConfig, Runner, ScaleSet, Session
from workers.github.rate_limits import RegistrationCap
from workers.github.reply import Reply
from workers.github.service import Service
from workers.github.urls import GROUPS, RUNNERS, SCALE_SETS, session_path
from workers.github.wire import Fields, read_runner, read_scale_set, read_session

# A runner that updates itself is out of step with its image. Sent on updates too, lest they reset it.
_NO_SELF_UPDATE = {"RunnerSetting": {"disableUpdate": True}}
_RUNNER_NOT_FOUND = ("AgentNotFound", "RunnerNotFound")
_ALREADY_CLOSED = (Cause.SESSION_GONE, Cause.SCALE_SET_GONE)


class ActionsClient:
    """Thread-safe, and cheap to make: get one from `Connections.client`. Methods raise `CallFailed`."""

    def __init__(self, service: Service, cap: RegistrationCap) -> None:
        self.service = service
        self._cap = cap

    def check_credentials(self) -> None:
        """Reads the credentials and signs in, even if a valid token is cached."""
        cache = self.service.token_cache()
        cache.replace(self.service.begin("check the credentials"), cache.last_token)

    def find_group(self, name: str) -> Group:
        call = self.service.begin(f"find the runner group {name!r}")
        found = self._find_named(call, GROUPS, {"groupName": name}, name)
        if found is None:
            raise call.failure(
                Cause.GROUP_NOT_FOUND, "GitHub has none of that name; create it, or fix runnerGroup"
            )
        return Group(found.count("id"), found.text("name") or name)

    def find_scale_set(self, group_id: int, name: str) -> ScaleSet | None:
        call = self.service.begin(f"find the scale set {name!r}")
        found = self._find_named(call, SCALE_SETS, {"runnerGroupId": group_id, "name": name}, name)
        return None if found is None else read_scale_set(found)

    def get_scale_set(self, id: int) -> ScaleSet:
        return _scale_set(self._ask(f"read scale set {id}", "GET", f"{SCALE_SETS}/{id}"), by_id=True)

    def create_scale_set(self, name: str, group_id: int, labels: Iterable[str]) -> ScaleSet:
        """`labels` are all the labels; with none, the name is the only one."""
        body = {
            "name": name,
            "runnerGroupId": group_id,
            "labels": _labels([*labels] or [name]),
            **_NO_SELF_UPDATE,
        }
        return _scale_set(self._ask(f"create the scale set {name!r}", "POST", SCALE_SETS, body), by_id=False)

    def update_scale_set(
        self,
        id: int,
        *,
        name: str | None = None,
        group_id: int | None = None,
        labels: Iterable[str] | None = None,
    ) -> ScaleSet:
        changes = {
            "name": name,
            "runnerGroupId": group_id,
            "labels": None if labels is None else _labels(labels),
        }
        body = {**{key: value for key, value in changes.items() if value is not None}, **_NO_SELF_UPDATE}
        return _scale_set(
            self._ask(f"update scale set {id}", "PATCH", f"{SCALE_SETS}/{id}", body), by_id=True
        )

    def delete_scale_set(self, id: int) -> None:
        reply = self._ask(f"delete scale set {id}", "DELETE", f"{SCALE_SETS}/{id}")
        if not reply.says_not_found("ScaleSetNotFound"):
            _require_deleted(reply)

    def generate_jit_config(self, scale_set_id: int, name: str, work_folder: str) -> JitConfig:
        path, body = (
            f"{SCALE_SETS}/{scale_set_id}/generatejitconfig",
            {"name": name, "workFolder": work_folder},
        )
        call = self.service.begin(f"register the runner {name}")
        self._cap.check(call)
        reply = self.service.as_admin(call, "POST", path, body)
        if reply.status == 409:
            raise reply.failure(Cause.RUNNER_EXISTS)
        if not reply.ok:
            raise self._cap.observe(reply.error(about_scale_set=True))
        runner, encoded = read_runner(reply.fields.child("runner")), reply.fields.token("encodedJITConfig")
        if not runner.id or not encoded:
            raise reply.unreadable("runner id or no JIT config")
        return JitConfig(runner, encoded)

    def get_runner(self, id: int) -> Runner | None:
        reply = self._ask(f"read runner {id}", "GET", f"{RUNNERS}/{id}")
        if reply.says_not_found(*_RUNNER_NOT_FOUND):
            return None
        if not reply.ok:
            raise reply.error()
        if not reply.fields.count("id"):
            raise reply.unreadable("runner")
        return read_runner(reply.fields)

    def find_runner(self, name: str) -> Runner | None:
        found = self._find_named(
            self.service.begin(f"find the runner {name}"), RUNNERS, {"agentName": name}, name
        )
        return None if found is None else read_runner(found)

    def remove_runner(self, id: int) -> None:
        """Success means that the runner has no job, and can get none."""
        reply = self._ask(f"remove runner {id}", "DELETE", f"{RUNNERS}/{id}")
        if not reply.says_not_found(*_RUNNER_NOT_FOUND):
            _require_deleted(reply)

    def create_session(self, scale_set_id: int, owner: str) -> Session:
        call = self.service.begin(f"open a session on scale set {scale_set_id}")
        reply = self.service.as_admin(
            call, "POST", f"{SCALE_SETS}/{scale_set_id}/sessions", {"ownerName": owner}
        )
        if reply.status == 409:
            raise reply.failure(Cause.SESSION_CONFLICT)
        if not reply.ok:
            raise reply.error(about_scale_set=True)
        return self._usable_session(call, scale_set_id, reply)

    def refresh_session(self, scale_set_id: int, session_id: str, call: Call | None = None) -> Session:
        call = call or self.service.begin(f"refresh the session of scale set {scale_set_id}")
        if not session_id:
            raise call.failure(Cause.SESSION_GONE, "it has no id")
        reply = self.service.as_admin(call, "PATCH", session_path(scale_set_id, session_id))
        if not reply.ok:
            raise _session_error(reply)
        return self._usable_session(call, scale_set_id, reply)

    def delete_session(self, scale_set_id: int, session_id: str, call: Call | None = None) -> None:
        if not session_id:
            return
        call = call or self.service.begin(f"close the session of scale set {scale_set_id}")
        reply = self.service.as_admin(call, "DELETE", session_path(scale_set_id, session_id))
        if not reply.ok and (failed := _session_error(reply)).cause not in _ALREADY_CLOSED:
            raise failed

    def _usable_session(self, call: Call, scale_set_id: int, reply: Reply) -> Session:
        session = read_session(reply.fields)
        if not session.id:
            raise reply.unreadable("session id")
        if not session.queue_url or not session.token:
            with suppress(CallFailed):  # left open, it would block the next one until it lapses
                self.delete_session(scale_set_id, session.id, call)
            raise reply.unreadable("message queue URL or token")
        return session

    def _ask(self, what: str, method: str, path: str, body: object = None) -> Reply:
        return self.service.as_admin(self.service.begin(what), method, path, body)

    def _find_named(self, call: Call, path: str, query: Mapping[str, str | int], name: str) -> Fields | None:
        reply = self.service.as_admin(call, "GET", path, query=query)
        if not reply.ok:
            raise reply.error()
        entries = [Fields(entry) for entry in reply.fields.items("value")]
        is_list = reply.fields.get("count") is not None or isinstance(reply.fields.get("value"), list)
        if not is_list or (reply.fields.count("count") and not entries):
            raise reply.unreadable("list")
        if not all(entry.count("id") for entry in entries):
            raise reply.unreadable("id")
        # The names are compared again, since what is found here may be adopted or removed.
        matches = [entry for entry in entries if entry.exact("name") == name] or [
            entry for entry in entries if entry.exact("name").casefold() == name.casefold()
        ]
        if len(matches) > 1:
            raise call.failure(
                Cause.INVALID, f"GitHub has {len(matches)} of that name; rename or remove the others"
            )
        return matches[0] if matches else None


def _labels(names: Iterable[str]) -> list[dict[str, str]]:
    return [{"type": "System", "name": name} for name in dict.fromkeys(names)]


def _scale_set(reply: Reply, *, by_id: bool) -> ScaleSet:
    if not reply.ok:
        raise reply.error(about_scale_set=by_id)
    if not reply.fields.count("id"):
        raise reply.unreadable("scale set")
    return read_scale_set(reply.fields)


def _session_error(reply: Reply) -> CallFailed:
    failed = reply.error(about_scale_set=True)
    # Any 404 counts: giving up a live session costs 90 s, but a dead one would be retried for ever.
    if reply.status == 404 and failed.cause is not Cause.SCALE_SET_GONE:
        return reply.failure(Cause.SESSION_GONE)
    return failed


def _require_deleted(reply: Reply) -> None:
    if not reply.ok:
        raise reply.error()
    if reply.text.strip() and not reply.fields.present:  # such as a proxy's sign-in page, sent with a 200
        raise reply.unreadable("confirmation")
