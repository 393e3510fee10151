from pathlib import Path

from tests.support.command import in_process, refusal


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "docs/nodeopt.schema.json"
    assert in_process("config", "schema").stdout == published.read_text()


def test_check_finds_the_repositorys_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "the defaults apply" in in_process("config", "check").stdout
    (tmp_path / ".github").mkdir()
    wrong = tmp_path / ".github/nodeopt.yaml"
    wrong.write_text("dashboard: false\n")
    assert "Rename it" in refusal(in_process("config", "check"))
    wrong.rename(wrong.with_suffix(".yml"))
    assert in_process("config", "check").stdout == ".github/nodeopt.yml is valid.\n"


def test_check_refuses_a_bad_or_missing_file(tmp_path):
    path = tmp_path / "settings.yml"
    assert "Cannot read" in refusal(in_process("config", "check", path))
    path.write_text("pull_requests:\n  maxOpen: 1\n")
    assert f"{path}:2: pull_requests.maxOpen" in refusal(in_process("config", "check", path))
