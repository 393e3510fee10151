"""What a change to Terraform does to one cluster's node groups, NodePools and classes."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from bot.model.difference import Difference
from bot.model.report import ClusterReport
from bot.model.text import code, names
from bot.sources.diff.lines import changed_lines
from bot.sources.diff.outputs import speaks_of_pools
from bot.sources.diff.terraform import node_groups, node_pools
from bot.sources.diff.terraform.calls import calls_in, doubts_between
from bot.sources.diff.terraform.live_groups import may_be
from bot.sources.diff.terraform.pairs import is_forgotten
from bot.sources.diff.terraform.states import State, states_in
from bot.sources.files import Files, folder_of, folders_above
from bot.sources.formats.terraform import groups
from bot.sources.formats.terraform.layout import Layout
from bot.sources.formats.terraform.roots import EvaluatedRoot, Root
from bot.sources.mapping import CURE
from bot.sources.patterns import UNKNOWN_MARK

_SIGNS = (*groups.WORDS, "node-group", "arpenter", "NodePool", "NodeClass")
_SHAPES_NODES = re.compile(
    r"^[^#]*(instance_types|capacity_type|ami_(type|id)|(min|max|desired)_size|taints?\b"
    r"|block_device|user_?data|launch_template)"
)
_TEMPLATES = ("tpl", "tmpl")
_WORDS = (*groups.WORDS, "node-group", "/eks", "-eks", *node_pools.TYPES)


def difference_of(
    report: ClusterReport, base: Sequence[Files], head: Sequence[Files], paths: Iterable[str]
) -> Difference:
    """Return what the change to Terraform does.

    `base` and `head` hold the same repositories in the same order.
    """
    total, changed = Difference(), set(paths)
    for old, new in zip(base, head, strict=True):
        if old is not new:
            total += _Repository(report, old, new, changed).difference()
    unknown = (UNKNOWN_MARK.sub("…", doubt) for doubt in total.unknown)
    return replace(total, unknown=tuple(dict.fromkeys(unknown)))


class _Repository:
    def __init__(self, report: ClusterReport, base: Files, head: Files, paths: set[str]) -> None:
        self._report, self._base, self._head, self._paths = report, base, head, paths

    def difference(self) -> Difference:
        layouts = [Layout(files, _WORDS) for files in (self._base, self._head)]
        if not any(layout.may_read(path) for layout in layouts for path in self._paths):
            return Difference()
        before, after = (states_in(layout, self._report) for layout in layouts)
        earlier, later = ({state.key: state for state in side} for side in (before, after))
        total = Difference()
        for state in before:
            if (other := later.get(state.key)) and self._is_touched(state, other):
                found = self._if_ours(state, other, before, after)
                total += found if not _repeats(found, total) else Difference()
        # A root that comes, goes, moves or gets another variable file.
        gone = [state for state in before if state.key not in later and state.is_ours(before)]
        come = [state for state in after if state.key not in earlier and state.is_possible]
        fresh = [
            state
            for state in come
            if state.is_ours(after) or (state.plan.failure and self._is_touched(state))
        ]
        total += (found := self._between(gone, fresh))
        if not fresh and (found.pools or found.classes or found.groups):
            cause = (
                f"The change removes {gone[0].plan.root}. What that made stays until it is "
                "destroyed. The plan assumes that it is."
            )
            total += Difference(unknown=(cause,))
        return total if total else self._unseen(before)

    def _unseen(self, states: Sequence[State]) -> Difference:
        """Return a doubt if the change may reach a group that an outside variable switches on."""
        ours = [state for state in states if state.is_ours(states)]
        live = set(groups.live_names(self._report))
        unseen = live.difference(*(state.running for state in ours))
        readers = (state.plan for state in ours if state.plan.run.defaults)
        read = {path for plan in readers for path in plan.run.reads & self._paths}
        for path in sorted(read) if unseen else ():
            old, new = ({*files.read(path).splitlines()} for files in (self._base, self._head))
            if any(map(_SHAPES_NODES.search, old ^ new)):
                cause = (
                    f"{code(path)} changes settings of nodes, which may be those of "
                    f"{names(unseen)}: the variables in the repository define no such group."
                )
                return Difference(unknown=(cause,))
        return Difference()

    def _is_touched(self, *states: State) -> bool:
        plans = [state.plan for state in states]
        charts = (node_pools.chart_paths(*deployer) for deployer in node_pools.deployers_in(plans))
        is_read = any(plan.may_read(path) for plan in plans for path in self._paths)
        return is_read or any(own & self._paths for own in charts) or any(map(self._hides, plans))

    def _shows_signs(self, plan: EvaluatedRoot) -> bool:
        root = plan.root
        is_mentioned = root.layout.mentions(root.folder, _SIGNS)
        return bool(root.terragrunt) or is_mentioned or self._hides(plan)

    def _hides(self, plan: EvaluatedRoot) -> bool:
        """Tell whether a root that fails may have a changed template, manifest or chart."""
        return bool(plan.failure) and any(self._may_feed(plan.root, path) for path in self._paths)

    def _may_feed(self, root: Root, path: str) -> bool:
        if chart := self._head.chart_of(path):
            folder = folder_of(chart)
            pools = self._head.declaring("NodePool").keys() & self._head.under(folder)
            ending = f'/{posixpath.basename(folder)}"'
            return bool(pools) and root.layout.mentions(root.folder, (ending,))
        is_template = root.folder in folders_above(path) and path.endswith(_TEMPLATES)
        is_named = root.layout.mentions(root.folder, (f'/{posixpath.basename(path)}"',))
        return (is_template or is_named) and speaks_of_pools(
            self._base.read(path) + self._head.read(path)
        )

    def _if_ours(
        self, old: State, new: State, before: Sequence[State], after: Sequence[State]
    ) -> Difference:
        if not (old.is_possible or new.is_sure) or (old.plan.failure and not new.is_possible):
            return Difference()
        if old.is_sure or new.is_sure or old.plan.failure:
            return self._between([old], [new])
        if old.is_ours(before):
            found, later = self._between([old], [new]), {state.key: state for state in after}
            rivals = (state for state in old.rivals(before) if state.is_ours(before))
            others = (self._between([state], [later.get(state.key, state)]) for state in rivals)
            if all(_repeats(found, other) and _repeats(other, found) for other in others):
                return found
        elif old.running or not new.is_possible or self._runs_elsewhere(old, before):
            return Difference()  # what it defines does not run here
        elif not (found := self._between([old], [new])):
            return found
        cause = f"The change reaches pools in {new.plan.root}, which may be this cluster's."
        return Difference(unknown=(f"{cause} {CURE}", *found.unknown)) if found else found

    def _runs_elsewhere(self, state: State, states: Sequence[State]) -> bool:
        """Tell whether it has groups, and no live group that lacks a root may be one of them."""
        matched = (other.running for other in states if other.is_possible)
        unmatched = set(groups.live_names(self._report)).difference(*matched)
        pairs = ((group, name) for group in state.groups for name in unmatched)
        return bool(state.groups) and not any(may_be(*pair, self._report) for pair in pairs)

    def _between(self, old: Sequence[State], new: Sequence[State]) -> Difference:
        before, after = ([state.plan for state in side] for side in (old, new))
        for plan in (*after, *before):
            if failure := plan.failure:
                is_known = any(state.running for state in old)
                matters = is_known or any(map(self._shows_signs, (*before, *after)))
                where = f" See {failure.place}." if failure.place else ""
                cause = (
                    f"The change reaches {plan.root}, which cannot be evaluated. {failure}{where}"
                )
                return Difference(unknown=(cause,) if matters else ())
        reads = {path for plan in after for path in plan.run.reads}
        lines = changed_lines(self._base, self._head, reads & self._paths)
        moves = [move for plan in after for move in plan.run.moves]
        was, now = ([group for state in side for group in state.groups] for side in (old, new))
        was = [group for group in was if not is_forgotten(group, moves)]
        found = node_groups.changes_between(was, now, self._report, lines)
        earlier, later = calls_in(old), calls_in(new)
        if any(call.inputs is not None for at, call in later.items() if at not in earlier):
            # A group that seems to go may only have moved into the new module.
            found = replace(found, groups=tuple(group for group in found.groups if group.after))
        pools = node_pools.changes_between(before, after, self._paths, self._report, lines)
        return found + pools + Difference(unknown=tuple(doubts_between(earlier, later)))


def _repeats(found: Difference, total: Difference) -> bool:
    def bare(difference: Difference) -> Collection[object]:
        changes = (*difference.groups, *difference.pools, *difference.classes)
        return [*(replace(change, lines=()) for change in changes), *difference.unknown]

    return all(part in bare(total) for part in bare(found))
