"""Every answer is JSON, and every refusal is one `message`."""

import time
from http import HTTPStatus

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from bot.model.errors import InputError
from bot.model.record import Record
from bot.model.wire import TooLarge
from bot.server.counters import REQUEST_SECONDS, REQUESTS
from bot.server.workers import WorkerError
from bot.store.store import DiskFull, StoreUnavailable

_MOMENT_SECONDS = 5

log = structlog.get_logger(__name__)


class Message(Record):
    message: str


class RequestRefused(Exception):
    def __init__(self, status: HTTPStatus, message: str, retry_after_seconds: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {"Retry-After": str(retry_after_seconds)} if retry_after_seconds else {}
        if status == HTTPStatus.UNAUTHORIZED:
            self.headers["WWW-Authenticate"] = "Bearer"

    @classmethod
    def for_now(
        cls, why: str, status: HTTPStatus = HTTPStatus.SERVICE_UNAVAILABLE
    ) -> "RequestRefused":
        return cls(status, f"{why} Try again in {_MOMENT_SECONDS} s.", _MOMENT_SECONDS)


def json_response(value: object, status: int = HTTPStatus.OK) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


def say(message: str, status: int = HTTPStatus.OK) -> web.Response:
    return json_response(Message(message), status)


@web.middleware
async def count_answers(request: web.Request, handler: Handler) -> web.StreamResponse:
    # The route's pattern, since a path is whatever a caller makes it.
    resource = request.match_info.route.resource
    route = resource.canonical if resource else "other"
    structlog.contextvars.clear_contextvars()
    structlog.contextvars.bind_contextvars(route=route)
    began = time.perf_counter()
    response = await handler(request)
    REQUESTS.labels(route, int(response.status)).inc()
    REQUEST_SECONDS.labels(route).observe(time.perf_counter() - began)
    return response


@web.middleware
async def answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RequestRefused as refusal:
        return _refuse(request, refusal.status, str(refusal), refusal.headers)
    except TooLarge as error:
        return _refuse(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error))
    except InputError as error:
        return _refuse(request, HTTPStatus.BAD_REQUEST, str(error))
    except web.HTTPMethodNotAllowed as error:
        allowed = error.headers["Allow"]
        return _refuse(request, error.status, f"This route takes {allowed}.", {"Allow": allowed})
    except web.HTTPNotFound as error:
        return _refuse(request, error.status, "There is no such route. Check the server's URL.")
    except DiskFull as error:
        log.error("disk full")
        return _refuse(request, HTTPStatus.SERVICE_UNAVAILABLE, str(error))
    except (StoreUnavailable, WorkerError, TimeoutError) as error:
        log.error("unavailable", cause=repr(error))
        return _refuse(request, HTTPStatus.SERVICE_UNAVAILABLE, "The server is busy. Try again.")
    except Exception:
        log.exception("request failed")
        return _refuse(request, HTTPStatus.INTERNAL_SERVER_ERROR, "The server's log has the cause.")


def _refuse(
    request: web.Request, status: int, message: str, headers: dict[str, str] | None = None
) -> web.Response:
    log.warning("refused", peer=request.remote, status=status, message=message)
    response = say(message, status)
    response.headers.update(headers or {})
    return response
