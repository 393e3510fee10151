"""Each shortcut gives the verdict of the long way, on seeded random clusters."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from bot.model.labels import Requirement, matches
from bot.model.pods import PodSelector
from bot.model.resources import Resources
from bot.scheduling.catalogue import catalogue_for
from bot.scheduling.launcher import Launcher
from bot.scheduling.pod_index import PodIndex, SelectorIndex
from bot.scheduling.scheduler import Scheduler
from bot.scheduling.templates import NodeSurvey, karpenter_templates
from tests.support.objects import FAMILY, node_pool, report
from tests.support.random_clusters import random_cluster

seeds = pytest.mark.parametrize("seed", range(10))


def set_up(seed):
    cluster = report(random_cluster(seed), node_pool("general"))
    scheduler, catalogue = Scheduler(cluster), catalogue_for(cluster.nodes)
    template = karpenter_templates(cluster, catalogue)["general"]
    return cluster.pods, scheduler, Launcher(template, cluster, catalogue, scheduler)


def verdicts(pods, scheduler):
    return [scheduler.rejection(pod, host) for pod in pods for host in scheduler.hosts.values()]


@seeds
def test_a_pod_fits_where_nothing_rejects_it(seed):
    pods, scheduler, _ = set_up(seed)
    fits = [scheduler.fits(pod, host) for pod in pods for host in scheduler.hosts.values()]
    assert fits == [each is None for each in verdicts(pods, scheduler)]


@seeds
def test_a_new_node_could_hold_what_can_be_placed_on_it(seed):
    pods, scheduler, launcher = set_up(seed)
    offerings = launcher.offerings()[::97]
    assert offerings
    for pair in pairwise(pods):
        needed = Resources.total(pod.requests for pod in pair)
        with scheduler.trial():
            for pod in pair:
                scheduler.unbind(pod, scheduler.hosts[pod.node])
            for offering in offerings:
                with scheduler.trial():
                    left = scheduler.place(pair, [launcher.launch(offering, 0)])
                assert launcher.could_hold(pair, needed, offering, 0) == (not left)


@seeds
def test_each_pod_is_placed_on_the_first_node_that_it_fits(seed):
    pods, scheduler, _ = set_up(seed)
    hosts = list(scheduler.hosts.values())
    for host in hosts:
        scheduler.drain(host)
    pods = [pod for pod in pods if not (pod.rules.affinity or pod.rules.spreads)]  # no retries
    placed, expected = {}, {}
    with scheduler.trial():
        scheduler.place(pods, hosts, placed=placed)
    for pod in sorted(
        pods, key=lambda p: (-p.requests.cpu_millis, -p.requests.memory_bytes, p.key)
    ):
        if host := next((host for host in hosts if scheduler.fits(pod, host)), None):
            scheduler.bind(pod, host)
            expected[pod.key] = host
    assert placed == expected


@seeds
def test_nodes_that_came_and_went_leave_no_trace(seed):
    pods, scheduler, launcher = set_up(seed)
    for site in range(len(launcher.sites)):
        _, fresh, its_launcher = set_up(seed)
        its_launcher.launch(its_launcher.offerings()[0], site)
        with scheduler.trial():
            launcher.launch(launcher.offerings()[0], site)
            assert verdicts(pods, scheduler) == verdicts(pods, fresh)
    assert verdicts(pods, scheduler) == verdicts(pods, set_up(seed)[1])


@seeds
def test_what_a_new_node_could_hold_follows_the_pods_that_move(seed):
    pods, scheduler, launcher = set_up(seed)
    offering = launcher.offerings()[-1]
    for pod in pods[::5]:
        with scheduler.trial():
            scheduler.unbind(pod, scheduler.hosts[pod.node])
            for host in list(scheduler.hosts.values()):
                for site in range(len(launcher.sites)):
                    with scheduler.trial():
                        fits = scheduler.fits(pod, launcher.launch(offering, site))
                    assert launcher.could_hold([pod], pod.requests, offering, site) == fits
                scheduler.drain(host)


def test_a_label_that_all_share_does_not_lengthen_a_shortlist():
    pods, selectors = PodIndex(), SelectorIndex()
    labels = [{"all": "yes", "app": str(number)} for number in range(50)]
    wanted = [tuple(Requirement(k, "In", (v, v)) for k, v in some.items()) for some in labels]
    for number in range(50):
        for namespace in ("a", "b"):
            pods.add(namespace, labels[number], (namespace, number))
        selectors.add(PodSelector(wanted[number], ("a",)), number)
    assert list(pods.shortlist(PodSelector(wanted[7], ("a",)))) == [("a", 7)]
    assert list(pods.shortlist(PodSelector(wanted[7], (), ()))) == [("a", 7), ("b", 7)]
    likely = selectors.shortlist("a", labels[7])
    assert len(likely) <= 2
    assert [number for number in likely if matches(wanted[number], labels[7])] == [7]


def test_a_launcher_for_patched_requirements_shares_its_new_nodes():
    cluster = report(random_cluster(0), node_pool("general"), node_pool("other"))
    scheduler, catalogue = Scheduler(cluster), catalogue_for(cluster.nodes)
    survey = NodeSurvey(cluster, catalogue)

    def launcher_of(patched):
        [template] = karpenter_templates(patched, catalogue, (), ["general"], survey).values()
        return Launcher(template, patched, catalogue, scheduler)

    def changed(**fields):
        pool = cluster.node_pools[0]
        pools = (replace(pool, spec=replace(pool.spec, **fields)), *cluster.node_pools[1:])
        return launcher_of(replace(cluster, node_pools=pools))

    today, narrow = (
        launcher_of(cluster),
        changed(requirements=(Requirement(FAMILY, "In", ("m6i",)),)),
    )
    assert {offering.instance.family for offering in narrow.offerings()} == {"m6i"}
    offering = narrow.offerings()[0]
    first, second = (launcher.launch(offering, 0).node for launcher in (today, narrow))
    assert first.attach_limits is second.attach_limits
    assert "team" not in first.labels
    assert changed(labels={"team": "a"}).launch(offering, 0).node.labels["team"] == "a"
