from bot.agent.journal import WATCHED
from bot.cluster.kinds import KINDS
from tests.support.charts import render


def grants(variant):
    return {
        (group, resource, verb)
        for rule in render(variant)["ClusterRole"]["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_role_grants_exactly_what_the_agent_reads():
    listed = {(kind.group, kind.plural, "list") for kind in KINDS}
    watched = {(kind.group, kind.plural, "watch") for kind in WATCHED}
    assert grants("agent") == listed | watched


def test_kubelet_stats_add_one_grant():
    assert grants("agent-kubelets") == grants("agent") | {("", "nodes/stats", "get")}


def test_no_role_opens_secrets_or_the_node_proxy():
    resources = {resource for _, resource, _ in grants("agent-kubelets")}
    assert resources.isdisjoint({"secrets", "configmaps", "nodes/proxy", "*"})
