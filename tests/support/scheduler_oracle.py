"""Asks a real kube-scheduler where a pod may run.

The scheduler shows an extender the nodes that passed all its own filters. Ours notes them and
refuses them all, so a question binds nothing and needs no change to the pod's rules.
"""

import copy
import itertools
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from bot.model import keys
from bot.model.resources import Resources
from tests.support.objects import PREFERRED, REQUIRED, container, namespace, resource
from tests.support.server import PATIENCE_SECONDS

_CORE, _STORAGE = "/api/v1", "/apis/storage.k8s.io/v1"
_COLLECTIONS = {
    "Namespace": (_CORE, "namespaces"),
    "Pod": (_CORE, "pods"),
    "PersistentVolumeClaim": (_CORE, "persistentvolumeclaims"),
    "PersistentVolume": (_CORE, "persistentvolumes"),
    "Node": (_CORE, "nodes"),
    "CSINode": (_STORAGE, "csinodes"),
    "StorageClass": (_STORAGE, "storageclasses"),
}
_AT_ONCE = {"gracePeriodSeconds": 0}
_VALID_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?")


class _Extender(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.called:
            self.server.feasible[asked["Pod"]["metadata"]["name"]] = frozenset(asked["NodeNames"])
            self.server.called.notify()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"NodeNames": []}')

    def log_message(self, *_):
        pass


class Oracle:
    """Pods are named by their keys, such as `default/web-0`."""

    def __init__(self, plane, extender):
        self._plane, self._extender = plane, extender
        self._pods = {}
        self._numbers = itertools.count()

    def load(self, objects):
        """Replace the cluster. Pending pods, and kinds that no filter reads, are left out."""
        self._stop_scheduler()
        self._clear()
        objects = [each for each in objects if each["kind"] in _COLLECTIONS]
        self._pods = {
            _key(each): _unmerged(each)
            for each in objects
            if each["kind"] == "Pod" and each["spec"].get("nodeName")
        }
        self._plane.load([*(o for o in objects if o["kind"] != "Pod"), *self._pods.values()])
        for pod in self._pods.values():
            if pod["metadata"].get("deletionTimestamp"):
                self._plane.delete(pod, gracePeriodSeconds=3600)  # no kubelet will finish it

    def objects(self):
        """The cluster as the API server returns it."""
        return [item for kind in _COLLECTIONS for item in self._list(kind)]

    def feasible_nodes(self, key):
        """Where a replacement of the pod could run, its own node included."""
        pod = self._pods[key]
        self._plane.delete(pod, **_AT_ONCE)
        try:
            return self._settled_answer(pod)
        finally:
            self._plane.create(pod)

    def refused_moves(self, moves, *, remove=(), add=()):
        """The part of `moves`, a mapping of pod keys to node names, that the scheduler refuses.

        `remove` names nodes, and `add` pairs each `Node` record with its DaemonSet `Pod` records.
        The cluster is left as placed, so load it again before another placement.
        """
        self._stop_scheduler()
        for key, pod in list(self._pods.items()):
            if key in moves or pod["spec"]["nodeName"] in remove:
                self._plane.delete(pod, **_AT_ONCE)
                if key not in moves:
                    del self._pods[key]
        for name in remove:
            self._plane.delete(resource("v1", "Node", name))
        names = {node.name: self._add(node, list(daemons)) for node, daemons in add}
        waiting = dict(moves)
        # Affinity and spread can let a pod in once others are placed.
        while placed := [k for k, to in waiting.items() if self._move(k, names.get(to, to))]:
            waiting = {key: to for key, to in waiting.items() if key not in placed}
        for key in waiting:
            del self._pods[key]
        return waiting

    def _move(self, key, target):
        pod = self._pods[key]
        if target not in self._settled_answer(pod):
            return False
        self._pods[key] = pod | {"spec": pod["spec"] | {"nodeName": target}, "status": None}
        self._plane.create(self._pods[key])
        return True

    def _add(self, node, daemons):
        name = node.name if _VALID_NAME.fullmatch(node.name) else f"added-{next(self._numbers)}"
        pods = [_daemon(pod, f"{name}-daemon-{i}", name) for i, pod in enumerate(daemons)]
        # The stand-ins take their own slots, and request nothing else.
        room = node.allocatable - Resources.total(pod.requests for pod in daemons)
        for each in _node_objects(node, name, room + Resources(pods=len(pods))):
            self._plane.create(each)
        for pod in pods:
            self._plane.create(namespace(pod["metadata"]["namespace"]))
            self._plane.create(pod)
            self._pods[_key(pod)] = pod
        return name

    def _settled_answer(self, pod):
        """The scheduler's cache can lag behind its queue, so two answers in a row must agree."""
        if not self._plane.runs("kube-scheduler"):
            # It lists nodes and volumes before its first verdict, so those cannot lag.
            url = f"http://127.0.0.1:{self._extender.server_port}"
            extender = {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}
            self._plane.start_scheduler(extenders=[extender])
        answer = self._answer(pod)
        while (again := self._answer(pod)) != answer:
            answer = again
        return answer

    def _answer(self, pod):
        name, space = f"question-{next(self._numbers)}", pod["metadata"]["namespace"]
        metadata = {"namespace": space, "labels": pod["metadata"].get("labels", {})}
        spec = pod["spec"] | {"nodeName": None, "schedulerName": None}
        question = resource("v1", "Pod", name, metadata=metadata, spec=spec)
        self._plane.create(question)
        deadline = time.monotonic() + PATIENCE_SECONDS
        # With no feasible node the extender is not called, and only the condition tells.
        while not self._refused(space, name):
            assert time.monotonic() < deadline, self._plane.log("kube-scheduler")[-3000:]
        self._plane.delete(question, **_AT_ONCE)
        return self._extender.feasible.pop(name, frozenset())

    def _refused(self, space, name):
        with self._extender.called:  # each look at the pod costs the API server
            if self._extender.called.wait_for(lambda: name in self._extender.feasible, 0.02):
                return True
        status = self._plane.request("GET", f"{_CORE}/namespaces/{space}/pods/{name}")["status"]
        conditions = status.get("conditions", ())
        assert all(each["reason"] == "Unschedulable" for each in conditions), conditions
        return bool(conditions)

    def _stop_scheduler(self):
        if self._plane.runs("kube-scheduler"):
            self._plane.stop("kube-scheduler")

    def _list(self, kind):
        listed = self._plane.request("GET", "/".join(_COLLECTIONS[kind]))
        return [{"kind": kind, "apiVersion": listed["apiVersion"], **o} for o in listed["items"]]

    def _clear(self):
        for kind, (api, plural) in _COLLECTIONS.items():
            if kind == "Namespace":  # only a controller can finish deleting one
                continue
            for space in {each["metadata"].get("namespace") for each in self._list(kind)}:
                scope = f"{api}/namespaces/{space}" if space else api
                self._plane.request("DELETE", f"{scope}/{plural}", _AT_ONCE)


