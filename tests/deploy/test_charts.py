"""What helm renders. tests/agent/test_cluster.py gives it to a real API server."""

import json
import re
import subprocess
from importlib.metadata import version

import pytest
import typer
import yaml

from bot.cli.main import app
from bot.model import keys
from bot.server.config import read_config
from bot.simulation.blockers import blockers_in
from tests.support.charts import APP, CONFIG, VARIANTS, helm, objects, pod_of, render
from tests.support.objects import bound_volume, cluster_autoscaler, group_node, node, node_pool, pod
from tests.support.outside import ROOT, program
from tests.support.reviews import cluster_of

CHARTS = ("server", "agent", "bill")


def container_of(variant):
    return pod_of(render(variant))["spec"]["containers"][0]


def parsed(variant):
    """The options that the real command makes of a container's arguments."""
    command, words = typer.main.get_command(app), list(container_of(variant)["args"])
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command.make_context("nodeopt", words).params


def config_of(rendered, folder):
    (file := folder / "server.yml").write_text(rendered["ConfigMap"]["data"]["server.yml"])
    return read_config(file)


def files_of(variant):
    """The paths at which the pod sees its ConfigMaps' and Secrets' keys."""
    volumes = {each["name"]: each for each in pod_of(render(variant))["spec"]["volumes"]}
    for mount in container_of(variant)["volumeMounts"]:
        volume = volumes[mount["name"]]
        for source in volume.get("projected", {}).get("sources", [volume]):
            names = [item["path"] for item in source.get("secret", {}).get("items", ())]
            if source.get("configMap", {}).get("name") == f"nodeopt-{variant}":
                names += render(variant)["ConfigMap"]["data"]
            yield from (f"{mount['mountPath']}/{name}" for name in names)


def with_app(**settings):
    return {"config": CONFIG | {"github": APP | settings}, "github": {"existingSecret": "app"}}


