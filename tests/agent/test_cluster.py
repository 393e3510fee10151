"""The charts on a real API server, and the agent there with the account that its chart makes."""

import gzip
import json
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
import yaml
from msgspec.structs import asdict, replace

from bot.agent import api
from bot.agent.collect import collect_once
from bot.cluster.dump import read_reports, report_of
from bot.cluster.kinds import KINDS
from bot.model import wire
from bot.model.errors import InputError
from bot.model.report import ClusterReport
from tests.agent.fakes import event, serving
from tests.support.charts import VARIANTS, pod_of, render
from tests.support.command import NODEOPT, nodeopt
from tests.support.control_plane import running_control_plane
from tests.support.formats import spelled_out
from tests.support.objects import namespace, node, pod
from tests.support.outside import ROOT, program
from tests.support.server import PATIENCE_SECONDS, Server, eventually, holder, token_of
from tests.support.shop import CANARY, shop_objects, shop_report
from tests.support.store_objects import store_objects


@pytest.fixture(scope="module")
def plane():
    """Not the shared one: these tests report on all that it holds, and restart it."""
    with running_control_plane() as plane:
        yield plane


@pytest.fixture(scope="module")
def shop(plane):
    plane.install_karpenter()
    plane.install_open_crds("Application")
    plane.install_agent()
    plane.load(shop_objects())
    return plane


@pytest.fixture
def log_in(shop, tmp_path, monkeypatch):
    def log_in(**user):
        monkeypatch.setenv("KUBECONFIG", str(shop.kubeconfig(tmp_path / "kubeconfig", **user)))

    log_in(token=shop.token())
    return log_in


def account(shop, name, *grant):
    """The token of a new ServiceAccount, with a role of its own if one is given."""
    shop.kubectl("create", "serviceaccount", name, "-n", "nodeopt")
    if grant:
        shop.kubectl("create", "clusterrole", name, *grant)
        bind(shop, name, name)
    return shop.token(name)


def bind(shop, name, role):
    subject = f"--serviceaccount=nodeopt:{name}"
    shop.kubectl("create", "clusterrolebinding", name, f"--clusterrole={role}", subject)


class Watcher:
    """`nodeopt agent` as a process, and a server that keeps what it pushes."""

    def __init__(self, folder):
        self.file = folder / "agent.log"
        self.reports = []
        self.status = 201

    def receive(self, request):
        if (status := self.status) == 201:
            self.reports.append(wire.decode(request.body, ClusterReport, "the push"))
        return status, {"message": "Noted."}

    def logged(self, name, **fields):
        entries = map(json.loads, self.file.read_text().split("\n")[:-1])
        return [e for e in entries if e["event"] == name and fields.items() <= e.items()]

    def until(self, look):
        return eventually(look, self.file.read_text)

    def departed(self):
        # A push that a signal cuts short is sent again, and the server stores it once.
        stored = {wire.encode(report): report for report in self.reports}
        return [each.name for report in stored.values() for each in report.departed]


@contextmanager
def running_agent(folder, interval=1):
    agent = Watcher(folder)
    with serving(agent.receive) as url, agent.file.open("w") as log:
        words = ["agent", "--context=test", f"--server={url}", f"--interval={interval}"]
        env = os.environ | {"NODEOPT_TOKEN": "token"}
        process = subprocess.Popen([*NODEOPT, *words], stderr=log, cwd=ROOT, env=env)
        try:
            agent.until(lambda: len(agent.logged("watching")) >= 3 and agent.reports)
            yield agent
            process.terminate()
            assert process.wait(PATIENCE_SECONDS) == 0, agent.file.read_text()
        finally:
            process.kill()
            process.wait()
    assert CANARY not in agent.file.read_text()


def test_every_chart_is_admitted_where_pod_security_is_restricted(plane):
    plane.create(namespace("strict", **{"pod-security.kubernetes.io/enforce": "restricted"}))

    def create(*items):
        text = yaml.safe_dump_all(items).replace("namespace: nodeopt\n", "namespace: strict\n")
        return plane.kubectl("apply", "--server-side", "--dry-run=server", "-f-", stdin=text)

    # Pod Security judges only Pods. The server has no ServiceMonitor without the operator.
    items = [each for v in VARIANTS for each in (*render(v).values(), pod_of(render(v)))]
    items = [each for each in items if each["kind"] != "ServiceMonitor"]
    assert len(create(*items).splitlines()) == len(items)

    lax = pod_of(render("server"))
    del lax["spec"]["containers"][0]["securityContext"]["capabilities"]
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        create(lax)


