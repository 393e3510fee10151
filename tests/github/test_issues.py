import pytest

from bot.github.errors import GitHubError
from bot.github.issues import Issue, find_issue, write_issue

MARK = "<!-- nodeopt issue=prod -->"


async def write(repository, body="Text", existing=None):
    return await write_issue(repository, "prod", "Dashboard", body, existing)


async def test_an_issue_is_created_then_edited_in_place(infra, repository):
    assert await find_issue(repository, "prod", None) is None
    edited = await write(repository, "New", await write(repository, "Old"))

    (issue,) = infra.issues
    assert (issue.title, issue.body) == ("Dashboard", f"{MARK}\nNew")
    assert edited == await find_issue(repository, "prod", None) == Issue(1, issue.url, "New", True)


async def test_the_oldest_issue_of_ours_with_the_marker_first_wins(github, infra, repository):
    github.max_page_size, bot = 2, github.bot_login
    infra.push({"a": ""}, "topic")
    infra.open_pull_request("topic", body=MARK, by=bot)
    infra.open_issue(body=MARK, by="mallory")
    for body in [None, f"Quoted\n{MARK}", MARK.replace("prod", "prod-2")]:
        infra.open_issue(body=body, by=bot)
    oldest, _ = (infra.open_issue(body=MARK, by=bot) for _ in range(2))
    assert (await find_issue(repository, "prod", None)).number == oldest.number


async def test_a_remembered_number_outranks_the_marker(github, infra, repository):
    infra.open_issue(body=MARK, by=github.bot_login)
    edited = infra.open_issue(body="No\r\nmarker", by=github.bot_login)
    assert await find_issue(repository, "prod", 2) == Issue(2, edited.url, "No\nmarker", True)


@pytest.mark.parametrize("number", [1, 2, 3, 99], ids=["theirs", "deleted", "pull", "absent"])
async def test_a_wrong_number_falls_back_to_the_marker(github, infra, repository, number):
    infra.open_issue(body=MARK)
    infra.open_issue(body=MARK, by=github.bot_login).delete()
    infra.push({"a": ""}, "topic")
    infra.open_pull_request("topic", by=github.bot_login)
    ours = await write(repository)
    assert await find_issue(repository, "prod", number) == ours


async def test_a_closed_issue_is_found_and_stays_closed(infra, repository):
    stale = await write(repository)
    infra.issues[0].close()
    assert not (await find_issue(repository, "prod", None)).is_open
    assert not (await write(repository, "New", stale)).is_open
    assert [issue.state for issue in infra.issues] == ["closed"]


async def test_an_issue_deleted_meanwhile_is_replaced(infra, repository):
    stale = await write(repository)
    infra.issues[0].delete()
    assert (await write(repository, "New", stale)).number == 2


async def test_disabled_issues_cost_no_request(github, app, infra):
    infra.has_issues = False
    repository = await app.repository("acme/infra")
    github.requests.clear()
    assert await find_issue(repository, "prod", 1) is None
    assert await write(repository) is None
    assert github.requests == []


async def test_issues_disabled_meanwhile_are_no_error(infra, repository):
    stale = await write(repository)
    infra.has_issues = False
    assert await find_issue(repository, "prod", stale.number) is None
    assert await write(repository, "New", stale) is None


async def test_a_lost_answer_makes_no_second_issue(github, infra, repository):
    github.fail("issues/create", after_effect=True)
    with pytest.raises(GitHubError) as caught:
        await write(repository)
    assert caught.value.transient
    await write(repository)
    assert len(infra.issues) == 1


@pytest.mark.parametrize("operation", ["issues/get", "issues/list-for-repo"])
async def test_an_outage_is_not_an_absent_issue(github, repository, operation):
    github.fail(operation, 503)
    with pytest.raises(GitHubError, match="503"):
        await find_issue(repository, "prod", 1)


async def test_the_slower_of_two_replicas_closes_its_issue(github, infra, repository):
    github.before("issues/create", lambda: infra.open_issue(body=MARK, by=github.bot_login))
    written = await write(repository)
    assert (written.number, written.body) == (1, "Text")
    assert [issue.state for issue in infra.issues] == ["open", "closed"]


async def test_an_archived_repository_is_a_lasting_error(infra, repository):
    infra.archived = True
    with pytest.raises(GitHubError, match="archived") as caught:
        await write(repository)
    assert not caught.value.transient
