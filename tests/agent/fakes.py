"""Stand-ins on loopback for Prometheus, a kubelet, our server, and a faulty API server."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from yarl import URL

from tests.support.objects import ago, resource


class Request(NamedTuple):
    url: URL
    authorization: str | None
    body: bytes


@contextmanager
def serving(answer, certificates=None):
    """`answer` takes a request, and gives a status and JSON. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = answer(Request(URL(self.path), self.headers["Authorization"], body))
            self.send_response(status)
            self.send_header("Content-Length", str(len(text := json.dumps(reply).encode())))
            self.end_headers()
            self.wfile.write(text)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificates:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{'https' if certificates else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def page(*items, next_page=""):
    return 200, {"metadata": {"resourceVersion": "1", "continue": next_page}, "items": items}


def api_server(**by_plural):
    """Each value is a list of objects, or answers by itself. Other kinds are empty."""

    def answer(request):
        found = by_plural.get(request.url.name, ())
        return found(request) if callable(found) else page(*found)

    return answer


def event(subject, reason="SpotInterrupted", **fields):
    kind, name = subject["kind"], subject["metadata"]["name"]
    return resource(
        "v1",
        "Event",
        f"{name}.{reason.lower()}",
        involvedObject={"kind": kind, "name": name},
        reason=reason,
        lastTimestamp=ago(minutes=1),
        **fields,
    )
