import base64
import json
import queue
import re
import webbrowser
from concurrent.futures import Future
from threading import Thread

import pytest
from yarl import URL

from bot.github.api import api_url_of
from bot.install.application import application
from bot.install.handover import Handover
from bot.server.config import read_config
from tests.support.command import refusal
from tests.support.fake_github.auth import MANIFEST
from tests.support.install import Form, mode, visit

SERVER = "https://nodeopt.example.com"
REDEEM = "apps/create-from-manifest"


@pytest.fixture
def start(run, github, monkeypatch):
    """Runs `setup` up to its page, and gives the page's address and the command's result."""
    opened = queue.Queue()
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", lambda url: opened.put(url) or True)
    monkeypatch.setattr(Handover, "take_pasted_lines", lambda _: None)

    def start(*options):
        words, end = ["setup", "--url", SERVER, "--github-url", github.site_url, *options], Future()
        Thread(target=lambda: end.set_result(run(*words)), daemon=True).start()
        return opened.get(timeout=60), lambda: end.result(timeout=60)

    return start


def approve(url):
    return Form(visit(url)[1]).submit()


def test_the_app_is_registered_from_app_yml_and_its_secrets_are_kept_private(start, github, here):
    (here / "server.yml").write_text("# Ours.\nreviews:\n  workers: 1  # a small node\n")
    url, end = start("--org", "acme", "--name", """Tom's <"bot"> & co""")

    form = Form(visit(url)[1])
    status, page = visit(form.submit())
    result = end()

    assert URL(form.action).path == "/organizations/acme/settings/apps/new"
    assert json.loads(form.fields["manifest"]) == MANIFEST | {
        "name": """Tom's <"bot"> & co""",
        "url": SERVER,
        "hook_attributes": {"url": f"{SERVER}/webhooks/github", "active": True},
        "redirect_url": str(URL(url).with_path("/created")),
    }
    assert (status, result.returncode) == (200, 0)
    for text in (page, result.stdout):
        assert "https://github.com/apps/acme-nodeopt/installations/new" in text
    config = read_config(here / "server.yml").github
    key, secret = here / config.private_key_file, here / config.webhook_secret_file
    assert (config.app_id, config.api_url) == (4242, github.api_url)
    assert (key.read_text(), secret.read_text()) == (github.private_key, github.webhook_secret)
    assert (mode(key.parent), mode(key), mode(secret)) == (0o700, 0o600, 0o600)
    assert sorted(each.name for each in here.iterdir()) == ["github-app", "server.yml"]
    shown = page + result.stdout + result.stderr + (here / "server.yml").read_text()
    assert "# Ours.\nreviews:\n  workers: 1  # a small node\ngithub:" in shown
    assert not re.search(f"PRIVATE KEY|{github.webhook_secret}|a client secret", shown)


def test_the_code_is_spent_only_with_the_right_state_and_somewhere_to_write(start, github, here):
    url, end = start("--personal")
    back = URL(approve(url))

    assert visit(URL(url).with_query(None))[0] == 403
    assert visit(back.update_query(state="über"))[0] == 403
    (here / "github-app").mkdir()
    assert "never overwritten" in visit(back)[1]
    assert github.count(REDEEM) == 0

    (here / "github-app").rmdir()
    github.fail(REDEEM, 502)
    assert "reload the browser" in visit(back)[1]
    assert "does not know that code" in visit(back.update_query(code="0" * 40))[1]
    assert list(here.iterdir()) == []
    assert "registered" in visit(back)[1]
    assert back.query["code"] not in end().stderr


def test_nothing_is_lost_when_the_folder_and_the_file_change_during_the_exchange(
    start, github, here
):
    def interfere():
        (here / "github-app").mkdir()
        (here / "github-app/app.pem").write_text("another App's")
        (here / "server.yml").write_text("reviews: [")

    github.before(REDEEM, interfere)
    url, end = start("--personal")
    visit(approve(url))
    result = end()

    assert result.returncode == 1
    key = re.search("private_key_file: (.*)", result.stdout)[1].strip('"')
    assert (here / key).read_text() == github.private_key
    assert (here / "github-app/app.pem").read_text() == "another App's"


def test_an_app_that_comes_without_a_webhook_secret_is_given_one(start, github, here):
    github.makes_webhook_secret = False
    url, end = start("--personal")
    visit(approve(url))

    assert end().returncode == 0
    assert (here / "github-app/webhook-secret").read_text() == github.webhook_secret
    assert len(github.webhook_secret) == 64


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Give either --org NAME or --personal."),
        ("--org acme --personal", "Give either"),
        ("--org acme/infra", "--org must be the name"),
        (f"--personal --name {'n' * 35}", "--name must have 1 to 34 characters."),
        ("--personal --url nodeopt.example.com", "--url must look like https://"),
        ("--personal --url https://me:hunter2@example.com", "--url must look like https://"),
        (
            "--personal --url https://nodeopt.example.com --github-url http://github.invalid",
            "would carry the App's key unencrypted",
        ),
        ("--personal --url http://localhost:8080", "GitHub cannot send webhooks"),
        ("--personal --config registered.yml", "has an App already"),
        ("--personal --config broken.yml", "broken.yml:1: reviews must be a mapping"),
        ("--personal --config absent/server.yml", "Give another with --config."),
        ("--personal --credentials-dir .", "credentials are never overwritten"),
        ("--personal --credentials-dir broken.yml/app", "Give another with --credentials-dir."),
    ],
)
def test_bad_input_is_refused_before_github_is_asked(run, github, here, options, message):
    (here / "registered.yml").write_text("github: {app_id: 1}")
    (here / "broken.yml").write_text("reviews: 1")
    usual = ["--no-browser", "--url", SERVER, "--github-url", github.site_url]

    assert message in refusal(run("setup", *usual, *options.split()))
    assert (len(list(here.iterdir())), github.requests) == (2, [])


@pytest.mark.parametrize(
    ("given", "site", "api"),
    [
        ("https://github.com/", "https://github.com", "https://api.github.com"),
        ("https://api.github.com", "https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://api.test/api/v3", "https://api.test", "https://api.test/api/v3"),
    ],
)
async def test_each_kind_of_github_has_its_form_and_its_api(given, site, api):
    wanted = application(given, None, None, f"{SERVER}/nodeopt/webhooks/github")

    form = Form(base64.b64decode(Handover(wanted, 1).portable_url.partition(",")[2]).decode())

    assert form.action.startswith(f"{site}/settings/apps/new?state=")
    assert f'"{SERVER}/nodeopt/webhooks/github"' in form.fields["manifest"]
    assert api_url_of(wanted.site) == api
