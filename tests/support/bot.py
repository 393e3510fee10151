"""The server's jobs in this process, with a small cluster, a fake GitHub and a clock of our own."""

import asyncio
import json
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from decimal import Decimal
from unittest import mock

import aiohttp
import msgspec
from msgspec.structs import replace
from ruamel.yaml import YAML

from bot.github import throttle
from bot.github.app import AppCredentials, GitHubApp
from bot.github.events import GitHubEvent, events_in
from bot.github.webhooks import verified_delivery
from bot.model import wire
from bot.model.keys import NODE_POOL
from bot.model.ledger import Ledger
from bot.pull_requests import pulls
from bot.scheduling import catalogue
from bot.server.config import Config
from bot.server.events.handler import EventHandler
from bot.server.http.intake import add_history, check_bill, check_report
from bot.server.reviews import worker_tasks
from bot.server.reviews.reviewer import Reviewer
from bot.server.reviews.sources import SourceReader
from bot.store.database import open_database, sqlite_url
from bot.store.store import Store
from renderers.names import branch_of
from tests.support import objects
from tests.support.fake_github import FakeGitHub
from tests.support.reviews import RATES, bill, remembering_reviews
from tests.support.server import holder

REPOSITORY = "acme/infra"
POOLS = "pools.yaml"
SETTINGS = ".github/nodeopt.yml"
SPOT_RATES = {name: Decimal(rate) / 4 for name, rate in RATES.items()}

# These tests are about what follows a review, which takes twice as long over the whole catalogue.
_FEW_TYPES = {
    name: instance
    for name, instance in catalogue.shipped().items()
    if instance.family in ("c6i", "m5", "m6a", "m6i", "m7i", "p3")
}
_review_once = remembering_reviews()

_POOL = """\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: {name}
spec:
  limits: {{cpu: 1000}}
  template:
    spec:
      nodeClassRef: {{group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}
      requirements:
        - {{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}}
        - {{key: karpenter.k8s.aws/instance-family, operator: In, values: [m6i]}}
        - {{key: karpenter.k8s.aws/instance-size, operator: In, values: [4xlarge]}}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 1m
"""


def manifests(*names):
    return "---\n".join(_POOL.format(name=name) for name in names)


def idle_pool(pool, pod_cpu="1", used_cpu="48"):
    """A NodePool, and three large nodes of it, each with the one pod of a workload."""
    name = pool["metadata"]["name"]
    nodes = [f"{name}-{index}" for index in range(3)]
    apps = [name, f"{name}-cache", f"{name}-queue"]  # replicas of one may not share a last node
    # Without the selector, the pools of one cluster could take each other's pods.
    spec = {"cpu": pod_cpu, "memory": f"{4 * int(pod_cpu)}Gi", "nodeSelector": {NODE_POOL: name}}
    return [
        pool | {"status": {"resources": {"cpu": used_cpu}}},
        [objects.node(each, "m6i.4xlarge", pool=name) for each in nodes],
        [objects.pod(f"{app}-0", node, **spec) for app, node in zip(apps, nodes, strict=True)],
    ]


def deployed_by_argo(pool, folder, **source):
    """Mark the pool, and return a live Application that deploys it from the folder."""
    tracked = f"pools:karpenter.sh/NodePool:/{pool['metadata']['name']}"
    pool["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": tracked}
    source = {"repoURL": f"https://github.com/{REPOSITORY}.git", "path": folder} | source
    spec = {"source": source, "destination": {"name": "in-cluster"}}
    kind, where = ("argoproj.io/v1alpha1", "Application"), {"namespace": "argocd"}
    return objects.resource(*kind, "pools", metadata=where, spec=spec)


class _Inline:
    async def run(self, function, *arguments):
        return function(*arguments)


