import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.command import in_process, refusal
from tests.support.repositories import git
from tests.support.shop import kubernetes_answers, sharing_reviews

README = Path(__file__).parents[2] / "README.md"
DOCS = README.with_name("docs")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def demo(root):
    with sharing_reviews():
        result = in_process("demo", "--dir", root)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def pages(demo, root):
    return root / "pull-requests"


@pytest.fixture(scope="module")
def review(demo):
    """The result of the `nodeopt review` command that the demo ends with."""
    _, *command = shlex.split(demo.stderr.splitlines()[-1])
    with sharing_reviews():
        return json.loads(in_process(*command, "--format", "json").stdout)


def test_each_pull_request_of_the_review_is_shown_and_has_a_branch_and_a_description(
    demo, root, pages, review
):
    opened = {
        pull["pool"] + (".spot" if pull["levers"] == ["spot"] else ""): pull
        for pull in review["pull_requests"]
        if not pull["refused"]
    }
    assert {"general", "general.spot"} <= opened.keys()
    branches = git(root, "branch", "--format=%(refname:short)").split()
    assert sorted(branches) == sorted(
        ["main", "rename-tier", *(each["branch"] for each in opened.values())]
    )
    for pool, each in opened.items():
        assert (pages / f"{pool}.md").read_text() == f"# {each['title']}\n\n{each['body']}\n"
        assert each["diff"] in demo.stdout
    changed = git(root, "diff", "--name-only", f"main..{opened['general']['branch']}")
    assert changed == "clusters/shop/karpenter/pools.yaml\n"


@pytest.mark.usefixtures("review")
def test_a_review_writes_nothing(root):
    assert git(root, "status", "--porcelain") == ""


def test_the_json_has_each_nodes_requests(review):
    ours = {node["name"]: node["cpu_requested_millis"] for node in review["nodes"]}
    assert ours == {
        name: n["scheduler_cpu_millis"] for name, n in kubernetes_answers()["nodes"].items()
    }


def test_the_demo_shows_a_plan_that_fails(pages):
    check = (pages / "plan.check.md").read_text()
    assert check.startswith("# Pods would have no place; 5 of 5 nodes will be replaced")


def test_the_demo_lists_a_check_and_the_dashboard_beside_the_descriptions(demo, pages):
    for name, part in [("general.check.md", "### Verification"), ("dashboard.md", "## Findings")]:
        assert str(pages / name) in demo.stderr
        assert part in (pages / name).read_text()


def test_the_readme_shows_the_first_screen_of_a_real_description(pages):
    first_screen = (pages / "general.md").read_text().partition("\n### Risks")[0]
    quoted = "".join(f"> {line}".rstrip() + "\n" for line in f"##{first_screen}".splitlines())
    assert re.search(r"^> ### Save .*\n(>.*\n)+", README.read_text(), re.M)[0] == quoted


def test_the_manual_quotes_the_demos_real_review_and_plan(demo, pages):
    review = re.search(r"```text\n(.*?)```", (DOCS / "first-review.md").read_text(), re.DOTALL)[1]
    title, failure = re.findall(r"^> (?:### )?(.+)", (DOCS / "plan.md").read_text(), re.M)
    check = (pages / "plan.check.md").read_text()

    assert demo.stdout.split()[: len(review.split())] == review.split()
    assert title in check
    assert failure in check


def test_the_demo_never_writes_into_a_folder_in_use(tmp_path):
    (tmp_path / "mine").touch()
    assert "is not empty" in refusal(in_process("demo", "--dir", tmp_path))
