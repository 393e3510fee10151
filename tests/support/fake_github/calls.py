"""The table of operations, and what a handler takes and raises."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

OPERATIONS = []
ANYONE = "anyone"  # in place of a permission
REPO = "/repos/{owner}/{repo}"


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
        super().__init__(status, message, errors)
        body = {"message": message} | ({"errors": errors} if errors else {})
        self.response = web.json_response(body, status=status, headers=headers)


def not_found():
    return Refused(404, "Not Found")


def invalid(message):
    return Refused(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


def one(matches):
    for match in matches:
        return match
    raise not_found()


def check_text(body):
    for name, limit in [("title", 256), ("body", 65_536)]:
        if len(body.get(name) or "") > limit:
            raise invalid(f"{name} is too long (maximum is {limit} characters)")


@dataclass
class Call:
    github: Any
    request: web.Request
    body: Any
    repository: Any = None
    headers: dict = field(default_factory=dict)  # of the response
    quota: Any = None  # of the installation whose token was used
    afterwards: Callable | None = None  # slow work, done off the loop and outside the lock

    def __getitem__(self, name):
        return self.request.match_info[name]

    @property
    def query(self):
        return self.request.query

    @property
    def page_size(self):
        return min(int(self.query.get("per_page", 30)), self.github.max_page_size)

    def link_next(self, **query):
        self.headers["Link"] = f'<{self.request.url.update_query(query)}>; rel="next"'

    def page(self, items):
        size, number = self.page_size, int(self.query.get("page", 1))
        if number * size < len(items):
            self.link_next(page=number + 1)
        return items[(number - 1) * size : number * size]

    def ordered(self, threads):
        by_update = self.query.get("sort") == "updated"
        return sorted(
            threads,
            key=lambda each: (each.updated_at, each.number) if by_update else each.number,
            reverse=self.query.get("direction", "desc") == "desc",
        )