@contextmanager
def running_oracle(plane):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Extender) as http:
        http.feasible, http.called = {}, threading.Condition()
        threading.Thread(target=http.serve_forever, daemon=True).start()
        oracle = Oracle(plane, http)
        try:
            yield oracle
        finally:
            oracle.load([])
            http.shutdown()


def pod_terms(spec):
    """Every affinity term and spread constraint of a pod's spec."""
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = (spec.get("affinity") or {}).get(kind, {})
        yield from rules.get(REQUIRED, ())
        yield from (each["podAffinityTerm"] for each in rules.get(PREFERRED, ()))
    yield from spec.get("topologySpreadConstraints", ())


def drop_merged(term, field):
    """The API server merges label keys into the selector, and refuses a pod that has both."""
    selector = term.get("labelSelector") or {}
    if expressions := selector.get("matchExpressions"):
        selector["matchExpressions"] = [
            each for each in expressions if each["key"] not in term.get(field, ())
        ]


def _unmerged(pod):
    pod = copy.deepcopy(pod)
    for term in pod_terms(pod["spec"]):
        drop_merged(term, "matchLabelKeys")
        drop_merged(term, "mismatchLabelKeys")
    return pod


def _key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _node_objects(node, name, room):
    # The kubelet and the EBS driver add these when a node joins.
    own = {keys.HOSTNAME: name, "topology.ebs.csi.aws.com/zone": node.zone}
    metadata = {"labels": node.labels | {key: value for key, value in own.items() if value}}
    spec = {"taints": msgspec.to_builtins(node.taints), "unschedulable": node.cordoned}
    offered = {key: f"{n}m" if key == "cpu" else str(n) for key, n in room.amounts().items()}
    status = {"capacity": offered, "allocatable": offered}
    return [
        resource("v1", "Node", name, metadata=metadata, spec=spec, status=status),
        csi_node(name, node.attach_limits),
    ]


def csi_node(name, limits):
    drivers = [
        {"name": driver, "nodeID": name, "allocatable": {"count": count}}
        for driver, count in limits.items()
    ]
    return resource("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})


def _daemon(pod, name, node):
    ports = [
        {"containerPort": p.port, "hostPort": p.port, "protocol": p.protocol, "hostIP": p.ip}
        for p in pod.rules.host_ports
    ]
    metadata = {"namespace": pod.namespace or "default", "labels": pod.labels}
    spec = {"nodeName": node, "containers": [container(ports=ports)]}
    return resource("v1", "Pod", name, metadata=metadata, spec=spec)
