"""Findings, the cluster's and its pools', in the order to read them."""

from bot.model.review import Finding, PoolReview, Review
from bot.model.text import code
from renderers.pools import by_saving

_IMPACTS = ("saving", "reliability", "notice")


def ranked(review: Review) -> list[tuple[PoolReview | None, Finding]]:
    found: list[tuple[PoolReview | None, Finding]] = [
        (None, finding) for finding in review.findings
    ]
    found += [(pool, finding) for pool in by_saving(review.pools) for finding in pool.findings]
    return sorted(found, key=lambda pair: _IMPACTS.index(pair[1].impact))


def line(pool: PoolReview | None, finding: Finding) -> str:
    about = "; ".join([finding.impact, *_places(finding)])
    return f"{_heading(pool, finding)} ({about}): {finding.detail}"


def line_under_impact(pool: PoolReview | None, finding: Finding) -> str:
    places = _places(finding)
    about = f" ({'; '.join(places)})" if places else ""
    return f"**{_heading(pool, finding)}**{about}: {finding.detail}"


def _heading(pool: PoolReview | None, finding: Finding) -> str:
    return f"{finding.code} in {code(pool.name)}" if pool else finding.code


def _places(finding: Finding) -> list[str]:
    node = finding.node if finding.node and finding.node not in finding.detail else None
    return [code(place) for place in (finding.field, node) if place]
