"""A pod's affinity and spread, with label keys and namespaces resolved."""

from msgspec import field

from bot.cluster.schema import LabelSelector, Metadata, NodeSelector, NodeSelectorTerm, Schema
from bot.model.labels import Operator, Requirement, Selector
from bot.model.pods import NodeTerm, PodSelector, PodTerm, Spread

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class _SelectsPods(Schema):
    topology_key: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def labels(self, pod: Metadata) -> Selector | None:
        if self.label_selector is None:
            return None
        keys: dict[Operator, tuple[str, ...]]
        keys = {"In": self.match_label_keys, "NotIn": self.mismatch_label_keys}
        own = tuple(
            Requirement(key, operator, (pod.labels[key],))
            for operator in keys
            for key in keys[operator]
            if key in pod.labels
        )
        # Newer API servers have merged these into the selector already.
        return tuple(dict.fromkeys(self.label_selector.selector() + own))


class _PodAffinityTerm(_SelectsPods):
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None

    def term(self, pod: Metadata) -> PodTerm:
        if self.namespace_selector is None:
            pods = PodSelector(self.labels(pod), self.namespaces or (pod.namespace,))
        else:
            scope = self.namespace_selector.selector()
            pods = PodSelector(self.labels(pod), self.namespaces, scope)
        return PodTerm(pods, self.topology_key)


class SpreadConstraint(_SelectsPods):
    max_skew: int = 1
    min_domains: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"

    @property
    def hard(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"

    def spread(self, pod: Metadata) -> Spread:
        return Spread(
            # An empty selector counts no pod (podtopologyspread/common.go).
            PodSelector(self.labels(pod) or None, (pod.namespace,)),
            self.topology_key,
            self.max_skew,
            self.min_domains,
            honors_affinity=self.node_affinity_policy == "Honor",
            honors_taints=self.node_taints_policy == "Honor",
        )


class _WeightedPodTerm(Schema):
    pod_affinity_term: _PodAffinityTerm
    weight: int = 1


class _PodAffinity(Schema):
    required: tuple[_PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[_WeightedPodTerm, ...] = field(default=(), name=_PREFERRED)

    def hard(self, pod: Metadata) -> tuple[PodTerm, ...]:
        return tuple(term.term(pod) for term in self.required)

    def soft(self, pod: Metadata) -> tuple[PodTerm, ...]:
        heaviest_first = sorted(self.preferred, key=lambda entry: -entry.weight)
        return tuple(entry.pod_affinity_term.term(pod) for entry in heaviest_first)


class _WeightedNodeTerm(Schema):
    preference: NodeSelectorTerm
    weight: int = 1


class _NodeAffinity(Schema):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[_WeightedNodeTerm, ...] = field(default=(), name=_PREFERRED)

    def hard(self) -> tuple[NodeTerm, ...] | None:
        return self.required.terms() if self.required else None

    def soft(self) -> tuple[NodeTerm, ...]:
        heaviest_first = sorted(self.preferred, key=lambda entry: -entry.weight)
        return tuple(entry.preference.term() for entry in heaviest_first)


class Affinity(Schema):
    node_affinity: _NodeAffinity = _NodeAffinity()
    pod_affinity: _PodAffinity = _PodAffinity()
    pod_anti_affinity: _PodAffinity = _PodAffinity()
