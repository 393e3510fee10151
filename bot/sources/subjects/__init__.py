"""The live objects that can be edited: how each is known in a source, and what it may become."""

from collections.abc import Callable, Iterator

from bot.model.patches import Target
from bot.model.report import ClusterReport
from bot.sources.subjects import budgets, node_classes, node_groups, node_pools, workloads
from bot.sources.subjects.subject import Subject

__all__ = ["Subject", "subjects_in"]

_FINDERS: tuple[Callable[[ClusterReport], Iterator[Subject]], ...] = (
    node_pools.subjects_in,
    node_classes.subjects_in,
    node_groups.subjects_in,
    workloads.subjects_in,
    budgets.subjects_in,
)


def subjects_in(report: ClusterReport) -> dict[Target, Subject]:
    return {subject.target: subject for find in _FINDERS for subject in find(report)}
