"""The server: its thread, the way of a request, and injected failures."""

import asyncio
import functools
import json
import socket
import subprocess
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from tests.support.fake_github import (  # noqa: F401 (importing registers their operations)
    auth,
    checks_api,
    deliveries_api,
    git_api,
    issues_api,
    pulls_api,
    registration,
    schema,
)
from tests.support.fake_github.calls import OPERATIONS, REPO, Call, Refused, not_found
from tests.support.fake_github.events import Events
from tests.support.fake_github.git import Git
from tests.support.fake_github.items import atomic
from tests.support.fake_github.limits import Quota
from tests.support.fake_github.repository import Repository
from tests.support.fake_github.webhooks import Attempt

REST = "/api/v3"  # as on Enterprise Server, where a dropped prefix shows


@dataclass
class Request:
    operation: str
    method: str
    path: str
    body: Any = field(repr=False)


class FakeGitHub(Events):
    app_id = "4242"
    slug = "acme-nodeopt"
    bot_login = f"{slug}[bot]"
    webhook_secret = "a secret for tests"

    def __init__(self, root, *, host="github.com"):
        """`host` only appears in `html_url`s, to match the repository URLs in a cluster."""
        self.root = root
        self.host = host
        self.private_key = auth.pem(auth.app_key())
        self.lock = threading.RLock()
        self.repositories = {}
        self.redirects = {}  # repositories by their former names
        self.installations = {}
        self.quotas = defaultdict(Quota)  # by installation
        self.attempts = []  # to deliver a webhook, oldest first
        self.tokens = {}
        self.downloads = {}
        self.manifests = {}  # by the code that has yet to be redeemed
        self.requests = []
        self.addressed_as = None  # the host in the request at hand, which can tell callers apart
        self.violations = []  # any that are left at the end fail the test
        self._interceptors = defaultdict(deque)

        # For tests to change.
        self.permissions = dict(auth.MANIFEST["default_permissions"])
        self.events = list(auth.MANIFEST["default_events"])
        self.asked = {}  # `permissions` or `events` of the App, where installations have others
        self.suspended_at = None
        self.hook = {"url": "https://nodeopt.example.com/webhooks/github", "content_type": "json"}
        self.makes_webhook_secret = True
        self.now = lambda: datetime.now(UTC)
        self.webhook_url = None
        self.token_seconds = 3600
        self.max_page_size = 100
        self.max_tree_entries = 100_000
        self.alter_tarball = lambda archive: archive

    @atomic
    def create_repository(self, full_name, files, *, default_branch="main", private=True):
        git = Git(self.root / f"{full_name}.{len(self.repositories)}.git")  # names can be reused
        repository = Repository(
            self, git, full_name, default_branch=default_branch, private=private
        )
        if files:
            repository.push(files)
        self.repositories[full_name.lower()] = repository
        return repository

    @property
    def writes(self):
        """Every attempt to change a repository, in order."""
        return [r for r in self.requests if r.method != "GET" and not r.path.startswith("/app/")]

    @property
    def cpu_seconds(self):
        """Of the thread that serves, for a benchmark to leave out."""
        return time.clock_gettime(time.pthread_getcpuclockid(self._thread.ident))

    def count(self, operation):
        return sum(request.operation == operation for request in self.requests)

    @atomic
    def log(self, delivery, status):
        self.attempts.append(Attempt(delivery, status, self.now()))

    def lose(self, delivery, status=0):
        """Log a failed attempt, by default a time-out, and send nothing."""
        self.log(delivery, status)

    def exhaust_quota(self, repository, seconds=1800):
        """The primary rate limit: the whole installation is refused for so long."""
        self.quotas[auth.installation_id(self, repository.owner)] = Quota(0, time.time() + seconds)

    def secondary_limit(self, operation, *, retry_after=120, status=403, times=1):
        """GitHub does not always say how long to wait: None leaves the header out."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        message = "You have exceeded a secondary rate limit. Please wait a few minutes."
        self.fail(operation, status, message, headers=headers, times=times)

    def intercept(self, operation, interceptor):
        """Let `interceptor(proceed)` answer the next such request. Interceptors queue up."""
        assert operation in {each.id for each in OPERATIONS}
        self._interceptors[operation].append(interceptor)

    def fail(
        self, operation, status=502, message="Failed", *, headers=None, times=1, after_effect=False
    ):
        """With `after_effect` the work is done and only the answer is lost."""

        def refuse(proceed):
            if after_effect:
                proceed()
            raise Refused(status, message, headers=headers)

        for _ in range(times):
            self.intercept(operation, refuse)

    def before(self, operation, action):
        """Do something just ahead of the next such request, to stage a race."""

        def race(proceed):
            action()
            return proceed()

        self.intercept(operation, race)

    def __enter__(self):
        api, downloads = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
        self.site_url = f"http://127.0.0.1:{api.getsockname()[1]}"
        self.api_url = self.site_url + REST
        self.download_url = f"http://127.0.0.1:{downloads.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._wait_for(self._start(api, downloads))
        return self

    def __exit__(self, *_):
        self._wait_for(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert not self.violations, self.violations

    def _wait_for(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, *sockets):
        app = web.Application(client_max_size=100 * 2**20)
        for each in OPERATIONS:
            path = ("/api" if each.id == "graphql" else REST) + each.path
            for spelling in {path, path.replace(REPO, "/repositories/{repository_id}")}:
                app.router.add_route(each.method, spelling, functools.partial(self._serve, each))
        for account in ("", "/organizations/{org}"):
            app.router.add_post(
                f"{account}/settings/apps/new", functools.partial(registration.take_form, self)
            )
        app.router.add_get("/tarball", self._download)
        app.router.add_route("*", "/{path:.*}", self._unknown)
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        for each in sockets:
            await web.SockSite(self._runner, each).start()

    async def _unknown(self, request):
        self.violations.append(f"{request.method} {request.path}: the fake has no such route")
        return not_found().response

    async def _download(self, request):
        if "Authorization" in request.headers:
            self.violations.append("a token followed a redirect to another host")
        return web.Response(body=self.downloads.pop(request.query["token"]))

    async def _serve(self, operation, request):
        call = Call(self, request, json.loads(await request.read() or "null"))
        with self.lock:
            self.addressed_as = request.url.host
            response = self._redirect(request)
            if response is None:
                response = self._respond(operation, call)
        for name, value in call.quota.headers.items() if call.quota else ():
            response.headers.setdefault(name, value)
        if call.afterwards:
            await asyncio.to_thread(call.afterwards)
        return response

    def _redirect(self, request):
        """A former name leads to the id, until another repository takes the name."""
        name = "{}/{}".format(*map(request.match_info.get, ("owner", "repo"))).lower()
        if name in self.repositories or name not in self.redirects:
            return None
        rest = request.raw_path[len(f"{REST}/repos/{name}") :]
        headers = {"Location": f"{self.api_url}/repositories/{self.redirects[name].id}{rest}"}
        return web.Response(status=301 if request.method == "GET" else 307, headers=headers)

    def _respond(self, operation, call):
        request, path = call.request, call.request.path.removeprefix(REST)
        if "repository_id" in request.match_info and (found := self._addressed(operation, call)):
            path = path.replace(f"/repositories/{found.id}", f"/repos/{found.full_name}", 1)
        entry = Request(operation.id, request.method, path, call.body)
        proceed = functools.partial(self._answer, operation, call)
        try:
            self._validate(entry, request)
            waiting = self._interceptors[operation.id]
            return waiting.popleft()(proceed) if waiting else proceed()
        except Refused as refusal:
            return refusal.response
        finally:
            self.requests.append(entry)  # last, so that a test that sees it sees its effect

    def _validate(self, entry, request):
        problems = schema.problems(
            entry.operation, entry.method, entry.path, request.query, entry.body
        )
        if request.headers.get("X-GitHub-Api-Version") != "2022-11-28":
            problems.append("the API version is not 2022-11-28")
        if problems:
            self.violations += [f"{entry.operation}: {problem}" for problem in problems]
            raise Refused(422, "Invalid request", errors=problems)

    def _answer(self, operation, call):
        call.repository = self._addressed(operation, call)
        auth.authorize(call, operation.permission)
        try:
            answer = operation.handler(call)
        except subprocess.CalledProcessError as error:  # no such object, or a bad name
            raise Refused(
                404 if operation.method == "GET" else 422, error.stderr.decode()
            ) from None
        if isinstance(answer, web.Response):
            return answer
        status = 201 if operation.method == "POST" else 200
        return web.json_response(answer, status=status, headers=call.headers)

    def _addressed(self, operation, call):
        if operation.id == "graphql":
            fields = git_api.graphql_input(call.body)
            node_id = fields.get("repositoryId") or fields["pullRequestId"].partition("#")[0]
            return next((r for r in self.repositories.values() if r.node_id == node_id), None)
        if wanted := call.request.match_info.get("repository_id"):
            return next((r for r in self.repositories.values() if str(r.id) == wanted), None)
        if "repo" in call.request.match_info:
            return self.repositories.get(f"{call['owner']}/{call['repo']}".lower())
        return None
