"""The table of operations, and what a handler takes and raises."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

OPERATIONS = []


@dataclass
class Operation:
    id: str  # as in GitHub's OpenAPI description
    method: str
    path: str
    permission: str | None  # such as "contents=write"; None asks for the App's JWT
    handler: Callable


def operation(id, route, permission=None):
    def register(handler):
        OPERATIONS.append(Operation(id, *route.split(), permission, handler))
        return handler

    return register


class Refused(Exception):
    def __init__(self, status, message, *, errors=None, headers=None):
        body = {"message": message} | ({"errors": errors} if errors else {})
        self.response = web.json_response(body, status=status, headers=headers)


def not_found():
    return Refused(404, "Not Found")


def invalid(message):
    return Refused(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


@dataclass
class Call:
    github: Any
    request: web.Request
    body: Any
    repository: Any = None
    headers: dict = field(default_factory=dict)  # of the response

    def __getitem__(self, name):
        return self.request.match_info[name]

    @property
    def query(self):
        return self.request.query

    def page(self, items):
        size = min(int(self.query.get("per_page", 30)), self.github.max_page_size)
        number = int(self.query.get("page", 1))
        if number * size < len(items):
            self.headers["Link"] = f'<{self.request.url.update_query(page=number + 1)}>; rel="next"'
        return items[(number - 1) * size : number * size]
