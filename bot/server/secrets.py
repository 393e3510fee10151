"""Secrets come from files or the environment, never from the configuration itself."""

import os
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from gidgethub.apps import get_jwt
from jwt import PyJWTError

from bot.config_file.secret import secret_in_file, secret_in_variable
from bot.github.app import AppCredentials
from bot.model.errors import InputError
from bot.server.config import Config, GitHubConfig
from bot.server.tokens import token_hash
from bot.store.database import postgres_url


@dataclass(frozen=True, repr=False)
class Secrets:
    app: AppCredentials | None = None
    webhook: str | None = None
    metrics_token_sha256: str | None = None


def read_secrets(config: Config, folder: Path) -> Secrets:
    """Read the server's secrets. A relative path starts at `folder`, the configuration's."""
    github = config.github
    return Secrets(
        app_credentials(github, folder) if github else None,
        webhook_secret(github, folder) if github else None,
        metrics_token_sha256(config),
    )


def app_credentials(config: GitHubConfig, folder: Path) -> AppCredentials:
    key = _github_secret("private_key", config.private_key_file, folder, is_one_line=False)
    try:
        get_jwt(app_id=str(config.app_id), private_key=key)
    except (PyJWTError, ValueError, TypeError, AttributeError):
        raise InputError(
            f"{config.private_key_file or 'NODEOPT_GITHUB_PRIVATE_KEY'} is not an RSA private key. "
            "Use the .pem file from the App's settings."
        ) from None
    return AppCredentials(str(config.app_id), key, config.api_url)


def webhook_secret(config: GitHubConfig, folder: Path) -> str:
    return _github_secret("webhook_secret", config.webhook_secret_file, folder)


def database_url() -> sa.URL | None:
    variable = "NODEOPT_DATABASE_URL"
    text = _take_from_environment(variable, "the database's URL")
    return postgres_url(text, variable) if text else None


def metrics_token_sha256(config: Config) -> str | None:
    variable = "NODEOPT_METRICS_TOKEN"
    if not (token := _take_from_environment(variable, "the metrics token")):
        return None
    digest = token_hash(token)
    for holders in (config.clusters, config.bills):
        for name, holder in holders.items():
            if holder.token_sha256 == digest:
                raise InputError(
                    f"{variable} is also the token of {name}, which would then read every "
                    "cluster's figures. Make it a new token."
                )
    return digest


def _github_secret(name: str, file: str | None, folder: Path, *, is_one_line: bool = True) -> str:
    variable, what = f"NODEOPT_GITHUB_{name.upper()}", name.replace("_", " ")
    secret = _take_from_environment(variable, f"the {what}", is_one_line=is_one_line)
    if file:
        secret = secret_in_file(folder / file, f"github.{name}_file", is_one_line=is_one_line)
    if not secret:
        raise InputError(
            f"The App has no {what}. "
            f"Set github.{name}_file to a file that holds it, or set {variable}."
        )
    return secret


def _take_from_environment(variable: str, what: str, *, is_one_line: bool = True) -> str:
    """Read a secret and unset it, so that workers and their programs do not inherit it."""
    try:
        return secret_in_variable(variable, what, is_one_line=is_one_line)
    finally:
        os.environ.pop(variable, None)
