import pickle

import pytest

from bot.sources.mapping import parse_settings
from tests.levers.clusters import QUEUE
from tests.pricing.test_commitments import committed, full
from tests.support.reviews import review

SETTINGS = parse_settings(b"""
headroom_percent: 1
pull_requests: {max_open: 7}
overrides:
  - {pools: [batch], headroom_percent: 2}
  - {clusters: [prod-*], headroom_percent: 3, pull_requests: {reviewers: ["@ann"]}}
  - {clusters: [prod-a], pools: [gpu*], headroom_percent: 4}
""")


@pytest.mark.parametrize(
    ("cluster", "pool", "percent"),
    [
        ("dev", None, 1),
        ("dev", "gpu", 1),
        ("dev", "batch", 2),
        ("dev", "batch-" + "0" * 26, 2),
        ("prod-a", None, 3),
        ("prod-a", "batch", 3),
        ("prod-a", "gpu-large", 4),
        ("prod-b", "gpu-large", 3),
    ],
)
def test_the_last_entry_that_matches_wins(cluster, pool, percent):
    once = pickle.loads(pickle.dumps(SETTINGS.for_cluster(cluster)))
    assert once.for_pool(pool).headroom_percent == percent
    assert once.for_cluster(cluster) == once


def test_a_section_is_merged_key_by_key():
    settings = SETTINGS.for_cluster("prod-a").pull_requests
    assert (settings.max_open, settings.reviewers) == (7, ("ann",))


@pytest.mark.parametrize(
    ("entry", "with_spot"),
    [
        ("clusters: [prod], allowed_changes: []", []),
        ("clusters: [dev], allowed_changes: []", ["one", "two"]),
        ("pools: [one], allowed_changes: [sizes]", ["two"]),
        ("pools: [two], max_spot_percent: 0", ["one"]),
        ("pools: [two], pull_requests: {min_monthly_saving: 999}", ["one"]),
    ],
)
def test_a_review_obeys_the_entries_for_its_cluster_and_each_pool(entry, with_spot):
    settings = parse_settings(f"overrides: [{{{entry}}}]".encode())
    cluster = [full("one", "ab"), full("two", "cd"), QUEUE]
    found = review(cluster, bill=committed(0, 9), configured=settings)
    proposed = (
        item.pool
        for item in found.opportunities
        if (item.lever, item.status) == ("spot", "proposed")
    )
    assert sorted(proposed) == with_spot
