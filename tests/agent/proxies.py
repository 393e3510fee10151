"""HTTP and SOCKS5 proxies on loopback, which lead only to one port of loopback."""

import base64
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress


@contextmanager
def proxying(scheme, target_port, certificates, login=None):
    """Yield the proxy's port and the hosts that it is asked for. `login` is `user:password`."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            greet = _greet_socks if scheme.startswith("socks") else _greet_http
            with suppress(OSError):
                if host := greet(self.rfile, self.wfile, login):
                    asked.append(host)
                    with socket.create_connection(("127.0.0.1", target_port)) as target:
                        _relay(self.connection, target)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        if scheme == "https":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1], asked
        finally:
            server.shutdown()


def _greet_http(reader, writer, login):
    request = b"".join(iter(reader.readline, b"\r\n"))
    if login and base64.b64encode(login.encode()) not in request:
        writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
        return None
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return request.split()[1].decode().rpartition(":")[0]


def _greet_socks(reader, writer, login):
    def counted():
        return reader.read(reader.read(1)[0]).decode()

    if reader.read(1) != b"\5":
        return None
    counted()
    writer.write(b"\5\2" if login else b"\5\0")
    if login:
        reader.read(1)
        is_known = f"{counted()}:{counted()}" == login
        writer.write(b"\1\0" if is_known else b"\1\1")
        if not is_known:
            return None
    host = counted() if reader.read(4)[3] == 3 else socket.inet_ntoa(reader.read(4))
    reader.read(2)
    writer.write(b"\5\0\0\1" + bytes(6))
    return host


def _relay(client, target):
    other = {client: target, target: client}
    while True:
        for end in select.select(list(other), [], [])[0]:
            if not (piece := end.recv(2**16)):
                return
            other[end].sendall(piece)
