import socket
import time
import traceback

import aiohttp
import pytest
from aiohttp import web
from msgspec.structs import replace
from rich.pretty import pretty_repr

from bot.github import api
from bot.github.app import AppCredentials, GitHubApp
from bot.github.comments import may_write, react
from bot.github.errors import GitHubError
from bot.model.edits import RepositoryName
from tests.support.fake_github.auth import new_key, pem

MINT = "apps/create-installation-access-token"


async def failure(work):
    with pytest.raises(GitHubError) as caught:
        await work
    return caught.value


@pytest.fixture
def app_with(github, session):
    credentials = AppCredentials(github.app_id, github.private_key, github.api_url)
    return lambda **fields: GitHubApp(session, replace(credentials, **fields))


async def test_a_repository_is_described_as_github_has_it(github, app):
    github.host = "git.example.com"
    made = github.create_repository("Acme/Live", {"a": ""}, default_branch="trunk", private=False)

    found = await app.repository("acme/live")

    assert (found.id, found.full_name, found.default_branch) == (made.id, "Acme/Live", "trunk")
    assert found.name == RepositoryName("git.example.com", "acme", "live")
    assert (found.private, found.archived) == (False, False)


async def test_the_bots_login_comes_from_the_apps_slug(app):
    assert await app.bot_login() == "acme-nodeopt[bot]"


async def test_each_repository_has_one_token_of_its_own(github, app, infra):
    other = github.create_repository("acme/other", {"a": ""})
    for name in ["acme/infra", "acme/other", "acme/infra"]:
        await app.repository(name)
    assert [token.repositories for token in github.tokens.values()] == [[infra], [other]]


async def test_a_token_near_its_expiry_is_renewed(github, app, infra):
    github.token_seconds = 120
    repository = await app.repository("acme/infra")
    github.token_seconds = 3600
    await may_write(repository, "alice")
    await may_write(repository, "alice")
    assert github.count(MINT) == 2


async def test_a_revoked_token_is_replaced(github, repository):
    github.tokens.clear()
    assert await may_write(repository, "alice")


async def test_a_repository_without_the_app_is_named(app, infra):
    infra.installed = False
    error = await failure(app.repository("acme/infra"))
    assert "not installed on acme/infra" in str(error)
    assert not error.transient


@pytest.mark.parametrize("name", ["infra", "acme/..", "acme/a/b", "acme/{x}", "../app"])
async def test_a_malformed_name_is_never_sent(github, app, name):
    assert "owner/name" in str(await failure(app.repository(name)))
    assert github.requests == []


async def test_another_apps_key_is_explained(app_with):
    error = await failure(app_with(private_key=pem(new_key())).bot_login())
    assert "Check the App's id, its private key" in str(error)
    assert not error.transient


@pytest.mark.parametrize("key", ["", "hunter2", "-----BEGIN PRIVATE KEY-----\nhunter2"])
async def test_an_unreadable_key_is_explained_and_not_shown(app_with, key):
    error = await failure(app_with(private_key=key).bot_login())
    assert "private key is unreadable" in str(error)
    assert "hunter2" not in "".join(traceback.format_exception(error))


async def test_printing_shows_no_key_or_token(repository):
    held = [AppCredentials("1", "hunter2", "url"), repository]
    shown = repr(held) + pretty_repr(held)
    assert "hunter2" not in shown
    assert "ghs_" not in shown


async def test_a_missing_permission_is_named(github, app, infra):
    del github.permissions["issues"]
    error = await failure(react(await app.repository("acme/infra"), 1, "eyes"))
    assert "needs the permission issues=write" in str(error)
    assert not error.transient


@pytest.mark.parametrize(
    ("answer", "transient"),
    [
        ({"status": 502, "text": "<html>Bad gateway"}, True),
        ({"status": 520}, True),
        ({"status": 200, "text": '{"slug": "cut sh'}, True),
        ({"status": 200, "text": '{"slug": 7}'}, False),
        ({"status": 422, "text": '{"errors": "odd"}'}, False),
    ],
)
async def test_a_broken_answer_is_one_error(github, app, answer, transient):
    github.intercept("apps/get-authenticated", lambda _: web.Response(**answer))
    error = await failure(app.bot_login())
    assert "GET /api/v3/app" in str(error)
    assert error.transient == transient


