"""The App's identity, and access to one repository at a time."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import aiohttp
import jwt
from gidgethub.apps import get_jwt
from jwt.algorithms import RSAAlgorithm

from bot.github.api import GitHubApi
from bot.github.errors import GitHubError
from bot.github.throttle import Throttle
from bot.model.edits import RepositoryName
from bot.model.record import Record

_FULL_NAME = re.compile(r"[\w-]+/(?!\.\.?$)(?P<name>[\w.-]+)", re.ASCII)
_MOVED_TO = re.compile(r"/repositories/(?P<id>\d+)/installation$")
_RENEW_BEFORE_EXPIRY = timedelta(minutes=5)


class AppCredentials(Record):
    app_id: str
    private_key: str  # PEM
    api_url: str

    def __repr__(self) -> str:
        return f"AppCredentials(app_id={self.app_id!r}, api_url={self.api_url!r})"

    def __rich_repr__(self) -> list[tuple[str, str]]:
        return [("app_id", self.app_id), ("api_url", self.api_url)]


class Repository(Record):
    api: GitHubApi  # below `/repos/owner/name`, with a token for this repository alone
    bot_login: str
    id: int
    node_id: str
    full_name: str
    name: RepositoryName
    names: tuple[RepositoryName, ...]  # `name`, then the former one that was asked for, if any
    visibility: str  # private, internal or public
    archived: bool
    has_issues: bool
    default_branch: str

    @property
    def private(self) -> bool:
        """Tell whether it is private. An internal one is not: a whole enterprise reads it."""
        return self.visibility == "private"


class _App(Record):
    slug: str


class _Installation(Record):
    id: int


class _Grant(Record):
    token: str
    expires_at: datetime


class _Repository(Record):
    id: int
    node_id: str
    full_name: str
    html_url: str
    private: bool
    archived: bool
    has_issues: bool
    default_branch: str
    visibility: str | None = None  # `private` is true of an internal repository too


class GitHubApp:
    def __init__(self, session: aiohttp.ClientSession, credentials: AppCredentials) -> None:
        self._session = session
        self._api_url = credentials.api_url
        # For the App's own endpoints: it reaches no repository's contents.
        self.api = GitHubApi(session, credentials.api_url, _AppToken(credentials), Throttle())
        self._slug: str | None = None
        self._tokens: dict[tuple[int, int | str], _RepositoryToken] = {}
        self.replicas = 1  # of the server, which share each installation's limits
        self._throttles = defaultdict[int, Throttle](
            lambda: Throttle(replicas=lambda: self.replicas)
        )

    async def bot_login(self) -> str:
        self._slug = self._slug or (await self.api.get(_App, "/app")).slug
        return f"{self._slug}[bot]"

    def quota(self) -> dict[int, int]:
        """Return the requests that each installation had left when GitHub last said."""
        return {
            installation: throttle.remaining
            for installation, throttle in self._throttles.items()
            if throttle.remaining is not None
        }

    async def repository(self, full_name: str) -> Repository:
        """Open a repository, also after a rename or a transfer: a cluster may keep the old name."""
        if not (match := _FULL_NAME.fullmatch(full_name)):
            raise GitHubError(f"{full_name!r} is not a repository. Write it as owner/name.")
        installation, moved_to = await self._installation(full_name)
        token, found = await self._open(installation, full_name, moved_to or match["name"].lower())
        name = RepositoryName.from_url(found.html_url)
        if name is None:
            raise GitHubError(f"GitHub gives {full_name} the unreadable address {found.html_url}.")
        asked = RepositoryName(name.host, *full_name.lower().split("/"))
        return Repository(
            api=self._below(installation, found.full_name, token),
            bot_login=await self.bot_login(),
            id=found.id,
            node_id=found.node_id,
            full_name=found.full_name,
            name=name,
            names=(name,) if asked == name else (name, asked),
            visibility=found.visibility or ("private" if found.private else "public"),
            archived=found.archived,
            has_issues=found.has_issues,
            default_branch=found.default_branch,
        )

    async def _installation(self, full_name: str) -> tuple[int, int | None]:
        """Return the installation's id, and the repository's id if the name is a former one."""
        try:
            found, url = await self.api.locate(_Installation, f"/repos/{full_name}/installation")
        except GitHubError as error:
            if error.status != 404:
                raise
            raise GitHubError(
                f"The App is not installed on {full_name}, or there is no such repository.",
                status=404,
            ) from None
        moved = _MOVED_TO.search(url.path) if f"/repos/{full_name}/" not in url.path else None
        return found.id, int(moved["id"]) if moved else None

    async def _open(
        self, installation: int, full_name: str, id_or_name: int | str
    ) -> tuple["_RepositoryToken", _Repository]:
        key = (installation, id_or_name)
        if token := self._tokens.get(key):
            # A new repository may have taken the name, and the old token is no use there.
            found = await self._below(installation, full_name, token).find(_Repository, "")
            if found and found.id == token.repository:
                return token, found
        token = _RepositoryToken(self.api, installation, id_or_name)
        found = await self._below(installation, full_name, token).get(_Repository, "")
        token.repository = found.id  # so that it can be renewed after a rename
        self._tokens[key] = token
        return token, found

    def _below(self, installation: int, full_name: str, token: "_RepositoryToken") -> GitHubApi:
        throttle = self._throttles[installation]
        return GitHubApi(self._session, self._api_url, token, throttle, f"/repos/{full_name}")


class _AppToken:
    def __init__(self, credentials: AppCredentials) -> None:
        self._credentials = credentials

    @cached_property
    def _key(self) -> Any:
        """Load the key once: checking it holds the event loop far longer than signing does."""
        return RSAAlgorithm(RSAAlgorithm.SHA256).prepare_key(self._credentials.private_key)

    async def bearer(self) -> str:
        try:
            return get_jwt(app_id=self._credentials.app_id, private_key=self._key)
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise GitHubError(
                "The App's private key is unreadable. Use the .pem file from the App's settings."
            ) from None

    def forget(self) -> bool:
        return False


class _RepositoryToken:
    def __init__(self, app: GitHubApi, installation_id: int, repository: int | str) -> None:
        self.repository = repository  # its id, or its name until we know the id
        self._app = app
        self._path = f"/app/installations/{installation_id}/access_tokens"
        self._grant: _Grant | None = None

    async def bearer(self) -> str:
        if not self._grant or self._grant.expires_at - _RENEW_BEFORE_EXPIRY < datetime.now(UTC):
            scope = "repository_ids" if isinstance(self.repository, int) else "repositories"
            self._grant = await self._app.post(_Grant, self._path, {scope: [self.repository]})
        return self._grant.token

    def forget(self) -> bool:
        self._grant = None
        return True
