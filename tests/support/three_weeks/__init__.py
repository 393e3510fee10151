"""Three weeks in which a platform team rolls out nodeopt's changes over the fleet in `world`.

The team first tries Spot in dev, which leaves pods pending, and merges the revert. It then merges
each stage's pull requests as they open, and skips `families` in staging.
"""

import re
from dataclasses import dataclass, field

from tests.support.three_weeks.fleet import Fleet
from tests.support.three_weeks.world import DAY, stage_of

DAYS = 21
_LAST_MERGE = 9  # the day after which the bill could not show a saving in time


@dataclass
class Story:
    fleet: Fleet
    merged_on: dict[str, int] = field(default_factory=dict)  # the day, by cluster
    opened_on: dict[str, int] = field(default_factory=dict)  # of its first pull request, by stage
    skipped: object = None  # this and the next two are pull requests
    bad_change: object = None
    revert: object = None
    spot_in_staging: str = ""  # its outcome, once the stage's turn had come
    pages: dict[str, str] = field(default_factory=dict)  # what the team read on the way

    @property
    def realised(self):
        """The monthly total that the fleet issue shows."""
        return figure("Realised", self.fleet.issue().body)

    @property
    def bills_fall(self):
        """From the week before the first review to the last week, a month."""
        bill, day_0 = self.fleet.bill, self.fleet.day_0
        return bill.monthly(day_0 - 7 * DAY) - bill.monthly(day_0 + (DAYS - 7) * DAY)

    @property
    def nodes_fall(self):
        """The same at On-Demand prices, as if no Savings Plan were owed."""
        hourly, day_0 = self.fleet.bill.on_demand_hourly, self.fleet.day_0
        return 730 * (hourly(day_0 - DAY) - hourly(day_0 + DAYS * DAY))


def figure(name, page, position=0):
    """Return an amount in the first table row that begins with the name."""
    row = re.search(rf"^\| `?{name}\b.*", page, re.MULTILINE)[0]
    return int(re.findall(r"\$([\d,]+)", row)[position].replace(",", ""))


def live(fleet, days_between_reviews=1):
    story = Story(fleet)
    fleet.clusters["dev-ash"].has_trouble_on_spot = True
    for day in range(0, DAYS, days_between_reviews):
        fleet.live_until(day)
        fleet.review(*fleet.clusters)
        story.pages[f"fleet-day-{day}"] = fleet.issue().body
        for pull in fleet.open_pulls():
            story.opened_on.setdefault(_stage_of(pull), day)
        if day == 0:
            _try_spot(story)
        if day <= _LAST_MERGE:
            _merge_all(story, day)
    fleet.live_until(DAYS)
    return story


def is_for_spot(pull):
    return "/nodepool-spot/" in pull.branch


def _stage_of(pull):
    return stage_of(pull.branch.split("/")[1])


def _merge_all(story, day):
    fleet = story.fleet
    for pull in fleet.open_pulls():
        story.pages[f"pull-{pull.number}"] = f"# {pull.title}\n\n{pull.body}"
        if _stage_of(pull) == "staging" and story.skipped is None:
            story.skipped = pull
            spot = fleet.outcomes(pull.branch.split("/")[1]).get("spot")
            story.spot_in_staging = spot.outcome if spot else ""
            fleet.command(pull, "skip families")
        for name in fleet.merge(pull):
            story.merged_on.setdefault(name, day)


def _try_spot(story):
    fleet = story.fleet
    spot = filter(is_for_spot, fleet.open_pulls())
    [story.bad_change] = [pull for pull in spot if "dev-ash" in pull.title]
    fleet.merge(story.bad_change)
    fleet.live_until(0, hour=2)
    fleet.review("dev-ash")
    story.pages["fleet-in-trouble"] = fleet.issue().body
    [story.revert] = [pull for pull in fleet.open_pulls() if pull.draft]
    story.pages["revert"] = f"# {story.revert.title}\n\n{story.revert.body}"
    fleet.merge(story.revert)
    fleet.review("dev-elm")  # which had no trouble, and so learns of the revert only now
