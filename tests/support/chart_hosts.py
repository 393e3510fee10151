"""A chart repository and an OCI registry on loopback. Real helm packs and pushes the charts."""

import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.outside import program
from tests.support.repositories import write_files


def helm(home, *arguments):
    """Run it with no settings, and with no way off the machine."""
    dead = "http://127.0.0.1:0"
    environment = {"HOME": str(home), "HTTP_PROXY": dead, "HTTPS_PROXY": dead}
    command = [program("helm"), *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def package(folder, files, versions):
    """Return a folder of the chart's archives, with their index."""
    source, packed = write_files(folder / "source", files), folder / "packed"
    for version in versions:
        helm(folder, "package", source, "--version", version, "--destination", packed)
    helm(folder, "repo", "index", packed)
    return packed


class Host(ThreadingHTTPServer):
    """Answers each path with bytes, with (status, headers), or by a function of the request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.name = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.name}"
        self.routes = {}
        self.requests = []
        self.connections = 0

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def handle_error(self, request, address):
        """A client may hang up, or offer TLS to a plain port."""

    def prediction(self, folder, under=""):
        self.routes |= {f"{under}/{file.name}": file.read_bytes() for file in folder.iterdir()}


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        is_plain = not isinstance(self.connection, ssl.SSLSocket)
        if not (is_plain and self.connection.recv(1, socket.MSG_PEEK) == b"\x16"):  # TLS's hello
            super().handle()

    def do_GET(self):
        self.server.requests.append(self)
        answer = self.server.routes.get(self.path.partition("?")[0], (404, {}))
        answer = answer(self) if callable(answer) else answer
        status, headers, body = (200, {}, answer) if isinstance(answer, bytes) else (*answer, b"")
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(certificates=None):
    with Host() as host:
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
            host.socket = context.wrap_socket(host.socket, server_side=True)
            host.url = f"https://{host.name}"
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()


@contextmanager
def running_registry(folder):
    """Yield the host of go-containerregistry's registry."""
    command = [program("crane"), "registry", "serve", "--address", "127.0.0.1:0"]
    with subprocess.Popen(
        [*command, "--disk", str(folder)], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            port = next(line for line in process.stderr if "serving on port" in line).split()[-1]
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield f"127.0.0.1:{int(port)}"
        finally:
            process.kill()
