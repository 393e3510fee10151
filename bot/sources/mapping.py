"""A repository's own word on where each cluster's pools come from."""

from bot.config_file import read_file
from bot.model.errors import InputError
from bot.model.nodes import pool_identity
from bot.model.settings import RepositorySettings, SourceMapping
from bot.sources.files import Files

SETTINGS_FILE = ".github/nodeopt.yml"


def settings_in(files: Files) -> RepositorySettings:
    if SETTINGS_FILE not in files.paths:
        return RepositorySettings()
    root = files.checkout.root
    try:
        return read_file(root / SETTINGS_FILE, RepositorySettings)
    except InputError as error:  # the server's folder means nothing to the reader
        raise InputError(str(error).replace(f"{root}/", "")) from error


def mapping_for(files: Files, cluster: str | None, pool: str) -> SourceMapping | None:
    """An entry that names the pool comes before one for the whole cluster."""
    entries = [each for each in settings_in(files).sources if each.cluster == cluster]
    named = (each for each in entries if {pool, pool_identity(pool)} & set(each.pools))
    return next(named, None) or next((each for each in entries if not each.pools), None)
