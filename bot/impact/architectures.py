"""The evidence that a new architecture needs: each image that could land on it must run there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import filterfalse

from msgspec.structs import replace

from bot.model import keys
from bot.model.images import Image, Platforms
from bot.model.labels import Selector
from bot.model.notes import Level, Note, about
from bot.model.pods import Owner, Pod, Rules
from bot.model.record import Record
from bot.model.resources import EPHEMERAL_STORAGE, Resources
from bot.model.text import code, count, names
from bot.simulation.cluster import Cluster
from bot.simulation.images import Images
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import Pool

_MOST_IMAGES = 10
_MOST_REASONS = 5
_CONTROLLERS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job")
_NOT_ASKED = Platforms(
    unknown="No registry was asked: list it in `--image-host`, or in the server's `image_hosts`."
)
_NOT_REPORTED = Platforms(unknown="The report does not show their containers. Upgrade the agent.")


class Arrivals(Record):
    """The workloads that could land on a pool's nodes of one architecture, as namespace/name."""

    architecture: str
    images: frozenset[Image]
    doubts: dict[str, dict[Image, Platforms]]  # by workload, the images that may not run there
    daemons: frozenset[str]  # of those workloads, the ones that no selector can keep away

    @property
    def is_outage(self) -> bool:
        """Whether a registry that did not answer may yet clear some of the doubts."""
        return any(answer.is_outage for own in self.doubts.values() for answer in own.values())


def arrivals(
    pool: Pool, architecture: str, pods: Iterable[Sequence[Pod]], cluster: Cluster
) -> Arrivals:
    """Judge the pods that the pool's nodes of that architecture would suit.

    They come in groups, as `by_needs` makes them.
    """
    offerings = [offering for offering in pool.allowed if offering.instance.arch == architecture]

    @cache
    def may_land(rules: Rules, devices: Resources) -> bool:
        probe = [Pod("", "", devices, rules=rules)]
        return any(
            pool.launcher.site_for(probe, devices, offering) is not None for offering in offerings
        )

    def is_another_pools(pod: Pod) -> bool:
        host = cluster.scheduler.hosts.get(pod.node or "") if pod.static else None
        return host is not None and host.node.pool != pool.name

    landing = {}
    for alike in pods:
        first = alike[0]
        if _asks_for(architecture, first) or not may_land(first.rules.node_only(), _devices(first)):
            continue
        for pod in filterfalse(is_another_pools, alike):
            landing[pod.namespace, pod.workload or Owner("Pod", pod.name)] = pod
    judged: set[Image] = set()
    doubts: dict[str, dict[Image, Platforms]] = defaultdict(dict)
    for workload, pod in landing.items():
        images = _images(cluster).of(*workload)
        judged |= images
        if not images:
            doubts[pod.workload_key][Image(pod.workload_key)] = _NOT_REPORTED
        for image in images:
            if doubt := _doubt(image, architecture, cluster):
                doubts[pod.workload_key][image] = doubt
    daemons = {pod.workload_key for pod in landing.values() if pod.daemon} & doubts.keys()
    return Arrivals(architecture, frozenset(judged), dict(doubts), frozenset(daemons))


def by_needs(pods: Iterable[Pod]) -> list[list[Pod]]:
    """Group the pods that the same nodes suit. Most have the same rules as some other."""
    groups = defaultdict(list)
    for pod in pods:
        groups[pod.rules.node_only(), pod.requests.other, pod.daemon].append(pod)
    return list(groups.values())


def architecture_notes(found: Arrivals, cluster: Cluster) -> Iterator[Note]:
    architecture = code(found.architecture)
    if unread := about(kind for kind in _CONTROLLERS if cluster.report.failed_to_list(kind)):
        text = f"{names(unread)} could not be listed, so some may not run on {architecture} nodes."
        yield Note("disruption", "unjudged", "unlisted-workloads", text, unread)
    if found.doubts:
        yield _objection(found)
    elif found.images and cluster.newest is None:
        text = (
            f"Each of today's images that could land on {architecture} nodes is ready on one, or "
            f"its registry lists it for them ({count(len(found.images), 'image')}). Later images "
            "must be built for them too."
        )
        yield Note("disruption", "notice", "images-checked", text, (found.architecture,))


