"""What a report keeps of each kind of object."""

import json

import pytest

from bot.cluster.dump import read_reports
from bot.model import wire
from bot.model.pods import HostPort, Owner
from bot.model.quantity import GIB, MIB
from bot.model.resources import Resources
from tests.support.objects import (
    ago,
    container,
    karpenter,
    node,
    node_class,
    node_pool,
    pod,
    report,
    resource,
    workload,
)
from tests.support.shop import CANARY, kubernetes_answers, shop_objects, shop_report


def cpu(millis, name="main", **fields):
    return container(name, requests={"cpu": f"{millis}m"}, **fields)


def requests(**fields):
    return report(pod(**fields)).pods[0].requests


def test_every_shop_pod_requests_what_the_scheduler_counts():
    answers = kubernetes_answers()["pods"]
    ours = {
        p.key: {"cpu_millis": p.requests.cpu_millis, "memory_bytes": p.requests.memory_bytes}
        for p in shop_report().pods
    }
    assert ours == {key: each["requests"] for key, each in answers.items() if each["requests"]}


def test_an_init_container_runs_beside_the_sidecars_before_it():
    init = [
        cpu(200, "a", restartPolicy="Always"),
        cpu(1000, "b"),
        cpu(100, "c", restartPolicy="Always"),
    ]
    assert (
        requests(initContainers=init, containers=[cpu(500)], overhead={"cpu": "50m"}).cpu_millis
        == 1250
    )
    assert requests(initContainers=init, containers=[cpu(950)]).cpu_millis == 1250


def test_pod_level_requests_replace_only_the_resources_they_name():
    found = requests(
        cpu="1", memory="1Gi", resources={"requests": {"cpu": "2"}}, overhead={"cpu": "10m"}
    )
    assert found == Resources(2010, GIB, 1)


def test_fractions_of_a_byte_are_summed_before_rounding():
    halves = [container(name, requests={"memory": "500m"}) for name in "ab"]
    assert requests(containers=halves).memory_bytes == 1


@pytest.mark.parametrize(
    ("wanted", "reason", "counted"),
    [(100, "", 500), (900, "Deferred", 900), (900, "Infeasible", 500)],
)
def test_a_resize_in_place_holds_the_larger_size(wanted, reason, counted):
    held = {
        "name": "main",
        "allocatedResources": {"cpu": "400m"},
        "resources": {"requests": {"cpu": "500m"}},
    }
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    status = {"containerStatuses": [held], "conditions": [pending]}
    assert requests(containers=[cpu(wanted)], status=status).cpu_millis == counted


def test_finished_pods_take_no_room():
    assert (
        report(pod(status={"phase": "Succeeded"}), pod("b", status={"phase": "Failed"})).pods == ()
    )


def test_a_daemon_set_template_gets_the_defaults_that_its_pods_would():
    agent = container(limits={"memory": "64Mi"}, ports=[{"containerPort": 9100}])
    [found] = report(workload("DaemonSet", "agent", containers=[agent], hostNetwork=True)).workloads
    assert found.template.requests == Resources(0, 64 * MIB, 1)
    assert found.template.rules.host_ports == (HostPort(9100),)


@pytest.mark.parametrize(
    ("kind", "parent", "expected"),
    [
        ("ReplicaSet", ("Deployment", "shop"), Owner("Deployment", "shop")),
        ("Job", ("CronJob", "nightly"), Owner("CronJob", "nightly")),
        ("Job", None, Owner("Job", "web")),
        ("StatefulSet", ("Prometheus", "main"), Owner("StatefulSet", "web")),
    ],
)
def test_owners_resolve_to_what_people_deploy(kind, parent, expected):
    assert report(pod(owner=kind), workload(kind, "web", owner=parent)).pods[0].workload == expected


def test_a_deployment_is_known_without_its_replica_set():
    found = report(pod("web-5d8f-x2", labels={"pod-template-hash": "5d8f"})).pods[0]
    assert found.workload == Owner("Deployment", "web")


def test_no_env_value_or_last_applied_annotation_reaches_the_report():
    assert CANARY in str(shop_objects())
    assert CANARY.encode() not in wire.gunzip(wire.encode(shop_report()), "it")


def test_of_karpenters_environment_only_named_settings_are_kept():
    found = report(karpenter("1.3.2", CLUSTER_NAME="prod", HTTPS_PROXY="http://user:secret@proxy"))
    assert (found.cluster, found.karpenter.version) == ("prod", "1.3.2")
    assert found.karpenter.settings == {"cluster-name": "prod"}


def test_a_setting_from_a_secret_is_unknown_and_a_flag_beats_the_environment():
    env = [
        {"name": "INTERRUPTION_QUEUE", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}},
        {"name": "FEATURE_GATES", "value": "SpotToSpotConsolidation=false"},
    ]
    mirrored = container(image="mirror/ctl@sha256:0", env=env, args=["--feature-gates", "A=true"])
    found = report(workload("Deployment", "scaler", containers=[mirrored])).karpenter
    assert found.settings == {"interruption-queue": None, "feature-gates": "A=true"}


