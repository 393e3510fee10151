"""The changes that would save a pool more than its proposals do, and what is in their way."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bot.levers import BUNDLED, LEVERS
from bot.levers.lever import OPT_INS, Lever
from bot.levers.search import Found, LeverSearch, Picks
from bot.levers.withheld import DECLINED, SKIPPED
from bot.model.notes import Note, about
from bot.model.patches import NODE_POOL, Target
from bot.model.review import OpportunityStatus
from bot.model.settings import CHANGE_KINDS, OPT_IN_LABEL, Settings
from bot.model.text import code, names
from bot.simulation.karpenter.readiness import stoppages
from bot.simulation.week import Week

# The codes of the notes that a setting or a comment alone clears.
_SETTINGS = (
    DECLINED,
    SKIPPED,
    "allowed-changes",
    "excluded-families",
    "headroom",
    "ignored",
    "larger-nodes",
    "not-opted-in",
    "small-saving",
    "spot-share",
)

_NEXT_IN_LINE = Note(
    "cost", "notice", "next-in-line", "It waits until the pool's present proposal is live."
)


class BlockedPicks(NamedTuple):
    picks: Picks
    notes: tuple[Note, ...]


def status_of(notes: Sequence[Note]) -> OpportunityStatus:
    """Return the status of a change that has these notes in its way."""
    if not notes:
        return "proposed"
    beyond_settings = {note.level for note in notes if note.code not in _SETTINGS}
    if not beyond_settings:
        return "opt-in"
    return "manual" if beyond_settings == {"manual"} else "blocked"


def unrestricted(settings: Settings) -> Settings:
    return replace(settings, allowed_changes=CHANGE_KINDS, exclude_families=(), **OPT_INS)


def why_stopped(target: Target, week: Week) -> tuple[Note, ...]:
    """Say why the pool can launch no node, so that no lever saves anything on it."""
    pool = week.cluster.report.node_pool(target.name) if target.kind == NODE_POOL else None
    opening = "The pool can launch no node, so no change would save anything until it can."
    # As `unjudged`, an outage of an hour closes no pull request.
    return tuple(
        replace(note, level="unjudged", text=f"{opening} {note.text}")
        for note in (stoppages(pool, week.cluster) if pool else ())
    )


def obstacles(search: LeverSearch, free: LeverSearch, joint: Picks) -> Iterator[BlockedPicks]:
    """Yield those of each lever alone, which name its own cure, and then those of the bundle.

    `free` is the search under unrestricted settings, and `joint` is all that is proposed.
    """
    proposed = {pick.lever for pick in joint}
    bundle = free.best(BUNDLED)
    is_whole = not bundle.blocked and search.offers(bundle.safe)
    for lever in LEVERS:
        if lever in BUNDLED and (not any(bundle) or (is_whole and lever in proposed)):
            continue  # the bundle shows that it has no more to give, which spares its forecasts
        found = free.best([lever])
        if found.safe and lever not in proposed and search.offers(found.safe):
            yield from _left_out(lever, found.safe, search, joint)
        elif joint and lever.stands_alone and lever not in proposed and not any(found):
            yield from _saves_only_later(lever, search, joint)
        yield from _of(found, search, free)
    yield from (obstacle for obstacle in _of(bundle, search, free) if len(obstacle.picks) > 1)


def _of(found: Found, search: LeverSearch, free: LeverSearch) -> Iterator[BlockedPicks]:
    for picks in filter(None, found):
        against = _settings_against(picks, search.settings, free)
        if notes := (*free.objections(picks), *against, *_answers_against(picks, search)):
            yield BlockedPicks(picks, notes)


def _answers_against(picks: Picks, search: LeverSearch) -> Iterable[Note]:
    parts = (pick.lever.part_of(draft, search.scope) for pick in picks for draft in pick.drafts)
    return dict.fromkeys(search.withheld[part] for part in parts if part in search.withheld)


def _left_out(
    lever: Lever, alone: Picks, search: LeverSearch, joint: Picks
) -> Iterator[BlockedPicks]:
    """Say why a lever that is safe alone is not proposed, unless it would add nothing."""
    beside = search.best([lever], joint)
    if beside.blocked:
        yield BlockedPicks(alone, (*search.objections(beside.blocked), _NEXT_IN_LINE))
    elif beside.safe or search.saves_more(alone, joint):
        yield BlockedPicks(alone, (_NEXT_IN_LINE,))


def _saves_only_later(lever: Lever, search: LeverSearch, joint: Picks) -> Iterator[BlockedPicks]:
    if beside := search.best([lever], joint).safe:
        yield BlockedPicks(beside, (_NEXT_IN_LINE,))


def _settings_against(picks: Picks, settings: Settings, free: LeverSearch) -> Iterator[Note]:
    """Name each restriction that would, by itself, keep the levers from these picks."""

    def is_in_the_way(**restriction: object) -> bool:
        return not free.under(replace(free.settings, **restriction)).offers(picks)

    lacking = about(
        kind
        for kind in CHANGE_KINDS
        if not settings.allows(kind)
        and is_in_the_way(allowed_changes=tuple(other for other in CHANGE_KINDS if other != kind))
    )
    if lacking:
        text = f"`allowed_changes` lacks {names(lacking)}."
        yield Note("cost", "notice", "allowed-changes", text, lacking)
    if is_in_the_way(exclude_families=settings.exclude_families):
        text = "`exclude_families` keeps out the types that it needs."
        yield Note("cost", "notice", "excluded-families", text)
    if is_in_the_way(allow_larger_nodes=settings.allow_larger_nodes):
        text = "Set `allow_larger_nodes: true`. A larger node takes more pods with it when it goes."
        yield Note("cost", "notice", "larger-nodes", text, ("allow_larger_nodes",))
    if is_in_the_way(opt_in_namespaces=settings.opt_in_namespaces):
        subjects = (draft.subject for pick in picks for draft in pick.drafts)
        namespaces = {subject.namespace for subject in subjects if subject}
        labels = free.cluster.report.namespaces
        left_out = about(
            name for name in namespaces if not settings.opts_in(name, labels.get(name, {}))
        )
        text = (
            f"Label the namespaces {names(left_out)} with {code(f'{OPT_IN_LABEL}=true')}, or list "
            "them in `opt_in_namespaces`."
        )
        yield Note("cost", "notice", "not-opted-in", text, left_out)
