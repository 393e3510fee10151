import sys
from subprocess import CompletedProcess

import pytest

from bot.cli.main import main
from tests.support.fake_github import FakeGitHub


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path / "github") as github:
        yield github


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def run(here, monkeypatch, capsys):
    """The command in this process, which saves starting Python each time."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["nodeopt", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            main()
        return CompletedProcess(words, end.value.code, *capsys.readouterr())

    return run
