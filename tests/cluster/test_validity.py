from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.cluster.dump import report_of
from bot.cluster.validity import doubts_of, faults_of
from bot.model.karpenter import NodeClass
from bot.model.report import Autoscaler
from tests.support.validity_cases import (
    AFTER,
    AWS,
    BETA_POOL,
    CLAIM,
    CLASS,
    LABELS,
    POLICY,
    POOL,
    REFERENCE,
    budget,
    changed,
    disk,
    requirement,
)


def running(version):
    return version and Autoscaler("kube-system", "karpenter", version)


def faults(base, changes, version="1.14.1", before=None):
    return faults_of(changed(base, changes), before, running(version))


@pytest.mark.parametrize(
    ("changes", "field", "cure"),
    [
        (budget(nodes=0), "spec.disruption.budgets[0].nodes", "in quotes"),
        ({AFTER: "1d"}, AFTER, "such as 1h30m"),
        ({POLICY: "WhenUnderutilized"}, POLICY, "`WhenEmptyOrUnderutilized`"),
        ({"spec.limit": {}}, "spec.limit", "Did you mean `limits`?"),
        ({"spec.taints": []}, "spec.taints", "belongs in `spec.template.spec`"),
        (requirement(f"{AWS}/instance-sizes"), f"{CLAIM}.requirements[0].key", "instance-size`?"),
        ({"apiVersion": "karpenter.sh/v2"}, "apiVersion", "Use `karpenter.sh/v1`"),
        ({"kind": "Nodepool"}, "kind", "`NodePool`"),
    ],
)
def test_a_fault_names_its_field_and_the_cure(changes, field, cure):
    (fault,) = faults(POOL, changes)
    assert fault.field == field
    assert cure in fault.message


def test_every_fault_is_listed():
    assert len(faults(POOL, {AFTER: "1d", "spec.weight": 0} | requirement(values=[4]))) == 3


@pytest.mark.parametrize(
    ("base", "changes", "rejecting", "accepting"),
    [
        (POOL, {POLICY: "Balanced"}, "1.13.1", "1.14.0"),
        (POOL, requirement(operator="Gte", values=["1"]), "1.8.2", "v1.9.0"),
        (POOL, {"spec.replicas": None}, "1.7.0", "1.8.0"),
        (POOL, {LABELS: {"node-role.kubernetes.io/web": ""}}, "1.8.2", "1.9.0"),
        (BETA_POOL, {}, "1.1.0", "1.0.8"),
        (CLASS, {"spec.ipPrefixCount": 1}, "1.7.0", None),
    ],
)
def test_the_running_release_decides(base, changes, rejecting, accepting):
    assert faults(base, changes, rejecting)
    assert not faults(base, changes, accepting)


def test_a_role_is_fixed_before_1_7():
    (fault,) = faults(CLASS, {"spec.role": "other"}, "1.6.3", before=CLASS)
    assert "cannot change from `node`" in fault.message
    assert not faults(CLASS, {"spec.role": "other"}, "1.7.0", before=CLASS)


@pytest.mark.parametrize(
    ("base", "changes", "version"),
    [
        (POOL, {"spec.repair": {"after": "1h"}}, "1.15.0"),
        (POOL, {"spec.repair": {"after": "1h"}}, None),
        (POOL, {POLICY: "WhenCheaper"}, "2.0.0"),
        (POOL, requirement(f"{AWS}/capacity-reservation-kind"), "1.15.0"),
        (CLASS, {"spec.subnetSelectorTerms": [{"cidr": "10.0.0.0/16"}]}, "1.15.0"),
        (CLASS, {"spec.kubelet": {"maxPods": "vcpus * 8"}}, "1.15.0"),
    ],
)
def test_what_a_newer_karpenter_may_accept_is_a_doubt_and_no_fault(base, changes, version):
    found = changed(base, changes)
    assert not faults(found, {}, version)
    assert len(doubts_of(found, running(version))) == 1
    assert faults(found, {})
    assert not doubts_of(found, running("1.14.1"))


def test_a_misspelt_field_is_a_fault_when_the_version_is_unknown():
    assert faults(POOL, {"spec.disruption.budget": []}, None)


def test_auto_mode_is_not_held_to_the_version_of_a_karpenter_beside_it():
    auto = {f"{REFERENCE}.group": "eks.amazonaws.com", f"{REFERENCE}.kind": "NodeClass"}
    pin = requirement("eks.amazonaws.com/instance-cpu", "Gte", ["4"])
    assert not faults(POOL, auto | pin, "1.2.0")
    assert faults(POOL, auto | {AFTER: "1d"}, "1.2.0")


def test_yaml_is_read_as_kubectl_sends_it():
    assert not faults(POOL, {LABELS: {1: date(2025, 1, 31)}, "spec.weight": 2.0})


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@given(st.sampled_from(["metadata", "spec", CLAIM, REFERENCE, f"{CLAIM}.requirements.0"]), JSON)
def test_nonsense_in_place_of_a_required_part_is_a_fault(path, value):
    assert faults(POOL, {path: value}, before=POOL)


def record(changes):
    return report_of([changed(CLASS, changes)], "The test").node_classes[0]


DEVICES = [{"deviceName": name, "ebs": {"volumeSize": "20Gi"}} for name in ("a", "b")]


@pytest.mark.parametrize(
    ("changes", "surely", "maybe"),
    [
        ({"spec.userData": "a", "spec.tags": {"a": "b"}}, ("tags", "userData"), ()),
        (disk(volumeSize="50Gi"), ("blockDeviceMappings",), ()),
        ({"spec.kubelet": {"clusterDNS": ["10.0.0.10"]}}, ("kubelet",), ()),
        ({"spec.metadataOptions": {"httpPutResponseHopLimit": 2}}, ("metadataOptions",), ()),
        ({"spec.amiSelectorTerms.0.alias": "al2023@v20250101"}, (), ("amiSelectorTerms",)),
        ({"spec.amiSelectorTerms.0.alias": "al2@latest"}, ("amiFamily",), ("amiSelectorTerms",)),
        ({"spec.subnetSelectorTerms": [{"id": "subnet-1"}]}, (), ("subnetSelectorTerms",)),
        ({"spec.amiFamily": "AL2023", "spec.ipPrefixCount": 1, "spec.userData": None}, (), ()),
        ({"spec.metadataOptions": {"httpTokens": "required"}}, (), ()),
    ],
)
def test_which_changes_of_a_class_drift_its_nodes(changes, surely, maybe):
    assert record({}).drifts(record(changes)) == (surely, maybe)


def test_the_order_of_a_list_drifts_nothing():
    one, other = (record({"spec.blockDeviceMappings": each}) for each in (DEVICES, DEVICES[::-1]))
    assert one.drifts(other) == ((), ())


def test_a_class_from_an_older_agent_may_drift():
    assert NodeClass("default").drifts(record({})) == ((), ("spec",))


def test_user_data_reaches_neither_a_report_nor_a_fault():
    found = changed(CLASS, {"spec.userData": "TOKEN=hunter2"})
    assert "hunter2" not in repr(report_of([found], "The test"))
    (fault,) = faults(CLASS, {"spec.userData": ["TOKEN=hunter2"]})
    assert "hunter2" not in fault.message
