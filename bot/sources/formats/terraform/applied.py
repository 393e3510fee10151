"""One resource of one root as a unit: manifests, a Helm release or a managed node group."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cache, lru_cache
from itertools import tee

from bot.model.text import code, count
from bot.sources.documents import Object
from bot.sources.formats.goals import Alternatives, Goal
from bot.sources.formats.helm import Chart, Release
from bot.sources.formats.helm.overrides import as_override
from bot.sources.formats.terraform import edits, groups, manifests, releases
from bot.sources.formats.terraform.layout import is_code
from bot.sources.formats.terraform.readers import ReadingRoot, readers_of, words_of_readers
from bot.sources.formats.terraform.recreation import destroys, forced_new, rekeyed, triggered
from bot.sources.formats.terraform.resources import PRESUMED_GROUP, Resource
from bot.sources.formats.terraform.rewrites import reshaped, written
from bot.sources.formats.terraform.roots import EvaluatedRoot
from bot.sources.formats.terraform.runs import OTHER_WORKSPACE
from bot.sources.formats.terraform.values import Site, ValueKind, sites_in
from bot.sources.formats.units import Edited, Renderable
from bot.sources.patterns import COMMENT

_VERSIONS_KEPT = 4


class Applied(Renderable):
    """A resource that applies manifests. The other kinds of resource build on it."""

    is_presumed = False  # its module was not read, so nothing about it can be proved

    def __init__(
        self, plan: EvaluatedRoot, resource: Resource, peers: Sequence[EvaluatedRoot]
    ) -> None:
        """Take one resource of `plan`. `peers` are all the evaluated roots of its repository."""
        self.plan, self.resource, self.peers = plan, resource, peers
        self.files, self.place = plan.root.layout.files, resource.place
        self._planned = lru_cache(_VERSIONS_KEPT)(lambda version: plan.root.plan(dict(version)))
        # A copy of a `tee` replays the readers found so far, and then finds more.
        self._readers_of = cache(lambda *about: tee(readers_of(plan, peers, *about), 1)[0])

    @property
    def description(self) -> str:
        return f"{code(self.resource.address)} in {self.plan.root}"

    def paths(self) -> Sequence[str]:
        """Leave out the manifests of the root's other resources."""
        sources = (site.node.source.path for site in self.sites(self.plan, self.resource))
        return list(dict.fromkeys([*sources, *sorted(filter(is_code, self.plan.run.reads))]))

    def render(self, edited: Edited) -> Sequence[Object]:
        plan = self.plan_with(edited)
        return [found for own in self._own(plan) for found in self.objects(plan, own, edited)]

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        plan, resource = self._holding(goal, edited)
        sites = self.sites(plan, resource)
        if goal.old is None and not goal.added:
            yield from edits.as_attempts(edits.new_fields(goal, sites))
        yield from edits.as_attempts(edits.at_sites(goal, sites))
        yield from edits.as_attempts(edits.new_fields(goal, sites))

    def objects(self, plan: EvaluatedRoot, resource: Resource, edited: Edited) -> Sequence[Object]:
        return manifests.objects_of(resource)

    def sites(self, plan: EvaluatedRoot, resource: Resource) -> Sequence[Site]:
        return sites_in(manifests.body_of(resource))

    def plan_with(self, edited: Edited) -> EvaluatedRoot:
        """Return the root, evaluated with the edit. Raises `Refused`."""
        version = frozenset(item for item in edited.items() if item[0] in self.plan.run.reads)
        plan = self._planned(version) if version else self.plan
        if plan.failure:
            raise plan.failure
        return plan

    def is_edited(self, edited: Edited) -> bool:
        return not self.plan.run.reads.isdisjoint(edited)

    def recreation(self, edited: Edited) -> str | None:
        """Say why the apply would destroy the resource and create it again, and the cure."""
        own, now = self.resource, self._own(self.plan_with(edited))
        kept = [other for other in now if other.state_address == own.state_address]
        if now and not kept:
            return rekeyed(own, "object") if destroys(own) else None
        for other in kept if destroys(own) else ():
            if other.settings.plain != own.settings.plain and (cause := forced_new(own)):
                return cause
            if trigger := triggered(other, self.plan, self.plan_with(edited)):
                return trigger.cause
        return None

    def omission(self, edited: Edited) -> str | None:
        """Say why Terraform would plan nothing for what the edit changes, and the cure."""
        ignored, old = groups.ignored_by(self.resource), self.resource.settings.plain
        for now in self._own(self.plan_with(edited)) if ignored else ():
            changed = {key for key, value in now.settings.plain.items() if value != old.get(key)}
            is_itself = now.state_address == self.resource.state_address
            if is_itself and changed and ignored & {"all", *changed}:
                return f"{code(now.address)} has it in `ignore_changes`. First remove that entry."
        return self._set_from_outside(edited)

    def objection(self, edited: Edited) -> str | None:
        """Say what else the edit changes, in this root or another."""
        spared = self._spared(self.plan_with(edited))
        for reader in self._readers(edited):
            plan, is_own = reader.plan, reader.is_own
            if plan.failure:
                where = f" (see {plan.failure.place})" if plan.failure.place else ""
                cause = f"{str(plan.failure).rstrip('.')}{where}"
                return f"a part of {plan.root} may read it, and cannot be evaluated. {cause}"
            if address := reader.moved_by(edited, spared if is_own else ()):
                if is_own:
                    return f"it also sets {code(address)}"
                is_any = plan.run.uses_workspace and plan.root.workspace == OTHER_WORKSPACE
                return f"it also serves {'other workspaces of ' if is_any else ''}{plan.root}"
        return None

    def account(self, edited: Edited) -> str:
        """Say what the evaluation of the other roots showed, and what it cannot show."""
        others = {str(reader.plan.root) for reader in self._readers(edited) if not reader.is_own}
        unchanged = (
            f"Nothing differs in {count(len(others), 'other configuration')} that reads it. "
        )
        return (
            f"{unchanged if others else ''}Terraform was not run, so state, providers and "
            "variables from outside the repository were not evaluated: read the plan before you "
            "apply."
        )

    def _set_from_outside(self, edited: Edited) -> str | None:
        """Say which variable's default the edit changes, though a pipeline sets that variable.

        Only a file that Terraform loads by itself is sure to beat the environment.
        """
        root = self.plan.root
        if not edited.keys().isdisjoint(root.layout.automatic_files(root.folder)):
            return None
        after = {name: node.text for node, name in self.plan_with(edited).run.defaults.items()}
        for node, name in self.plan.run.defaults.items():
            if after.get(name) == node.text:
                continue
            variable = f"TF_VAR_{name}"
            for path, text in self.files.containing(variable):
                if re.search(rf"{re.escape(variable)}\b", COMMENT.sub("", text)):
                    return f"{code(path)} sets {code(variable)}. Change the value there."
        return None

    def _own(self, plan: EvaluatedRoot) -> list[Resource]:
        """Return the resource as the edit leaves it, and any of its type that the edit adds."""
        others = {other.state_address for other in self.plan.resources.values()}
        others.remove(self.resource.state_address)
        kin = (other for other in plan.resources.values() if other.type == self.resource.type)
        return [other for other in kin if other.state_address not in others]

    def _spared(self, plan: EvaluatedRoot) -> set[str]:
        """Return the state addresses that are meant to change."""
        return {own.state_address for own in (self.resource, *self._own(plan))}

    def _holding(self, goal: Goal, edited: Edited) -> tuple[EvaluatedRoot, Resource]:
        plan = self.plan_with(edited)
        own = self._own(plan)
        holders = (
            other for other in own if own[1:] and goal.found in self.objects(plan, other, edited)
        )
        return plan, next(holders, own[0])

    def _readers(self, edited: Edited) -> Iterator[ReadingRoot]:
        for path, text in edited.items():
            yield from copy(self._readers_of(path, words_of_readers(self.files, path, text)))


