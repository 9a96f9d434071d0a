"""The scale set that the checks are tried on: what has been made of it, and its removal."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from arcfold.doctor.checks import Check, Finding, Status
from events.failures import MAY_HAVE_TAKEN_EFFECT, CallFailed, Cause
from workers.github import ActionsClient, JitConfig, ScaleSet, Session

PATIENCE_SHARE = 0.25  # of a call's timeout

_LOOKS = 6  # at something that may take a moment to show
_DELETIONS = 3


class Throwaway:
    """Each attempt is noted before it is sent, since its answer may never come."""

    def __init__(self, client: ActionsClient) -> None:
        # Random, so that no workflow targets it, and whatever bears this name is ours.
        self.name = f"arcfold-doctor-{secrets.token_hex(6)}"
        self.runner_name = f"{self.name}-runner"
        self.id = 0
        self.session_id = ""
        self.has_runner = False
        self.left_behind: list[str] = []
        self._client = client
        self._patience_s = client.service.timeout_s * PATIENCE_SHARE
        self._group_id = 0  # set once a create has been sent
        self._create_is_in_doubt = False

    def label(self, suffix: str) -> str:
        return f"{self.name}-{suffix}"

    def create(self, group_id: int, labels: tuple[str, ...]) -> ScaleSet:
        self._group_id, self._create_is_in_doubt = group_id, True
        try:
            created = self._client.create_scale_set(self.name, group_id, (self.name, *labels))
        except CallFailed as failed:
            self._create_is_in_doubt = failed.cause in MAY_HAVE_TAKEN_EFFECT
            raise
        if created.name.casefold() == self.name:  # any other id may be somebody's scale set
            self.id = created.id
        return created

    def open_session(self, client: ActionsClient) -> Session:
        session = client.create_session(self.id, self.name)
        self.session_id = session.id
        return session

    def close_session(self) -> None:
        self._client.delete_session(self.id, self.session_id)
        self.session_id = ""

    def register_runner(self) -> JitConfig:
        self.has_runner = True
        return self._client.generate_jit_config(self.id, self.runner_name, "")

    def was_deleted(self) -> None:
        self.id, self.session_id, self._create_is_in_doubt = 0, "", False

    def soon(self, holds: Callable[[], object]) -> bool:
        """GitHub's reads may lag behind its writes."""
        for _ in range(_LOOKS - 1):
            if holds():
                return True
            time.sleep(self._patience_s / (_LOOKS - 1))
        return bool(holds())

    def remove(self) -> Finding:
        """Names in `left_behind` what may still be at GitHub."""
        if not self._group_id:
            return Finding(Status.SKIP, "nothing was created")
        if self.id:
            self._empty()
        self.left_behind = [f"scale set {self.name}"] + [f"runner {self.runner_name}"] * self.has_runner
        try:
            found = self._retrying(self._delete_scale_set)
            if found or not self._create_is_in_doubt:
                del self.left_behind[0]
            if self.has_runner:
                self._retrying(self._remove_runner)
                self.left_behind.clear()
        except CallFailed as failed:
            return Finding(Status.FAIL, f"{' and '.join(self.left_behind)} may be left at GitHub: {failed}")
        if self.left_behind:
            return Finding(
                Status.WARN,
                f"GitHub shows no scale set {self.name}, but may yet carry out the request to create it",
                cost="An unused scale set may appear, which no workflow targets",
            )
        return Finding(Status.PASS, f"nothing of {self.name} is left")

    def _empty(self) -> None:
        """Briefly, since the scale set should take both with it, and a SIGTERM leaves little time."""
        service = self._client.service
        timeout_s, service.timeout_s = service.timeout_s, self._patience_s
        with suppress(CallFailed):
            self.close_session()
        if self.has_runner:
            with suppress(CallFailed):
                self._remove_runner()
        service.timeout_s = timeout_s

    def _delete_scale_set(self) -> bool:
        """Whether there was one."""
        if not self.id and not (self.soon(self._find) if self._create_is_in_doubt else self._find()):
            return False
        self._client.delete_scale_set(self.id)
        if not self.soon(lambda: not self._find()):
            raise CallFailed(Cause.INVALID, "GitHub confirmed the deletion, and still lists the scale set")
        return True

    def _find(self) -> bool:
        found = self._client.find_scale_set(self._group_id, self.name)
        self.id = found.id if found else self.id
        return found is not None

    def _remove_runner(self) -> bool:
        if runner := self._client.find_runner(self.runner_name):
            self._client.remove_runner(runner.id)
            if not self.soon(lambda: not self._client.find_runner(self.runner_name)):
                raise CallFailed(Cause.INVALID, "GitHub confirmed the removal, and still lists the runner")
        self.has_runner = False
        return runner is not None

    def _retrying(self, attempt: Callable[[], bool]) -> bool:
        for _ in range(_DELETIONS - 1):
            try:
                return attempt()
            except CallFailed as failed:
                time.sleep(min(failed.failure.retry_after_s, 4 * self._patience_s) or self._patience_s / 2)
        return attempt()


CLEAN_UP = Check(
    "clean-up",
    Throwaway.remove,
    cost="It stays listed at GitHub, though no workflow targets it",
    fix="Remove it under Settings > Actions > Runners, or leave it: GitHub drops it after 7 days unused",
)
