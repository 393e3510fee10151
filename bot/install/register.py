"""Register the App. GitHub's code works once, so all that can fail is tried before it is spent."""

import asyncio
import html
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from bot.github.api import api_url_of
from bot.github.app import AppCredentials, GitHubApp
from bot.github.errors import GitHubError
from bot.github.registration import App, Application, redeem, set_webhook_secret
from bot.install import config_edit
from bot.install.credentials import KEY_FILE, SECRET_FILE, reserved
from bot.install.handover import Handover, ReceivedCode, serving
from bot.model.errors import InputError
from bot.server.config import GitHubConfig, read_config

_WAIT_SECONDS = 3600  # GitHub's limit for the whole flow
_ANY_ID = 1


@dataclass(frozen=True)
class Registered:
    app: App
    folder: Path  # of its credentials
    left_to_do: list[str]  # by hand, after a step that failed


@dataclass(frozen=True)
class Registration:
    application: Application
    config_file: Path
    folder: Path
    say: Callable[[str], None]

    async def run(self, port: int, invite: Callable[[Handover], None]) -> Registered:
        self._rehearse()
        async with serving(self.application, port) as handover:
            handover.take_pasted_lines()
            invite(handover)
            while True:
                try:
                    arrival = await asyncio.wait_for(handover.arrivals.get(), _WAIT_SECONDS)
                except TimeoutError:
                    raise InputError("No code came from GitHub in an hour. Start again.") from None
                if isinstance(arrival, InputError):
                    self.say(str(arrival))
                elif registered := await self._answer(arrival):
                    return registered

    async def _answer(self, arrival: ReceivedCode) -> Registered | None:
        try:
            registered = await self._redeem(arrival.code)
        except (GitHubError, InputError) as error:
            problem = _explained(error, arrival.code)
            self.say(problem)
            arrival.answer.set_result(html.escape(problem))
            return None
        arrival.answer.set_result(
            f'The App is registered. <a href="{html.escape(registered.app.install_url)}">Install '
            "it on your repositories</a>, then go back to the terminal."
        )
        return registered

    def _rehearse(self) -> None:
        if os.access(self.config_file, os.R_OK) and read_config(self.config_file).github:
            raise InputError(
                f"{self.config_file} has an App already. Check it with `nodeopt doctor`, or remove "
                "`github` from the file to register another."
            )
        config_edit.rehearse(self.config_file, self._settings(_ANY_ID, self.folder))
        with reserved(self.folder):
            pass

    async def _redeem(self, code: str) -> Registered:
        self._rehearse()  # again, since a person may have taken an hour
        api_url, left_to_do = api_url_of(self.application.site), []
        async with aiohttp.ClientSession() as session:
            with reserved(self.folder) as reservation:
                app = await redeem(session, api_url, code)
                secret = app.webhook_secret or secrets.token_hex(32)
                folder = reservation.fill(app.pem, secret)
            settings = self._settings(app.id, folder)
            try:
                with config_edit.locked(self.config_file):
                    config_edit.save(self.config_file, settings)
            except InputError as error:
                snippet = config_edit.spliced("", settings)
                left_to_do.append(f"{error}\nAdd this to the configuration:\n\n{snippet}")
            if not app.webhook_secret:
                github = GitHubApp(session, AppCredentials(str(app.id), app.pem, api_url))
                try:
                    await set_webhook_secret(github, secret)
                except GitHubError as error:
                    cure = f"In the App's settings, enter the secret from {folder / SECRET_FILE}."
                    left_to_do.append(f"{error} {cure}")
        return Registered(app, folder, left_to_do)

    def _settings(self, app_id: int, folder: Path) -> config_edit.Settings:
        home, folder = self.config_file.parent.resolve(), folder.resolve()
        folder = folder.relative_to(home) if folder.is_relative_to(home) else folder
        values: dict[str, str | int] = {
            "app_id": app_id,
            "private_key_file": str(folder / KEY_FILE),
            "webhook_secret_file": str(folder / SECRET_FILE),
        }
        if (api_url := api_url_of(self.application.site)) != GitHubConfig(app_id).api_url:
            values["api_url"] = api_url
        return {("github", key): value for key, value in values.items()}


def _explained(error: GitHubError | InputError, code: str) -> str:
    if isinstance(error, GitHubError) and error.status == 404:
        return (
            "GitHub does not know that code: it is mistyped, used, or over an hour old. Paste it "
            "again, or delete the App on GitHub and start again."
        )
    # Until it is spent, the code is as good as the key.
    cause = str(error).replace(code, "CODE")
    return f"{cause} To try again, reload the browser's page or paste its address here."