def test_the_report_equals_that_of_a_dump(shop, log_in, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 40)
    live = collect_once("test")
    served = [kind.resource for kind in KINDS if kind.name in live.kinds]
    dump = shop.kubectl("get", ",".join(served), "-A", "-o", "json", "--show-managed-fields")
    (tmp_path / "dump.json").write_text(dump)
    (dumped,) = read_reports([tmp_path / "dump.json"])

    comparable = replace(
        live,
        taken_at=dumped.taken_at,
        kinds=dumped.kinds,
        unread={},
        not_installed=(),
        agent_version=None,
    )
    assert asdict(comparable) == asdict(dumped)
    # A dump cannot show that a kind was asked for and had no objects.
    assert set(dumped.kinds) < set(live.kinds)
    assert {p.name for p in live.pods} >= {p.name for p in shop_report().pods}
    assert len(live.node_pools) == len(shop_report().node_pools)
    assert live.karpenter == shop_report().karpenter
    assert CANARY in dump


def test_only_kinds_without_a_crd_are_unread(log_in):
    report = collect_once("test")

    assert report.unread.pop("VolumeUsage")
    assert report.unread["HelmRelease"].endswith("no CRD helmreleases.helm.toolkit.fluxcd.io")
    assert all("no CRD" in reason for reason in report.unread.values())
    assert sorted([*report.kinds, *report.unread]) == sorted(kind.name for kind in KINDS)


def test_a_forbidden_kind_is_unread_and_the_rest_is_reported(shop, log_in):
    log_in(token=account(shop, "nodes-only", "--verb=list", "--resource=nodes"))

    report = collect_once("test")

    assert report.kinds == ("Node",)
    assert report.nodes
    assert report.unread["Pod"] == "no permission to read pods (HTTP 403)"
    # The API server forbids both, and only one exists.
    assert "403" in report.unread["NodePool"]
    assert {"HelmRelease", "Provisioner"} <= set(report.not_installed)


def test_the_manuals_recipe_tells_empty_absent_and_forbidden_apart(shop, log_in, tmp_path):
    allowed = "--resource=nodes,pods,namespaces,replicationcontrollers"
    log_in(token=account(shop, "piper", "--verb=list", allowed))
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)
    [recipe] = [block for block in blocks if "kubectl get" in block]
    kubectl = shlex.join([str(program("kubectl")), f"--cache-dir={shop.folder / 'cache'}"])
    functions = (
        f'kubectl() {{ command {kubectl} "$@"; }}; nodeopt() {{ {shlex.join(NODEOPT)} "$@"; }}'
    )
    (folder := tmp_path / "work").mkdir()

    subprocess.run(["sh", "-ec", f"{functions}\n{recipe}"], cwd=folder, check=True)

    [file] = folder.iterdir()
    [piped], live = read_reports([file]), collect_once("test")
    assert piped.kinds == live.kinds == ("Namespace", "Node", "Pod", "ReplicationController")
    assert (piped.pods, piped.not_installed) == (live.pods, live.not_installed)
    assert piped.unread.items() == live.unread.items() - {
        ("VolumeUsage", live.unread["VolumeUsage"])
    }
    assert (piped.empty_lists, file.stat().st_mode & 0o777) == (0, 0o600)
    assert CANARY.encode() not in gzip.decompress(file.read_bytes())


def test_a_user_who_may_read_nothing_is_told_which_role_to_bind(shop, log_in):
    log_in(token=account(shop, "nobody"))
    with pytest.raises(InputError, match="deploy/agent"):
        collect_once("test")


def test_an_unknown_token_is_told_to_log_in(log_in):
    log_in(token="unknown")
    with pytest.raises(InputError, match="Log in again"):
        collect_once("test")


def test_exec_credentials_are_used(shop, log_in):
    version = "client.authentication.k8s.io/v1beta1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": shop.token()}}
    script = f"print({json.dumps(answer)!r})"
    log_in(exec={"apiVersion": version, "command": sys.executable, "args": ["-c", script]})

    assert collect_once("test").pods


