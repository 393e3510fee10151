from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.model.changes import Change
from bot.model.predictions import FollowUp
from bot.model.settings import Settings
from renderers.follow_up import comments
from tests.follow_up.timeline import EVER, OFFER, Run, Timeline, at


def said(until=12, prediction=OFFER, **fields):
    return dict(comments(prediction, Timeline(**fields).until(until)))


@pytest.mark.parametrize("stage", ["waiting", "live", "reverted"])
def test_most_stages_need_no_comment(stage):
    assert comments(OFFER, FollowUp(at(0), stage)) == []


def test_an_overdue_change_says_what_is_missing_and_what_to_check():
    [(key, text)] = said(4, live=(EVER, EVER)).items()
    assert key == "overdue"
    assert "`general` does not have `consolidationPolicy: WhenEmptyOrUnderutilized`" in text
    assert "Argo CD" in text


def test_an_overdue_group_points_to_terraform():
    changes = (Change("capacity_type", "ON_DEMAND", "SPOT"), Change("desired_size", "1", "3"))
    prediction = replace(OFFER, kind="nodegroup", changes=changes)
    [(_, text)] = comments(prediction, FollowUp(at(0), "overdue"))
    assert "has `capacity_type: SPOT`. " in text
    assert "terraform apply" in text


def test_one_warning_tells_both_rises_and_the_way_back():
    due = said(pending=lambda day: 6 * (day >= 1), interruptions=(1, 1.1, 1.2))
    assert list(due) == ["warning", "saving"]
    assert "had 6 pods pending for over 5 minutes, against none" in due["warning"]
    assert "3 interruptions in 24 hours, against none in 7 days" in due["warning"]
    assert due["warning"].endswith("**The way back:** Revert the merge.")


@pytest.mark.parametrize(
    ("nodes", "heading"),
    [
        (2, "The saving arrived: $292.00 a month, against a predicted $292.00"),
        (3, "The saving fell short: $146.00 a month, against a predicted $292.00"),
        (4, "No saving, against a predicted $292.00 a month"),
        (5, "No saving: it costs $146.00 a month more, against a predicted $292.00 less"),
    ],
)
def test_the_heading_says_how_it_came_out(nodes, heading):
    text = said(runs=[Run(4, end=1, cpu=1.5), Run(nodes, start=1, cpu=6 / nodes)])["saving"]
    assert text.splitlines()[0] == f"### {heading}"
    assert ("The way back" in text) == (nodes == 5)


def test_both_figures_are_shown_when_the_load_changed():
    text = said(runs=[Run(4, end=1, cpu=3.4), Run(4, start=1, cpu=6.8)])["saving"]
    assert "rose by 100%" in text
    assert "| Before, 2026-09-17 to 2026-09-23 | $584.00 | $1,168.00 |" in text
    assert "| **Saving** | $0.00 | $584.00 |" in text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "found by their ids"),
        ({"ids": False, "tag": "prod"}, "under the pool's tag"),
        ({"ids": False}, "node hours at the bill's rates"),
        ({"plan": Decimal("14.4")}, "| Stranded commitments | $146.00 |\n"),
        ({"settings": Settings(node_fee_hourly=0.1)}, "$292.00 a month before, and $146.00 after"),
        ({"first_report": -2.5}, "Only 2 whole days"),
    ],
)
def test_it_says_what_the_figure_rests_on(fields, words):
    assert words in said(**fields)["saving"]


def test_an_unmeasured_saving_has_a_reason_and_is_not_zero():
    text = said(3, deleted=2)["saving"]
    assert "was deleted or renamed" in text
    assert "$0" not in text


def test_outside_text_stays_in_code_spans_within_a_line():
    name = "a\n/close @all"
    prediction = replace(OFFER, pool=name, changes=(Change(name, None, (name,)),))
    texts = [
        *said(prediction=prediction, interruptions=(1, 1.1, 1.2)).values(),
        *said(4, prediction, live=(EVER, EVER)).values(),
    ]
    assert len(texts) == 3
    for line in "\n".join(texts).splitlines():
        assert "@" not in "".join(line.split("`")[::2])
        assert not line.lstrip("-# ").startswith(("`", "/"))
