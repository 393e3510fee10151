"""Split a proposal to change workloads, so that each team reviews its own."""

from collections import defaultdict
from itertools import islice

from msgspec.structs import replace

from bot.impact.evaluation import impact_of
from bot.levers.trials import Judged, objections_in, price
from bot.model.edits import WorkloadSources
from bot.model.patches import Part, Target, patches_of
from bot.model.teams import Team, joint_team
from bot.simulation.week import Week

_MOST_AT_ONCE = 20  # teams, each of which takes a forecast and a pull request


def with_shares(whole: Judged, sources: WorkloadSources, week: Week) -> Judged:
    """Judge each team's parts as if no other team merged, the weightiest team first.

    A team whose parts are not safe alone gets its turn once the others are live. If none is safe
    alone, the proposal stays in one piece.
    """
    if not any(part.subject for part in whole.parts):
        return whole
    by_team: dict[Team, list[Part]] = defaultdict(list)
    for part in whole.parts:
        if not _is_merged(part, sources):
            by_team[_team_of(part, whole, sources)].append(part)
    if list(by_team.values()) == [list(whole.parts)]:
        return replace(whole, shares=dict.fromkeys(by_team, whole))
    shares: dict[Team, Judged | None] = dict.fromkeys(by_team)
    for team, parts in islice(by_team.items(), _MOST_AT_ONCE):
        patches = patches_of(parts)
        impact = impact_of(patches, week)
        if not objections_in(impact):
            shares[team] = Judged(tuple(parts), price(patches, week), impact)
    return replace(whole, shares=shares) if any(shares.values()) else whole


def by_pull_request(whole: Judged, sources: WorkloadSources) -> list[list[Part]]:
    """Group the parts as they would be put to teams. One whose team is not known yet is alone."""
    groups: dict[Team | Target, list[Part]] = defaultdict(list)
    for part in whole.parts:
        if part.subject and not any(patch.target in sources for patch in part.patches):
            groups[part.subject].append(part)
        else:
            groups[_team_of(part, whole, sources)].append(part)
    return list(groups.values())


def _is_merged(part: Part, sources: WorkloadSources) -> bool:
    return all(
        patch.target in sources and sources[patch.target].is_merged for patch in part.patches
    )


def _team_of(part: Part, whole: Judged, sources: WorkloadSources) -> Team:
    """Return the team that reviews the part. The pool's own parts stay together."""
    together = [part] if part.subject else [other for other in whole.parts if not other.subject]
    targets = (patch.target for own in together for patch in own.patches)
    return joint_team([sources[target].team for target in targets if target in sources])
