"""Secrets, as people save them."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from bot.cli.push import read_token
from bot.model.errors import InputError
from bot.server import secrets
from bot.server.config import Config, GitHubConfig
from bot.server.tokens import token_hash

GITHUB = GitHubConfig(1, private_key_file="app.pem", webhook_secret_file="secret")
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.fixture(scope="module")
def key():
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    return pem.decode().strip()


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_unicode_form_gives_the_same_secrets(tmp_path, key, encoding, newline):
    for name, text in (("app.pem", key), ("secret", "sécret"), ("token", "token")):
        (tmp_path / name).write_text(f"{text} \n\n", encoding, newline=newline)

    assert secrets.app_credentials(GITHUB, tmp_path).private_key == key
    assert secrets.webhook_secret(GITHUB, tmp_path) == "sécret"
    assert read_token(tmp_path / "token") == "token"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("hunter2é!".encode("cp1252"), "Windows-1252"),
        ("hunter2".encode("utf-16") + b"\n", "cut short"),
        (b"# ours\nhunter2\n", "has 2 lines"),
        ("hunter2\u200b".encode(), "invisible character at line 1"),
        (b"hunter2\0", "invisible character"),
        (b"hunter2" * 10_000, "over 64 KiB"),
    ],
    ids=range(6),
)
def test_any_other_is_refused_with_its_cause_and_not_repeated(tmp_path, content, cause):
    (tmp_path / "secret").write_bytes(content)

    with pytest.raises(InputError, match=cause) as refusal:
        secrets.webhook_secret(GITHUB, tmp_path)
    assert "hunter2" not in str(refusal.value)


def test_a_variable_that_was_filled_from_a_file_loses_its_mark(monkeypatch):
    monkeypatch.setenv("NODEOPT_METRICS_TOKEN", "\ufefftoken\r\n")

    assert secrets.metrics_token_sha256(Config()) == token_hash("token")
