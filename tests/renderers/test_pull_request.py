from datetime import timedelta

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from bot.model.changes import Change
from bot.model.edits import FileChange
from bot.model.ledger import bundle_branch
from bot.model.notes import Note
from bot.model.review import KeptNode
from renderers import markdown
from renderers.annotations import annotations
from renderers.joint_pull_request import ClusterAdvice, joint_proposal
from renderers.names import branch_of
from renderers.pull_request import MOST_WORDS, proposal
from tests.renderers.pages import EDIT, shop
from tests.support.objects import NOW, SIZE, node, node_pool, pdb, pod, replicas
from tests.support.reviews import review


def proposed(*extra, name="general", app="web", **options):
    pool = node_pool(name, {SIZE: ["4xlarge"]}, policy="WhenEmpty")
    nodes = [node(each, "m6i.4xlarge", pool=name) for each in "abc"]
    pods = [pod(f"{app}{on}-0", on, cpu="1", memory="4Gi") for on in "abc"]
    found = review(pool, nodes, pods, *extra, **options)
    return proposal(found, found.pools[0], found.pools[0].recommendation, EDIT)


def test_the_description_leads_with_the_saving_and_has_every_part():
    found = proposed()
    assert found.title == "Save $1,606 a month on NodePool general in prod"
    assert found.branch == "nodeopt/prod/nodepool/general"
    assert found.body.startswith("**Saves about $1,606 a month**")
    for part in (
        f"| `{SIZE}` | `4xlarge` | `4xlarge, 2xlarge, xlarge, large` |",
        "| Today | `m6i.4xlarge` | On-Demand | 3 | $1,752.00 |",
        "| Fitted | `m6i.xlarge` | On-Demand | 1 | $146.00 |",
        "### Risks",
        "- [ ] Merge",
        "\n\nRevert the merge.",
        "| `consolidation` | `consolidationPolicy` becomes `WhenEmptyOrUnderutilized` | ",
        "| Best case | $1,606 |",
        "The forecast of this edit leaves the pool with 1 node and no pod waiting",
        "**Data:** One report, of 2026-09-",
        "Closing this declines its parts",
        "`skip PART`",
        "`snooze 30d`",
        EDIT.message,
    ):
        assert part in found.body


@pytest.mark.parametrize("name", ["general", "web-ondemand"])
def test_a_description_is_read_in_a_minute_however_many_risks_it_has(name):
    risks = tuple(
        replace(RISK, text=f"Risk {n} is that it is down for a while.") for n in range(50)
    )
    body = in_shop(name, verified=False, draft=True, notes=risks).body
    assert 200 < markdown.words_in(body) <= MOST_WORDS
    assert all(risk.text in body for risk in risks)
    assert "more risks, and caveats</summary>" in body


@pytest.mark.parametrize("clusters", [2, 6, 12])
@pytest.mark.parametrize("is_draft", [False, True])
def test_a_joint_description_is_read_in_a_minute_however_its_clusters_differ(clusters, is_draft):
    pool = next(pool for pool in shop().pools if pool.name == "general")
    usual = pool.proposals[0]
    members = [
        ClusterAdvice(
            replace(shop(), cluster=f"shop-{number}"),
            pool,
            replace(
                usual,
                draft=is_draft,
                effect=f"{usual.effect} Effect {number}.",
                arrives=f"{usual.arrives} Arrival {number}.",
                restarts=f"The merge restarts the {number} pods of the workload `cart`, in turn.",
            ),
        )
        for number in range(clusters)
    ]
    found = joint_proposal("shop-0", members, replace(EDIT, verified=not is_draft))
    assert markdown.words_in(found.body) <= MOST_WORDS
    total = f"${usual.monthly_saving * clusters:,.0f}"
    assert all(total in text for text in (found.title, found.check_title, found.body))
    for _, _, advice in members:
        assert all(text in found.body for text in (advice.effect, advice.arrives, advice.restarts))


def test_the_parts_savings_add_up():
    [advice] = next(pool for pool in shop().pools if pool.name == "general").proposals[:1]
    assert len(advice.parts) > 1
    assert sum(part.monthly_saving for part in advice.parts) == advice.monthly_saving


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


def in_shop(name="general", verified=True, kept=(), **advice):
    pool = next(pool for pool in shop().pools if pool.name == name)
    pool = replace(pool, fit=replace(pool.fit, kept=kept))
    advice = replace(pool.proposals[0], **advice)
    return proposal(shop(), pool, advice, replace(EDIT, verified=verified))


