"""Choose, among the resources that could be a live pool, the one that is."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from bot.model.settings import SourceMapping
from bot.model.text import code
from bot.sources.deployers.remotes import default_branches
from bot.sources.files import Files
from bot.sources.formats.terraform.layout import Layout
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import Plan, is_mapped, plans_of
from bot.sources.formats.terraform.runs import OTHER_WORKSPACE
from bot.sources.formats.terraform.values import Unknown, Value
from bot.sources.mapping import CURE, SETTINGS_FILE, mapping_for
from bot.sources.names import environments_in, shared_words
from bot.sources.refusals import Code, Refused

_ENVIRONMENT = re.compile(r"(\w+_)?(env|environment|stage)(_name)?")


@dataclass(frozen=True)
class Candidate:
    plan: Plan
    resource: Resource
    clusters: Sequence[Value]
    fault: Refused | None = None  # why it does not equal the live pool
    is_named: bool = True  # False when its name is unknown, and could be the pool's

    def __str__(self) -> str:
        return f"{code(self.resource.address)} in {self.plan.root}"


@dataclass(frozen=True)
class Owner:
    plan: Plan
    resource: Resource
    plans: Sequence[Plan]  # all those of its repository
    how: str


class Search:
    """The Terraform of every repository that is bound to a cluster, evaluated once."""

    def __init__(
        self, repositories: Sequence[Files], cluster: str | None, words: tuple[str, ...]
    ) -> None:
        self._cluster = cluster
        self._layouts = [Layout(files, words) for files in default_branches(repositories)]
        self._plans: dict[tuple[Layout, SourceMapping | None], list[Plan]] = {}
        self.failures: list[Refused] = []
        self.failed: list[Plan] = []  # those that may be this cluster's

    def owner(
        self, name: str, find: Callable[[Plan], Iterable[Candidate]], doubt_defaults: bool = False
    ) -> Owner | None:
        """None when nothing in any root has the name."""
        mappings = {each: mapping_for(each.files, self._cluster, name) for each in self._layouts}
        plans = [plan for pair in mappings.items() for plan in self._plans_of(*pair)]
        if doubt_defaults and not any(each.is_named for plan in plans for each in find(plan)):
            plans = [*map(switched_on, plans)]
        mapped = [p for p in plans if (m := mappings[p.root.layout]) and is_mapped(p, m)]
        searched = mapped if any(mappings.values()) else plans
        self.failures = [plan.failure for plan in searched if plan.failure]
        self.failed = [
            plan
            for plan in searched
            if plan.failure and may_be_ours(plan, plan.clusters, self._cluster)
        ]
        found = [candidate for plan in searched for candidate in find(plan)]
        if not any(candidate.is_named for candidate in found):
            self.failures += [candidate.fault for candidate in found if candidate.fault]
            return None
        chosen, why = self._choose(found, is_mapped=bool(mapped))
        if not mapped:
            _check_one_environment(chosen)
        layout = chosen.plan.root.layout
        peers = [plan for plan in plans if plan.root.layout is layout]
        if chosen.plan.root.doubts_defaults:
            why += " A default switches it off, and is taken to be overridden from outside."
        how = f"Terraform defines it as {chosen}, at {chosen.resource.place}. {why}"
        return Owner(chosen.plan, chosen.resource, peers, how)

    def _plans_of(self, layout: Layout, mapping: SourceMapping | None) -> list[Plan]:
        if (layout, mapping) not in self._plans:
            self._plans[layout, mapping] = plans_of(layout, self._cluster, mapping)
        return self._plans[layout, mapping]

    def _choose(self, found: list[Candidate], is_mapped: bool) -> tuple[Candidate, str]:
        named = [candidate for candidate in found if candidate.is_named]
        if ours := [
            c
            for c in named
            if any(name.data == self._cluster for name in c.clusters if self._cluster)
        ]:
            return _only(ours), "The cluster's name picks that root."
        if is_mapped:
            return _only(named), f"`{SETTINGS_FILE}` picks that root."
        possible = [c for c in found if may_be_ours(c.plan, c.clusters, self._cluster)]
        if not any(candidate.is_named for candidate in possible):
            if self.failures:
                raise self.failures[0]
            cause = f"Terraform defines this name only for other clusters, such as {named[0]}."
            raise Refused(Code.NOT_FOUND, f"{cause} {CURE}", named[0].resource.place)
        chosen = _only(self._likest(possible))
        if self.failures:
            raise self.failures[0]
        return chosen, (
            "Nothing else fits as well, but the source does not show which cluster it is applied "
            "to, and other clusters may use it."
        )

    def _likest(self, candidates: list[Candidate]) -> list[Candidate]:
        """For `shop-prod`, a root under `blog` yields to one under `shop`, even if drifted."""
        words = [shared_words(each.plan.root.label, self._cluster) for each in candidates]
        pairs = zip(candidates, words, strict=True)
        return [each for each, own in pairs if not any(own < other for other in words)]


def may_be_ours(plan: Plan, names: Sequence[Value], cluster: str | None) -> bool:
    """Of a root that does not give the cluster's name."""
    ours, theirs = map(environments_in, (cluster or "", plan.root.label))
    is_elsewhere = ours and theirs and ours.isdisjoint(theirs)
    return not is_elsewhere and any(_may_name(name, cluster) for name in names)


def _may_name(name: Value, cluster: str | None) -> bool:
    if isinstance(name.data, Unknown):
        return cluster is None or name.data.may_be(cluster)
    return cluster is None or not isinstance(name.data, str)


def switched_on(plan: Plan) -> Plan:
    """The pool exists, so a root with no variable file in Git must get its switch from outside."""
    root = plan.root
    if not plan.run.has_switched_off or root.var_files or root.layout.automatic_files(root.folder):
        return plan
    return replace(root, doubts_defaults=True).plan({})


def _check_one_environment(chosen: Candidate) -> None:
    """A root that is told its environment from outside is applied to more than one."""
    variable = next(filter(_ENVIRONMENT.fullmatch, sorted(chosen.plan.run.unset)), None)
    if variable and not environments_in(chosen.plan.root.label):
        cause = (
            f"The variable {code(variable)} is set outside the repository, so several "
            f"environments may use {chosen.plan.root}. {CURE}"
        )
        raise Refused(Code.SHARED, cause, chosen.resource.place)


def _only(candidates: list[Candidate]) -> Candidate:
    """One that cannot be read is still a rival. One that differs from the live pool is not."""
    rivals = [c for c in candidates if not (c.fault and c.fault.code is Code.DRIFTED)]
    first, *others = sorted(rivals or candidates, key=lambda each: each.fault is not None)
    if first.fault:
        raise first.fault
    if others:
        cause = f"Both {first} and {others[0]} could be its source. {CURE}"
        raise Refused(Code.AMBIGUOUS, cause, first.resource.place)
    if first.plan.run.uses_workspace and first.plan.root.workspace == OTHER_WORKSPACE:
        cause = f"Several workspaces may use {first.plan.root}, and this cluster's is unknown."
        raise Refused(Code.SHARED, f"{cause} {CURE}", first.resource.place)
    return first
