"""Names for titles, commits and branches, which have no escaping."""

import hashlib
import re

from bot.model.ledger import lasting_branch, lever_branch
from bot.model.nodes import pool_identity
from bot.model.predictions import lone_lever
from bot.model.review import PoolKind, PoolReview, Recommendation


def slug(name: str) -> str:
    """Return a name that is safe in a branch. Names that differ stay different."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
        return name
    safe = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:50]
    return f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}".lstrip("-")


def bare(value: str) -> str:
    """Return a field or its value as plain text."""
    return re.sub(r"[^A-Za-z0-9_./=, -]", "?", value[:100])


def branch_prefix(cluster: str) -> str:
    return f"nodeopt/{slug(cluster)}/"


def topic_of(branch: str) -> str:
    """Return a proposal's branch without its cluster: the same for that proposal in any cluster."""
    return branch.split("/", 2)[-1]


def revert_branch(cluster: str, number: int) -> str:
    """Name the branch that reverts a pull request. No slug has a dot, so it is no cluster's."""
    return f"nodeopt/revert.{slug(cluster)}/{number}"


def branch_for(cluster: str, pool: PoolReview, recommendation: Recommendation) -> str:
    if share := recommendation.share:
        return branch_of(cluster, pool.kind, pool.name, share.lever, share.team.id)
    return branch_of(cluster, pool.kind, pool.name, lone_lever(recommendation.levers))


def branch_of(
    cluster: str, kind: PoolKind, pool: str, lever: str | None = None, team: str = ""
) -> str:
    """Name the branch of a pool's bundle, or of a lever that stands alone.

    It is the same on every day, so it is also the key to all that we remember of a proposal.
    """
    bundle = f"{branch_prefix(cluster)}{kind}/{slug(pool_identity(pool))}"
    return lever_branch(lasting_branch(bundle), lever, team)
