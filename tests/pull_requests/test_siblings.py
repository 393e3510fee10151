"""Who is in a joint pull request, and who is waited for, case by case."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from bot.pull_requests.joint import OFFERS_LAST, Lead, Offer, Sharing, Siblings
from tests.pull_requests.test_lifecycle import bundle, pull
from tests.support.objects import NOW

TOPIC = "nodepool/web"
HOUR = timedelta(hours=1)
OFFER = Offer("gist", ("sizes",), "rules", NOW - HOUR)
LEADS = {TOPIC: Lead(NOW, ("own",))}
PUBLISHED = replace(pull(bundle()).described, others={"other": bundle().prediction})


def sharing(offer=OFFER, **fields):
    return replace(Sharing(NOW, "settings", {TOPIC: offer} if offer else {}), **fields)


def siblings(other, own=None, in_stage=("other",)):
    return Siblings("own", "settings", {"own": own or sharing(), "other": other}, in_stage, NOW)


MEMBERS = {
    "offers the same": (sharing(), "stays"),
    "offers nothing": (sharing(None), "left"),
    "has other rules": (sharing(replace(OFFER, rules="others")), "dropped"),
    "cannot tell": (sharing(replace(OFFER, gist="")), "awaited"),
    "was reviewed before the offer": (sharing(reviewed_at=NOW - 2 * HOUR), "awaited"),
    "was reviewed with older settings": (sharing(settings_id="older"), "awaited"),
    "is unknown to a new database": (Sharing(), "awaited"),
    "has been silent too long": (sharing(reviewed_at=NOW - OFFERS_LAST), "left"),
}


@pytest.mark.parametrize(("other", "expected"), MEMBERS.values(), ids=MEMBERS)
def test_a_member_stays_only_on_a_current_offer(other, expected):
    seen, members = siblings(other), ["other"]
    assert bool(seen.offers(TOPIC, OFFER, members)) == (expected == "stays")
    assert bool(seen.have_left(TOPIC, members)) == (expected == "left")
    if expected != "left":
        assert bool(seen.awaited(TOPIC, OFFER, PUBLISHED)) == (expected == "awaited")


def test_an_outdated_edit_waits_for_no_member_that_cannot_tell():
    wanted = replace(OFFER, changes="other than those published")
    seen = siblings(sharing(replace(OFFER, gist="")), sharing(wanted))
    assert seen.want_otherwise(TOPIC, PUBLISHED) == ["own"]
    assert seen.awaited(TOPIC, wanted, PUBLISHED) == ()


def test_a_member_that_moves_to_another_stage_has_left():
    assert siblings(sharing(), in_stage=()).have_left(TOPIC, ["other"]) == ["other"]


@pytest.mark.parametrize(("hours", "awaited"), [(1, ("other",)), (24, ())])
def test_a_cluster_that_might_join_is_awaited_until_the_next_daily_review(hours, awaited):
    offer = replace(OFFER, since=NOW - hours * HOUR)
    assert siblings(Sharing()).awaited(TOPIC, offer, None) == awaited


def test_the_clusters_of_one_joint_pull_request_are_not_free_for_another():
    seen = siblings(sharing(leads=LEADS))
    assert (seen.taken(TOPIC), seen.free(TOPIC)) == ({"own": "other", "other": "other"}, [])


@pytest.mark.parametrize(
    ("offer", "woken"),
    [
        (OFFER, set()),
        (None, {"other"}),
        (replace(OFFER, gist="new"), {"other"}),
        (replace(OFFER, is_outdated=True), {"other"}),
    ],
)
def test_a_member_wakes_its_leader_only_with_news(offer, woken):
    assert siblings(sharing(leads=LEADS), sharing(offer)).to_wake(sharing()) == woken
