import pytest
from msgspec.structs import replace

from bot.model import keys
from bot.model.images import Image, Platforms
from bot.review.plan import plan_for
from tests.review.plan.plans import STALE_AFTER, TAINT, codes, effects, requiring, said, week_of
from tests.support.images import containers, deployed, digest, running
from tests.support.objects import (
    FAMILY,
    container,
    expression,
    group_node,
    node,
    node_affinity,
    node_class,
    node_pool,
    pod,
)
from tests.support.reviews import earlier

BOTH = requiring({keys.ARCH: ["amd64", "arm64"], FAMILY: ["m6i", "m7g"]})
ON_ARM = {"nodeSelector": {keys.ARCH: "arm64"}}
ON_X86 = {"nodeSelector": {keys.ARCH: "amd64"}}
CLUSTER = [
    node_pool(),
    node_class(),
    node("a"),
    group_node("graviton", "m7g.xlarge", group="arm", **TAINT),
    running("web-0", "a", "web:1"),
    running("canary-0", "graviton", "web:1", "proxy:1", **ON_ARM),
]
INJECTED = [
    deployed("Deployment", "api", "web:1"),
    running("api-0", "a", "web:1", "mesh:1", owner="Deployment"),
]
EITHER = node_affinity([expression(keys.ARCH, "In", "amd64", "arm64")])
GPU = [container(image="train:1", requests={"nvidia.com/gpu": "1"})]


def planned(*objects, answers=None, report=None, **options):
    cluster, reports = week_of(CLUSTER, *objects, **options)
    if report:
        cluster = cluster.with_pods_of(replace(cluster.report, **report))
    cluster.registry_answers = answers or {}
    return plan_for("prod", BOTH, cluster, STALE_AFTER, reports)


def notes(*objects, **options):
    return {effect.code: effect for effect in effects(planned(*objects, **options))}


def in_the_way(*objects, **options):
    note = notes(*objects, **options).get("new-architecture")
    return {name.removeprefix("default/") for name in note.subjects} if note else set()


def test_an_image_that_is_ready_on_arm64_needs_no_warning():
    assert notes().keys() & {"new-architecture", "images-checked"} == {"images-checked"}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([running("api-0", "a", "api:1")], {"api"}),
        ([running("api-0", "a", "api:1", **ON_X86)], set()),
        ([running("api-0", "a", "api:1", affinity=EITHER)], {"api"}),
        ([running("api-0", "a", "web:1", "proxy:1")], set()),
        ([running("api-0", "a", "web:1", init=["migrate:1"])], {"api"}),
        # The digest decides, whatever the tag says.
        ([running("api-0", "a", "web:1", ids={"web:1": digest("older")})], {"api"}),
        ([running("api-0", "a", "web:2", ids={"web:2": digest("web:1")})], set()),
        ([pod("api-0", None, containers=containers(f"web:1@{digest('x86')}"))], {"api"}),
        ([pod("api-0", None, containers=containers(f"web:2@{digest('web:1')}"))], set()),
        # It was pulled there, and crashes.
        (
            [running("api-0", "a", "api:1"), running("api-1", "graviton", "api:1", ready=False)],
            {"api"},
        ),
        (INJECTED, {"api"}),
        # With no pod now.
        ([deployed("Deployment", "idle", "idle:1", count=0)], {"idle"}),
        ([deployed("Deployment", "idle", "web:1", count=0)], set()),
        ([deployed("Deployment", "idle", "idle:1", count=0, **ON_X86)], set()),
        ([INJECTED, deployed("Deployment", "idle", "web:1", count=0)], {"api", "idle"}),
        # Its next pod has another image, or has been moved to a mirror.
        (
            [
                deployed("StatefulSet", "db", "web:2"),
                running("db-0", "a", "web:1", owner="StatefulSet"),
            ],
            {"db"},
        ),
        (
            [
                deployed("StatefulSet", "db", "far.example/web:1"),
                running("db-0", "a", "web:1", owner="StatefulSet"),
            ],
            set(),
        ),
        ([deployed("DaemonSet", "logs", "logs:1")], {"logs"}),
        ([deployed("DaemonSet", "logs", "proxy:1")], set()),
        ([running("logs-a", "a", "logs:1", owner="DaemonSet")], {"logs"}),
        ([running("audit-a", "a", "audit:1", owner="Node")], {"*"}),
        # On other pools.
        ([group_node("g"), running("audit-g", "g", "audit:1", owner="Node")], set()),
        ([group_node("g"), running("dns-0", "g", "dns:1")], {"dns"}),
        (
            [
                group_node("g"),
                running("dns-0", "g", "dns:1", nodeSelector={keys.NODE_GROUP: "workers"}),
            ],
            set(),
        ),
        ([pod("train-0", None, containers=GPU)], set()),
    ],
)
def test_each_image_that_could_land_there_needs_evidence(objects, expected):
    assert in_the_way(objects) == expected


def test_a_workload_that_ran_earlier_in_the_week_counts_with_todays_evidence():
    jobs = [
        running("etl-0", "a", "etl:1", owner="Job"),
        running("sync-0", "a", "proxy:1", owner="Job"),
    ]
    assert in_the_way(earlier=[earlier(30, CLUSTER[:-1], jobs)]) == {"etl"}


def test_a_daemonsets_earlier_image_does_not_count():
    then = earlier(
        30, CLUSTER, deployed("DaemonSet", "logs", "proxy:0"), running("etl-0", "a", "web:1")
    )
    assert not in_the_way(deployed("DaemonSet", "logs", "proxy:1"), earlier=[then])


@pytest.mark.parametrize(
    ("answer", "warns", "is_judged"),
    [
        (Platforms(("amd64", "arm64")), False, True),
        (Platforms(("amd64",)), True, True),
        (Platforms(unknown="It answered 401."), True, True),
        (Platforms(unknown="It answered 429.", is_outage=True), False, False),
    ],
)
def test_a_registry_vouches_only_for_what_it_lists(answer, warns, is_judged):
    answers = {Image("api:1", digest("api:1")): answer}
    found = planned(running("api-0", "a", "api:1"), answers=answers)
    assert ("new-architecture" in codes(found)) == warns
    assert (found.conclusion != "action_required") == is_judged
    if warns:
        assert all(x in said(found, "new-architecture") for x in ("`api:1`", answer.unknown or ""))


def test_what_the_report_does_not_show_is_no_evidence():
    assert in_the_way(report={"containers": None}) == {"web"}
    assert planned(report={"unread": {"CronJob": "Forbidden."}}).conclusion == "action_required"
