"""Which images each workload of a report runs, and on which architectures they are ready."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.model.containers import Container, LiveContainer
from bot.model.images import Image, pinned_digest
from bot.model.pods import Owner
from bot.model.report import ClusterReport

_ARCHITECTURES = ("amd64", "arm64")

_Key = tuple[str, Owner]  # with its namespace


class Images:
    def __init__(self, report: ClusterReport) -> None:
        self._templates = {
            (
                workload.namespace,
                Owner(workload.kind, workload.name),
            ): workload.pod_template.containers
            for workload in report.workloads
            if workload.pod_template
        }
        self._live: dict[_Key, list[LiveContainer]] = defaultdict(list)
        self._pulled: dict[str, set[str]] = defaultdict(set)  # digests, by the image as written
        self._ready: set[tuple[str, str]] = set()  # architecture and digest
        self._injected: dict[str, set[str]] = defaultdict(set)  # images, by namespace
        for live in report.containers or ():
            self._add(live)

    def _add(self, live: LiveContainer) -> None:
        key, written = (live.namespace, live.workload), live.container.image
        self._live[key].append(live)
        self._pulled[written] |= _digests(live)
        for architecture, digests in live.ready_digests.items():
            ready = filter(None, (*digests, pinned_digest(written)))
            self._ready.update((architecture, digest) for digest in ready)
        if template := self._templates.get(key):
            injected = self._injected[live.namespace]
            if all(own.name != live.container.name for own in template):
                injected.add(written)

    def is_ready_on(self, architecture: str, image: Image) -> bool:
        return (architecture, image.digest) in self._ready

    def of(self, namespace: str, workload: Owner) -> set[Image]:
        """Return the images of its pods and of its next pod. Empty if the report shows neither."""
        running = self._live.get((namespace, workload), [])
        template = self._templates.get((namespace, workload), ())
        waiting = {own.image for own in template if not _is_among(own, running)}
        if template and not running:
            waiting |= self._sidecars_in(namespace)
        return {
            *(image for live in running for image in self._as_pulled(live.container.image, live)),
            *(image for written in waiting for image in self._as_pulled(written)),
        }

    def by_workload(self) -> dict[_Key, set[Image]]:
        return {key: self.of(*key) for key in (*self._live, *self._templates)}

    def _as_pulled(self, written: str, live: LiveContainer | None = None) -> Iterator[Image]:
        """Return the digests that an image stands for.

        A pinned digest decides. A tag stands for its pods' digests, or else for other pods'.
        """
        if pinned := pinned_digest(written):
            digests = {pinned}
        else:
            digests = (live and _digests(live)) or self._pulled.get(written) or {""}
        return (Image(written, digest) for digest in digests)

    def _sidecars_in(self, namespace: str) -> set[str]:
        """Return what a webhook gave the namespace's pods or, if it has none, any pod."""
        if namespace in self._injected:
            return self._injected[namespace]
        return set().union(*self._injected.values())


def images_in_question(reports: Sequence[ClusterReport]) -> list[Image]:
    """List the images that only a registry can vouch for. `reports` end with the newest."""
    newest = Images(reports[-1])
    by_workload = newest.by_workload()
    images = set().union(*by_workload.values())
    running = {(live.namespace, live.workload) for live in reports[-1].containers or ()}
    for report in reports[:-1]:
        for key, own in Images(report).by_workload().items():
            if key not in running:
                images |= own
    return sorted(
        image
        for image in images
        if not all(newest.is_ready_on(architecture, image) for architecture in _ARCHITECTURES)
    )


def _digests(live: LiveContainer) -> set[str]:
    return set(live.unready_digests).union(*live.ready_digests.values())


def _is_among(container: Container, running: Sequence[LiveContainer]) -> bool:
    """Tell whether the container runs, though a webhook moved it to a mirror or added a digest."""
    wanted = container.image.rpartition("/")[2]
    for live in running:
        admitted = live.container.image.rpartition("/")[2]
        if live.container.name == container.name and wanted in (admitted, admitted.split("@")[0]):
            return True
    return False
