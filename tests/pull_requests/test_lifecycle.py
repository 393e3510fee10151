"""`decide`, case by case."""

from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.github.checks import CheckRun
from bot.github.markers import EditId, described
from bot.model.board import Status
from bot.model.changes import POLICY, Change
from bot.model.edits import Proposal
from bot.model.keys import CAPACITY_TYPE
from bot.model.predictions import FollowUp, Prediction
from bot.model.settings import PullRequestSettings
from bot.pull_requests.lifecycle import (
    Branch,
    Close,
    Context,
    NoAction,
    NoProposal,
    Observed,
    PullRequest,
    Turn,
    decide,
)
from tests.renderers.pages import EDIT
from tests.support.objects import NOW, SIZE

CONSOLIDATE = Change(POLICY, "WhenEmpty", "WhenEmptyOrUnderutilized")
TO_SPOT = Change(CAPACITY_TYPE, ("on-demand",), ("on-demand", "spot"))


def sizes(*added):
    return Change(SIZE, ("4xlarge",), ("4xlarge", *added))


def types(*listed):
    return Change("instance_types", ("m5.4xlarge",), listed)


def proposal(levers, *changes, saving=1000, on="NodePool/web", **fields):
    parts = tuple(f"{lever}:{on}" for lever in levers.split())
    prediction = Prediction(
        "web", "nodepool", changes, Decimal(saving), "USD", parts=parts, **fields
    )
    return Proposal(EDIT, prediction, "nodeopt/prod/nodepool/web", "", "", "", "", "")


def bundle(*added, **fields):
    return proposal("sizes consolidation", sizes(*added or ["large"]), CONSOLIDATE, **fields)


def joint(leaders, members):
    return replace(leaders, others={"staging": members.prediction})


def pull(of, state="open", stage=None, **fields):
    closed_at = None if state == "open" else NOW - timedelta(days=1)
    found = PullRequest(
        1, 7, "url", "", state, True, "main", "head", NOW, closed_at, of and described(of, 1)
    )
    return replace(found, follow_up=stage and FollowUp(NOW, stage), **fields)


def observed(*own, related=(), edited=False):
    branch = Branch("head", None if edited else EditId.of(EDIT), CheckRun(1, None, None))
    return Observed(1, branch if own else None, own, related=tuple(related))


def lapse(closes, **unsafe):
    return NoProposal(Status.DECLINED, "Why.", closes, unsafe=unsafe)


BUNDLE, SPOT = bundle(), proposal("spot", TO_SPOT)
MIXED = proposal("consolidation sizes spot", sizes("large"), CONSOLIDATE, TO_SPOT)
MIXED_GROUP = proposal(
    "sizes spot", types("m5.large", "m6i.large"), Change("capacity_type", "ON_DEMAND", "SPOT")
)
GROUP = proposal("sizes", types("m5.large"), Change("max_size", "4", "32"), saving=2000)
RISKY = bundle(note_keys=("rain", "rain:a"))
JOINT = joint(BUNDLE, BUNDLE)
MERGED = pull(BUNDLE, "merged", "live")
NO_TO_MIXED = pull(MIXED, "declined")