class AppliedRelease(Applied):
    """A `helm_release`."""

    @property
    def release(self) -> Release:
        return releases.release_of(self.plan, self.resource)

    def paths(self) -> Sequence[str]:
        chart = releases.chart_of(self.plan, self.resource)
        return [*super().paths(), *(chart.paths() if isinstance(chart, Chart) else ())]

    def objects(self, plan: EvaluatedRoot, resource: Resource, edited: Edited) -> Sequence[Object]:
        return releases.release_of(plan, resource).render(edited)

    def sites(self, plan: EvaluatedRoot, resource: Resource) -> Sequence[Site]:
        return sites_in(*map(resource.settings.get, ("values", "set", "set_list")))

    def is_general(self, path: str) -> bool:
        return self.release.is_general(path)

    def why_not_deployed(self, path: str) -> str | None:
        return self.release.why_not_deployed(path)

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        """Yield edits to what Terraform passes, which beats the chart, and then to the chart."""
        plan, resource = self._holding(goal, edited)
        release = releases.release_of(plan, resource)
        sites = [site for site in self.sites(plan, resource) if not releases.is_plain_file(site)]
        yield from edits.as_attempts(edits.at_sites(goal, sites))
        if any(layer.source.homes() for layer in release.layers):
            yield from release.overrides(goal, edited)
        values, given = release.values(edited), sites_in(resource.settings.get("values"))
        for at, value in release.settings(goal, edited):
            for block in resource.settings.sites[:1]:
                setting = as_override(at, value, values)
                yield from edits.as_attempts(edits.new_value(given, block, *setting))
        yield from edits.as_attempts(edits.new_fields(goal, sites))
        yield from release.overrides(goal, edited)


