"""The Actions client on real sockets: deadlines, interruption, proxies and TLS."""

import base64
import errno
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from msgspec.structs import replace

from events.access import CertificateSource, ConfigMapKey, Proxy, ProxyServer, ServerTLS
from events.failures import Cause
from tests.clients.authority import Signed, make_strict_the_default
from tests.clients.fakes import ACCESS, failure
from tests.clients.servers import private_tls, tunnel
from workers.github import Connections, MessageQueue, PollInterrupted, Session
from workers.github.proxies import Proxies, ProxyAddress

PRIVATE_CA = ServerTLS(CertificateSource(ConfigMapKey("ca", "ca.crt")))
PASSWORD = "p@ss:w/rd"


def client_of(server, secrets, **options):
    return Connections(secrets, **options).client(replace(ACCESS, url=f"{server.url}/acme"))


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"]
)
def test_a_server_that_drips_bytes_runs_into_the_deadline(serve, secrets, start):
    def drip(exchange):
        exchange.wfile.write(start)
        while True:
            exchange.wfile.write(b"x")
            time.sleep(0.02)

    failed = failure(client_of(serve(drip), secrets, timeout_s=0.3).check_credentials)
    assert failed.cause is Cause.UNAVAILABLE and "did not answer in time" in failed.message


def test_an_endless_answer_is_cut_off(serve, secrets):
    def flood(exchange):
        exchange.begin_stream()
        while True:
            exchange.chunk(b"x" * 65536)

    assert "more than 4 MiB" in failure(client_of(serve(flood), secrets).check_credentials).message


def test_a_closed_port_is_unavailable(serve, secrets):
    server = serve(None)
    server.stop()
    failed = failure(client_of(server, secrets).check_credentials)
    assert failed.cause is Cause.UNAVAILABLE and server.url in failed.message


BODY = b'{"messageId": 9}'
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n10\r\n" + BODY + b"\r\n"
SIZED = b"HTTP/1.1 200 OK\r\nContent-Length: 16\r\n\r\n" + BODY


def queue_of(server, secrets, token="token"):
    return MessageQueue(Connections(secrets).client(ACCESS), 7, Session("s1", None, server.url, token))


def saying(answer):
    def handle(exchange):
        exchange.wfile.write(answer)
        exchange.close_connection = True

    return handle


def test_an_answer_may_end_with_its_connection(serve, secrets):
    assert queue_of(serve(saying(b"HTTP/1.0 200 OK\r\n\r\n" + BODY)), secrets).poll(0, 5).id == 9


@pytest.mark.parametrize("answer", [b"", SIZED[:20], SIZED[:-1], CHUNKED, b"SSH-2.0\r\n"], ids=range(5))
def test_a_broken_answer_is_no_answer(serve, secrets, answer):
    failed = failure(queue_of(serve(saying(answer)), secrets).poll, 0, 5)
    assert failed.cause is Cause.UNAVAILABLE and "no answer from" in failed.message


def test_a_line_break_in_a_token_is_not_sent(serve, secrets):
    server = serve(None)
    assert failure(queue_of(server, secrets, "a\r\nX: y").poll, 0, 5).cause is Cause.UNAVAILABLE
    assert server.seen == []


