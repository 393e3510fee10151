"""Read request bodies within a size, a time and a share of memory."""

import asyncio
import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from http import HTTPStatus

from aiohttp import web

from bot.model.errors import InputError
from bot.model.quantity import MIB
from bot.server.http.answers import RequestRefused

# A body this small is read even when large ones have taken all the room.
_SMALL_BYTES = MIB // 4
_SILENCE_SECONDS = 30


@dataclass
class Bodies:
    most_bytes: int  # of one
    room_bytes: int  # for all at once
    seconds: float  # for one to arrive
    _held: int = field(default=0, init=False)

    @asynccontextmanager
    async def read(self, request: web.Request) -> AsyncIterator[bytes]:
        """Read a body. Room is taken as bytes arrive, so a large Content-Length takes none."""
        self._check_size(request.content_length or 0)
        body, size = io.BytesIO(), 0
        deadline = asyncio.get_running_loop().time() + self.seconds
        try:
            while chunk := await _next_chunk(request, deadline):
                size += len(chunk)
                self._held += len(chunk)
                self._check_size(size)
                if size > _SMALL_BYTES and self._held > self.room_bytes:
                    raise RequestRefused.for_now("The server is taking in other large bodies.")
                body.write(chunk)
            yield body.getvalue()
        finally:
            self._held -= size
            body.close()  # a traceback may keep this frame

    def _check_size(self, size: int) -> None:
        if size > self.most_bytes:
            raise RequestRefused(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"The body is over the limit of {self.most_bytes // MIB} MiB.",
            )


async def _next_chunk(request: web.Request, deadline: float) -> bytes:
    try:
        async with asyncio.timeout_at(deadline), asyncio.timeout(_SILENCE_SECONDS):
            return await request.content.readany()
    except TimeoutError:
        raise RequestRefused(
            HTTPStatus.REQUEST_TIMEOUT, "The body came too slowly. Send it again."
        ) from None
    except (web.RequestPayloadError, ConnectionError) as error:
        raise InputError("The body was cut short. Send it again.") from error
