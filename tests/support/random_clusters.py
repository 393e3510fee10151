"""Seeded clusters that a real API server accepts, crowded enough for every filter to matter.

Pods sit on random nodes, whatever their rules say, as they may once labels and taints change.
"""

from random import Random

from bot.model import keys
from tests.support import objects
from tests.support.objects import PREFERRED, REQUIRED, ZONES, container, expression, resource
from tests.support.scheduler_oracle import csi_node

NODES = tuple(f"n{index}" for index in range(10))
PODS = 70
GPU, HUGE_PAGES, DISK = "nvidia.com/gpu", "hugepages-2Mi", "ephemeral-storage"
EBS_ZONE = "topology.ebs.csi.aws.com/zone"
CORDON = "node.kubernetes.io/unschedulable"
_TEAMS = {"default": "red", "shop": "red", "batch": "blue"}
_APPS = ("web", "api", "db", "queue")
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


def random_cluster(seed):
    return _Cluster(seed).objects


class _Cluster(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.objects = [objects.namespace(name, team=team) for name, team in _TEAMS.items()]
        self._claims = {name: [] for name in _TEAMS}
        self._ports_taken = set()
        # With every rule common at once, few nodes would be refused for a single reason.
        themes = (
            {self._resources: 0.45, self._resize: 0.15},
            {self._node_affinity: 0.4, self._node_selector: 0.1, self._ports: 0.4},
            {self._affinity: 0.6, self._anti_affinity: 0.15},
            {self._spreads: 0.9, self._node_selector: 0.1},
            {self._volumes: 0.5},
        )
        rare = {feature: 0.04 for theme in themes for feature in theme}
        self._odds = rare | {self._tolerations: 0.45} | themes[seed % len(themes)]
        topology = {"matchLabelExpressions": [{"key": keys.ZONE, "values": self.some(ZONES)}]}
        self.objects.append(
            resource(
                "storage.k8s.io/v1",
                "StorageClass",
                "gp3",
                provisioner=keys.EBS_DRIVER,
                volumeBindingMode="WaitForFirstConsumer",
                allowedTopologies=[topology],
            )
        )
        for name in NODES:
            limits = self.maybe(0.8, {keys.EBS_DRIVER: self.randint(1, 3)})
            self.objects += [self._node(name), csi_node(name, limits)]
        for index in range(PODS):
            self.objects.append(self._pod(index))

    def chance(self, odds):
        return self.random() < odds

    def maybe(self, odds, fields):
        return fields if self.chance(odds) else {}

    def some(self, choices):
        return self.sample(choices, self.randint(1, 2))

    def _node(self, name):
        zone = self.choice(ZONES) if self.chance(0.9) else None
        labels = {
            EBS_ZONE: zone,
            "rack": self.choice(("r1", "r2", "r3", "r4", None)),
            "rank": self.choice(("1", "5", "10", "20", "high", None)),
        }
        allocatable = {
            "cpu": self.choice(("3500m", "6", "8")),
            "memory": self.choice(("4Gi", "6e9", "8G")),
            "pods": str(self.choice((6, 9, 20, 20, 20))),
            DISK: self.choice(("2Gi", "20Gi")),
            **self.maybe(0.6, {GPU: self.choice("248")}),
            **self.maybe(0.6, {HUGE_PAGES: self.choice(("128Mi", "512Mi"))}),
        }
        taint = {"key": "only", "value": self.choice("xy"), "effect": self.choice(_EFFECTS)}
        spec = self.maybe(0.3, {"taints": [taint]}) | self.maybe(0.1, {"unschedulable": True})
        return objects.node(name, zone=zone, labels=labels, allocatable=allocatable, **spec)

    def _pod(self, index):
        pod = objects.pod(
            f"{self.choice(_APPS)}-{index}",
            self.choice(NODES),
            cpu=self.choice(("0", "10m", "0.1")),
            memory=self.choice(("0", "32Mi", "1e8")),
            namespace=self.choice(("default", "default", "default", "shop", "batch")),
            labels=self.maybe(0.8, {"hash": self.choice("ab")}),
            terminating=self.chance(0.1),
            affinity={},
        )
        pod["status"] = None
        for feature, odds in self._odds.items():
            if self.chance(odds):
                feature(pod, pod["spec"])
        return pod

    def _container(self, name, **fields):
        whole = self.choice(({}, {}, {}, {GPU: self.choice("12")}, {HUGE_PAGES: "64Mi"}))
        requests = {
            "cpu": self.choice(("100m", ".25", "500500u", "1")),
            "memory": self.choice(("64Mi", "0.5Gi", "700M", "1e9", "1500m")),
            **self.maybe(0.2, {DISK: self.choice(("1Gi", "3Gi"))}),
        }
        return container(name, requests=requests | whole, limits=whole, **fields)

    def _resources(self, pod, spec):
        if self.chance(0.2):
            spec["resources"] = {"requests": {"cpu": self.choice("12"), "memory": "1Gi"}}
        else:
            spec["containers"] = [self._container(f"c{i}") for i in range(self.randint(1, 2))]
            spec["initContainers"] = [
                self._container(f"i{i}", **self.maybe(0.5, {"restartPolicy": "Always"}))
                for i in range(self.randint(0, 3))
            ]
        spec |= self.maybe(0.3, {"overhead": {"cpu": "500m", "memory": "400Mi"}})

    def _resize(self, pod, spec):
        def status(each):
            given, held = (
                each["resources"]["requests"] | {"cpu": self.choice(("50m", "1", "2"))}
                for _ in range(2)
            )
            return {
                "name": each["name"],
                "allocatedResources": given,
                "resources": {"requests": held},
            }

        if "resources" in spec:  # such a pod cannot be resized
            return
        spec["containers"][0]["resources"]["requests"]["cpu"] = self.choice(("100m", "4"))
        infeasible = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
        pod["status"] = {
            "containerStatuses": [status(each) for each in spec["containers"]],
            **self.maybe(0.5, {"conditions": [infeasible]}),
        }

    def _tolerations(self, pod, spec):
        kinds = (
            {"operator": "Exists"},
            {"key": "only", "operator": "Exists"},
            {"key": "only", "value": self.choice("xy")},
            {"key": CORDON, "operator": "Exists"},
        )
        spec["tolerations"] = [
            each | self.maybe(0.4, {"effect": self.choice(_EFFECTS)}) for each in self.some(kinds)
        ]

    def _node_selector(self, pod, spec):
        spec["nodeSelector"] = self.choice(({keys.ZONE: self.choice(ZONES)}, {"rack": "r1"}))

    def _node_term(self):
        expressions = (
            expression(keys.ZONE, "In", *self.some(ZONES)),
            expression("rack", "NotIn", *self.some(("r1", "r2", "r3"))),
            expression(self.choice(("rack", "rank")), "Exists"),
            expression(self.choice(("rack", "rank")), "DoesNotExist"),
            expression("rank", "Gt", self.choice(("1", "5"))),
            expression("rank", "Lt", self.choice(("10", "20"))),
        )
        field = expression("metadata.name", self.choice(("In", "NotIn")), self.choice(NODES))
        labels = self.maybe(0.8, {"matchExpressions": self.some(expressions)})
        return labels | self.maybe(0.3, {"matchFields": [field]})

    def _node_affinity(self, pod, spec):
        terms = [self._node_term() for _ in range(self.randint(1, 2))]
        spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}

    def _selects(self, pod, key):
        own = pod["metadata"]["labels"]["app"]
        selectors = (
            *[{"matchLabels": {"app": own}}] * 5,
            *[{"matchLabels": {"app": self.choice(_APPS)}}] * 2,
            {"matchExpressions": [expression("app", "In", *self.some(_APPS))]},
            {"matchExpressions": [expression("app", "NotIn", *self.sample(_APPS, 3))]},
            {},
            None,
        )
        selector = self.choice(selectors)
        label_keys = self.maybe(0.3 if selector is not None else 0, {"matchLabelKeys": ["hash"]})
        return {"topologyKey": key, "labelSelector": selector, **label_keys}

    def _pod_term(self, pod):
        term = self._selects(pod, self.choice((keys.HOSTNAME, keys.HOSTNAME, keys.ZONE, "rack")))
        if term["labelSelector"] is not None and "matchLabelKeys" not in term:
            term |= self.maybe(0.3, {"mismatchLabelKeys": ["hash"]})
        scope = self.choice(({}, {"matchLabels": {"team": self.choice(("red", "blue"))}}))
        term |= self.maybe(0.25, {"namespaces": self.some(list(_TEAMS))})
        return term | self.maybe(0.3, {"namespaceSelector": scope})

    def _pod_terms(self, pod):
        terms = [self._pod_term(pod) for _ in range(self.choice((1, 1, 2)))]
        if self.chance(0.1):
            return {PREFERRED: [{"weight": 1, "podAffinityTerm": each} for each in terms]}
        return {REQUIRED: terms}

    def _affinity(self, pod, spec):
        if self.chance(0.15):  # the first of its group
            pod["metadata"]["labels"]["app"] = app = pod["metadata"]["name"]
            spec["affinity"] |= objects.together(objects.term(app, "rack"))
        else:
            spec["affinity"]["podAffinity"] = self._pod_terms(pod)

    def _anti_affinity(self, pod, spec):
        spec["affinity"]["podAntiAffinity"] = self._pod_terms(pod)

    def _spreads(self, pod, spec):
        spec["topologySpreadConstraints"] = [
            self._spread(pod, key) for key in self.some((keys.ZONE, keys.HOSTNAME, "rack"))
        ]
        if self.chance(0.4):  # so that the affinity policy has something to honour
            spec["nodeSelector"] = {keys.ZONE: self.choice(ZONES)}

    def _spread(self, pod, key):
        spread = self._selects(pod, key) | {"maxSkew": self.choice((1, 1, 2))}
        if self.chance(0.1):
            return spread | {"whenUnsatisfiable": "ScheduleAnyway"}
        return {
            **spread,
            "whenUnsatisfiable": "DoNotSchedule",
            **self.maybe(0.3, {"minDomains": self.choice((3, 5, 12))}),
            **self.maybe(0.5, {"nodeAffinityPolicy": self.choice(("Honor", "Ignore", "Ignore"))}),
            **self.maybe(0.5, {"nodeTaintsPolicy": self.choice(("Honor", "Honor", "Ignore"))}),
        }

    def _ports(self, pod, spec):
        number = self.choice((80, 80, 443))
        port = {"containerPort": number, **self.maybe(0.3, {"protocol": "UDP"})}
        address = self.choice(("", "0.0.0.0", "127.0.0.1", "127.0.0.2", "127.0.0.3", None))
        # No kubelet admits one port twice, and the scheduler would free it when either pod left.
        everywhere = address in ("", "0.0.0.0", None)
        taken = (spec["nodeName"], number, port.get("protocol"), everywhere or address)
        if taken in self._ports_taken:
            return
        self._ports_taken.add(taken)
        holder = spec["containers"][0]
        if self.chance(0.3):
            holder = container("ports", **self.maybe(0.7, {"restartPolicy": "Always"}))
            spec.setdefault("initContainers", []).append(holder)
        if address is None:
            spec["hostNetwork"] = True
        else:
            port |= {"hostPort": number, "hostIP": address}
        holder["ports"] = [port]

    def _volumes(self, pod, spec):
        space = pod["metadata"]["namespace"]
        earlier = self._claims[space]
        claims = [self.choice(earlier)] if earlier and self.chance(0.3) else []
        claims += [self._claim(space) for _ in range(self.randint(0 if claims else 1, 2))]
        spec["volumes"] = objects.mounts(*claims)

    def _claim(self, space):
        name = f"data-{len(self.objects)}"
        self._claims[space].append(name)
        zones = self.some(ZONES)
        place = self.choice(("zone", "zone", "label", "term", "anywhere", "unbound"))
        pins = [expression(self.choice((keys.ZONE, EBS_ZONE)), "In", *zones)] * (place == "zone")
        claim, volume = objects.bound_volume(name, *pins)
        modes = {"accessModes": ["ReadWriteMany"]}
        claim["metadata"]["namespace"] = space
        claim["spec"] |= {**modes, "resources": {"requests": {"storage": "10Gi"}}}
        if place == "unbound":
            self.objects.append(
                claim | {"spec": claim["spec"] | {"volumeName": ""}, "status": None}
            )
            return name
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        volume["spec"] |= modes
        if place == "label":
            volume["metadata"]["labels"] = {keys.ZONE: "__".join(zones)}
        if place == "term":
            volume["spec"]["nodeAffinity"] = {
                "required": {"nodeSelectorTerms": [self._node_term()]}
            }
        self.objects += [claim, volume]
        return name
