"""A pool that no tool has marked, such as one applied with kubectl. Only Git can place it."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from bot.model.text import code
from bot.sources.documents import dig, is_kind, objects_in
from bot.sources.files import MANIFEST_SUFFIXES, Files, folder_of
from bot.sources.manifests import Manifest, manifests_of
from bot.sources.patterns import PLACEHOLDER, words
from bot.sources.refusals import Code, Place, Refused, Tool, unsupported
from renderers.yaml_splice import YamlError

_TERRAFORM = (".tf", ".tftpl", ".tofu")
_NOT_DEPLOYED = re.compile(
    r"docs?|examples?|samples?|tests?|testdata|fixtures|archived?|old|backups?"
)


def manifests_anywhere(name: str, repositories: Sequence[Files]) -> list[Manifest]:
    """Refuses when a template or program makes NodePools too: its names cannot be known."""
    found: list[Manifest] = []
    for files in repositories:
        if files.checkout.branch != files.checkout.default_branch and len(repositories) > 1:
            continue  # fetched for an Application that follows it
        if obstacle := next(_templates(files), None):
            raise obstacle
        found += manifests_of(name, files, files.declaring("NodePool"))
    return found


def check_applied_by_hand(
    chosen: Manifest, others: Sequence[Manifest], cluster: str | None
) -> None:
    """Equal values are the only evidence here, so any sign against them is a refusal."""
    place = chosen.place
    if any(map(_NOT_DEPLOYED.fullmatch, folder_of(place.path).lower().split("/"))):
        cause = "The only manifest that equals the live pool seems to be an example or an old copy."
        raise Refused(Code.NOT_FOUND, cause, place)
    for path, _ in chosen.files.containing(posixpath.basename(place.path), _TERRAFORM):
        raise unsupported(Tool.TERRAFORM, f"{code(path)} names its file", place)
    for other in others:
        if words(cluster or "") & words(other.place.path) - words(place.path):
            cause = f"{place} equals the live pool, but {other.place} is named like this cluster."
            raise Refused(Code.AMBIGUOUS, cause, other.place)


def _templates(files: Files) -> Iterator[Refused]:
    for path, text in files.declaring("NodePool").items():
        place = Place.at(path, text, text.find("NodePool"))
        evidence = f"the live pool names no source, and {code(path)} makes NodePools"
        if files.chart_of(path):
            yield unsupported(Tool.HELM, evidence, place)
        elif path.endswith(_TERRAFORM):
            yield unsupported(Tool.TERRAFORM, evidence, place)
        elif not path.endswith(MANIFEST_SUFFIXES) or _has_open_name(text):
            yield Refused(
                Code.UNSUPPORTED, f"The pool may come from a template: {evidence}.", place
            )


def _has_open_name(text: str) -> bool:
    try:
        pools = [o for o in objects_in(text).values() if is_kind(o, "karpenter.sh", "NodePool")]
    except YamlError:
        return bool(PLACEHOLDER.search(text))
    return any(re.search("[${]", str(dig(pool, "metadata", "name"))) for pool in pools)