class Bot:
    """Each pool has three large nodes that are nearly idle, so each has a recommendation."""

    def __init__(self, folder, github, runner, store, session, pools):
        self.now = objects.NOW
        self.cluster = "prod"  # the one that reports and is reviewed
        self.github, self.store, self._run = github, store, runner.run
        github.now = lambda: self.now
        self.infra = github.create_repository(REPOSITORY, {POOLS: manifests(*pools)})
        self.full = set()  # pools at their limit, which get no recommendation
        self.cpu = dict.fromkeys(pools, "1")  # of each pod
        self.unread = set()  # kinds
        self.others = [objects.pdb("nothing")]
        self.stated = {}  # fields of each report
        self.deploy()
        app = GitHubApp(session, AppCredentials(github.app_id, github.private_key, github.api_url))
        config = {
            "clusters": {"prod": holder("prod", bill="main", repositories=[REPOSITORY])},
            "bills": {"main": holder("main")},
            "github": {"app_id": int(github.app_id)},
            "reports": {"min_history_hours": 0},
        }
        reader = SourceReader(app, store, _Inline(), folder / "checkouts")
        config = msgspec.convert(config, Config)
        self.reviewer = Reviewer(config, store, _Inline(), reader, lambda: self.now)
        self.handler = EventHandler(self.reviewer, app)
        self.push_bill()
        self.report()

    def wait(self, **span):
        self.now += timedelta(**span)

    def deploy(self):
        """The cluster takes the default branch."""
        self.live = list(YAML(typ="safe").load_all(self.infra.read(POOLS)))

    def rule_out(self, size):
        """A DaemonSet cannot run on that size from now on, so the edit leaves it out."""
        affinity = objects.node_affinity([objects.expression(objects.SIZE, "NotIn", size)])
        self.others.append(objects.workload("DaemonSet", f"not-on-{size}", affinity=affinity))

    def allow_spot(self):
        """From the next report on, each pool has a Spot proposal beside its bundle."""
        self.others.append(objects.karpenter(INTERRUPTION_QUEUE="prod"))
        self.store_bill(bill(spot=SPOT_RATES))

    def forget_everything(self):
        """Of pull requests, as after a restore from an old backup."""
        version, _ = self._run(self.store.ledger("prod"))
        self._run(self.store.save_ledger("prod", version, wire.encode(Ledger())))

    @property
    def ledger(self):
        return wire.decode(self._run(self.store.ledger(self.cluster))[1], Ledger, "The ledger")

    def bind(self, cluster, *repositories):
        clusters = self.reviewer.config.clusters
        clusters[cluster] = replace(clusters["prod"], repositories=repositories)

    def configure(self, **settings):
        return self.infra.push({SETTINGS: json.dumps(settings)})

    def push_bill(self, times=1, rates=RATES):
        summary = bill({name: Decimal(rate) * Decimal(str(times)) for name, rate in rates.items()})
        self.store_bill(summary)

    def store_bill(self, summary):
        months = check_bill(wire.encode(summary), self.now)
        self._run(self.store.replace_bill_months("main", months, self.now))

    def report(self):
        report = objects.report(self.others, *map(self._objects_of, self.live))
        kinds = tuple(kind for kind in report.kinds if kind not in self.unread)
        report = replace(report, taken_at=self.now, kinds=kinds, **self.stated)
        if "NodePool" in self.unread:
            report = replace(report, node_pools=())
        self.store_report(report)

    def store_report(self, report):
        checked = check_report(wire.encode(report), self.now)

        async def added(stored):
            return add_history(stored, checked.history, self.now)

        self._run(self.store.add_report(self.cluster, self.now, checked.body, self.now))
        self._run(self.store.update_history(self.cluster, added))

    def _objects_of(self, pool):
        name = pool["metadata"]["name"]
        return idle_pool(pool, self.cpu[name], "999" if name in self.full else "48")

    def review(self):
        """Each pool's outcome, by its name, or by `NAME spot`."""
        self.wait(seconds=1)
        self._run(self.reviewer.review(self.cluster))
        return {f"{row.pool} {row.lever or ''}".strip(): row for row in self.last_run.pools}

    def next_day(self, days=1):
        self.wait(days=days)
        self.report()
        return self.review()

    @property
    def review_status(self):
        return self._run(self.reviewer.review_status(self.cluster))

    @property
    def last_run(self):
        return self.review_status.last_run

    def handle(self, delivery):
        """Whether it led to a review."""
        if clusters := self.clusters_woken_by(delivery):
            self.review()
        return bool(clusters)

    def clusters_woken_by(self, delivery):
        self.wait(seconds=1)
        event = verified_delivery(delivery.headers, delivery.body, self.github.webhook_secret)
        clusters = []
        for notice in events_in(event):
            stored = msgspec.json.decode(msgspec.json.encode(notice), type=GitHubEvent)
            clusters += self._run(self.handler.handle(event.delivery_id, stored))
        return clusters

    def command(self, where, words, by="alice"):
        """The comment, and the text of each answer."""
        comment, earlier = where.comment(f"/nodeopt {words}", by), len(where.comments)
        self.handle(self.github.delivery(comment))
        return comment, [each.body for each in where.comments[earlier:]]

    def tick(self, pool, by="alice", lever=None):
        branch = branch_of("prod", "nodepool", pool, lever).removeprefix("nodeopt/prod")
        return self.handle(self.github.tick(self.dashboard, f"{branch} ", by))

    @property
    def dashboard(self):
        return self.infra.issues[-1]

    def pulls(self, pool, lever=None):
        branch = branch_of("prod", "nodepool", pool, lever)
        return [pull for pull in self.infra.pull_requests if pull.branch == branch]

    @contextmanager
    def watching(self):
        """The operations that write meanwhile."""
        start, operations = len(self.github.writes), []
        yield operations
        operations += [write.operation for write in self.github.writes[start:]]


@contextmanager
def running_bot(folder, pools=("web",)):
    async def session():
        return aiohttp.ClientSession()

    with ExitStack() as stack:
        # Days pass in seconds here.
        stack.enter_context(mock.patch.object(throttle, "WRITES_PER_MINUTE", 100_000))
        stack.enter_context(mock.patch.object(pulls, "_MERGE_WAITS_SECONDS", (0, 0)))
        stack.enter_context(mock.patch.object(catalogue, "shipped", _FEW_TYPES.copy))
        stack.enter_context(mock.patch.object(worker_tasks, "review_cluster", _review_once))
        github = stack.enter_context(FakeGitHub(folder / "github"))
        store = Store(stack.enter_context(open_database(sqlite_url(folder / "nodeopt.db"))))
        runner = stack.enter_context(asyncio.Runner())
        client = runner.run(session())
        stack.callback(lambda: runner.run(client.close()))
        yield Bot(folder, github, runner, store, client, pools)
