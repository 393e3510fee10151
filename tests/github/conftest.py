import aiohttp
import pytest

from bot.github.app import AppCredentials, GitHubApp
from tests.support.fake_github import FakeGitHub


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path / "github") as github:
        yield github


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def app(github, session):
    return GitHubApp(session, AppCredentials(github.app_id, github.private_key, github.api_url))


@pytest.fixture
def infra(github):
    """The repository as GitHub has it."""
    pools = "name: general\nsizes: [large]\n\n\n\nname: batch\nlimit: 10\n"
    return github.create_repository("acme/infra", {"k8s/pools.yaml": pools, "README.md": "Hello\n"})


@pytest.fixture
async def repository(app, infra):
    """The same repository as the App sees it."""
    return await app.repository("acme/infra")
