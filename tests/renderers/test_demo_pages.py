import re
from pathlib import Path

import pytest

from tests.support.command import nodeopt

README = Path(__file__).parents[2] / "README.md"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    result = nodeopt("demo", "--dir", root)
    assert result.returncode == 0, result.stderr
    return root / "pull-requests", result.stderr


def test_the_demo_lists_a_check_and_the_dashboard_beside_the_descriptions(demo):
    folder, listing = demo
    for name, part in [("general.check.md", "### Verification"), ("dashboard.md", "## Findings")]:
        assert str(folder / name) in listing
        assert part in (folder / name).read_text()


def test_the_readme_shows_the_first_screen_of_a_real_description(demo):
    first_screen = (demo[0] / "general.md").read_text().partition("\n### Risks")[0]
    quoted = "".join(f"> {line}".rstrip() + "\n" for line in f"##{first_screen}".splitlines())
    assert re.search(r"^> ### Save .*\n(>.*\n)+", README.read_text(), re.M)[0] == quoted
