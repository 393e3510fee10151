"""Each shortcut gives the verdict of the long way, on seeded random clusters."""

from itertools import pairwise

import pytest

from bot.model.resources import Resources
from bot.scheduling.catalogue import catalogue_for
from bot.scheduling.launcher import Launcher
from bot.scheduling.scheduler import Scheduler
from bot.scheduling.templates import karpenter_templates
from tests.support.objects import node_pool, report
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