def test_a_pool_that_is_empty_now_does_not_call_its_busiest_nodes_todays():
    pool = replace(next(pool for pool in shop().pools if pool.name == "general"), node_count=0)
    body = proposal(shop(), pool, pool.proposals[0], EDIT).body
    assert ("| Busiest |" in body, "| Today" in body) == (True, False)


def test_no_branch_of_a_lever_is_or_holds_a_pools_branch():
    names = ["web", "web-spot", "spot", "web/spot", "spot/web", "nodepool-spot"]
    branches = [
        branch_of("prod", kind, name, lever)
        for kind in ("nodepool", "nodegroup")
        for name in names
        for lever in (None, "spot")
    ]
    assert len(set(branches)) == len(branches)
    assert {branch.count("/") for branch in branches} == {3}  # so none is another's folder
    assert list(map(bundle_branch, branches[1::2])) == branches[::2]
    assert list(map(bundle_branch, branches[::2])) == branches[::2]


def test_a_replacement_is_the_first_warning_and_the_check_has_no_alert():
    found = in_shop("web-ondemand", verified=False, draft=True)
    alert = found.body.split("\n\n")[0]
    assert alert.startswith("> [!WARNING]\n> This replaces all 4 nodes")
    assert "This is a draft" in alert
    assert "not verified" in alert
    assert "[!" not in found.check_summary
    assert "This replaces all 4 nodes" in found.check_summary
    assert "The edit is not verified" in found.check_summary


def test_an_unverified_edit_of_a_node_pool_opens_with_a_warning():
    assert in_shop(verified=False).body.startswith("> [!WARNING]\n> **This edit is not verified")
    assert (in_shop(verified=False).draft, in_shop().draft) == (True, False)


def test_thousands_of_kept_nodes_push_nothing_out():
    found = in_shop(kept=(KeptNode("é" * 300, "é" * 300, "It is held."),) * 5_000)
    for text in (found.body, found.check_summary):
        assert len(text.encode()) <= markdown.MAX_BODY_BYTES
        assert "And 4,9" in text
        assert EDIT.message in text
    assert found.body.endswith("`help`.")


RISK = Note("disruption", "warning", "one-replica", "It is down for a while.", ("shop/web",))


@pytest.mark.parametrize(
    ("now", "is_news"),
    [
        ({"notes": (replace(RISK, text="Other words."),), "effect": "Other words."}, False),
        ({"notes": (replace(RISK, subjects=("shop/cart", "shop/web")),)}, True),
        ({"notes": (RISK, Note("disruption", "step", "second-replica", "Add one."))}, True),
        ({"notes": ()}, True),
        ({"notes": (RISK,), "verified": False}, True),
        ({"notes": (RISK,), "pods_moved": 0}, True),
    ],
)
def test_news_is_told_by_codes_and_subjects(now, is_news):
    assert (
        in_shop(**now).prediction.note_keys != in_shop(notes=(RISK,)).prediction.note_keys
    ) == is_news


def notes(before, after, *changes, kind="nodepool"):
    edit = replace(EDIT, files=(FileChange("pools.yaml", before.encode(), after.encode()),))
    return annotations(edit, kind, changes)


def test_each_run_of_edited_lines_is_told_what_it_does():
    size, timer = notes(
        "values:\r\n- 4xlarge\r\nlimits: {}\r\nconsolidateAfter: 24h",
        "values:\r\n- 4xlarge\r\n- xlarge\r\n- large\r\nlimits: {}\r\nconsolidateAfter: 1h",
        Change(SIZE, ("4xlarge",), ("4xlarge", "xlarge", "large")),
        Change("consolidateAfter", "24h", "1h"),
    )
    assert (size.first_line, size.last_line, size.title) == (3, 4, "Changes instance-size")
    assert "is xlarge or large" in size.message
    assert (timer.first_line, timer.last_line, timer.title) == (6, 6, "Changes consolidateAfter")
    assert timer.message.endswith("for 1h. It was 24h.")


def test_a_line_that_spells_a_change_its_own_way_gets_the_change_that_is_left():
    _, flag = notes(
        'type = "m5.xlarge"\n\ncheap = false\n',
        'type = "m5.large"\n\ncheap = true\n',
        Change("instance_types", ("m5.xlarge",), ("m5.large",)),
        Change("capacity_type", "ON_DEMAND", "SPOT"),
        kind="nodegroup",
    )
    assert (flag.first_line, flag.level, flag.title) == (3, "warning", "Changes capacity_type")


def test_a_deletion_at_the_end_is_noted_on_a_line_that_exists():
    [note] = notes("a\nb\n", "a\n", Change("consolidateAfter", "24h", "1h"))
    assert (note.first_line, note.last_line) == (1, 1)
