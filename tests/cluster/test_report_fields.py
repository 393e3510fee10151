"""What a report keeps of workloads, containers, classes and deployers."""

import json

import pytest
from msgspec.structs import replace

from bot.cluster.dump import read_reports
from bot.cluster.gitops import with_relevant_deployers
from bot.model import keys, wire
from bot.model.bounds import refuse_odd_report
from bot.model.containers import Container
from bot.model.errors import InputError
from bot.model.karpenter import BlockDevice
from bot.model.pods import Owner
from bot.model.quantity import GIB, MIB
from bot.model.report import (
    ContainerPolicy,
    CronSchedule,
    ScalingMetric,
    UpdateStrategy,
)
from bot.sources.deployers.revisions import deployed_revisions
from tests.support.objects import (
    container,
    node,
    node_pool,
    pod,
    report,
    resource,
    workload,
)
from tests.support.shop import CANARY, shop_objects, shop_report
from tests.support.store_objects import DIGEST, IMAGE_ID, container_status, store_objects


@pytest.fixture(scope="module")
def store():
    return with_relevant_deployers(report(store_objects()))


def named(records, name):
    [found] = [record for record in records if record.name == name]
    return found


@pytest.mark.parametrize(
    ("host_path", "mount", "is_data"),
    [
        ({"path": "/mnt/data"}, {}, True),
        ({"path": "/var/lib/mysql", "type": "DirectoryOrCreate"}, {}, True),
        ({"path": "/usr/share/elasticsearch/data"}, {}, True),
        ({"path": "/var/logbook"}, {}, True),
        ({"path": "/var/log/../lib/db"}, {}, True),
        ({"path": "/"}, {}, True),
        ({"path": "/mnt/data"}, {"readOnly": True}, False),
        ({"path": "/mnt/data"}, {"name": "another"}, False),
        ({"path": "/mnt/token", "type": "File"}, {}, False),
        ({"path": "/opt/agent/api", "type": "Socket"}, {}, False),
        ({"path": "/opt/agent/api.sock"}, {}, False),
        ({"path": "/var/log"}, {}, False),
        ({"path": "//var/run/datadog/"}, {}, False),
        ({"path": "/var"}, {"subPath": "log"}, False),
    ],
)
def test_a_host_path_is_data_if_it_is_written_and_not_the_systems(host_path, mount, is_data):
    writer = container(volumeMounts=[{"name": "v", "mountPath": "/v"} | mount])
    [found] = report(pod(containers=[writer], volumes=[{"name": "v", "hostPath": host_path}])).pods
    assert (found.local_volumes, found.host_data) == (("v",), ("v",) if is_data else ())


def test_one_writer_among_readers_makes_host_data():
    reader = container(volumeMounts=[{"name": "v", "readOnly": True}])
    writer = container("init", volumeMounts=[{"name": "v"}, {"name": "scratch"}])
    volumes = [{"name": "v", "hostPath": {"path": "/data"}}, {"name": "scratch", "emptyDir": {}}]
    found = report(pod(containers=[reader], initContainers=[writer], volumes=volumes), pod("z-0"))
    assert [member.host_data for member in found.pods] == [("v",), None]


@pytest.mark.parametrize(
    ("metadata", "spec", "empty"),
    [
        ({}, {}, ()),
        ({"labels": None}, {"taints": None}, ()),
        ({"labels": {"a": "b"}}, {"taints": [{"key": "a", "effect": "NoSchedule"}]}, ()),
        (
            {"labels": {}, "annotations": {}},
            {"taints": [], "startupTaints": []},
            ("annotations", "labels", "startupTaints", "taints"),
        ),
    ],
)
def test_an_empty_list_in_a_pools_template_is_not_an_absent_one(metadata, spec, empty):
    pool = node_pool(template=spec)
    pool["spec"]["template"]["metadata"] = metadata
    assert report(pool).node_pools[0].spec.empty_in_template == empty


def test_a_termination_handler_counts_while_it_may_run(store):
    handler = [container(image="mirror:5000/aws-node-termination-handler@sha256:00")]
    lookalike = [container(image="aws-node-termination-handler/other:1")]
    found = report(
        workload("Deployment", "queue", count=1, containers=handler),
        workload("Deployment", "stopped", count=0, containers=handler),
        workload("ReplicaSet", "queue-1", count=1, containers=handler),
        workload("DaemonSet", "other", containers=lookalike),
    )
    assert found.termination_handlers == ("default/queue",)
    assert store.termination_handlers == ("store/handler",)


