"""The App's identity, and access to one repository at a time."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import aiohttp
import jwt
from gidgethub.apps import get_jwt

from bot.github.api import Api
from bot.github.errors import GitHubError
from bot.github.throttle import Throttle
from bot.model.edits import RepositoryName
from bot.model.record import Record

_FULL_NAME = re.compile(r"[\w-]+/(?!\.\.?$)(?P<name>[\w.-]+)", re.ASCII)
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
    api: Api  # below `/repos/owner/name`, with a token for this repository alone
    bot_login: str
    id: int
    node_id: str
    full_name: str
    name: RepositoryName
    private: bool
    archived: bool
    default_branch: str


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
    default_branch: str


class GitHubApp:
    def __init__(self, session: aiohttp.ClientSession, credentials: AppCredentials) -> None:
        self._session = session
        self._api_url = credentials.api_url
        self._api = Api(session, credentials.api_url, _AppToken(credentials), Throttle())
        self._slug: str | None = None
        self._tokens: dict[tuple[int, str], _RepositoryToken] = {}
        self._throttles: defaultdict[int, Throttle] = defaultdict(Throttle)

    async def bot_login(self) -> str:
        self._slug = self._slug or (await self._api.get(_App, "/app")).slug
        return f"{self._slug}[bot]"

    async def repository(self, full_name: str) -> Repository:
        api = await self._repository_api(full_name)
        found = await api.get(_Repository, "")
        name = RepositoryName.from_url(found.html_url)
        if name is None:
            raise GitHubError(f"GitHub gives {full_name} the unreadable address {found.html_url}.")
        return Repository(
            api=api,
            bot_login=await self.bot_login(),
            id=found.id,
            node_id=found.node_id,
            full_name=found.full_name,
            name=name,
            private=found.private,
            archived=found.archived,
            default_branch=found.default_branch,
        )

    async def _repository_api(self, full_name: str) -> Api:
        if not (match := _FULL_NAME.fullmatch(full_name)):
            raise GitHubError(f"{full_name!r} is not a repository. Write it as owner/name.")
        prefix = f"/repos/{full_name}"
        installation = await self._api.find(_Installation, f"{prefix}/installation")
        if installation is None:
            raise GitHubError(
                f"The App is not installed on {full_name}, or there is no such repository.",
                status=404,
            )
        token = self._tokens.setdefault(
            (installation.id, full_name.lower()),
            _RepositoryToken(self._api, installation.id, match["name"]),
        )
        return Api(self._session, self._api_url, token, self._throttles[installation.id], prefix)


class _AppToken:
    def __init__(self, credentials: AppCredentials) -> None:
        self._credentials = credentials

    async def bearer(self) -> str:
        app_id, key = self._credentials.app_id, self._credentials.private_key
        try:
            return get_jwt(app_id=app_id, private_key=key)
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise GitHubError(
                "The App's private key is unreadable. Use the .pem file from the App's settings."
            ) from None

    def forget(self) -> bool:
        return False


class _RepositoryToken:
    def __init__(self, app: Api, installation_id: int, repository_name: str) -> None:
        self._app = app
        self._path = f"/app/installations/{installation_id}/access_tokens"
        self._scope = {"repositories": [repository_name]}
        self._grant: _Grant | None = None

    async def bearer(self) -> str:
        if not self._grant or self._grant.expires_at - _RENEW_BEFORE_EXPIRY < datetime.now(UTC):
            self._grant = await self._app.post(_Grant, self._path, self._scope)
        return self._grant.token

    def forget(self) -> bool:
        self._grant = None
        return True
