import pytest

from bot.github.comments import may_write, react
from bot.github.errors import GitHubError


async def test_only_write_access_or_more_may_give_commands(infra, repository):
    roles = ["admin", "maintain", "write", "triage", "read"]
    infra.collaborators = {role: role for role in roles}
    allowed = [login for login in [*roles, "stranger"] if await may_write(repository, login)]
    assert allowed == ["admin", "maintain", "write"]


async def test_an_outage_is_not_a_no(github, repository):
    github.fail("repos/get-collaborator-permission-level", 503)
    with pytest.raises(GitHubError, match="503"):
        await may_write(repository, "alice")


async def test_reacting_twice_leaves_one_reaction(infra, repository):
    infra.push({"a": ""}, "topic")
    comment = infra.open_pull_request("topic").comment("/nodeopt recheck")
    await react(repository, comment.id, "eyes")
    await react(repository, comment.id, "eyes")
    assert comment.reactions == ["eyes"]
