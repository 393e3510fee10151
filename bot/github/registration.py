"""The App as GitHub has it on record: registering it from its manifest, and reading it back."""

import aiohttp
import msgspec
from yarl import URL

from bot.github.api import GitHubApi
from bot.github.app import GitHubApp
from bot.github.manifest import read_manifest
from bot.github.throttle import Throttle
from bot.github.webhooks import WEBHOOK_PATH
from bot.model.record import Record

LONGEST_NAME = 34

_WEBHOOK = "/app/hook/config"


class Application(Record):
    """What a person is about to ask GitHub for, in their browser."""

    site: URL
    organization: str | None  # None for their own account
    name: str
    server: URL

    def form_url(self, state: str) -> URL:
        account = ("organizations", self.organization) if self.organization else ()
        return self.site.joinpath(*account, "settings/apps/new").with_query(state=state)

    def manifest(self, redirect: URL) -> str:
        ours = {
            "name": self.name,
            "url": str(self.server),
            "hook_attributes": {"url": str(self.server).rstrip("/") + WEBHOOK_PATH, "active": True},
            "redirect_url": str(redirect),
        }
        return msgspec.json.encode(msgspec.structs.asdict(read_manifest()) | ours).decode()


class App(Record, kw_only=True):
    """An App on record. It has defaults, so that no key is lost for want of a minor field."""

    id: int
    slug: str = ""
    html_url: str = ""
    permissions: dict[str, str] = msgspec.field(default_factory=dict)
    events: tuple[str, ...] = ()

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


class NewApp(App):
    """An App with the secrets that GitHub shows once, but for the unneeded client secret."""

    pem: str
    webhook_secret: str | None = None

    def __repr__(self) -> str:
        return f"NewApp(id={self.id}, slug={self.slug!r})"


class _Account(Record):
    login: str = "an enterprise"


class Installation(Record):
    account: _Account | None
    html_url: str  # its settings
    permissions: dict[str, str]
    events: tuple[str, ...]
    suspended_at: str | None


class Webhook(Record):
    url: str = ""
    content_type: str = ""
    insecure_ssl: str | int = "0"


class _Anonymous:
    async def bearer(self) -> None:
        return None

    def forget(self) -> bool:
        return False


async def redeem(session: aiohttp.ClientSession, api_url: str, code: str) -> NewApp:
    """Exchange a manifest's code for the new App. A code works once, within an hour."""
    api = GitHubApi(session, api_url, _Anonymous(), Throttle())
    return await api.post(NewApp, "/app-manifests/{code}/conversions", None, code=code)


async def read_app(github: GitHubApp) -> App:
    return await github.api.get(App, "/app")


async def read_installations(github: GitHubApp) -> list[Installation]:
    pages = github.api.pages(list[Installation], "/app/installations?per_page=100")
    return [installation async for page in pages for installation in page]


async def read_installation_on(github: GitHubApp, full_name: str) -> Installation:
    return await github.api.get(Installation, f"/repos/{full_name}/installation")


async def read_webhook(github: GitHubApp) -> Webhook:
    return await github.api.find(Webhook, _WEBHOOK) or Webhook()


async def set_webhook_secret(github: GitHubApp, secret: str) -> None:
    await github.api.patch(Webhook, _WEBHOOK, {"secret": secret})
