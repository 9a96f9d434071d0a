"""One simulated GitHub on a loopback port, as tests and the demo drive it. Safe to use from any thread."""

import math
import secrets
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

from cryptography.hazmat.primitives.asymmetric import rsa

from sandbox.certificates import Certificate, private_pem
from sandbox.errors import SandboxError, require_extra
from sandbox.github import control
from sandbox.github.api import Api
from sandbox.github.auth import Account, Authority, TokenKind
from sandbox.github.core import Core, scope_key
from sandbox.github.faults import Call, Fault
from sandbox.github.model import (
    DEFAULT_SCOPE,
    Generation,
    Job,
    Runner,
    RunnerGroup,
    ScaleSet,
    Session,
    SessionFault,
    Settings,
    Violation,
)
from sandbox.github.routes import OPERATIONS, REST_OPERATIONS
from sandbox.processes import LOOPBACK

Credentials = Mapping[str, str]


class GitHub:
    """Serving once constructed. Jobs, runners, scale sets and sessions are live objects: only read them."""

    def __init__(
        self,
        generation: Generation = "broker",
        settings: Settings | None = None,
        *,
        certificate: Certificate | None = None,
        address: str = LOOPBACK,
    ) -> None:
        require_extra("aiohttp")
        from sandbox.github.server import Server

        core = Core(time.time, generation, settings, seed=secrets.randbits(128))
        listener = socket.create_server((address, 0))
        self.generation = generation
        self.settings = core.world.settings
        self.certificate = certificate
        self.url = f"{'https' if certificate else 'http'}://{address}:{listener.getsockname()[1]}"
        self.jobs_url = self.url + control.JOBS
        self._authority = Authority(core.world)
        self._app_keys: list[str] = []
        tls = certificate.server_context() if certificate else None
        self._server = Server(core, Api(core, self._authority, self.url), listener, tls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.close()

    def locked(self) -> AbstractContextManager[Core]:
        """The core itself, standing still for the length of a `with` block."""
        return self._server.locked()

    # Setting up

    def config_url(self, scope: str = DEFAULT_SCOPE) -> str:
        return f"{self.url}/{scope}"

    def issue_pat(self, scopes: Iterable[str] | None = None) -> dict[str, str]:
        with self.locked():
            return {"github_token": self._authority.issue_pat(scopes).value}

    def issue_app(self, scopes: Iterable[str] | None = None, *, client_id: bool = False) -> dict[str, str]:
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        pem = private_pem(key).decode()
        with self.locked():
            app = self._authority.register_app(key.public_key(), scopes)
            self._app_keys.append(pem)
        return {
            "github_app_id": app.client_id if client_id else app.id,
            "github_app_installation_id": str(app.installation_id),
            "github_app_private_key": pem,
        }

    def add_runner_group(
        self, name: str, scope: str = DEFAULT_SCOPE, *, allows_public_repositories: bool = False
    ) -> RunnerGroup:
        with self.locked() as core:
            return core.scope(scope).add_group(name, allows_public_repositories=allows_public_repositories)

    # Jobs

    def queue_jobs(
        self,
        runs_on: str | Sequence[str],
        count: int = 1,
        duration_s: float | None = 0.2,
        scope: str = DEFAULT_SCOPE,
        *,
        result: str = "succeeded",
        name: str | None = None,
        repository: str | None = None,
        public: bool = False,
    ) -> list[Job]:
        """With no duration, a job runs until `finish_job`."""
        with self.locked() as core:
            return [
                core.queue_job(
                    runs_on,
                    duration_s=duration_s,
                    scope=scope,
                    result=result,
                    name=name,
                    repository=repository,
                    public=public,
                )
                for _ in range(count)
            ]

    def finish_job(self, job: Job, result: str | None = None) -> None:
        with self.locked() as core:
            core.finish_job(job, result)

    def cancel_job(self, job: Job) -> None:
        with self.locked() as core:
            core.cancel_job(job)

    def cancel_before_acceptance(self, job: Job, *, runner_exits: bool = False) -> None:
        with self.locked() as core:
            core.cancel_before_acceptance(job, runner_exits=runner_exits)

    def report_completion_early(self, job: Job, result: str = "canceled") -> None:
        with self.locked() as core:
            core.report_completion_early(job, result)

    def offer_job(self, name: str, scope: str = DEFAULT_SCOPE) -> Job | None:
        with self.locked() as core:
            return core.scope(scope).jobs.offer_regardless(self.scale_set(name, scope))

    # Looking

    def scale_sets(self, scope: str = DEFAULT_SCOPE) -> list[ScaleSet]:
        with self.locked() as core:
            return list(core.scope(scope).scale_sets.values())

    def scale_set(self, name: str, scope: str = DEFAULT_SCOPE) -> ScaleSet:
        found = [each for each in self.scale_sets(scope) if each.name.casefold() == name.casefold()]
        if len(found) != 1:
            raise SandboxError(f"{scope} has {len(found)} scale sets named {name!r}.")
        return found[0]

    def runners(self, scope: str = DEFAULT_SCOPE) -> list[Runner]:
        with self.locked() as core:
            return list(core.scope(scope).runners.values())

    def sessions(self, scope: str = DEFAULT_SCOPE) -> list[Session]:
        with self.locked():
            return [each.session for each in self.scale_sets(scope) if each.session]

    @property
    def jobs(self) -> list[Job]:
        with self.locked() as core:
            return list(core.jobs)

    @property
    def calls(self) -> list[Call]:
        with self.locked():
            return list(self._server.calls)

    @property
    def violations(self) -> list[Violation]:
        with self.locked() as core:
            return list(core.world.violations)

    @property
    def issued_credentials(self) -> list[str]:
        """Every token, App key and JIT config so far, to search for leaks."""
        with self.locked() as core:
            return [*self._authority.tokens, *self._app_keys, *core.world.runners_by_jit_config]

    # Faults in calls

    def inject(
        self,
        operation: str | Iterable[str],
        *,
        status: int | None = None,
        body: object = None,
        type_name: str | None = None,
        message: str = "The sandbox injected this fault.",
        headers: Mapping[str, str] | None = None,
        hang: bool = False,
        disconnect: bool = False,
        delay_s: float = 0,
        after_effect: bool = False,
        times: int | None = None,
        for_s: float = math.inf,
        owner: str | None = None,
        scale_set: str | None = None,
    ) -> Fault:
        """Disturb calls of one operation, of several, or of all ("*"). Polls that are open now count too.

        A call first waits `delay_s`, then hangs until the fault is cleared, then is disconnected or
        answered with `status`; each only if asked for. With `after_effect`, the service does the work first.
        `owner` is a scope, and `scale_set` a name.
        """
        named = {operation} if isinstance(operation, str) else set(operation)
        if unknown := named - {"*", *OPERATIONS}:
            raise SandboxError(f"No operation is called {min(unknown)!r}; there are {', '.join(OPERATIONS)}.")
        if status is None and (
            body is not None or type_name or headers or not (hang or disconnect or delay_s)
        ):
            raise SandboxError("A fault needs a status, unless it only hangs, disconnects or delays.")
        fault = Fault(
            operations=frozenset(OPERATIONS if "*" in named else named),
            status=status,
            body=body,
            type_name=type_name,
            message=message,
            headers=headers or {},
            hang=hang,
            disconnect=disconnect,
            delay_s=delay_s,
            after_effect=after_effect,
            times=times,
            until=time.time() + for_s,
            owner=owner and scope_key(owner),
            scale_set=scale_set,
            on_clear=self._remove_fault,
        )
        with self.locked():
            self._server.faults.append(fault)
        self._server.wake_all()
        return fault

    def clear_faults(self) -> None:
        with self.locked():
            for fault in list(self._server.faults):
                fault.clear()

    def outage(self, status: int | None = 503, **options: Any) -> Fault:
        """Every call fails: with `status`, or with a dropped connection if that is None."""
        if status is None:
            return self.inject("*", disconnect=True, **options)
        return self.inject("*", status=status, body="Service Unavailable", **options)

    def rate_limit(self, reset_after_s: float, **options: Any) -> Fault:
        """The REST API's quota is spent, until it resets."""
        now = time.time()
        reset = math.ceil(now + reset_after_s)
        return self.inject(
            REST_OPERATIONS,
            status=403,
            message="API rate limit exceeded.",
            headers={
                "X-RateLimit-Limit": "5000",
                "X-RateLimit-Remaining": "0",
                "X-RateLimit-Reset": str(reset),
            },
            for_s=reset - now - 0.01,
            **options,
        )

    def empty_polls(self, **options: Any) -> Fault:
        return self.inject("poll", status=200, **options)

    # Faults in credentials

    def revoke(self, credentials: Credentials, *, derived: bool = True) -> None:
        """Revoke what `issue_pat` or `issue_app` gave, and with `derived` every token obtained with it."""
        with self.locked():
            self._authority.revoke(self._account(credentials), derived=derived)
        self._server.wake_all()

    def set_permission(self, credentials: Credentials, granted: bool) -> None:
        with self.locked():
            self._authority.set_permitted(self._account(credentials), granted)

    def expire_tokens(self, *kinds: TokenKind, scope: str | None = None) -> None:
        """Refuse all present tokens of these kinds, whatever expiry they state."""
        with self.locked():
            for token in self._authority.tokens.values():
                token.revoked |= token.kind in kinds and (scope is None or token.scope == scope_key(scope))
        self._server.wake_all()

    # Faults in the service's state

    def delete_scale_set(self, name: str, scope: str = DEFAULT_SCOPE) -> None:
        with self.locked() as core:
            core.scope(scope).delete_scale_set(self.scale_set(name, scope).id, force=True)

    def forget_session(self, name: str, scope: str = DEFAULT_SCOPE) -> None:
        with self.locked() as core:
            core.scope(scope).forget_session(self.scale_set(name, scope))

    def hold_session(
        self, name: str, holder: str = "another-listener", scope: str = DEFAULT_SCOPE
    ) -> Session:
        """Another client takes the session, and keeps it until `forget_session`."""
        with self.locked() as core:
            return core.scope(scope).hold_session(self.scale_set(name, scope), holder)

    def break_session(self, name: str, how: SessionFault = "poll", scope: str = DEFAULT_SCOPE) -> Session:
        with self.locked() as core:
            if not (session := self.scale_set(name, scope).session):
                raise SandboxError(f"Scale set {name!r} has no session.")
            core.scope(scope).break_session(session, how)
            return session

    def cap_registrations(self, for_s: float = math.inf, scope: str = DEFAULT_SCOPE) -> None:
        """In the scope's whole organization. 0 lifts the cap."""
        with self.locked() as core:
            core.scope(scope).organization.registrations_capped_until = time.time() + for_s

    def strand_runner(self, name: str, scope: str = DEFAULT_SCOPE) -> None:
        with self.locked() as core:
            core.strand_runner(self._runner(name, scope))

    def free_runner(self, name: str, scope: str = DEFAULT_SCOPE) -> None:
        with self.locked():
            self._runner(name, scope).stuck = False

    def skew_statistics(self, name: str, assigned: int, scope: str = DEFAULT_SCOPE) -> None:
        """Report `assigned` more jobs than there are (or fewer, but never below 0), from now on."""
        with self.locked() as core:
            core.scope(scope).skew_statistics(self.scale_set(name, scope), assigned)

    def drop_runner(self, name: str, scope: str = DEFAULT_SCOPE) -> None:
        with self.locked() as core:
            core.scope(scope).remove_runner(self._runner(name, scope).id, force=True)

    def mark_runner_offline(self, name: str, scope: str = DEFAULT_SCOPE) -> None:
        with self.locked() as core:
            core.disconnect_runner(self._runner(name, scope))

    def mark_runner_online(self, name: str, scope: str = DEFAULT_SCOPE) -> None:
        """A runner that was marked offline connects again, and takes a waiting job at once."""
        with self.locked() as core:
            runner = self._runner(name, scope)
            if runner.on_end is None:
                raise SandboxError(f"Runner {name!r} has never connected.")
            core.connect_runner(runner, runner.on_end)

    def _runner(self, name: str, scope: str) -> Runner:
        with self.locked() as core:
            if runner := core.scope(scope).find_runner(name):
                return runner
        raise SandboxError(f"{scope} has no runner named {name!r}.")

    def _account(self, credentials: Credentials) -> Account:
        try:
            if "github_token" in credentials:
                return self._authority.tokens[credentials["github_token"]].account
            return self._authority.apps[int(credentials["github_app_installation_id"])].account
        except (KeyError, ValueError):
            raise SandboxError("This simulator did not issue those credentials.") from None

    def _remove_fault(self, fault: Fault) -> None:
        with self.locked():
            if fault in self._server.faults:
                self._server.faults.remove(fault)
        self._server.wake_all()
