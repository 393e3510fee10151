"""Each repository, read as a review reads it."""

import tempfile
from pathlib import Path

from bot.doctor.notes import Checker, Notes
from bot.github.app import GitHubApp, Repository
from bot.github.checkouts import fetch_checkouts
from bot.github.errors import GitHubError
from bot.github.manifest import TEAMS_PERMISSION
from bot.github.registration import App, read_installation_on
from bot.model.settings import RepositorySettings
from bot.model.text import listed
from bot.server.config import ClusterConfig, Config
from bot.sources.files import Files
from bot.sources.mapping import SETTINGS_FILE, settings_in


async def check_repositories(notes: Notes, config: Config, github: GitHubApp, app: App) -> None:
    names = {
        name.lower(): name for cluster in config.clusters.values() for name in cluster.repositories
    }
    for name in names.values():
        clusters = [config.clusters[cluster] for cluster in config.clusters_deployed_from([name])]
        repository = None
        with notes.check("repository", name) as check:
            repository = await _open(github, app, name)
            _judge(check, name, repository, clusters)
        if repository is None:
            notes.skip("settings", name, "It needs the repository.")
            continue
        teams: list[str] = []
        with notes.check("settings", name) as check:
            settings, has_file = await _read_settings(repository)
            teams = [reviewer for reviewer in settings.pull_requests.reviewers if "/" in reviewer]
            at_home = [
                cluster
                for cluster in config.clusters_deployed_from([name])
                if config.clusters[cluster].repositories[0].lower() == name.lower()
            ]
            if at_home and (idle := settings.patterns_without(at_home)):
                check.warn(
                    f"In `rollout.stages` or `overrides`, no cluster matches {listed(idle)}. "
                    f"Check the spelling: {SETTINGS_FILE} is for {listed(at_home)}."
                )
            elif at_home and settings.dashboard and not repository.has_issues:
                check.warn(
                    "Issues are disabled, so there is no dashboard. Enable them, or set "
                    f"`dashboard: false` in {SETTINGS_FILE}."
                )
            elif has_file:
                check.ok(f"{SETTINGS_FILE} is valid.")
            else:
                check.ok(f"There is no {SETTINGS_FILE}, so the defaults apply.")
        if teams:
            with notes.check("team-reviewers", name) as check:
                await _check_teams(check, github, repository, teams)


async def _check_teams(
    check: Checker, github: GitHubApp, repository: Repository, teams: list[str]
) -> None:
    installation = await read_installation_on(github, repository.full_name)
    if TEAMS_PERMISSION in installation.permissions:
        check.ok("The App may ask a team for a review.")
    else:
        check.fail(
            f"Asking {listed(teams)} for a review needs {TEAMS_PERMISSION}: read. Add that "
            f"organization permission in the App's settings, and accept it at "
            f"{installation.html_url}"
        )


async def _open(github: GitHubApp, app: App, name: str) -> Repository:
    try:
        return await github.repository(name)
    except GitHubError as error:
        if error.status != 404:
            raise
        raise GitHubError(f"{error} Check the name, or add it at {app.install_url}") from None


def _judge(
    check: Checker, name: str, repository: Repository, clusters: list[ClusterConfig]
) -> None:
    if reason := next(
        filter(None, (cluster.why_not_write(repository) for cluster in clusters)), None
    ):
        cure = " Unarchive it, or remove it from the configuration." if repository.archived else ""
        check.fail(reason + cure)
    elif repository.full_name.lower() != name.lower():
        check.warn(f"It is now {repository.full_name}. Update the configuration.")
    else:
        check.ok("The App is installed, and may open pull requests.")


async def _read_settings(repository: Repository) -> tuple[RepositorySettings, bool]:
    with tempfile.TemporaryDirectory(prefix="nodeopt-") as cache:
        [checkout] = await fetch_checkouts(repository, (), Path(cache))
        files = Files(checkout)
        return settings_in(files), SETTINGS_FILE in files.paths or SETTINGS_FILE in files.links
