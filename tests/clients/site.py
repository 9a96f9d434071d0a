"""A folder of kubeconfigs, with loopback servers and proxies that note who reached them, and how."""

import base64
import json
import os
import socket
import struct
import sys

import yaml

from tests.clients.authority import Signed
from tests.clients.servers import relay, tunnel

# No resolver knows this name: only the proxies here do.
NAME = "api.cluster.test"
V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"

_PLUGIN = """#!/bin/sh
printf '%s\\n' "$KUBERNETES_EXEC_INFO" "$(pwd -P) $* $GREETING $(cat)" >> "${0%/*}/runs"
cat "${0%/*}/answer"
"""


def b64(text):
    return base64.b64encode(text.encode()).decode()


class Site:
    def __init__(self, folder, serve):
        self.folder, self._serve = folder, serve
        self.authority = Signed("cluster authority")
        self.visits, self.refused_logins = [], set()
        self.env = {"KUBECONFIG": str(folder / "config")}
        self.server = self.start("main")
        self.port = self.server.server_port

    def start(self, name, certificate=None, *, tls=True):
        def handle(exchange):
            peer = (exchange.connection.getpeercert() if tls else None) or {"subject": [[("", "")]]}
            visit = {"server": name, "path": exchange.route, "certificate": peer["subject"][0][0][1]}
            for header in {each.lower() for each in exchange.headers}:
                if header.startswith(("impersonate-", "authorization", "proxy-auth")):
                    visit[header] = exchange.headers.get_all(header)
            self.visits.append({key: value for key, value in visit.items() if value})
            who = {exchange.headers["Authorization"], visit["certificate"]}
            exchange.answer(401 if who & self.refused_logins else 200, {"gitVersion": "v1.34.3"})

        certificate = certificate or self.authority.issue(name, "127.0.0.1", "localhost", "0.0.0.0", NAME)
        return self._serve(handle, certificate.server_context(self.folder, self.authority) if tls else None)

    def put(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def document(self, user=None, cluster=None, name="one"):
        trust = {"server": self.server.url, "certificate-authority-data": b64(self.authority.pem)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": {**trust, **(cluster or {})}}],
            "users": [{"name": name, "user": {"token": f"token-{name}"} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }

    def write(self, user=None, cluster=None):
        return self.put("config", yaml.safe_dump(self.document(user, cluster)))

    def merge(self, files):
        """Each is a document, text, or None for a file that is missing."""
        for name, content in files.items():
            if content is not None:
                self.put(name, content if isinstance(content, str) else yaml.safe_dump(content))
        self.env["KUBECONFIG"] = os.pathsep.join(str(self.folder / name) for name in files)

    def certificate(self, name):
        signed = self.authority.issue(name)
        return {"client-certificate-data": b64(signed.pem), "client-key-data": b64(signed.key)}

    def plugin(self, status, version=V1BETA1, **settings):
        self.put("bin/plugin", _PLUGIN).chmod(0o755)
        self.plugin_gives(status, version)
        return {"exec": {"apiVersion": version, "command": str(self.folder / "bin/plugin"), **settings}}

    def plugin_gives(self, status, version=V1BETA1):
        self.put(
            "bin/answer", json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
        )

    def plugin_runs(self):
        """For each run: what it was told, and its folder, arguments, variable and input."""
        path = self.folder / "bin/runs"
        lines = list(filter(None, path.read_text().splitlines())) if path.exists() else []
        return [(json.loads(told), rest) for told, rest in zip(lines[::2], lines[1::2], strict=True)]

    def proxy(self, login="", *, tls=False):
        """Its address. Whatever it is asked for, it leads to the main server, or answers itself."""

        def handle(exchange):
            if exchange.headers["Proxy-Authorization"] != (f"Basic {b64(login)}" if login else None):
                return exchange.answer(407)
            if exchange.command == "CONNECT":
                self.visits.append({"proxy": exchange.path.rpartition(":")[0]})
                return tunnel(exchange, self.port)
            groups = exchange.headers.get_all("Impersonate-Group")
            self.visits.append({"proxy": exchange.path.partition("?")[0], "groups": groups})
            return exchange.answer(200, {"gitVersion": "v1.34.3"})

        context = self.authority.issue("proxy", "127.0.0.1").server_context(self.folder) if tls else None
        return f"127.0.0.1:{self._serve(handle, context).server_port}"

    def socks(self, login=""):
        def handle(client, *_):
            def take(count):
                return client.recv(count, socket.MSG_WAITALL)

            def counted():
                return take(take(1)[0])

            take(1), counted()
            client.sendall(b"\x05\x02" if login else b"\x05\x00")
            if login:
                take(1)
                accepted = b":".join([counted(), counted()]).decode() == login
                client.sendall(b"\x01\x00" if accepted else b"\x01\x01")
                if not accepted:
                    return
            host = counted().decode() if take(4)[3] == 3 else socket.inet_ntoa(take(4))
            take(2)
            self.visits.append({"proxy": host})
            client.sendall(struct.pack("!4BIH", 5, 0, 0, 1, 0, 0))
            relay(client, self.port)

        server = self._serve(None)
        server.RequestHandlerClass = handle
        return f"127.0.0.1:{server.server_port}"


def python_plugin(code):
    return {"exec": {"apiVersion": V1BETA1, "command": sys.executable, "args": ["-c", code]}}
