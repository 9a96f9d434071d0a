"""The controller on the kinds of Redis that people run."""

import time
from contextlib import suppress

import pytest
import redis

from sandbox import binaries
from sandbox.certificates import Certificate
from sandbox.processes import LOOPBACK, Workspace, free_port
from sandbox.redis_server import RedisServer
from tests.e2e.faults import QUICK, Burst, epochs
from tests.e2e.harness import eventually

pytestmark = pytest.mark.cluster

PASSWORD = "correct-horse"
SERVICE = "main"


@pytest.fixture
def workspace():
    workspace = Workspace()
    yield workspace
    workspace.close()


class Replicated:
    """A master, a replica and one Sentinel, which all ask for the password and take only TLS."""

    def __init__(self, workspace):
        self._workspace = workspace
        self._certificate = Certificate.create(workspace.directory, "redis")
        self.master_port, self.master = self._start()
        self.replica_port, _ = self._start(f"replicaof {LOOPBACK} {self.master_port}")
        eventually(lambda: self.client(self.replica_port).info()["master_link_status"] == "up")
        port, _ = self._start(
            f"sentinel monitor {SERVICE} {LOOPBACK} {self.master_port} 1",
            f"sentinel auth-pass {SERVICE} {PASSWORD}",
            f"sentinel down-after-milliseconds {SERVICE} 2000",
            f"sentinel failover-timeout {SERVICE} 5000",
            flags=["--sentinel"],
        )
        self.sentinel = self.client(port)
        eventually(lambda: any(each["master-link-status"] == "ok" for each in self._replicas()))
        trust = f"ssl_ca_certs={self._certificate.path}"
        self.url = f"rediss+sentinel://:{PASSWORD}@{LOOPBACK}:{port}/{SERVICE}?{trust}"
        self.master_url = f"rediss://:{PASSWORD}@{LOOPBACK}:{self.master_port}?{trust}"

    def client(self, port):
        return redis.Redis(LOOPBACK, port, password=PASSWORD, ssl=True, ssl_ca_certs=self._certificate.path)

    def has_failed_over(self):
        return self.sentinel.sentinel_master(SERVICE)["port"] == self.replica_port

    def _replicas(self):
        return self.sentinel.sentinel_slaves(SERVICE)

    def _start(self, *lines, flags=()):
        port, certificate = free_port(), self._certificate
        common = [
            *(f"bind {LOOPBACK}", "port 0", f"tls-port {port}", "tls-auth-clients no", "tls-replication yes"),
            *(f"tls-cert-file {certificate.path}", f"tls-ca-cert-file {certificate.path}"),
            *(f"tls-key-file {certificate.key_path}", f"requirepass {PASSWORD}", f"masterauth {PASSWORD}"),
            *(f"dbfilename {port}.rdb", "repl-diskless-sync-delay 0"),
        ]
        config = self._workspace.directory / f"{port}.conf"
        config.write_text("\n".join([*common, *lines, ""]))
        server = self._workspace.spawn(binaries.find("redis-server"), [str(config), *flags])

        def answers():
            with suppress(redis.ConnectionError):
                return self.client(port).ping()

        server.wait_until_ready(answers)
        return port, server


def fail_over(stage, servers, flags, cause):
    stage.start_roles(*flags, REDIS_URL=servers.url)
    burst = Burst(stage)
    burst.get_going()

    cause()
    eventually(servers.has_failed_over)
    promoted = time.time()

    burst.goes_on()
    eventually(lambda: burst.goes_on() or len(epochs(servers.url, burst.release.key)) > 1)
    burst.ends_well()
    assert not any(PASSWORD in process.log for process in stage.processes)
    assert [process.stop() for process in stage.processes] == [0, 0, 0]
    return burst.resumed_after(promoted)


@pytest.mark.slow
def test_a_burst_survives_the_death_of_the_master_behind_sentinel_with_tls_and_a_password(workspace, stage):
    servers = Replicated(workspace)
    fail_over(stage, servers, QUICK, servers.master.stop)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["master killed", "planned"])
def test_a_burst_survives_a_failover_with_the_default_settings(workspace, stage, how):
    servers = Replicated(workspace)
    planned = lambda: servers.sentinel.sentinel_failover(SERVICE)  # noqa: E731
    seconds = fail_over(stage, servers, (), planned if how == "planned" else servers.master.stop)
    print(f"\nfailover, {how}: scaling resumed after {seconds:.1f} s")


@pytest.mark.slow
def test_tls_serves_jobs_only_with_a_trusted_certificate(workspace, stage):
    url = Replicated(workspace).master_url

    refused = stage.arcfold("work", REDIS_URL=url.partition("?")[0])
    controller = stage.start(REDIS_URL=url)
    stage.install().serve()

    assert refused.returncode == 1 and "certificate verify failed" in refused.stderr
    assert PASSWORD not in refused.stderr + controller.log


def test_redis_cluster_is_refused_in_one_line(workspace, stage):
    server = RedisServer(workspace)
    server.start(args=["--cluster-enabled", "yes", "--cluster-port", str(free_port())])

    refused = stage.arcfold("run", REDIS_URL=server.url)

    [line] = refused.stderr.splitlines()
    assert refused.returncode == 1 and "Redis Cluster" in line and "Sentinel" in line
