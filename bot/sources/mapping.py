"""A repository's settings, and its own word on where each cluster's pools come from."""

from functools import lru_cache

from msgspec.structs import asdict

from bot.config_file import ConfigError, content_of, parse
from bot.model.nodes import pool_identity
from bot.model.patches import Target
from bot.model.settings import RepositorySettings, SourceMapping
from bot.sources.files import Files
from renderers.yaml_splice.scalars import needs_quotes, quoted

SETTINGS_FILE = ".github/nodeopt.yml"
MISNAMED_FILE = ".github/nodeopt.yaml"
CURE = f"A `sources:` entry in `{SETTINGS_FILE}` settles it."


@lru_cache(maxsize=16)
def parse_settings(content: bytes) -> RepositorySettings:
    return parse(content, SETTINGS_FILE, RepositorySettings)


def misnamed() -> ConfigError:
    """Return the error for a repository that has its settings in `MISNAMED_FILE`."""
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


def mapping_for(files: Files, cluster: str | None, target: Target) -> SourceMapping | None:
    """Return the `sources:` entry that applies to an object of this cluster.

    An entry that names the object comes first. One that names nothing is for every pool.
    """
    sources = settings_in(files).for_cluster(cluster or "").sources
    entries = [entry for entry in sources if entry.cluster == cluster]
    names = set() if target.namespace else {target.name, pool_identity(target.name)}
    for entry in entries:
        if str(target) in entry.objects or names.intersection(entry.pools):
            return entry
    return next((entry for entry in entries if names and not (entry.pools or entry.objects)), None)


def spelt(entry: SourceMapping) -> str:
    """Return the entry as YAML on one line, to be pasted under `sources:`."""
    given = {key: value for key, value in asdict(entry).items() if value}
    return f"- {{{', '.join(f'{key}: {_flow(value)}' for key, value in given.items())}}}"


def _flow(value: str | tuple[str, ...]) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_flow, value))}]"
    return quoted(value, '"' if needs_quotes(value) else "")
