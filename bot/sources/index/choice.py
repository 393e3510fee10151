"""Of the candidates, the one that is this cluster's: equality first, then names."""

from collections.abc import Sequence

from bot.model.changes import Change, apply_changes
from bot.model.karpenter import NodePool
from bot.sources.deployers.deployed import DeployedSource, Opaque, has_inline
from bot.sources.directories import Directory
from bot.sources.edit import matches
from bot.sources.formats.helm import ExternalChart, Release
from bot.sources.index.candidates import Candidates
from bot.sources.mapping import CURE
from bot.sources.names import (
    environments_in,
    is_foreign,
    likeliest,
    likeness,
)
from bot.sources.proof import differences, is_pool, read_pool
from bot.sources.refusals import Code, Place, Refused


def choose(
    candidates: Candidates, live: NodePool, changes: Sequence[Change], cluster: str | None
) -> DeployedSource:
    found = candidates.deployments
    if not candidates.is_ours:
        found = [each for each in found if not is_foreign(each, cluster)]
    faults = {each: _fault(each, live, changes) for each in found}
    equal = [each for each, fault in faults.items() if fault is None]
    rivals = {e: f for e, f in faults.items() if f and f.code is not Code.NOT_FOUND}
    if not equal:
        raise _why_none(faults, candidates, cluster)
    chosen = _best(equal, live, cluster)
    ours = likeness(chosen, cluster)
    for rival, fault in rivals.items():
        if _is_sibling(rival, chosen):
            continue
        theirs = likeness(rival, cluster)
        if fault.code is Code.UNREADABLE and theirs - ours:
            raise fault
        if theirs - ours and not ours - theirs:
            raise ambiguous(
                f"{place_of(chosen, live)} equals the live pool, but {place_of(rival, live)} is "
                "named like this cluster.",
                place_of(rival, live),
            )
        if fault.code is not Code.DRIFTED and ours == theirs and _is_as_likely(rival, chosen):
            raise Refused(fault.code, f"{fault} {CURE}", fault.place)  # it may be equal too
    return chosen


def ambiguous(cause: str, place: Place) -> Refused:
    return Refused(Code.AMBIGUOUS, f"{cause} {CURE}", place)


def is_equal(deployment: DeployedSource, live: NodePool, changes: Sequence[Change]) -> bool:
    return _fault(deployment, live, changes) is None


def place_of(deployment: DeployedSource, live: NodePool) -> Place:
    unit = deployment.unit
    manifest = unit.manifest_of(live.name) if isinstance(unit, Directory) else None
    return manifest.place if manifest else unit.place


def _best(equal: Sequence[DeployedSource], live: NodePool, cluster: str | None) -> DeployedSource:
    best = likeliest(equal, cluster)
    # What is known to be deployed comes before a guess, and a merge must be able to reach it.
    if len({frozenset(likeness(each, cluster)) for each in best}) == 1:
        declared = [each for each in best if not each.is_guess]
        is_other_stage = any(environments_in(e.unit.place.path) for e in best if e.is_guess)
        best = best if is_other_stage or not declared else declared
    first, *rest = best
    if rest and any(each.reads != first.reads or _has_own_values(each) for each in best):
        places = [_telling_place(each, best, live) for each in best[:2]]
        raise ambiguous(f"Both {places[0]} and {places[1]} fit the live pool.", places[0])
    return first  # any others read the very same files, so they will refuse the edit as shared


def _has_own_values(deployment: DeployedSource) -> bool:
    return not deployment.definition or has_inline(deployment.definition.deployer)


def _telling_place(
    deployment: DeployedSource, among: Sequence[DeployedSource], live: NodePool
) -> Place:
    place = place_of(deployment, live)
    if [place_of(each, live) for each in among].count(place) == 1:
        return place
    own = deployment.reads.difference(*(e.reads for e in among if e is not deployment))
    return Place(min(own)) if own else place


def _is_as_likely(rival: DeployedSource, chosen: DeployedSource) -> bool:
    """A chart that fails without values is not deployed that way."""
    is_bare_chart = not rival.value_files and rival.folder == chosen.folder
    return not rival.is_guess or (chosen.is_guess and not is_bare_chart)


def _is_sibling(one: DeployedSource, other: DeployedSource) -> bool:
    """Two sources of one Application."""
    return one.definition is not None and one.definition is other.definition


def _fault(deployment: DeployedSource, live: NodePool, changes: Sequence[Change]) -> Refused | None:
    """One that already has the change counts as equal: it may be merged and not yet deployed."""
    unit = deployment.unit
    absent = Refused(Code.NOT_FOUND, f"The pool is not in {unit.description}.")
    try:
        if isinstance(unit, Directory):
            manifest = unit.manifest_of(live.name)
            found = [(manifest.pool.spec, manifest.place)] if manifest else []
            specs = (live.spec, apply_changes(live.spec, changes))
            if any(not differences(spec, wanted) for spec, _ in found for wanted in specs):
                return None
        elif not isinstance(unit, Opaque) and matches(unit, live, changes):
            return None
        elif isinstance(unit, Release) and isinstance(unit.chart, ExternalChart):
            return absent
        else:
            pools = (each for each in unit.render({}) if is_pool(each, live.name))
            found = [(read_pool(each, unit.place).spec, unit.place) for each in pools]
    except Refused as refused:
        return refused
    for spec, place in found:
        cause = (
            f"The live pool and {unit.description} differ "
            f"({', '.join(differences(spec, live.spec))}). Bring them into line first."
        )
        return Refused(Code.DRIFTED, cause, place)
    return absent


def _why_none(
    faults: dict[DeployedSource, Refused | None], candidates: Candidates, cluster: str | None
) -> Refused:
    def rank(each: DeployedSource) -> tuple[bool, bool, int]:
        fault = each.stopped or faults[each]
        reason = fault and fault.code
        return reason is Code.NOT_FOUND, reason is Code.UNSUPPORTED, -len(likeness(each, cluster))

    if faults:
        nearest = min(faults, key=rank)
        fault = nearest.stopped or faults[nearest]
        if fault and (candidates.is_named or fault.code is not Code.NOT_FOUND):
            return fault
    cause = "Nothing that may be this cluster's defines the pool"
    if len(faults) < len(candidates.deployments):
        cause += "; examples, and sources named for other clusters, were left out"
    return Refused(Code.NOT_FOUND, f"{cause}. {CURE}")
