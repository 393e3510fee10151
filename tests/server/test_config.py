import re

import pytest

from bot.model.errors import InputError
from bot.server.config import read_config
from tests.support.outside import ROOT

GOOD = f"""\
clusters:
  shop:
    token_sha256: {"a" * 64}
    bill: main
    repositories:
      - example-org/infra
bills:
  main:
    token_sha256: {"b" * 64}
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "server.yml").write_text(text)
        return read_config(tmp_path / "server.yml")

    return read


def test_the_defaults_are_cautious(read):
    config = read(GOOD)

    assert config.reports.min_history_hours == 24
    assert not config.clusters["shop"].allow_public_repositories


def test_a_repository_is_matched_in_any_case(read):
    assert read(GOOD).clusters_deployed_from(["Example-Org/Infra"]) == ["shop"]
    assert read(GOOD).clusters_deployed_from(["example-org/other"]) == []


def test_the_manuals_example_is_valid(read):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/server.md").read_text(), re.DOTALL)

    assert read(example[1]).clusters["shop"].bill == "main"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", ":1: the file must be a mapping. Its keys can be: clusters, bills"),
        ("clusters: [shop]", ":1: clusters must be a mapping, with each name as a key."),
        ("clusters:\n  shop: {}", ":2: clusters.shop has no token_sha256."),
        (GOOD.replace("shop", "my shop"), ":2: clusters.my shop must be a name of letters"),
        (
            GOOD.replace("repositories", "repositorys"),
            ":5: clusters.shop.repositorys is not a setting. Did you mean repositories?",
        ),
        (GOOD.replace("- example", "example"), ":5: clusters.shop.repositories must be a list"),
        (
            GOOD.replace("- example", "- https://github.com/example"),
            ":6: clusters.shop.repositories[0] must be a repository as OWNER/NAME",
        ),
        (GOOD.replace("/infra", "/.."), ":6: clusters.shop.repositories[0] must be a repository"),
        (
            GOOD.replace("bill: main", "bill: mian"),
            ":4: clusters.shop.bill is not one of `bills`. Did you mean main?",
        ),
        (
            GOOD.replace("b" * 64, "a" * 64),
            ":9: bills.main.token_sha256 repeats that of clusters.shop.",
        ),
        (
            GOOD.replace("bill: main", "allow_public_repositories: 'no'"),
            ":4: clusters.shop.allow_public_repositories must be true or false.",
        ),
        (
            GOOD + "reports: {min_history_hours: 24h}",
            ":10: reports.min_history_hours must be a whole number from 0 to 144.",
        ),
        (GOOD + "reviews: {daily_at: 25:00}", ":10: reviews.daily_at must be a time in UTC"),
        (GOOD + "github:\n  app_id: '7'", ":11: github.app_id must be a positive whole number"),
        (
            GOOD + "github: {app_id: 7, api_url: 'http://github.example.com/api/v3'}",
            ":10: github.api_url would carry the App's tokens unencrypted.",
        ),
        (GOOD + "bills: {}", ':10: this is not valid YAML: found duplicate key "bills".'),
        (GOOD.replace("    bill", "\tbill"), ":4: this is not valid YAML"),
    ],
)
def test_a_mistake_is_reported_with_its_place_and_cure(read, text, message):
    with pytest.raises(InputError, match=re.escape(f"server.yml{message}")):
        read(text)


def test_a_token_in_place_of_its_hash_is_not_repeated(read):
    with pytest.raises(InputError, match=r":3: .* sha256sum") as refusal:
        read(GOOD.replace("a" * 64, "hunter2"))
    assert "hunter2" not in str(refusal.value)
