"""Every answer is JSON, and every refusal is one `message`."""

from http import HTTPStatus

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from bot.model.errors import InputError
from bot.model.quantity import MIB
from bot.server.workers import WorkerError
from bot.store.store import StoreUnavailable

log = structlog.get_logger(__name__)


class Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_response(value: object, status: int = HTTPStatus.OK) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


def say(message: str, status: int = HTTPStatus.OK) -> web.Response:
    return json_response({"message": message}, status)


async def read_body(request: web.Request, limit: int) -> bytes:
    too_large = Refused(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The body is over the limit of {limit // MIB} MiB."
    )
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        return await request.clone(client_max_size=limit).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (web.RequestPayloadError, ConnectionError) as error:
        raise InputError("The body was cut short. Send it again.") from error


@web.middleware
async def answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refused as refusal:
        challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
        return _refuse(request, refusal.status, str(refusal), challenge)
    except InputError as error:
        return _refuse(request, HTTPStatus.BAD_REQUEST, str(error))
    except web.HTTPMethodNotAllowed as error:
        allowed = error.headers["Allow"]
        return _refuse(request, error.status, f"This route takes {allowed}.", {"Allow": allowed})
    except web.HTTPNotFound as error:
        return _refuse(request, error.status, "There is no such route. Check the server's URL.")
    except (StoreUnavailable, WorkerError, TimeoutError) as error:
        log.error("unavailable", cause=repr(error))
        return _refuse(request, HTTPStatus.SERVICE_UNAVAILABLE, "The server is busy. Try again.")
    except Exception:
        log.exception("request failed")
        return _refuse(request, HTTPStatus.INTERNAL_SERVER_ERROR, "The server's log has the cause.")


def _refuse(
    request: web.Request, status: int, message: str, headers: dict[str, str] | None = None
) -> web.Response:
    log.warning("refused", path=request.path, status=status, message=message)
    response = say(message, status)
    response.headers.update(headers or {})
    return response
