"""Signed deliveries."""

import hmac
import http.client
import json
import uuid
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.support.fake_github.pulls_api import repository_json, user_json


@dataclass
class Delivery:
    headers: dict
    body: bytes

    @classmethod
    def signed(cls, event, payload, secret):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": f"sha256={signature}",
        }
        return cls(headers, body)

    def send(self, url):
        """The status and text of the answer. Sending twice is a redelivery.

        This blocks: to a server on the test's own loop, post `body` and `headers` instead.
        """
        target = urlsplit(url)
        assert target.hostname in ("127.0.0.1", "localhost")
        with closing(http.client.HTTPConnection(target.netloc, timeout=10)) as connection:
            connection.request("POST", target.path, self.body, self.headers)
            response = connection.getresponse()
            return response.status, response.read().decode()


def comment_payload(comment, action, installation_id):
    pull = comment.pull_request
    return {
        "action": action,
        "comment": {"id": comment.id, "body": comment.body, "user": user_json(comment.author)},
        "issue": {"number": pull.number, "pull_request": {"html_url": pull.url}},
        "repository": repository_json(pull.repository),
        "installation": {"id": installation_id},
        "sender": user_json(comment.author),
    }
