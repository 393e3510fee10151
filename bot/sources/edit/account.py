"""Say how an edit's source was found, and what was and was not proved."""

from collections.abc import Iterator, Sequence

from bot.model.text import code, listed
from bot.sources.deployers.omissions import suspended
from bot.sources.documents import is_remote
from bot.sources.edit.proof import Baseline
from bot.sources.edit.search import EditSearch
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.manifests import Directory
from bot.sources.formats.terraform.applied import Applied
from bot.sources.index.likeness import ITS_CLUSTER, likeness
from bot.sources.index.ownership import Ownership
from bot.sources.subjects.locate import Match, unrendered


def account_of(
    ownership: Ownership, match: Match, search: EditSearch, others: Sequence[Baseline]
) -> str:
    sentences = [*_origin(ownership, match), *_proof(ownership, match, search)]
    sentences += suspended(ownership.owner)
    if readers := [
        other.unit.description for other in others if other.reads & search.edited.keys()
    ]:
        sentences.append(
            f"Reading the same files, and unchanged: {listed(dict.fromkeys(readers))}."
        )
    for above in ownership.owner.lineage():
        unit = above.unit
        if isinstance(unit, Applied) and (
            above is ownership.owner or unit.is_edited(search.edited)
        ):
            sentences.append(unit.account(search.edited))
    return " ".join(filter(None, sentences))


def _origin(ownership: Ownership, match: Match) -> Iterator[str]:
    owner, subject = ownership.owner, ownership.subject
    source = match.place if isinstance(owner.unit, Directory) else owner.unit.description
    if owner.root:
        yield f"Terraform defines {subject} as {source}, at {match.place}."
        if ITS_CLUSTER in likeness(owner, subject.report.cluster):
            yield "The cluster's name picks that root."
        elif ownership.candidates.is_mapped:
            yield ownership.candidates.evidence
        else:
            yield (
                "Nothing else fits as well, but the source does not show which cluster it is "
                "applied to, and other clusters may use it."
            )
        if owner.root.root.doubts_defaults:
            yield "A default switches it off, and is taken to be overridden from outside."
        return
    if owner.definition:
        yield f"The {owner.definition.title} deploys {subject} from {source}."
    elif owner.environment:
        yield f"helmfile deploys {subject} from {source}, in {code(owner.environment)}."
    else:
        yield (
            f"The source of {subject} is {source}. Nothing shows how that is deployed: it may have "
            "to be applied, and other clusters may use it."
        )
    yield ownership.candidates.evidence


def _proof(ownership: Ownership, match: Match, search: EditSearch) -> Iterator[str]:
    unit, charts = ownership.owner.unit, unrendered(search.objects)
    if match.is_by_shape and is_remote(search.objects[match.position]):
        yield (
            "Unverified: its base is remote and was not fetched, so only the local patches were "
            "compared with the live object."
        )
    elif match.is_by_shape:
        chart = search.objects[match.position]
        yield (
            f"Unverified: the chart {code(chart.get('chart'))} is from elsewhere and was not "
            f"rendered, so its values were matched to the live object by their shape. "
            f"{chart.get('why') or ''}".strip()
        )
    elif isinstance(unit, Applied) and unit.is_presumed:
        yield (
            "Unverified: the module is from elsewhere and was not read. Its inputs have the "
            "group's name and values."
        )
    else:
        yield "Before the edit, that source agrees with the cluster."
        if isinstance(search.unit, Overlay) and (left := search.unit.left_out()):
            yield f"Left out of the build, since they only add objects: {listed(map(code, left))}."
        if charts:
            names = listed(code(chart.get("chart")) for chart in charts)
            yield f"Not rendered, but given the same values as before: {names}."
    if search.edited:
        what = "among its values " if match.is_by_shape else ""
        yield f"After the edit, the only difference {what}is this change."
    else:
        yield "It already has these values."
