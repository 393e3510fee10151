"""`/nodeopt recheck`."""

import structlog

from bot.github.app import GitHubApp
from bot.github.comments import may_write, react
from bot.github.webhooks import CommandComment
from bot.server.config import Config

log = structlog.get_logger(__name__)


async def accept_recheck(
    config: Config, github: GitHubApp | None, comment: CommandComment
) -> list[str]:
    """The clusters to review again. When there are any, the comment has had its reaction."""
    if github is None:  # removed from the configuration while the job waited
        return []
    repository = await github.repository(comment.repository)
    clusters = [
        name
        for name in config.clusters_deployed_from(comment.repository)
        if config.clusters[name].may_write_to(private=repository.private)
    ]
    said = log.bind(repository=comment.repository, author=comment.author)
    if not clusters or not await may_write(repository, comment.author):
        said.info("recheck ignored", why="no write access" if clusters else "public repository")
        return []
    await react(repository, comment.comment_id, "eyes")
    said.info("recheck accepted", clusters=clusters)
    return clusters
