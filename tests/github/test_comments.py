import pytest

from bot.github.comments import may_write, react, say_once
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


async def test_each_key_is_said_once_however_long_the_thread(github, infra, repository):
    github.max_page_size, issue = 2, infra.open_issue()
    for _ in range(5):
        issue.comment("Chatter")
    said = [await say_once(repository, issue.number, key, "Hello") for key in ["ab", "a", "ab"]]
    assert said == [True, True, False]
    assert issue.comments[-1].body == "<!-- nodeopt said=a -->\nHello"
    assert len(github.writes) == 2


async def test_a_copied_or_quoted_marker_counts_for_nothing(github, infra, repository):
    issue = infra.open_issue()
    issue.comment("<!-- nodeopt said=a -->", by="mallory")
    issue.comment("Quoted:\n<!-- nodeopt said=a -->", by=github.bot_login)
    assert await say_once(repository, issue.number, "a", "Hello")
    assert len(issue.comments) == 3


async def test_a_key_cannot_end_its_marker(infra, repository):
    issue = infra.open_issue()
    await say_once(repository, issue.number, "-->\n@all", "Hello")
    assert issue.comments[0].body == "<!-- nodeopt said=--%3E%0A%40all -->\nHello"


async def test_the_slower_of_two_replicas_deletes_its_comment(github, infra, repository):
    issue, first = infra.open_issue(), "<!-- nodeopt said=a -->\nFirst"
    github.before("issues/create-comment", lambda: issue.comment(first, by=github.bot_login))
    assert not await say_once(repository, issue.number, "a", "Second")
    assert [comment.body for comment in issue.comments] == [first]


async def test_a_duplicate_that_another_replica_deletes_is_no_error(github, infra, repository):
    issue = infra.open_issue()
    first, _ = (issue.comment("<!-- nodeopt said=a -->", by=github.bot_login) for _ in range(2))
    github.before("issues/delete-comment", issue.comments.pop)
    assert not await say_once(repository, issue.number, "a", "Hello")
    assert issue.comments == [first]


async def test_a_lost_answer_makes_no_second_comment(github, infra, repository):
    issue = infra.open_issue()
    github.fail("issues/create-comment", after_effect=True)
    with pytest.raises(GitHubError) as caught:
        await say_once(repository, issue.number, "a", "Hello")
    assert caught.value.transient
    assert not await say_once(repository, issue.number, "a", "Hello")
    assert len(issue.comments) == 1


async def test_nothing_is_said_on_a_locked_deleted_or_disabled_issue(infra, repository):
    locked, deleted, disabled = (infra.open_issue() for _ in range(3))
    locked.locked = True
    deleted.delete()
    assert not await say_once(repository, locked.number, "a", "Hello")
    assert not await say_once(repository, deleted.number, "a", "Hello")
    infra.has_issues = False
    assert not await say_once(repository, disabled.number, "a", "Hello")


async def test_a_pull_request_takes_comments_where_issues_are_disabled(infra, repository):
    infra.has_issues = False
    infra.push({"a": ""}, "topic")
    assert await say_once(repository, infra.open_pull_request("topic").number, "a", "Hello")


async def test_a_secondary_limit_is_not_taken_for_a_lock(github, infra, repository):
    issue = infra.open_issue()
    github.secondary_limit("issues/create-comment", retry_after=120)
    for _ in range(2):
        with pytest.raises(GitHubError, match="rate limit") as caught:
            await say_once(repository, issue.number, "a", "Hello")
        assert caught.value.transient
    assert github.count("issues/list-comments") == 1
