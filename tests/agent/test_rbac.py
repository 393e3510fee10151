import yaml

from bot.agent.journal import WATCHED
from bot.cluster.kinds import KINDS
from tests.support.control_plane import RBAC

DOCUMENTS = list(yaml.safe_load_all(RBAC.read_text()))
GRANTS = {
    role["metadata"]["name"]: {
        (group, resource, verb)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
    for role in DOCUMENTS
    if "rules" in role
}


def test_the_role_grants_exactly_what_the_agent_reads():
    listed = {(kind.group, kind.plural, "list") for kind in KINDS}
    watched = {(kind.group, kind.plural, "watch") for kind in WATCHED}
    assert GRANTS["nodeopt-agent"] == listed | watched


def test_kubelet_stats_are_a_role_that_nobody_is_bound_to():
    assert GRANTS["nodeopt-agent-kubelet-stats"] == {("", "nodes/stats", "get")}
    assert [each["roleRef"]["name"] for each in DOCUMENTS if "roleRef" in each] == ["nodeopt-agent"]


def test_no_role_opens_secrets_or_the_node_proxy():
    resources = {resource for grants in GRANTS.values() for _, resource, _ in grants}
    assert resources.isdisjoint({"secrets", "configmaps", "nodes/proxy", "*"})
