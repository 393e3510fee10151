"""A repository's settings, and its own word on where each cluster's pools come from."""

from bot.config_file import ConfigError, content_of, parse
from bot.model.nodes import pool_identity
from bot.model.settings import RepositorySettings, SourceMapping
from bot.sources.files import Files

SETTINGS_FILE = ".github/nodeopt.yml"
MISNAMED_FILE = ".github/nodeopt.yaml"
CURE = f"A `sources:` entry in `{SETTINGS_FILE}` settles it."


def parse_settings(content: bytes) -> RepositorySettings:
    return parse(content, SETTINGS_FILE, RepositorySettings)


def misnamed() -> ConfigError:
    """For a repository that has `MISNAMED_FILE`, whose author believes that it applies."""
    return ConfigError(
        MISNAMED_FILE, 1, f"nodeopt does not read this file. Rename it to {SETTINGS_FILE}."
    )


def settings_in(files: Files) -> RepositorySettings:
    if MISNAMED_FILE in files.paths or MISNAMED_FILE in files.links:
        raise misnamed()
    path = files.links.get(SETTINGS_FILE, SETTINGS_FILE)
    if path in files.paths:
        return parse_settings(content_of(files.checkout.root / path))
    if (files.checkout.root / SETTINGS_FILE).is_symlink():
        problem = "this links to no file of the repository. Put the settings here."
        raise ConfigError(SETTINGS_FILE, 1, problem)
    return RepositorySettings()


def mapping_for(files: Files, cluster: str | None, pool: str) -> SourceMapping | None:
    """An entry that names the pool comes before one for the whole cluster."""
    entries = [each for each in settings_in(files).sources if each.cluster == cluster]
    named = (each for each in entries if {pool, pool_identity(pool)} & set(each.pools))
    return next(named, None) or next((each for each in entries if not each.pools), None)