async def test_a_server_that_never_answers_times_out(app_with, monkeypatch):
    monkeypatch.setattr(api, "TIMEOUT", aiohttp.ClientTimeout(sock_read=0.01))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        error = await failure(app_with(api_url=url).bot_login())
    assert f"No answer from {url}" in str(error)
    assert error.transient


@pytest.mark.parametrize("status", [403, 429])
async def test_a_short_rate_limit_is_waited_out(github, app, status):
    github.fail("apps/get-authenticated", status, headers={"Retry-After": "0"}, times=2)
    assert await app.bot_login() == github.bot_login


async def test_a_rate_limit_that_stays_is_given_up_on(github, app):
    github.fail("apps/get-authenticated", 429, headers={"Retry-After": "0"}, times=9)
    assert (await failure(app.bot_login())).transient
    assert len(github.requests) == 3


async def test_a_spent_quota_silences_the_whole_installation(github, app, repository):
    github.create_repository("acme/other", {"a": ""})
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 1800)}
    github.fail("repos/get-collaborator-permission-level", 403, headers=spent)

    await failure(may_write(repository, "alice"))
    error = await failure(app.repository("acme/other"))

    assert error.transient
    assert error.retry_after_seconds > 60
    assert github.count("repos/get") == 1


async def test_a_graphql_rate_limit_is_transient(github, repository):
    limited = web.json_response({"errors": [{"type": "RATE_LIMITED", "message": "Slow down"}]})
    github.intercept("graphql", lambda _: limited)
    assert (await failure(repository.api.mutate("mutation {}"))).transient


async def test_a_token_is_not_sent_where_a_link_points(github, repository):
    link = {"Link": f'<{github.download_url}/next>; rel="next"'}
    github.intercept("pulls/list", lambda _: web.json_response([], headers=link))
    with pytest.raises(GitHubError, match="linked to"):
        _ = [page async for page in repository.api.pages(list, "/pulls")]


@pytest.mark.parametrize(
    ("rest", "graphql"),
    [
        ("https://api.github.com", "https://api.github.com/graphql"),
        ("https://api.acme.ghe.com/", "https://api.acme.ghe.com/graphql"),
        ("https://git.example.com/api/v3/", "https://git.example.com/api/graphql"),
    ],
)
def test_graphql_is_on_the_same_host_as_rest(rest, graphql):
    assert api.graphql_url(rest) == graphql


@pytest.mark.parametrize("new", ["acme/platform", "globex/infra"])
async def test_a_rename_or_transfer_is_followed_with_a_narrow_token(github, app, infra, new):
    for owner in ["acme", "globex"]:
        github.create_repository(f"{owner}/other", {"a": ""})
    infra.rename(new)
    found = await app.repository("Acme/Infra")
    assert (found.id, found.full_name, str(found.name)) == (infra.id, new, new)
    assert list(map(str, found.names)) == [new, "acme/infra"]
    assert await may_write(found, "alice")
    assert [token.repositories for token in github.tokens.values()] == [[infra]]


async def test_another_spelling_is_not_another_name(app, infra):
    found = await app.repository("ACME/Infra")
    assert found.names == (found.name,)


async def test_work_under_way_outlives_a_rename_and_its_token(github, infra, repository):
    comment = infra.open_issue().comment("Hello")
    infra.rename("acme/platform")
    github.tokens.clear()
    await react(repository, comment.id, "eyes")
    assert comment.reactions == ["eyes"]


async def test_a_name_that_is_taken_over_means_the_new_repository(github, app, infra, repository):
    infra.rename("acme/attic")
    new = github.create_repository("acme/infra", {"a": ""})
    assert (await app.repository("acme/infra")).id == new.id


async def test_the_quota_is_the_last_seen_for_each_installation(github, app, infra):
    github.create_repository("globex/infra", {"a": ""})
    assert app.quota() == {}
    await app.repository("globex/infra")
    repository = await app.repository("acme/infra")
    github.exhaust_quota(infra)
    assert (await failure(may_write(repository, "alice"))).retry_after_seconds > 60
    assert app.quota() == {github.installations["acme"]: 0, github.installations["globex"]: 4999}
