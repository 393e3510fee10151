"""Signed deliveries."""

import hmac
import http.client
import json
import uuid
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from tests.support.fake_github.items import ids


@dataclass
class Attempt:
    delivery: "Delivery"
    status_code: int  # 0 without an answer
    at: datetime
    id: int = field(default_factory=ids.__next__)


@dataclass
class Delivery:
    headers: dict
    body: bytes
    github: Any = field(default=None, repr=False)  # which logs each attempt

    @property
    def guid(self):
        return self.headers["X-GitHub-Delivery"]

    @classmethod
    def signed(cls, event, payload, secret, github=None):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": f"sha256={signature}",
        }
        return cls(headers, body, github)

    def send(self, url=None):
        """The status and text of the answer. Sending twice is a redelivery.

        This blocks: to a server on the test's own loop, post `body` and `headers` instead.
        """
        target, status = urlsplit(url or self.github.webhook_url), 0
        assert target.hostname in ("127.0.0.1", "localhost")
        try:
            with closing(http.client.HTTPConnection(target.netloc, timeout=10)) as connection:
                connection.request("POST", target.path, self.body, self.headers)
                response = connection.getresponse()
                status = response.status
                return status, response.read().decode()
        finally:
            if self.github:
                self.github.log(self, status)
