"""Everything in a repository's Terraform that an edit to one file could change.

The search for a pool skips what cannot define one. Here each root that may read the file is
evaluated again, watching it: modules that lead to it are opened, and providers and outputs count.
"""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from bot.sources.files import KUSTOMIZATIONS, Files, folders_above
from bot.sources.formats.terraform.layout import is_code, may_name
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import EvaluatedRoot, bystanders_of
from bot.sources.formats.terraform.runs import OTHER_WORKSPACE
from bot.sources.formats.terraform.syntax import Source, parse_file
from bot.sources.formats.units import Edited

# These matter only through the resources that use them.
_TEXTS = ("data.template_file", "data.kubectl_file_documents", "data.kubectl_path_documents")


@dataclass(frozen=True)
class ReadingRoot:
    plan: EvaluatedRoot
    path: str
    is_own: bool = False  # the root of what is being edited

    def moved_by(self, edited: Edited, spared: Collection[str]) -> str | None:
        """Return the address of something that the edit changes, other than the spared ones."""
        old, new = self._before, self._settings(self.plan.root.plan(edited))
        for key, (address, _) in (new | old).items():
            if key not in spared and old.get(key, ())[1:] != new.get(key, ())[1:]:
                return address
        return next(
            (other.address for other in self.passed_to if other.state_address not in spared), None
        )

    @cached_property
    def passed_to(self) -> list[Resource]:
        """The resources that are given the file's path, or its chart's or overlay's, to read."""
        if is_code(self.path):
            return []
        found = []
        run, marks = self.plan.run, ("Chart.yaml", *KUSTOMIZATIONS)
        homes = [
            folder
            for folder in folders_above(self.path)
            if run.layout.files.first_in(folder, *marks)
        ]
        for resource in self._others(self.plan):
            # A release of the chart is rendered instead.
            targets = [self.path] if resource.type == "helm_release" else [self.path, *homes]
            endings = tuple(filter(None, map(posixpath.basename, targets)))
            texts = (
                value.data for value in resource.settings.walk() if isinstance(value.data, str)
            )
            paths = (text for text in texts if text.rstrip("/").endswith(endings))
            if any(run.locate(path) in targets for path in paths):
                found.append(resource)
        return found

    @cached_property
    def _before(self) -> dict[str, tuple[str, Any]]:
        return self._settings(self.plan)

    def _settings(self, plan: EvaluatedRoot) -> dict[str, tuple[str, Any]]:
        return {
            other.state_address: (other.address, other.settings.plain)
            for other in self._others(plan)
        }

    def _others(self, plan: EvaluatedRoot) -> Iterator[Resource]:
        return (resource for resource in plan.resources.values() if resource.type not in _TEXTS)


def words_of_readers(files: Files, path: str, text: str) -> tuple[str, ...]:
    """Return the words of which a root needs one to be changed by this new text."""
    if not path.endswith(".tfvars"):
        return ("",)
    old, new = (
        {(entry.word, entry.text) for entry in parse_file(Source(path, version)).entries}
        for version in (files.read(path), text)
    )
    return tuple(sorted({f"var.{name}" for name, _ in old ^ new}))


def readers_of(
    owner: EvaluatedRoot, peers: Sequence[EvaluatedRoot], path: str, words: tuple[str, ...]
) -> Iterator[ReadingRoot]:
    """Yield the owner first. One by one, since the first that moves rules an edit out."""
    own = _watching(owner, path)
    yield ReadingRoot(next(own), path, is_own=True)
    rest = (plan for plan in peers if plan is not owner)
    plans = chain(rest, bystanders_of(owner.root.layout, path, words))
    others = (
        watching for plan in plans if _may_lead_to(plan, path) for watching in _watching(plan, path)
    )
    yield from filter(_is_reader, (ReadingRoot(plan, path) for plan in chain(own, others)))


def _watching(plan: EvaluatedRoot, path: str) -> Iterator[EvaluatedRoot]:
    """Evaluate a root again, watching a file. That may tell more workspaces apart."""
    root = replace(plan.root, watched=path)
    yield (watching := root.plan({}))
    if root.workspace == OTHER_WORKSPACE:
        for name in sorted(watching.run.workspaces - plan.run.workspaces - {OTHER_WORKSPACE}):
            yield replace(root, workspace=name).plan({})


def _may_lead_to(plan: EvaluatedRoot, path: str) -> bool:
    layout, run = plan.root.layout, plan.run
    if plan.may_read(path) or ".tfvars" in path:
        return plan.may_read(path)
    folder = plan.root.folder if run.module is None else run.module
    units = (layout.files.read(read) for read in run.reads if read.endswith(".hcl"))
    return layout.leads_to(folder, path) or any(may_name(text, path) for text in units)


def _is_reader(reader: ReadingRoot) -> bool:
    return bool(reader.plan.failure or reader.path in reader.plan.run.reads or reader.passed_to)
