"""The browser's part in registering the App: a page that posts the manifest, and the code's return.

The code comes back by GitHub's redirect to this page's loopback address, or a person pastes it.
"""

import asyncio
import base64
import hmac
import html
import re
import secrets
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qs

from aiohttp import web
from yarl import URL

from bot.github.registration import Application
from bot.model.errors import InputError

_CODE = re.compile(r"[\w-]{8,200}", re.ASCII)
_HEADERS = {"Cache-Control": "no-store", "Content-Security-Policy": "default-src 'none'"}
_STALE = "This address is not from the `nodeopt setup` that is running now."


@dataclass
class ReceivedCode:
    code: str = field(repr=False)
    answer: asyncio.Future[str] = field(default_factory=asyncio.Future)  # for the browser


class Handover:
    def __init__(self, application: Application, port: int) -> None:
        self.arrivals: asyncio.Queue[ReceivedCode | InputError] = asyncio.Queue()
        self._state = secrets.token_urlsafe(24)
        origin = URL.build(scheme="http", host="127.0.0.1", port=port)
        # Other users of this machine can reach the port, so the page itself needs the state.
        self.url = origin.with_path("/").with_query(state=self._state)
        self._form = _page(
            f'<form method="post" action="{html.escape(str(application.form_url(self._state)))}">'
            '<input type="hidden" name="manifest" '
            f"""value='{_in_single_quotes(application.manifest(origin / "created"))}'>"""
            "<button autofocus>Create the App on GitHub</button></form>"
        )

    @property
    def portable_url(self) -> str:
        """The page itself as an address, for a browser that cannot reach this machine."""
        return f"data:text/html;base64,{base64.b64encode(self._form.encode()).decode()}"

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._show_form), web.get("/created", self._take_redirect)]

    def take_pasted_lines(self) -> None:
        loop = asyncio.get_running_loop()

        def read() -> None:
            # Unbuffered: at exit, Python would wait for the lock of a buffer that is being read.
            with suppress(OSError, RuntimeError), open(0, "rb", 0, closefd=False) as stdin:
                while line := stdin.readline(4096):
                    if text := line.decode(errors="replace").strip().strip("'\""):
                        loop.call_soon_threadsafe(self._take_pasted, text)

        threading.Thread(target=read, daemon=True).start()

    def _take_pasted(self, text: str) -> None:
        query = {key: values[0] for key, values in parse_qs(text.partition("?")[2]).items()}
        if not _CODE.fullmatch(code := query.get("code", text)):
            problem = "That has no code. Paste the address that GitHub sent the browser to."
            self.arrivals.put_nowait(InputError(problem))
        elif query and not self._is_ours(query.get("state", "")):
            cure = "If it is from an earlier run of your own, paste only its code."
            self.arrivals.put_nowait(InputError(f"{_STALE} {cure}"))
        else:
            self.arrivals.put_nowait(ReceivedCode(code))

    async def _show_form(self, request: web.Request) -> web.Response:
        if not self._is_ours(request.query.get("state", "")):
            return _respond(_page(_STALE), HTTPStatus.FORBIDDEN)
        return _respond(self._form)

    async def _take_redirect(self, request: web.Request) -> web.Response:
        code = request.query.get("code", "")
        if not (self._is_ours(request.query.get("state", "")) and _CODE.fullmatch(code)):
            return _respond(_page(_STALE), HTTPStatus.FORBIDDEN)
        self.arrivals.put_nowait(arrival := ReceivedCode(code))
        return _respond(_page(await arrival.answer))

    def _is_ours(self, state: str) -> bool:
        return state.isascii() and hmac.compare_digest(state, self._state)


@asynccontextmanager
async def serving(application: Application, port: int) -> AsyncIterator[Handover]:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}. Give another with --port.") from error
    handover = Handover(application, listener.getsockname()[1])
    app = web.Application()
    app.add_routes(handover.routes())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield handover
    finally:
        await runner.cleanup()


def _in_single_quotes(text: str) -> str:
    """Escape for single quotes. JSON's double quotes stay, which halves the portable address."""
    return html.escape(text, quote=False).replace("'", "&#39;")


def _page(body: str) -> str:
    return f'<!doctype html><meta charset="utf-8"><title>nodeopt</title><h1>nodeopt</h1>{body}'


def _respond(page: str, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    return web.Response(text=page, status=status, content_type="text/html", headers=_HEADERS)