def test_the_limit_on_open_files_is_named(serve, secrets, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    queue = queue_of(serve(None), secrets)
    monkeypatch.setattr(socket, "socket", refuse)
    assert "open files: raise it" in failure(queue.poll, 0, 5).message


def test_a_hosts_next_address_is_tried(serve, secrets, monkeypatch):
    closed, server = serve(None), serve(lambda exchange: exchange.answer(202))
    closed.stop()
    found = [(socket.AF_INET, 0, 0, "", each.server_address) for each in (closed, server)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    server.url = "http://queue.test"
    assert queue_of(server, secrets).poll(0, 5) is None


@pytest.fixture(params=["http", "https"])
def silent_queue(request, serve, secrets, tmp_path):
    """A queue whose server answers only the polls that have a cursor."""
    tls, ca = private_tls(tmp_path, "localhost")
    secrets.objects["ConfigMap", "ca"] = {"data": {"ca.crt": ca}}
    server = serve(
        lambda exchange: exchange.answer(202) if exchange.query else exchange.hang(),
        tls if request.param == "https" else None,
    )
    client = Connections(secrets).client(replace(ACCESS, tls=PRIVATE_CA))
    queue = MessageQueue(
        client, 7, Session("s1", None, server.url.replace("127.0.0.1", "localhost"), "token")
    )
    assert queue.poll(1, 5) is None
    yield queue, server
    queue.close()


def test_a_poll_that_is_never_answered_gives_up_its_connection(silent_queue):
    queue, server = silent_queue
    assert failure(queue.poll, 0, 5, timeout_s=0.2).cause is Cause.UNAVAILABLE
    assert server.hung_up.wait(30)
    assert queue.poll(1, 5) is None
    first, hung, last = (seen.client_port for seen in server.seen)
    assert first == hung != last


def test_a_poll_in_flight_is_interrupted(silent_queue):
    queue, server = silent_queue
    with ThreadPoolExecutor(1) as pool:
        poll = pool.submit(queue.poll, 0, 5)
        assert server.hanging.wait(30)
        queue.interrupt()
        assert isinstance(poll.exception(30), PollInterrupted)
    assert queue.poll(1, 5) is None


def test_a_poll_is_interrupted_during_its_handshake(secrets):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        session = Session("s1", None, f"https://127.0.0.1:{listener.getsockname()[1]}", "token")
        queue = MessageQueue(Connections(secrets).client(ACCESS), 7, session)
        poll = pool.submit(queue.poll, 0, 5)
        with listener.accept()[0] as accepted:
            assert accepted.recv(1)
            threading.Thread(target=queue.interrupt).start()
            assert isinstance(poll.exception(30), PollInterrupted)


@pytest.fixture
def enterprise(serve, secrets, github, tmp_path, monkeypatch):
    """A server with a private CA, behind a proxy that wants a login. Only the proxy knows its name."""
    make_strict_the_default(monkeypatch)
    authority = Signed("enterprise")
    tls, ca = authority.issue("server", "ghes.test").server_context(tmp_path), authority.pem
    server = serve(github.serve, tls)
    github.service_url = "https://ghes.test/_services/pipelines"

    def relay(exchange):
        if exchange.headers["Proxy-Authorization"] != f"Basic {base64.b64encode(b'me:p@ss:w/rd').decode()}":
            exchange.answer(407)
        elif exchange.command == "CONNECT":
            tunnel(exchange, server.server_port)
        else:
            github.serve(exchange)

    proxy = serve(relay)
    secrets.put_secret("login", username="me", password=PASSWORD + "\n")
    secrets.objects["ConfigMap", "ca"] = {"data": {"ca.crt": f"# Société\n{ca}"}}
    via = ProxyServer(proxy.url, "login")
    settings = Proxy(via, via, ("a.test", ".svc"))
    return replace(ACCESS, url="https://ghes.test/acme", proxy=settings, tls=PRIVATE_CA), proxy


def test_calls_pass_a_proxy_and_trust_a_private_ca(enterprise, secrets):
    access, proxy = enterprise
    assert Connections(secrets).client(access).get_scale_set(7).id == 7
    assert [(seen.method, seen.target) for seen in proxy.seen] == [("CONNECT", "ghes.test:443")]


def test_a_proxy_may_speak_tls_itself(enterprise, secrets, serve, tmp_path):
    access, plain = enterprise
    tls, ca = private_tls(tmp_path, "localhost")
    secrets.objects["ConfigMap", "ca"]["data"]["ca.crt"] += ca
    via = ProxyServer(serve(plain.handler, tls).url.replace("127.0.0.1", "localhost"), "login")
    assert Connections(secrets).client(replace(access, proxy=Proxy(via, via))).get_scale_set(7).id == 7


def test_without_the_ca_the_message_names_the_setting(enterprise, secrets):
    failed = failure(Connections(secrets).client(replace(enterprise[0], tls=None)).check_credentials)
    assert failed.cause is Cause.UNAVAILABLE and "githubServerTLS" in failed.message


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refused_proxy_login_names_its_secret(enterprise, secrets, scheme):
    secrets.put_secret("login", username="me", password="outdated")
    access = replace(enterprise[0], url=f"{scheme}://ghes.test/acme")
    failed = failure(Connections(secrets).client(access).check_credentials)
    assert (failed.cause, failed.status) == (Cause.CREDENTIALS_REJECTED, 407)
    assert "Secret ci/login" in failed.message and "outdated" not in failed.message


def test_a_rotated_proxy_login_is_read_while_the_token_still_lasts(
    clock, enterprise, connections, github, secrets
):
    client = connections.client(enterprise[0])
    client.get_scale_set(7)
    github.service.append(httpx.Response(407))
    assert failure(client.get_scale_set, 7).status == 407
    reads = secrets.reads
    clock.tick(3)
    client.get_scale_set(7)
    assert (secrets.reads, github.sign_ins) == (reads + 2, 1)


def test_the_environments_proxy_serves_us_but_not_the_runners(enterprise, secrets, monkeypatch):
    access, proxy = replace(enterprise[0], proxy=None), enterprise[1]
    monkeypatch.setenv("https_proxy", f"me:p%40ss%3Aw%2Frd@127.0.0.1:{proxy.server_port}")
    connections = Connections(secrets)
    assert connections.client(access).get_scale_set(7).id == 7
    assert connections.proxy_environment(access) == {"http_proxy": "", "https_proxy": "", "no_proxy": ""}


def test_runners_get_the_login_inside_the_proxy_url(enterprise, connections):
    access, proxy = enterprise
    url = f"http://me:p%40ss%3Aw%2Frd@127.0.0.1:{proxy.server_port}"
    expected = {"http_proxy": url, "https_proxy": url, "no_proxy": "a.test,.svc"}
    assert connections.proxy_environment(access) == expected


@pytest.mark.parametrize(
    ("key", "stored", "cause"),
    [
        (("ConfigMap", "ca"), None, Cause.CREDENTIALS_MISSING),
        (("ConfigMap", "ca"), {"data": {"other": ""}}, Cause.CREDENTIALS_MISSING),
        (("ConfigMap", "ca"), {"data": {"ca.crt": "junk"}}, Cause.CREDENTIALS_MALFORMED),
        (("Secret", "login"), None, Cause.CREDENTIALS_MISSING),
        (("Secret", "login"), {}, Cause.CREDENTIALS_MALFORMED),
    ],
)
def test_a_broken_ca_or_proxy_secret_is_named(enterprise, connections, secrets, key, stored, cause):
    secrets.objects[key] = stored
    failed = failure(connections.client(enterprise[0]).check_credentials)
    assert failed.cause is cause and f"{key[0]} ci/{key[1]}" in failed.message


@pytest.mark.parametrize(
    ("rule", "host", "direct"),
    [
        ("a.test", "a.test", True),
        ("A.test", "x.a.test", True),
        ("a.test", "xa.test", False),
        (".a.test", "a.test", False),
        ("*.a.test", "x.a.test", True),
        ("b.test, a.test:443", "a.test", True),
        ("a.test:8443", "a.test", False),
        ("192.0.2.0/24", "192.0.2.9", True),
        ("192.0.2.1", "192.0.2.9", False),
        ("2001:db8::1", "[2001:db8::1]", True),
        ("[2001:db8::1]:443", "[2001:db8::1]", True),
        ("*", "a.test", True),
        ("", "localhost", True),
        ("", "127.0.0.1", True),
    ],
)
def test_no_proxy_follows_gos_rules(rule, host, direct):
    proxies = Proxies(https=ProxyAddress.parse("proxy.test:3128", "test"), no_proxy=(rule,))
    assert (proxies.choose(httpx.URL(f"https://{host}/")) is None) is direct
