from datetime import timedelta
from pathlib import Path

from markdown_it import MarkdownIt

from bot.model.edits import Checkout, Edit
from renderers import markdown
from renderers.pull_request import proposal
from tests.support.objects import NOW, SIZE, node, node_pool, pdb, replicas
from tests.support.reviews import review

EDIT = Edit(Checkout(Path(), None, "main", "main", frozenset()), (), True, "Found in `pools.yaml`.")


def proposed(*extra, name="general", app="web", **options):
    pool = node_pool(name, {SIZE: ["4xlarge"]}, policy="WhenEmpty")
    nodes = [node(each, "m6i.4xlarge", pool=name) for each in "abc"]
    found = review(pool, nodes, replicas(app, "abc", cpu="1", memory="4Gi"), *extra, **options)
    return proposal(found, found.pools[0], EDIT)


def test_the_description_leads_with_the_saving_and_has_every_part():
    found = proposed()
    assert found.title == "Save $1,606 a month on NodePool general in prod"
    assert found.branch == "nodeopt/prod/nodepool/general"
    assert found.body.startswith("**Saves about $1,606 a month**")
    for part in (
        f"| `{SIZE}` | `4xlarge` | `4xlarge, xlarge` |",
        "| Today | `m6i.4xlarge` | On-Demand | 3 | $1,752.00 |",
        "| Fitted | `m6i.xlarge` | On-Demand | 1 | $146.00 |",
        "### Risks",
        "- [ ] Merge",
        EDIT.message,
    ):
        assert part in found.body


def test_a_later_review_of_the_same_cluster_gives_the_same_text():
    assert proposed(now=NOW + timedelta(days=1)) == proposed()


def test_names_from_the_cluster_stay_text():
    name = "@team | fixes #1\n/lgtm [x](http://x) <!--"
    found = proposed(replicas(f"{name}2", "a"), pdb(f"{name}2"), name=name, app=name)
    for text in (found.body, found.check_summary):
        lines = [token for token in MarkdownIt().enable("table").parse(text) if token.children]
        outside_code = [
            part.content for line in lines for part in line.children if part.type != "code_inline"
        ]
        assert "@team" in text
        assert not any(word in "".join(outside_code) for word in ("@team", "#1", "/lgtm", "<!--"))
    assert not set("@#\n/") & set(found.title)
    assert "#" not in found.commit_message
    assert found.branch.startswith("nodeopt/prod/nodepool/team-fixes-1-lgtm")


def test_a_body_over_the_limit_loses_whole_blocks_and_says_so():
    body = markdown.within_limit(["first", "é" * 30_000, "last"])
    assert body.startswith("first\n\nlast\n\nPart of this text was left out")