CASES = {
    "new": (BUNDLE, observed(), "open"),
    "no news": (BUNDLE, observed(pull(BUNDLE)), "pull-request"),
    "a new code": (RISKY, observed(pull(BUNDLE)), "rewrite"),
    "a new subject": (RISKY, observed(pull(bundle(note_keys=("rain",)))), "rewrite"),
    "a risk that goes": (BUNDLE, observed(pull(RISKY)), "pull-request"),
    "a size that comes": (bundle("large", "medium"), observed(pull(BUNDLE)), "pull-request"),
    "a size that goes": (BUNDLE, observed(pull(bundle("large", "medium"))), "rewrite"),
    "taken over": (RISKY, observed(pull(BUNDLE), edited=True), "edited"),
    "too small": (bundle(saving=1), observed(), "too-small"),
    "lapsed": (lapse(True), observed(pull(BUNDLE)), "close: Why."),
    "unjudged": (lapse(False), observed(pull(BUNDLE)), "held"),
    "unjudged and unsafe": (lapse(False, sizes="Data."), observed(pull(BUNDLE)), "close: Data."),
    "another lever is unsafe": (lapse(False, spot="Queue."), observed(pull(BUNDLE)), "held"),
    "unsafe but taken over": (
        lapse(True, sizes="D"),
        observed(pull(BUNDLE), edited=True),
        "edited",
    ),
    "returns": (BUNDLE, observed(pull(BUNDLE, "withdrawn")), "reopen"),
    "Spot was withdrawn there": (BUNDLE, observed(pull(SPOT, "withdrawn")), "open"),
    "beside the bundle": (SPOT, observed(related=[pull(BUNDLE)]), "open"),
    "an old one has it": (SPOT, observed(related=[pull(MIXED)]), "held"),
    "a wiped one may have it": (SPOT, observed(related=[pull(None)]), "held"),
    "the other is under way": (SPOT, observed(related=[MERGED]), "held"),
    "nor is it rewritten": (SPOT, observed(pull(None), related=[MERGED]), "held"),
    "nor made by hand": (
        NoProposal(Status.REFUSED, "Drifted."),
        observed(pull(SPOT), related=[MERGED]),
        "held",
    ),
    "but it is closed": (lapse(True), observed(pull(SPOT), related=[MERGED]), "close: Why."),
    "the other is measured": (SPOT, observed(related=[pull(BUNDLE, "merged", "measured")]), "open"),
    "no to the bundle": (SPOT, observed(related=[pull(BUNDLE, "declined")]), "open"),
    "no to Spot": (BUNDLE, observed(pull(SPOT, "declined")), "open"),
    "no to a wiped Spot": (BUNDLE, observed(related=[pull(None, "declined")]), "open"),
    "no to both, for Spot": (SPOT, observed(related=[NO_TO_MIXED]), "closed"),
    "both were reverted": (SPOT, observed(related=[pull(MIXED, "merged", "reverted")]), "closed"),
    "asked again": (SPOT, observed(related=[replace(NO_TO_MIXED, retry_requested=True)]), "open"),
    "only lacks Spot": (bundle(saving=2000), observed(NO_TO_MIXED), "closed"),
    "sizes between": (bundle("xlarge", "large", saving=2000), observed(NO_TO_MIXED), "closed"),
    "and below": (bundle("large", "medium", saving=2000), observed(NO_TO_MIXED), "closed"),
    "adds max_size": (GROUP, observed(pull(MIXED_GROUP, "declined")), "closed"),
    "a larger size": (bundle("large", "8xlarge"), observed(NO_TO_MIXED), "closed"),
    "and saves more": (bundle("large", "8xlarge", saving=1500), observed(NO_TO_MIXED), "open"),
    "other parts of the same field": (
        proposal("families", types("m6a.4xlarge")),
        observed(pull(proposal("sizes", types("m5.large")), "declined")),
        "open",
    ),
    "but format 1 showed no parts": (
        proposal("families", types("m6a.4xlarge")),
        observed(pull(proposal("sizes", types("m5.large"), is_indivisible=True), "declined")),
        "closed",
    ),
    "a new part brings no declined one back": (
        bundle(saving=5000),
        observed(pull(proposal("sizes", sizes("large")), "declined")),
        "closed",
    ),
    "another workload": (
        proposal("requests", CONSOLIDATE, on="Deployment/shop/cart"),
        observed(pull(proposal("requests", CONSOLIDATE, on="Deployment/shop/api"), "declined")),
        "open",
    ),
    "the group's next generation": (
        proposal("sizes", types("m5.large"), on=f"NodeGroup/web-{'1' * 26}"),
        observed(pull(proposal("sizes", types("m5.large"), on="NodeGroup/web"), "declined")),
        "closed",
    ),
    "someone else's": (BUNDLE, observed(pull(BUNDLE, ours=False)), "held"),
    "on another base": (RISKY, observed(pull(BUNDLE, base="next")), "edited"),
    "a file moved on": (BUNDLE, replace(observed(), source_moved=True), "held"),
    "a person's branch": (BUNDLE, observed(pull(BUNDLE, "withdrawn"), edited=True), "held"),
    "a person reopened it": (lapse(True), observed(pull(BUNDLE, is_revived=True)), "edited"),
    "comes and goes": (BUNDLE, observed(pull(BUNDLE, "withdrawn", times_autoclosed=2)), "queued"),
    "merged": (BUNDLE, observed(MERGED), "merged"),
    "a cluster leaves": (BUNDLE, observed(pull(JOINT)), "rewrite"),
    "another cluster's saving moves": (
        joint(BUNDLE, bundle(saving=2000)),
        observed(pull(JOINT)),
        "rewrite",
    ),
    "no news of any cluster": (JOINT, observed(pull(JOINT)), "pull-request"),
    "too small alone": (joint(bundle(saving=1), BUNDLE), observed(), "open"),
    "leaves a field out": (proposal("consolidation", CONSOLIDATE), observed(NO_TO_MIXED), "open"),
}


def in_words(decision):
    if isinstance(decision, NoAction):
        return decision.status
    if isinstance(decision, Close):
        return f"close: {decision.why.reason}"
    return "reopen" if decision.reopen else "open" if decision.introduce else "rewrite"


@pytest.mark.parametrize(("wanted", "found", "expected"), CASES.values(), ids=CASES)
def test_decide(wanted, found, expected):
    assert in_words(decide(wanted, found, Context(NOW))) == expected


@pytest.mark.parametrize(
    ("settings", "context", "expected"),
    [
        ({"max_open": 2}, {"open_count": 1}, "open"),
        ({"max_open": 2}, {"open_count": 2}, "queued"),
        ({"max_open": 2}, {"open_count": 2, "approved": True}, "open"),
        ({"max_new_per_day": 1}, {"new_count": 1}, "queued"),
        ({"require_approval": True}, {}, "awaiting-approval"),
        ({"require_approval": True}, {"approved": True}, "open"),
        ({"min_monthly_saving": 1001}, {}, "too-small"),
        ({"min_monthly_saving": 1001}, {"approved": True}, "open"),
    ],
)
def test_a_limit_holds_a_new_pull_request_until_a_tick(settings, context, expected):
    limited = Context(NOW, PullRequestSettings(**settings), **context)
    assert in_words(decide(BUNDLE, observed(), limited)) == expected


@pytest.mark.parametrize(
    ("turn", "is_open", "approved", "expected"),
    [
        (Turn(("dev",)), False, False, Status.STAGED),
        (Turn(("dev",)), False, True, "writes"),
        (Turn(("dev",)), True, False, "writes"),
        (Turn(("dev",), ("dev",)), False, False, Status.STOPPED),
        (Turn(("dev",), ("dev",)), True, False, "closes"),
        (Turn(("dev",), ("dev",)), True, True, "writes"),
        (Turn(is_overpriced=True), False, False, Status.QUEUED),
        (Turn(), False, False, "writes"),
    ],
)
def test_a_later_stage_waits_for_its_turn_or_a_tick(turn, is_open, approved, expected):
    found = observed(pull(bundle(saving=500))) if is_open else observed()
    decision = decide(bundle(), found, Context(NOW, turn=turn, approved=approved))
    done = "closes" if isinstance(decision, Close) else "writes"
    assert (decision.status if isinstance(decision, NoAction) else done) == expected