def test_the_canary_reaches_no_report_log_or_database(log_in, tmp_path):
    (folder := tmp_path / "server").mkdir()
    env = os.environ | {"NODEOPT_TOKEN": token_of("prod")}
    words = ["agent", "--context=test", "--name=prod"]
    written = nodeopt(*words, "--output", tmp_path / "report.json.gz")
    # What the server stores later is made of the stored report, so no review is waited for.
    config = {"clusters": {"prod": holder("prod")}, "reviews": {"after_push_seconds": 3600}}
    with Server(folder, config) as server:
        pushed = nodeopt(*words, "--once", "--server", server.url, env=env)
        assert (written.returncode, pushed.returncode) == (0, 0), written.stderr + pushed.stderr
        assert server.status("prod")["stored"]["reports"] == 1

    assert read_reports([tmp_path / "report.json.gz"])[0].cluster == "prod"
    texts = [gzip.decompress((tmp_path / "report.json.gz").read_bytes())]
    texts += [(written.stderr + pushed.stderr).encode()]
    texts += [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    texts += stored_values(folder / "data")
    assert sum(b"ip-10-0-13-142" in text and b"export-82n8c" in text for text in texts) >= 2
    assert not [text for text in texts if CANARY.encode() in text]


def stored_values(folder):
    """Every gzipped value in the server's databases, unpacked."""
    for file in folder.iterdir():
        if file.is_file() and file.read_bytes().startswith(b"SQLite"):
            with closing(sqlite3.connect(file)) as database:
                for (table,) in database.execute("SELECT tbl_name FROM sqlite_master").fetchall():
                    values = (
                        v for row in database.execute(f'SELECT * FROM "{table}"') for v in row
                    )
                    yield from (wire.gunzip(v, table) for v in values if isinstance(v, bytes))


def test_an_interruption_is_reported_after_its_node_and_event_have_gone(shop, log_in, tmp_path):
    spot = node("interrupted", pool="spot")
    warning, noise = event(spot), event(spot, "Rebooted", message=CANARY)
    # The only later report is the one that the agent takes as it ends.
    with running_agent(tmp_path, interval=3600) as agent:
        shop.load([spot, warning, noise])
        for item in (warning, noise, spot):
            shop.delete(item)
        agent.until(lambda: agent.logged("node gone", node="interrupted"))

    last = agent.reports[-1]
    events = [(e.reason, e.node, e.pool) for e in last.events if e.name == "interrupted"]
    assert events == [("SpotInterrupted", "interrupted", "spot")]
    assert [(each.name, each.pool) for each in last.departed] == [("interrupted", "spot")]
    assert "interrupted" not in [each.name for each in last.nodes]


def test_the_agent_outlives_a_restart_a_revoked_token_and_an_outage(shop, log_in, tmp_path):
    (token := tmp_path / "token").write_text(account(shop, "old") + "\n")
    bind(shop, "old", "nodeopt-agent")
    log_in(tokenFile=str(token))
    shop.load([node("unseen"), later := node("later")])
    with running_agent(tmp_path) as agent:
        agent.status = 503
        agent.until(lambda: agent.logged("push failed", waiting=2))
        token.write_text(shop.token())
        shop.kubectl("delete", "serviceaccount", "old", "-n", "nodeopt")
        shop.stop("kube-apiserver")
        try:
            shop.etcdctl("del", "/registry/minions/unseen")
            agent.until(lambda: agent.logged("no report"))
        finally:
            shop.start_api_server()
        agent.status = 201
        agent.until(lambda: "unseen" in agent.departed())
        shop.delete(later)
        agent.until(lambda: "later" in agent.departed())

    assert agent.logged("watch expired", kind="Node")
    assert sorted(agent.departed()) == ["later", "unseen"]
    assert len(agent.reports) >= len(agent.logged("report taken"))


def test_the_scheduler_binds_a_pending_pod(shop):
    waiting = pod("waiting", None, nodeSelector={"kubernetes.io/hostname": "roomy"})
    shop.load([node("roomy"), waiting])
    shop.start_scheduler()
    try:
        path = "/api/v1/namespaces/default/pods/waiting"
        assert eventually(lambda: shop.request("GET", path)["spec"].get("nodeName")) == "roomy"
    finally:
        shop.stop("kube-scheduler")


def test_objects_read_the_same_before_and_after_the_api_server_fills_them_in(shop, log_in):
    """Last in this file, since it adds to the cluster."""
    shop.install_open_crds("NodeClass", "VerticalPodAutoscaler")
    absent = ("Kustomization", "HelmRelease", "GitRepository")
    objects = [item for item in store_objects() if item["kind"] not in absent]
    shop.load(objects)
    live, written = collect_once("test"), report_of(objects, "the test")

    def comparable(record):
        # The server dates each object, and names who wrote it.
        fields = spelled_out(record) | {"created_at": None}
        return fields | {"marks": (fields.get("marks") or {}).get("annotations")}

    for field in (
        "workloads",
        "containers",
        "restarts",
        "limit_ranges",
        "disruption_budgets",
        "horizontal_autoscalers",
        "vertical_autoscalers",
        "node_pools",
        "node_classes",
        "auto_mode_classes",
        "node_claims",
    ):
        records = [comparable(record) for record in getattr(live, field)]
        assert getattr(written, field), field
        for record in getattr(written, field):
            assert comparable(record) in records, field
    assert live.termination_handlers == ("store/handler",)
    assert "store" in [application.name for application in live.other_deployers.applications]
    assert CANARY.encode() not in gzip.decompress(wire.encode(live))
