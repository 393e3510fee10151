from datetime import UTC, date, datetime, timedelta

import pytest
from msgspec.structs import replace

from bot.server.config import ClusterConfig, Config, GitHubConfig
from bot.server.reviews.status import (
    LastReview,
    MissingInput,
    ReviewStatus,
    find_missing,
    is_current,
    is_owed,
)
from bot.store.store import Holdings

NOW = datetime(2026, 12, 25, 12, tzinfo=UTC)
HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
CLUSTER = ClusterConfig("hash", bill="main", repositories=("example-org/infra",))
CONFIG = Config({"shop": CLUSTER}, github=GitHubConfig(app_id=1))
HELD = Holdings(25, NOW - 24 * HOUR, NOW, date(2026, 12, 1))


@pytest.mark.parametrize(
    ("config", "held", "codes"),
    [
        (CONFIG, HELD, []),
        (replace(CONFIG, github=None), HELD, ["app"]),
        (CONFIG, replace(HELD, last_bill_month=None), ["bill"]),
        (CONFIG, replace(HELD, first_report_at=NOW - 24 * HOUR + MINUTE), ["history"]),
        (CONFIG, Holdings(2, NOW - 48 * HOUR, NOW - 6 * HOUR, HELD.last_bill_month), []),
        (
            CONFIG,
            Holdings(2, NOW - 48 * HOUR, NOW - 6 * HOUR - MINUTE, HELD.last_bill_month),
            ["fresh-report"],
        ),
        (
            Config({"shop": ClusterConfig("hash")}),
            Holdings(0, None, None, None),
            ["app", "repository", "bill", "report"],
        ),
    ],
)
def test_everything_that_holds_back_a_pull_request_is_listed(config, held, codes):
    assert [each.code for each in find_missing(config, "shop", held, NOW)] == codes


def test_waiting_does_not_turn_one_report_into_a_days_history():
    held = replace(HELD, reports=1, first_report_at=NOW)

    history, stale = find_missing(CONFIG, "shop", held, NOW + 72 * HOUR)

    assert "span 0 of the 24 hours" in history.message
    assert "3 days old" in stale.message


@pytest.mark.parametrize(
    ("run", "missing_now", "current"),
    [
        (None, [], False),
        (LastReview(NOW - 24 * HOUR, ()), [], True),
        (LastReview(NOW - 26 * HOUR, ()), [], False),
        (LastReview(NOW, (), failure="GitHub is down."), [], False),
        (LastReview(NOW, ("app", "bill")), ["app", "bill"], True),
        (LastReview(NOW, ("app", "bill")), ["app"], False),
        (LastReview(NOW, ()), ["fresh-report"], True),
    ],
)
def test_a_review_is_current_until_it_ages_or_gets_what_it_lacked(run, missing_now, current):
    assert is_current(run, [MissingInput(code, "") for code in missing_now], NOW) is current


@pytest.mark.parametrize(
    ("run", "asked_at", "owed"),
    [
        (None, None, True),
        (LastReview(NOW - 8 * HOUR, ()), NOW - 9 * HOUR, False),
        (LastReview(NOW - 9 * HOUR, ()), None, True),  # before today's 03:17
        (LastReview(NOW - HOUR, ()), NOW - MINUTE, True),
        (LastReview(NOW - HOUR, ("bill",)), None, True),
        (LastReview(NOW - HOUR, (), failure="The App is not installed."), None, False),
        (LastReview(NOW - HOUR, (), is_unfinished=True), None, True),
        (LastReview(NOW - MINUTE, (), is_unfinished=True), None, False),
    ],
)
def test_a_review_is_owed_if_it_was_lost_or_cut_short(run, asked_at, owed):
    assert is_owed(CONFIG, ReviewStatus(HELD, [], run, is_due=False), asked_at, NOW) is owed


def test_no_review_is_owed_before_its_hour_or_without_a_report():
    yesterdays = ReviewStatus(HELD, [], LastReview(NOW - 32 * HOUR, ()), is_due=False)

    assert not is_owed(CONFIG, yesterdays, None, NOW - 9 * HOUR)
    assert not is_owed(CONFIG, replace(yesterdays, stored=Holdings(0, None, None, None)), NOW, NOW)