def _objection(found: Arrivals) -> Note:
    architecture = code(found.architecture)
    doubts = {image: why for own in found.doubts.values() for image, why in own.items()}
    by_reason = defaultdict(list)
    for image, answer in doubts.items():
        by_reason[answer.unknown or ""].append(image.written)
    sentences = [
        f"{names(found.doubts)} may land on {architecture} nodes, where an image that is not built "
        "for them crashes."
    ]
    if unbuilt := by_reason.pop("", None):
        sentences.append(f"Not built for them: {names(unbuilt, _MOST_IMAGES)}.")
    for reason, images in sorted(by_reason.items())[:_MOST_REASONS]:
        sentences.append(f"Not seen ready on one: {names(images, _MOST_IMAGES)}. {reason}")
    if found.daemons:
        sentences.append(f"{names(found.daemons)} must run on every node, so no pin would help.")
    if found.doubts.keys() - found.daemons:
        sentences.append(f"A {code(keys.ARCH)} node selector keeps a workload away.")
    # As `unjudged`, a registry's outage closes no pull request.
    level: Level = "unjudged" if all(why.is_outage for why in doubts.values()) else "unsafe"
    return Note("disruption", level, "new-architecture", " ".join(sentences), about(found.doubts))


def _doubt(image: Image, architecture: str, cluster: Cluster) -> Platforms | None:
    """Return the registry's answer, unless that or a ready container shows that the image runs."""
    witnesses = filter(None, (cluster, cluster.newest))
    if any(_images(witness).is_ready_on(architecture, image) for witness in witnesses):
        return None
    answer = cluster.registry_answers.get(image, _NOT_ASKED)
    return None if architecture in answer.architectures else answer


def _asks_for(architecture: str, pod: Pod) -> bool:
    """Tell whether the pod can run on nothing else, so that the change is no new risk to it."""
    if pod.daemon:
        return False

    def demands_it(selector: Selector) -> bool:
        of_arch = (
            entry for entry in selector if keys.ALIASES.get(entry.key, entry.key) == keys.ARCH
        )
        return any((entry.operator, entry.values) == ("In", (architecture,)) for entry in of_arch)

    terms = pod.rules.node_affinity
    is_in_every_term = bool(terms) and all(demands_it(term.labels) for term in terms or ())
    return demands_it(pod.rules.node_selector) or is_in_every_term


def _devices(pod: Pod) -> Resources:
    """Return its GPUs and the like. Its size is left out, since that may change any day."""
    return Resources(
        other=tuple(request for request in pod.requests.other if request[0] != EPHEMERAL_STORAGE)
    )


@once_per_cluster
def _images(cluster: Cluster) -> Images:
    return Images(cluster.report)


@once_per_cluster
def everyone(cluster: Cluster) -> list[list[Pod]]:
    """Return a pod of each workload, running, pending or yet to come, grouped `by_needs`."""
    report = cluster.report
    on_fargate = {
        node.name for node in report.nodes if node.labels.get(keys.COMPUTE_TYPE) == "fargate"
    }
    running = {(pod.namespace, pod.workload) for pod in report.pods}
    daemon_sets, pods = set(), []
    for workload in report.workloads:
        owner = Owner(workload.kind, workload.name)
        if workload.template:
            daemon_sets.add((workload.namespace, owner))
            pods.append(replace(workload.template, controller=owner, workload=owner))
        elif workload.pod_template and (workload.namespace, owner) not in running:
            pods.append(replace(workload.pod_template.pod, controller=owner, workload=owner))
    distinct: dict[object, Pod] = {}
    for pod in report.pods:
        if pod.node in on_fargate or (pod.namespace, pod.workload) in daemon_sets:
            continue
        # A running daemon's affinity names its own node.
        rules = replace(pod.rules, node_affinity=None) if pod.daemon else pod.rules
        if (key := (pod.namespace, pod.workload or pod.name, rules)) not in distinct:
            distinct[key] = replace(pod, rules=rules)
    return by_needs([*pods, *distinct.values()])
