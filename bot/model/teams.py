"""Who reviews an edit, and their share of a proposal that several teams must merge."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from bot.model.record import Stored
from bot.model.text import code, listed


class Team(Stored, order=True):
    """Where an edit is merged, and whom GitHub asks to review it.

    With no field set, it is whoever looks after the home repository's default branch.
    """

    repository: str = ""  # unless it is the cluster's home repository
    branch: str = ""  # unless it is the default branch
    owners: tuple[str, ...] = ()  # from CODEOWNERS, sorted and in lower case

    @property
    def id(self) -> str:
        """Its name in a branch, which is the same whatever other teams there are."""
        if self == Team():
            return ""
        whole = " ".join([self.repository, self.branch, *self.owners])
        return f"{self.short_name}-{hashlib.sha256(whole.encode()).hexdigest()[:6]}"

    @property
    def short_name(self) -> str:
        """Its name in a title, which has no escaping."""
        name = next(filter(None, [*self.owners, self.repository, self.branch]), "unowned files")
        last = name.lstrip("@").partition("@")[0].rpartition("/")[2]
        return re.sub(r"[^A-Za-z0-9]+", "-", last)[:30].strip("-") or "team"

    @property
    def in_words(self) -> str:
        """Its name in Markdown, which notifies nobody."""
        owners = listed(map(code, self.owners), 3) if self.owners else "files with no owner"
        place = ":".join(filter(None, [self.repository, self.branch]))
        if not place:
            return owners
        return f"{owners} in {code(place)}" if self.owners else code(place)


def joint_team(teams: Sequence[Team]) -> Team:
    """Return the team of an edit to the files of all of these, which are in one place."""
    first = teams[0] if teams else Team()
    owners = {owner for team in teams for owner in team.owners}
    return Team(first.repository, first.branch, tuple(sorted(owners)))


class Share(Stored):
    """One team's pull request of a proposal to change workloads."""

    team: Team
    lever: str  # of the whole proposal
    others: tuple[Team, ...]
    joint_saving: Decimal  # a month, once every team has merged
    joint_nodes: int = 0  # that the autoscaler then drains

    @property
    def teams(self) -> frozenset[Team]:
        return frozenset([self.team, *self.others])


def counted_once(savings: Iterable[tuple[Decimal, Share | None]]) -> list[Decimal]:
    """Return what each of one pool's savings adds. A joint saving comes with its last share."""
    amounts = []
    so_far: dict[tuple[str, frozenset[Team]], dict[Team, Decimal]] = {}
    for alone, share in savings:
        if share is None or not share.others:
            amounts.append(alone)
            continue
        counted = so_far.setdefault((share.lever, share.teams), {})
        left = max(share.joint_saving - sum(counted.values()), Decimal(0))
        is_last = counted.keys() >= set(share.others)
        amounts.append(left if is_last else min(alone, left))
        counted[share.team] = counted.get(share.team, Decimal(0)) + amounts[-1]
    return amounts