def test_the_cluster_autoscalers_flags_are_read_from_a_shell_line():
    line = (
        "./cluster-autoscaler --skip-nodes-with-local-storage=false --token=x --scale-down-enabled"
    )
    scaler = container(image="example/cluster-autoscaler:v1.33.0", command=["sh", "-c", line])
    found = report(workload("Deployment", "ca", containers=[scaler])).cluster_autoscaler
    assert found.version == "1.33.0"
    assert found.settings == {
        "skip-nodes-with-local-storage": "false",
        "scale-down-enabled": "true",
    }


def test_an_application_loses_its_inline_values_and_credentials():
    helm = {
        "values": "password: hunter2",
        "parameters": [{"name": "a", "value": "hunter2"}],
        "valueFiles": ["prod.yaml"],
    }
    source = {"repoURL": "https://bot:hunter2@github.com/o/r.git?token=hunter2", "helm": helm}
    found = report(
        resource("argoproj.io/v1alpha1", "Application", "pools", spec={"source": source})
    )
    assert "hunter2" not in repr(found)
    [kept] = found.applications[0].sources
    assert (kept.repo_url, kept.helm.inline) == (
        "https://github.com/o/r.git",
        ("values", "parameters"),
    )


def test_a_node_pool_gets_the_api_servers_defaults():
    bare = resource("karpenter.sh/v1", "NodePool", "a", spec={"template": {"spec": {}}})
    spec = report(bare).node_pools[0].spec
    assert (spec.consolidation_policy, spec.consolidate_after) == ("WhenEmptyOrUnderutilized", "0s")
    assert (spec.expire_after, spec.budgets[0].nodes) == ("720h", "10%")


def test_another_projects_node_pool_is_not_karpenters():
    assert report(node_pool() | {"apiVersion": "hypershift.openshift.io/v1beta1"}).node_pools == ()


def test_bottlerocket_keeps_pod_data_on_its_second_disk():
    disks = [
        {"deviceName": f"/dev/xvd{letter}", "ebs": {"volumeSize": size}}
        for letter, size in [("a", "4Gi"), ("b", "80Gi")]
    ]
    found = report(
        node_class(amiSelectorTerms=[{"alias": "bottlerocket@v1"}], blockDeviceMappings=disks)
    )
    assert found.node_classes[0].disk_bytes == 80 * GIB


def test_only_karpenters_events_are_kept_each_with_its_pool():
    def event(name, reason):
        subject = {"kind": "Node", "name": "a"}
        return resource(
            "v1", "Event", name, reason=reason, involvedObject=subject, lastTimestamp=ago(hours=1)
        )

    [kept] = report(node(), event("e1", "Unconsolidatable"), event("e2", "Rebooted")).events
    assert (kept.reason, kept.node, kept.pool) == ("Unconsolidatable", "a", "general")


def flux(controller, kind, name, deployed_by=None, **spec):
    labels = {
        f"kustomize.toolkit.fluxcd.io/{k}": v
        for k, v in [("name", deployed_by), ("namespace", "default")]
        if deployed_by
    }
    return resource(
        f"{controller}.toolkit.fluxcd.io/v1", kind, name, metadata={"labels": labels}, spec=spec
    )


def test_only_the_gitops_objects_that_lead_to_a_pool_are_kept(tmp_path):
    source = {"kind": "GitRepository", "name": "infra"}
    pool = node_pool()
    pool["metadata"]["labels"] = {
        "helm.toolkit.fluxcd.io/name": "pools",
        "helm.toolkit.fluxcd.io/namespace": "default",
    }
    objects = [
        pool,
        flux(
            "helm",
            "HelmRelease",
            "pools",
            "root",
            chart={"spec": {"sourceRef": source}},
            values={"key": "hunter2"},
        ),
        flux("helm", "HelmRelease", "shop", "root", chart={"spec": {"sourceRef": source}}),
        flux(
            "kustomize",
            "Kustomization",
            "root",
            "root",
            sourceRef=source,
            postBuild={"substitute": {"a": "hunter2"}},
        ),
        flux("source", "GitRepository", "infra", url="https://bot:hunter2@github.com/o/r"),
        flux("source", "GitRepository", "apps", url="https://github.com/o/apps"),
        resource("argoproj.io/v1alpha1", "Application", "shop", spec={}),
        resource(
            "argoproj.io/v1alpha1",
            "Application",
            "spoke",
            spec={"destination": {"name": "staging"}},
        ),
    ]
    (tmp_path / "dump.json").write_text(json.dumps(objects))
    [found] = read_reports([tmp_path])
    kept = (
        found.flux_releases
        + found.flux_kustomizations
        + found.flux_repositories
        + found.applications
    )
    assert [each.name for each in kept] == ["pools", "root", "infra", "spoke"]
    assert "hunter2" not in repr(found)


def test_pod_autoscalers_name_their_workload():
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    advice = {"recommendation": {"containerRecommendations": [{"target": {"cpu": "50m"}}] * 2}}
    found = report(
        resource(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "h",
            spec={"scaleTargetRef": target, "maxReplicas": 4},
        ),
        resource(
            "autoscaling.k8s.io/v1",
            "VerticalPodAutoscaler",
            "v",
            spec={"targetRef": target},
            status=advice,
        ),
    )
    [horizontal], [vertical] = found.horizontal_autoscalers, found.vertical_autoscalers
    assert (horizontal.workload, horizontal.min_replicas) == (Owner("Deployment", "web"), 1)
    assert (vertical.workload, vertical.target.cpu_millis) == (Owner("Deployment", "web"), 100)
