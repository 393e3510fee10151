"""What the settings rules find in a small pool."""

from bot.review.findings.rules import SETTING_RULES
from tests.support.reviews import pool_of


def findings_in(pool):
    return [finding for rule in SETTING_RULES for finding in rule(pool)]


def found(code, *objects, **options):
    """The finding with that code, or None."""
    matching = [each for each in findings_in(pool_of(*objects, **options)) if each.code == code]
    assert len(matching) <= 1
    return matching[0] if matching else None