def test_a_template_has_its_containers_as_written(store):
    cart = named(store.workloads, "cart")
    template, image = cart.pod_template, "example/app:1"

    assert template.containers == (
        Container("migrate", image, "init"),
        Container("proxy", image, "sidecar", {"cpu": 50}),
        Container("main", image, "main", {"cpu": 250}, {"cpu": 1000, "memory": GIB}),
    )
    assert (template.pod.requests.cpu_millis, template.pod.requests.memory_bytes) == (300, GIB)
    assert (template.pod.grace_seconds, template.priority_class) == (300, "shop")
    assert [rule.key for rule in template.pod.rules.node_selector] == [keys.ARCH]
    assert cart.template is None  # which would make it a DaemonSet


def test_each_kind_tells_how_it_replaces_or_starts_its_pods(store):
    cart, db, network, export = (
        named(store.workloads, n) for n in ("cart", "db", "network", "export")
    )

    assert cart.update_strategy == UpdateStrategy("RollingUpdate", "0", "25%")
    assert network.update_strategy == UpdateStrategy("RollingUpdate", "0", "1")
    assert (db.update_strategy, db.claim_templates) == (UpdateStrategy("OnDelete"), ("data",))
    assert db.pod_template.pod.host_data == ("files",)
    assert export.schedule == CronSchedule("0 3 * * *", "Etc/UTC", False, "Forbid")
    assert (export.parallelism, export.pod_template.pod.job) == (3, True)


@pytest.mark.parametrize(
    ("kind", "owner", "is_kept"),
    [
        ("ReplicaSet", ("Deployment", "web"), False),
        ("Job", ("CronJob", "web"), False),
        ("Job", None, True),
        ("StatefulSet", ("Prometheus", "web"), True),
    ],
)
def test_only_what_people_deploy_has_a_template(kind, owner, is_kept):
    [found] = report(workload(kind, "web", owner=owner)).workloads
    assert (found.pod_template is not None, found.marks is not None) == (is_kept, is_kept)


def test_a_null_inside_a_template_is_an_absent_field():
    found = workload("Deployment", "web", count=1, affinity=None)
    assert report(found).workloads[0].pod_template.containers


def test_replicas_share_one_record_of_each_container(store):
    [live], [restarts] = store.containers, store.restarts

    assert (live.workload, live.pods) == (Owner("Deployment", "cart"), 2)
    assert live.ready_digests == {"arm64": (DIGEST,)}
    assert (restarts.pod, restarts.count, restarts.oom_killed) == ("cart-5d8f-b", 4, True)


def test_an_image_that_crashes_on_arm64_is_not_ready_there():
    def running(name, on, **status):
        return pod(name, on, status={"containerStatuses": [container_status(**status)]})

    found = report(
        node("intel"),
        node("graviton", "m7g.xlarge"),
        running("web-0", "intel", image_id=f"docker-pullable://{IMAGE_ID}"),
        running("web-1", "graviton", ready=False, restarts=9, ended="Error"),
        pod("web-2", None),
        running("web-3", "intel", ready=False, image_id="docker://sha256:0"),
    )
    [live] = found.containers
    assert (live.pods, live.ready_digests) == (4, {"amd64": (DIGEST,)})
    assert live.unready_digests == ("sha256:0",)
    assert [(restarts.count, restarts.oom_killed) for restarts in found.restarts] == [(9, False)]


def test_a_finished_pod_leaves_only_its_oom_kill():
    def failed(name, reason):
        # Go's zero time, which must not get the report refused.
        ending = {"reason": reason, "finishedAt": "0001-01-01T00:00:00Z"}
        status = {"name": "main", "restartCount": 1, "state": {"terminated": ending}}
        return pod(name, owner="Job", status={"phase": "Failed", "containerStatuses": [status]})

    job = workload("Job", "export", owner=("CronJob", "nightly"))
    found = report(job, failed("export-a", "OOMKilled"), failed("export-b", "Error"))

    assert (found.pods, found.containers) == ((), ())
    [kill] = found.restarts
    assert (kill.workload, kill.oom_killed, kill.ended_at) == (
        Owner("CronJob", "nightly"),
        True,
        None,
    )


def test_a_pushed_time_with_no_zone_is_refused(store):
    [kill] = store.restarts
    odd = replace(store, restarts=(replace(kill, ended_at=kill.ended_at.replace(tzinfo=None)),))
    with pytest.raises(InputError, match="needs its zone"):
        refuse_odd_report(odd, "It")


