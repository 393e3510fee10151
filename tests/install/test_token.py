import hashlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.install.issue import NewTokens
from bot.server.config import read_config
from tests.support.command import refusal
from tests.support.install import mode

KEPT = f"""\
# Ask the platform team first.
clusters:
    shop:  # production
        token_sha256: "{"a" * 64}"
        repositories: [acme/infra]

reviews: {{daily_at: "05:00"}}  # after the bill
"""


@pytest.fixture
def file(here):
    (here / "server.yml").write_text(KEPT)
    return here / "server.yml"


def sha256(text):
    return hashlib.sha256(text.strip().encode()).hexdigest()


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_tokens_are_printed_alone_and_only_their_hashes_are_added(run, file, encoding, newline):
    file.write_text(KEPT, encoding, newline=newline)
    file.chmod(0o640)

    bill = run("token", "bill", "main").stdout
    cluster = run("token", "cluster", "007", "--bill=main", "--repository=a/b", "--repository=a/c")

    assert re.fullmatch(r"nodeopt_bill_[0-9a-f]{64}\n", bill)
    assert re.fullmatch(r"nodeopt_cluster_[0-9a-f]{64}\n", cluster.stdout)
    config, text = read_config(file), file.read_bytes().decode(encoding)
    assert config.bills["main"].token_sha256 == sha256(bill)
    added = config.clusters["007"]
    assert added.token_sha256 == sha256(cluster.stdout)
    assert (added.bill, added.repositories) == ("main", ("a/b", "a/c"))
    assert set(KEPT.splitlines()) < set(text.split(newline))
    assert "nodeopt_" not in text + cluster.stderr
    assert mode(file) == 0o640


def test_rotation_replaces_the_hash_and_the_tokens_own_file_and_nothing_else(run, here, file):
    words = ["token", "cluster", "shop", "--rotate", "--token-file", "shop.token"]
    run(*words)
    first = (here / "shop.token").read_text()

    result = run(*words)

    second = (here / "shop.token").read_text()
    assert (result.stdout, mode(here / "shop.token")) == ("", 0o600)
    assert first != second
    assert file.read_text() == KEPT.replace("a" * 64, sha256(second))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cluster shop", "The cluster shop has a token. To replace it, add --rotate."),
        ("cluster shpo --rotate", "There is no cluster shpo to rotate."),
        ("cluster new --bill main", "Run `nodeopt token bill main` first."),
        ("cluster a.b", "clusters.a.b must be a name of letters"),
        ("cluster new --repository https://x/y", "must be a repository as OWNER/NAME"),
        ("cluster new --token-file server.yml", "server.yml exists, and is not overwritten."),
        ("cluster shop --rotate --token-file server.yml", "exists, and is not overwritten."),
        ("cluster a b", "Give --token-dir DIR."),
        ("cluster a b --token-file t", "Give --token-dir DIR."),
        ("cluster a --token-file t --token-dir d", "Give either"),
        ("cluster a b A --token-dir d", "The cluster a is named twice."),
        ("cluster a shop --token-dir d", "The cluster shop has a token."),
        ("cluster a ../b --token-dir d", "must be a name of letters"),
        ("cluster a b --token-dir server.yml", "Give another with --token-dir."),
        ("bill main --token-file absent/token", "No such file or directory. Give another"),
    ],
)
def test_a_refusal_changes_nothing(run, here, file, words, message):
    assert message in refusal(run("token", *words.split()))
    assert (list(here.iterdir()), file.read_text()) == ([file], KEPT)


def test_several_clusters_are_added_and_rotated_at_once(run, here, file):
    names, folder, seen = ["a", "b", "007"], here / "tokens", set()
    for option in ("--repository=a/b", "--rotate"):
        result = run("token", "cluster", *names, "--token-dir=tokens", option)

        clusters = read_config(file).clusters
        for name in names:
            token = folder / f"{name}.token"
            assert clusters[name].token_sha256 == sha256(token.read_text())
            assert (clusters[name].repositories, mode(token)) == (("a/b",), 0o600)
            seen.add(token.read_text())
        assert (result.stdout, mode(folder), len(list(folder.iterdir()))) == ("", 0o700, 3)
    assert len(seen) == 6
    assert set(KEPT.splitlines()) < set(file.read_text().splitlines())


def test_the_first_token_makes_the_configuration(run, here):
    result = run("token", "bill", "main")

    assert "a new server.yml" in result.stderr
    assert sha256(result.stdout.strip()) in (here / "server.yml").read_text()


def test_without_a_file_to_edit_the_snippet_is_printed(run, here):
    words = "cluster shop --bill main --repository acme/infra --config absent/server.yml"
    result = run("token", *words.split())

    advice, snippet = result.stderr.split("\n\n", 1)
    assert "under `config`" in advice
    assert snippet.strip().splitlines() == [
        "clusters:",
        "  shop:",
        f"    token_sha256: {sha256(result.stdout)}",
        "    bill: main",
        "    repositories:",
        "      - acme/infra",
    ]
    assert list(here.iterdir()) == []


def test_a_linked_configuration_stays_a_link(run, here, file):
    (here / "link.yml").symlink_to(file)

    run("token", "bill", "main", "--config", "link.yml")

    assert (here / "link.yml").is_symlink()
    assert "main" in read_config(file).bills


def test_commands_side_by_side_lose_no_hash(file):
    file.write_text("")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda x: NewTokens("bill", [x], {}).record(file, rotate=False), "abcd"))

    assert sorted(read_config(file).bills) == list("abcd")
