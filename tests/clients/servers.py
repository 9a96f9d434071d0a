"""Small loopback servers, and a private certificate authority."""

import contextlib
import datetime
import json
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Exchange(BaseHTTPRequestHandler):
    """One request, as a test's handler sees it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def dispatch(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.route = urlsplit(self.path).path
        self.query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.seen.append(Seen(self))
        self.server.handler(self)

    do_GET = do_POST = do_PATCH = do_DELETE = do_CONNECT = dispatch

    def answer(self, status, body=b"", headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def begin_stream(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def hang(self):
        """Says nothing until the client hangs up."""
        self.server.hanging.set()
        with contextlib.suppress(OSError):
            self.connection.recv(1)
        self.close_connection = True
        self.server.hung_up.set()

    def log_message(self, *args):
        pass


class Seen:
    def __init__(self, exchange):
        self.method, self.path, self.query = exchange.command, exchange.route, exchange.query
        self.target, self.headers, self.body = exchange.path, exchange.headers, exchange.body
        self.client_port = exchange.client_address[1]


class Server(ThreadingHTTPServer):
    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.handler, self.seen = handler, []
        self.hanging, self.hung_up = threading.Event(), threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose in these tests."""

    def stop(self):
        self.shutdown()
        self.server_close()


def tunnel(exchange, port):
    """Serves a CONNECT, always to this loopback port, whatever host was asked for."""
    exchange.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    exchange.close_connection = True
    relay(exchange.connection, port)


def relay(client, port):
    with socket.create_connection(("127.0.0.1", port)) as upstream:
        other_end = {upstream: client, client: upstream}
        while True:
            source = select.select(list(other_end), [], [])[0][0]
            if not (data := source.recv(65536)):
                return
            other_end[source].sendall(data)


def self_signed(key, hosts):
    """A certificate that is its own authority, as PEM, and its key."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"test {x509.random_serial_number()}")])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host) for host in hosts]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM).decode(), key_pem(key)


def key_pem(key):
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def private_tls(folder, *hosts):
    """A server's TLS context, and the PEM that a client must trust to accept it."""
    certificate, key = self_signed(ec.generate_private_key(ec.SECP256R1()), hosts)
    (folder / "server.pem").write_text(certificate + key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return context, certificate
