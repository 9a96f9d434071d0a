import pytest

from events.log import RedisProblem, connect
from sandbox import binaries
from sandbox.processes import LOOPBACK, free_port
from sandbox.redis_server import RedisServer
from tests.clients.authority import Signed, make_strict_the_default
from tests.runtime.support import KEY, deliver, names
from tests.waiting import eventually


def problem(url):
    with pytest.raises(RedisProblem) as raised:
        connect(url)
    message = str(raised.value)
    assert "\n" not in message and "hunter2" not in message
    return message


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:1",
        "http://:hunter2@127.0.0.1:1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2/@127.0.0.1:1",
        "redis://127.0.0.1:1/first",
        "redis+sentinel://:hunter2@127.0.0.1:1",
    ],
)
def test_a_bad_url_is_told_the_forms(url):
    assert "REDIS_URL is not valid" in problem(url)


@pytest.mark.parametrize("form", ["redis://:hunter2@{}", "redis+sentinel://:hunter2@{}/main"])
def test_an_unreachable_server_is_named(form):
    address = f"{LOOPBACK}:{free_port()}"
    message = problem(form.format(address))
    assert "cannot reach" in message and address in message


def test_a_password_is_checked(server):
    server.stop()
    server.start(password="right/one")
    assert "password" in problem(f"redis://:hunter2@{LOOPBACK}:{server.port}")
    assert "password" in problem(f"redis://{LOOPBACK}:{server.port}")
    assert connect(server.url).sets() == []


def test_a_cluster_is_refused(workspace):
    server = RedisServer(workspace)
    server.start(args=["--cluster-enabled", "yes", "--cluster-port", str(free_port())])
    assert "Redis Cluster" in problem(server.url)
    server.stop(save=False)


def test_a_socket_works_and_the_url_cannot_change_the_replies(server, workspace):
    path = workspace.directory / "redis.sock"
    server.stop()
    server.start(args=["--unixsocket", str(path)])
    store = connect(f"unix://{path}?protocol=3&decode_responses=True")
    deliver(store, whole=True)
    assert names(store) == ["EpochBegan", "PictureComplete"]


def test_tls_accepts_an_authority_without_key_identifiers_and_no_other(server, tmp_path, monkeypatch):
    make_strict_the_default(monkeypatch)
    authority, port = Signed("old authority"), free_port()
    signed = authority.issue("redis", LOOPBACK)
    for name, pem in {
        "ca": authority.pem,
        "other": Signed("other").pem,
        "own": signed.pem + signed.key,
    }.items():
        (tmp_path / name).write_text(pem)
    own = str(tmp_path / "own")
    server.stop()
    server.start(
        args=[
            "--tls-port",
            str(port),
            "--tls-cert-file",
            own,
            "--tls-key-file",
            own,
            "--tls-auth-clients",
            "no",
        ]
    )
    url = f"rediss://{LOOPBACK}:{port}?ssl_ca_certs={tmp_path}"
    assert connect(f"{url}/ca").sets() == []
    assert "certificate verify failed" in problem(f"{url}/other")
    assert "certificate verify failed" in problem(f"{url}/ca".replace(LOOPBACK, "localhost"))
    assert "certificate verify failed" in problem(f"{url}/ca&ssl_include_verify_flags=VERIFY_X509_STRICT")


def test_a_login_that_may_not_ask_for_info_works(server, store):
    store.redis.execute_command("ACL", "SETUSER", "plain", "on", ">word", "~*", "&*", "+@all", "-info")
    limited = connect(f"redis://plain:word@{LOOPBACK}:{server.port}")
    deliver(limited)
    assert limited.sets() == [KEY]


@pytest.mark.parametrize("sentinel_login", ["", "requirepass word\n"])
def test_sentinel_leads_to_the_master(server, workspace, tmp_path, sentinel_login):
    server.stop()
    server.start(password="word")
    port, config = free_port(), tmp_path / "sentinel.conf"
    config.write_text(
        f"bind {LOOPBACK}\nport {port}\ndir {tmp_path}\n{sentinel_login}"
        f"sentinel monitor main {LOOPBACK} {server.port} 1\nsentinel auth-pass main word\n"
    )
    sentinel = workspace.spawn(binaries.find("redis-server"), [str(config), "--sentinel"])

    def delivered():
        try:
            deliver(connect(f"redis+sentinel://:word@{LOOPBACK}:{free_port()},{LOOPBACK}:{port}/main/0"))
        except RedisProblem:
            return False
        return True

    eventually(delivered)
    assert connect(server.url).sets() == [KEY]
    sentinel.stop()