class ChartUser(Renderable):
    """Another `helm_release`, which is rendered only if an edit touches its chart."""

    def __init__(self, applied: AppliedRelease) -> None:
        self.files, self.place, self._applied = applied.files, applied.place, applied

    @property
    def description(self) -> str:
        return self._applied.description

    def paths(self) -> Sequence[str]:
        chart = releases.chart_of(self._applied.plan, self._applied.resource)
        return chart.paths() if isinstance(chart, Chart) else ()

    def render(self, edited: Edited) -> Sequence[Object]:
        return self._applied.release.render(edited)


class AppliedGroup(Applied):
    """A managed node group, as an object whose `spec` has the fields that can be edited."""

    def __init__(
        self, plan: EvaluatedRoot, resource: Resource, peers: Sequence[EvaluatedRoot]
    ) -> None:
        super().__init__(plan, resource, peers)
        self.is_presumed = resource.type == PRESUMED_GROUP

    def objects(self, plan: EvaluatedRoot, resource: Resource, edited: Edited) -> Sequence[Object]:
        return [groups.as_object(resource, plan)]

    def sites(self, plan: EvaluatedRoot, resource: Resource) -> Sequence[Site]:
        return sites_in(resource.settings)

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        plan, group = self._holding(goal, edited)
        sites = sites_in(groups.value_in(plan, group, goal.change.path[-1]))
        for site in sorted(sites, key=lambda site: site.kind is ValueKind.REFERENCE):
            for data in reshaped(site, goal.old, goal.value):
                yield from edits.as_attempts(written(site, data))

    def recreation(self, edited: Edited) -> str | None:
        """Say whether the group's address changes. That new types replace it is said elsewhere."""
        own = self._own(self.plan_with(edited))
        is_kept = any(group.state_address == self.resource.state_address for group in own)
        return rekeyed(self.resource, "group") if own and not is_kept else None

    def _spared(self, plan: EvaluatedRoot) -> set[str]:
        """Add its launch template, unless another group is launched from that."""
        own = super()._spared(plan)
        kin = [other for other in plan.resources.values() if other.type == groups.RESOURCE]
        used = [(other.state_address in own, groups.template_of(other, plan)) for other in kin]
        ours = {template.state_address for is_own, template in used if template and is_own}
        theirs = {template.state_address for is_own, template in used if template and not is_own}
        return own | (ours - theirs)
