"""What a person and their browser do while nodeopt is installed."""

import http.client
from contextlib import closing
from html.parser import HTMLParser
from urllib.parse import urlencode

from yarl import URL


class Form(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.fields = {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.method, self.action = attributes["method"].upper(), attributes["action"]
        elif tag == "input":
            self.fields[attributes["name"]] = attributes["value"]

    def submit(self):
        """Where GitHub sends the browser next."""
        status, location = visit(self.action, self.method, urlencode(self.fields))
        assert status == 302, location
        return location


def visit(url, method="GET", body=None):
    """The status, and the page or where it redirects to."""
    url = URL(url)
    assert url.host == "127.0.0.1"
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    with closing(http.client.HTTPConnection(url.host, url.port, timeout=60)) as connection:
        connection.request(method, url.raw_path_qs, body, headers)
        response = connection.getresponse()
        return response.status, response.getheader("Location") or response.read().decode()


def mode(path):
    return path.stat().st_mode & 0o777