def test_autoscalers_and_limit_ranges_keep_what_bounds_a_request(store):
    [horizontal], [vertical] = store.horizontal_autoscalers, store.vertical_autoscalers
    [limits] = store.limit_ranges[0].limits

    assert horizontal.metrics == (
        ScalingMetric("ContainerResource", "cpu", "Utilization", 60, container="main"),
        ScalingMetric("External", "backlog", "AverageValue", value="30"),
    )
    assert horizontal.owner == Owner("ScaledObject", "cart")
    assert (vertical.update_mode, vertical.policies) == ("Off", (ContainerPolicy("proxy", ()),))
    assert named(vertical.containers, "main").upper_bound.cpu_millis == 200
    assert limits.default_requests == {"cpu": 100, "memory": 512 * MIB}
    assert (limits.min, limits.max_ratio_millis) == ({"cpu": 10}, {"memory": 2500})


@pytest.mark.parametrize(
    ("annotations", "spec", "utilization"),
    [
        ({}, {}, 80),
        ({}, {"targetCPUUtilizationPercentage": 50}, 50),
        ({"autoscaling.alpha.kubernetes.io/metrics": "[]"}, {}, None),
    ],
)
def test_an_hpa_with_no_list_of_metrics(annotations, spec, utilization):
    spec = spec | {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 3}
    metadata = {"annotations": annotations}
    found = report(
        resource("autoscaling/v1", "HorizontalPodAutoscaler", "web", metadata=metadata, spec=spec)
    )
    metrics = found.horizontal_autoscalers[0].metrics
    assert metrics == (
        utilization and (ScalingMetric("Resource", "cpu", "Utilization", utilization),)
    )


def test_classes_of_both_kinds_may_share_a_name(store):
    [ec2], [auto_mode] = store.node_classes, store.auto_mode_classes

    assert ec2.block_devices == (BlockDevice("/dev/xvda", 100 * GIB, "gp3", 4000, 250),)
    assert (ec2.ami_alias, ec2.amis[0].architectures) == ("al2023@latest", ("arm64",))
    assert ec2.metadata_options["httpPutResponseHopLimit"] == 2
    assert ec2.metadata_options["httpTokens"] == "required"
    assert (ec2.conditions[0].status, ec2.conditions[0].message) == ("False", "No cluster CIDR")
    assert (len(ec2.subnets), ec2.capacity_reservations[0].instance_type) == (3, "m7g.xlarge")
    assert (auto_mode.name, auto_mode.disk_bytes) == (ec2.name, 160 * GIB)


def test_claims_nodes_and_pools_say_what_is_wrong_with_them(store):
    def reasons(conditions):
        return [(condition.type, condition.reason) for condition in conditions]

    assert reasons(store.node_claims[0].explained_conditions) == [
        ("Drifted", "AMIDrift"),
        ("Initialized", "StartupTaintsExist"),
    ]
    assert reasons(store.node_pools[0].conditions) == [("NodeClassReady", "NotReady")]
    assert reasons(store.nodes[0].faults) == [("DiskPressure", "")]
    lost = report(node(conditions={"Ready": "Unknown", "DiskPressure": "False"}))
    assert reasons(lost.nodes[0].faults) == [("Ready", "")]


def test_of_the_cnis_environment_only_named_settings_are_kept(store):
    assert store.vpc_cni.version == "1.20.4"
    assert store.vpc_cni.settings == {"ENABLE_PREFIX_DELEGATION": "true", "WARM_IP_TARGET": None}


def test_the_canary_is_in_no_field(store):
    assert json.dumps(store_objects()).count(CANARY) > 30
    assert CANARY.encode() not in wire.gunzip(wire.encode(store), "it")


def test_the_deployers_of_workloads_are_kept_apart_from_those_of_pools(tmp_path):
    source = {"repoURL": "https://github.com/example/idle"}
    idle = resource("argoproj.io/v1alpha1", "Application", "idle", spec={"source": source})
    (dump := tmp_path / "dump.json").write_text(
        json.dumps([*shop_objects(), *store_objects(), idle])
    )

    [found], before = read_reports([dump]), shop_report()

    others = found.other_deployers
    added = set(others.applications) - set(before.other_deployers.applications)
    assert [(app.name, app.dry_source.path) for app in added] == [("store", "store")]
    assert [release.chart_version for release in others.flux_releases] == ["1.2.3"]
    assert [overlay.force for overlay in others.flux_kustomizations] == [True]
    assert [repository.name for repository in others.flux_repositories] == ["store"]
    assert (found.applications, found.flux_releases) == (before.applications, ())
    assert deployed_revisions(found) == deployed_revisions(before) != {}
