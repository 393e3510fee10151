"""The Argo CD Applications that a repository defines, and the files that each deploys."""

from collections.abc import Iterator

from bot.cluster.dump import report_of
from bot.model.edits import Checkout, RepositoryName
from bot.model.errors import InputError
from bot.model.gitops import ArgoApplication, ArgoDirectory, ArgoSource
from bot.model.record import Record
from bot.sources.application_sets import applications_of, is_patched
from bot.sources.documents import Object, is_kind, objects_in
from bot.sources.files import MANIFEST_SUFFIXES, Files, clean, folders_above
from bot.sources.patterns import PLACEHOLDER, glob_matches, may_equal
from bot.sources.refusals import Place
from renderers.yaml_splice import YamlError, line_of

_GROUP = "argoproj.io"


class Declared(Record):
    """An Application in Git. One made by an ApplicationSet may still hold placeholders."""

    application: ArgoApplication
    place: Place

    @property
    def is_known(self) -> bool:
        return not any(map(PLACEHOLDER.search, _identity(self.application)))

    def may_be(self, live: ArgoApplication) -> bool:
        own = self.application
        return may_equal(own.name, live.name) and may_equal(
            own.destination_cluster, live.destination_cluster
        )


def declared_in(files: Files) -> list[Declared]:
    """Those in plain manifests. A file that some other tool has to render first gives none."""
    texts = files.declaring("Application") | files.declaring("ApplicationSet")
    found: list[Declared] = []
    for path, text in sorted(texts.items()):
        if path.endswith(MANIFEST_SUFFIXES) and not files.chart_of(path):
            try:
                found += list(_declared(path, text, files))
            except (YamlError, InputError):
                continue
    return found


def named_revision(source: ArgoSource) -> str | None:
    """None is the default branch."""
    return None if source.revision in ("", "HEAD") else source.revision.removeprefix("refs/heads/")


def may_read(source: ArgoSource, checkout: Checkout) -> bool:
    """Whether a merge to the checkout's branch may reach this source. Hosts can have aliases."""
    theirs, ours = RepositoryName.from_url(source.repo_url), checkout.repository
    if source.chart or (theirs and ours and not may_equal(str(theirs), str(ours))):
        return False
    return may_equal(named_revision(source) or checkout.default_branch, checkout.branch)


def selects(source: ArgoSource, path: str) -> bool:
    """Whether a directory source takes in a file (Argo CD's reposerver/repository)."""
    if not source.path or not path.endswith(MANIFEST_SUFFIXES):
        return False
    directory = source.directory or ArgoDirectory()
    include = PLACEHOLDER.sub("*", directory.include) or "*"
    exclude = "" if PLACEHOLDER.search(directory.exclude) else directory.exclude
    for folder in folders_above(path):
        if may_equal(clean(source.path), folder):
            inside = path.removeprefix(folder).removeprefix("/")
            if glob_matches(include, inside) and not glob_matches(exclude, inside):
                return True
        if not directory.recurse:
            break
    return False


def _declared(path: str, text: str, files: Files) -> Iterator[Declared]:
    for at, found in objects_in(text).items():
        place = Place(path, line_of(text, (*at, "spec", "source")))
        if is_kind(found, _GROUP, "ApplicationSet"):
            if is_patched(found):
                raise InputError(f"{path} patches its template")
            yield from (_read(made, place) for made in applications_of(found, files))
        elif is_kind(found, _GROUP, "Application"):
            declared = _read(found, place)
            if not declared.is_known or not declared.application.sources:
                raise InputError(f"{path} is a template or a patch")
            yield declared


def _read(found: Object, place: Place) -> Declared:
    applications = report_of([found], place.path).applications
    if not applications:
        raise InputError(f"{place.path} has an Application of an unknown version")
    return Declared(applications[0], place)


def _identity(application: ArgoApplication) -> Iterator[str]:
    yield from (application.name, application.destination_cluster)
    for source in application.sources:
        directory = source.directory or ArgoDirectory()
        yield from (source.repo_url, source.revision, source.path)
        yield from (directory.include, directory.exclude)