def test_lint_passes_with_no_values():
    folders = [ROOT / "deploy" / chart for chart in CHARTS]
    result = subprocess.run([program("helm"), "lint", "--strict", *folders], capture_output=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("variant", ["server-postgresql", "agent-kubelets", "bill-irsa"])
def test_lint_passes_with_every_option(variant):
    chart, values = VARIANTS[variant]
    result = helm("lint", "--strict", chart=chart, values=values)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


def test_the_charts_share_their_helpers_and_the_packages_version():
    assert len({(ROOT / f"deploy/{c}/templates/_helpers.tpl").read_text() for c in CHARTS}) == 1
    images = {container_of(chart)["image"] for chart in CHARTS}
    assert images == {f"registry.example.com/nodeopt:{version('nodeopt')}"}


@pytest.mark.parametrize(
    ("chart", "values", "cure"),
    [
        ("server", {"image": {}}, "Set image.repository"),
        ("server", {"config": None}, "--set-file config=server.yml"),
        ("server", {"config": "server.yml"}, "Set config to the content of server.yml"),
        ("server", {"replicas": 2}, "SQLite serves one replica"),
        ("server", {"replicaCount": 2}, "replicaCount"),
        ("server", {"config": CONFIG | {"github": APP}}, "set github.existingSecret"),
        ("server", with_app(private_key_file=None), "set github.private_key_file to a path"),
        ("server", with_app(private_key_file="/home/me/app.pem"), "to a path below"),
        ("server", with_app(webhook_secret_file="../secret"), "to a path below"),
        ("server", {"ingress": {"enabled": True}}, "Set ingress.host"),
        ("agent", {"server": ""}, "Set server"),
        ("agent", {"existingSecret": ""}, "Set existingSecret"),
        ("agent", {"prometheus": {"url": "https://me:word@example.com"}}, "in a Secret"),
        ("agent", {"prometheus": {"url": "http://p", "existingSecret": "p"}}, "not both"),
        ("bill", {"sources": []}, "Set sources"),
        ("bill", {"sources": ["bills/cur"]}, "s3://"),
    ],
)
def test_bad_values_are_refused_with_the_cure(chart, values, cure):
    result = helm("template", chart=chart, values=values)
    assert result.returncode == 1
    assert cure in result.stderr


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_command_takes_the_arguments_and_finds_its_file(variant):
    options = parsed(variant)
    assert str(options.get("config") or options["token_file"]) in set(files_of(variant))


def test_values_reach_the_commands():
    assert parsed("agent-prometheus")["prometheus_url"] == "http://prometheus.monitoring:9090"
    agent = parsed("agent-kubelets")
    assert (agent["name"], agent["kubelet_stats"], agent["interval"]) == ("shop", True, 3600)
    assert list(parsed("bill-irsa")["sources"]) == VARIANTS["bill-irsa"][1]["sources"]
    assert (parsed("bill-irsa")["prices"], parsed("bill")["prices"]) == ("aws", None)
    assert parsed("server")["port"] == container_of("server")["ports"][0]["containerPort"]


def test_the_source_reads_each_variable_that_a_chart_sets():
    names = {each["name"] for v in VARIANTS for each in container_of(v)["env"] or ()}
    ours = {name for name in names if name.startswith("NODEOPT_")}
    files = [*ROOT.glob("bot/cli/*.py"), *ROOT.glob("bot/server/**/*.py")]
    read = {name for file in files for name in re.findall(r'"(NODEOPT_\w+)"', file.read_text())}
    assert ours
    assert ours <= read


def test_the_server_reads_an_inline_config_and_finds_the_apps_files(tmp_path):
    config = config_of(render("server-postgresql"), tmp_path)

    assert (config.github.app_id, config.reviews.daily_at) == (1234567, "03:17")
    assert config.clusters["shop"].bill == "main"
    names = ("server.yml", config.github.private_key_file, config.github.webhook_secret_file)
    assert set(files_of("server-postgresql")) == {f"/etc/nodeopt/{name}" for name in names}


def test_a_config_file_is_kept_as_saved_and_a_change_restarts_the_server(tmp_path):
    text = "\ufeff# {{ Ours }}\r\n" + yaml.safe_dump(CONFIG).replace("\n", "\r\n")
    saved = objects("server", {"config": text})

    assert saved["ConfigMap"]["data"]["server.yml"] == text
    assert config_of(saved, tmp_path) == config_of(render("server"), tmp_path)
    before, after = (pod_of(each)["metadata"]["annotations"] for each in (render("server"), saved))
    assert before["checksum/config"] != after["checksum/config"]


def test_sqlite_has_one_writer_and_a_claim_that_outlives_the_release():
    rendered = render("server")
    claim = rendered["PersistentVolumeClaim"]["metadata"]
    mounts = {each["name"]: each["mountPath"] for each in container_of("server")["volumeMounts"]}

    assert rendered["Deployment"]["spec"]["strategy"] == {"type": "Recreate"}
    assert claim["annotations"] == {"helm.sh/resource-policy": "keep"}
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": claim["name"]}}
    assert volume in pod_of(rendered)["spec"]["volumes"]
    assert mounts["data"] == str(parsed("server")["data_dir"])
    assert "PodDisruptionBudget" not in rendered
    assert "PersistentVolumeClaim" not in render("server-own-claim")


def test_replicas_on_postgresql_are_spread_protected_and_scraped():
    rendered = render("server-postgresql")
    spec = pod_of(rendered)["spec"]
    selector = {"matchLabels": rendered["Service"]["spec"]["selector"]}

    assert "persistentVolumeClaim" not in json.dumps(rendered)
    assert selector["matchLabels"].items() <= pod_of(rendered)["metadata"]["labels"].items()
    assert selector["matchLabels"].items() <= rendered["Service"]["metadata"]["labels"].items()
    spread = {c["topologyKey"]: c["labelSelector"] for c in spec["topologySpreadConstraints"]}
    assert spread == {keys.ZONE: selector, keys.HOSTNAME: selector}
    assert rendered["PodDisruptionBudget"]["spec"]["selector"] == selector
    assert rendered["ServiceMonitor"]["spec"]["selector"] == selector
    (endpoint,) = rendered["ServiceMonitor"]["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"] == {"name": "metrics", "key": "token"}


def test_a_service_monitor_gets_a_new_token_that_the_server_has_too():
    rendered, again = render("server-behind-alb"), objects(*VARIANTS["server-behind-alb"])
    source = {"name": rendered["Secret"]["metadata"]["name"], "key": "token"}
    (endpoint,) = rendered["ServiceMonitor"]["spec"]["endpoints"]
    variable = {"name": "NODEOPT_METRICS_TOKEN", "valueFrom": {"secretKeyRef": source}}

    assert endpoint["authorization"]["credentials"] == source
    assert variable in container_of("server-behind-alb")["env"]
    assert rendered["Secret"]["data"] != again["Secret"]["data"]
    assert pod_of(rendered)["metadata"]["annotations"] != pod_of(again)["metadata"]["annotations"]
    assert "Secret" not in render("server-postgresql")


def test_the_server_exposes_neither_its_metrics_nor_a_kubernetes_token():
    rendered = render("server-postgresql")
    (rule,) = rendered["Ingress"]["spec"]["rules"]
    assert [each["path"] for each in rule["http"]["paths"]] == ["/v1", "/webhooks"]
    assert pod_of(rendered)["spec"]["automountServiceAccountToken"] is False


@pytest.mark.parametrize("chart", CHARTS)
def test_no_pod_of_ours_holds_a_node_even_in_kube_system(chart):
    ours = pod_of(render(chart))
    karpenter = [node_pool(), node("a"), node("b")]
    group = [cluster_autoscaler(), group_node("a"), group_node("b")]

    def reasons(cluster, annotations):
        running = pod(namespace="kube-system", annotations=annotations, **ours["spec"])
        claim, volume = bound_volume("nodeopt-server")
        claim["metadata"]["namespace"] = "kube-system"
        found = blockers_in(cluster_of(cluster, running, claim, volume))
        return [each.reason for each in found if each.pod == "kube-system/web-0"]

    assert reasons(karpenter, ours["metadata"]["annotations"]) == []
    assert reasons(group, ours["metadata"]["annotations"]) == []
    assert reasons(group, {})
