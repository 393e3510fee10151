import json

from bot.model import wire
from bot.model.report import ClusterReport
from bot.simulation.missing_kinds import why_absent
from tests.support.formats import FORMATS

UNREAD = {"NodePool": "the cluster has no CRD nodepools.karpenter.sh", "Job": "Refused (403)."}


def decoded(version, **data):
    body = json.dumps({"format": "nodeopt.report", "version": version, "data": data}).encode()
    return wire.decode(body, ClusterReport, "It")


def test_an_old_agents_words_become_a_kind_that_is_not_installed():
    report = decoded(1, unread=UNREAD, not_installed=["Provisioner"])

    assert report.not_installed == ("NodePool", "Provisioner")
    assert (report.failed_to_list("NodePool"), report.failed_to_list("Job")) == (False, True)


def test_the_words_of_a_later_format_are_not_read():
    assert decoded(2, unread=UNREAD).failed_to_list("NodePool")


def test_what_format_1_lacks_stays_unknown_once_it_is_stored_again():
    pushed = wire.decode((FORMATS / "1/report.json.gz").read_bytes(), ClusterReport, "It")
    report = wire.decode(wire.encode(pushed), ClusterReport, "It")

    assert report.migrated_from == 1
    assert {report.containers, report.restarts, report.termination_handlers} == {None}
    assert {pod.host_data for pod in report.pods if pod.local_volumes} == {None}
    assert {pool.spec.empty_in_template for pool in report.node_pools} == {None}
    assert {workload.pod_template for workload in report.workloads} == {None}
    assert {node_class.amis for node_class in report.node_classes} == {None}


def test_a_kind_that_format_1_lacks_says_what_it_needs():
    assert "Write the report again" in why_absent(decoded(1), "LimitRange")
    assert "Upgrade it" in why_absent(decoded(1, agent_version="0.1.0"), "LimitRange")
    assert (
        why_absent(decoded(1), "Job")
        == why_absent(decoded(2), "LimitRange")
        == "The dump has none."
    )
