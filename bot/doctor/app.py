"""The App's credentials, and what it and its installations may do."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp

from bot.doctor.notes import Checker, Notes
from bot.doctor.repositories import check_repositories
from bot.doctor.webhook import check_webhook
from bot.github.app import GitHubApp
from bot.github.manifest import read_manifest
from bot.github.registration import App, read_app, read_installations
from bot.model.duration import in_words
from bot.model.text import listed
from bot.server import secrets
from bot.server.config import Config
from bot.server.reviews.status import NO_APP

# GitHub refuses our JWT once this clock is a minute ahead.
_MOST_SKEW = timedelta(minutes=1)
_ALL = 100


async def check_github(notes: Notes, config: Config, folder: Path, now: datetime) -> None:
    async with aiohttp.ClientSession() as session:
        if found := await _sign_in(notes, config, folder, session):
            github, app = found
            _check_permissions(notes, app)
            await _check_installations(notes, github, app)
            await check_webhook(notes, github, now)
            await check_repositories(notes, config, github, app)
        else:
            for name in ("permissions", "installation", "webhook", "deliveries", "repository"):
                notes.skip(name, None, "It needs the App.")


async def _sign_in(
    notes: Notes, config: Config, folder: Path, session: aiohttp.ClientSession
) -> tuple[GitHubApp, App] | None:
    github = app = None
    with notes.check("app") as check:
        if config.github is None:
            check.fail(NO_APP.message)
            return None
        github = GitHubApp(session, secrets.app_credentials(config.github, folder))
        app = await read_app(github)
        check.ok(f"GitHub accepts the key of {app.slug}.")
    if config.github:
        with notes.check("webhook-secret") as check:
            secrets.webhook_secret(config.github, folder)
            check.ok("It is set. Only a delivery shows whether it is GitHub's.")
    if github:
        with notes.check("clock") as check:
            _judge_clock(check, await github.api.clock("/app"), datetime.now(UTC))
    return (github, app) if github and app else None


def _judge_clock(check: Checker, theirs: datetime | None, ours: datetime) -> None:
    if theirs is None:
        check.note("skipped", "GitHub did not tell its time.")
    elif abs(ours - theirs) < _MOST_SKEW:
        check.ok("It is within a minute of GitHub's.")
    else:
        gap = f"{in_words(abs(ours - theirs))} {'ahead of' if ours > theirs else 'behind'}"
        check.fail(f"This machine's clock is {gap} GitHub's. Set it by NTP.")


def _check_permissions(notes: Notes, app: App) -> None:
    with notes.check("permissions") as check:
        manifest, where = read_manifest(), "in the App's settings, under Permissions & events"
        if lacking := manifest.lacking(app.permissions, app.events):
            check.fail(f"The App lacks {listed(lacking, _ALL)}. Change that {where}.")
        if needless := manifest.needless(app.permissions):
            check.warn(f"nodeopt does not need {listed(needless, _ALL)}. Take that away {where}.")
        if not (lacking or needless):
            check.ok("The App has the permissions and events of app.yml.")


async def _check_installations(notes: Notes, github: GitHubApp, app: App) -> None:
    installations = []
    with notes.check("installation") as check:
        if not (installations := await read_installations(github)):
            check.fail(f"The App is installed nowhere. Install it at {app.install_url}")
    for installation in installations:
        with notes.check(
            "installation", installation.account.login if installation.account else None
        ) as check:
            if installation.suspended_at:
                check.fail(f"It is suspended. Unsuspend it at {installation.html_url}")
            elif lacking := read_manifest().lacking(installation.permissions, installation.events):
                check.fail(
                    f"It lacks {listed(lacking, _ALL)}. Once the App asks for that, an owner must "
                    f"accept it at {installation.html_url}"
                )
            else:
                check.ok("It grants what app.yml asks for.")
