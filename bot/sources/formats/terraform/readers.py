"""Everything in a repository's Terraform that an edit to one file could change.

The search for a pool skips what cannot define one. Here each root that may read the file is
evaluated again, watching it: modules that lead to it are opened, and providers and outputs count.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from bot.sources.files import KUSTOMIZATIONS, Files, folders_above
from bot.sources.formats.terraform.layout import is_code, may_name
from bot.sources.formats.terraform.owners import Owner
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import Plan, bystanders_of
from bot.sources.formats.terraform.runs import OTHER_WORKSPACE
from bot.sources.formats.terraform.syntax import Source, parse_file
from bot.sources.formats.units import Edited

# These matter only through the resources that use them.
_TEXTS = ("data.template_file", "data.kubectl_file_documents", "data.kubectl_path_documents")


@dataclass(frozen=True)
class Reader:
    plan: Plan
    path: str
    subject: str | None = None  # the address that is meant to change, in the owner's own root

    def moved_by(self, edited: Edited) -> str | None:
        """The address of something, other than the subject, that the edit changes."""
        old, new = self._before, self._settings(self.plan.root.plan(edited))
        moved = (address for address in old | new if old.get(address) != new.get(address))
        return next(moved, self.passed_to)

    @cached_property
    def passed_to(self) -> str | None:
        """A resource that is given the file's path, or its chart's or overlay's, to read itself."""
        if is_code(self.path):
            return None
        run, marks = self.plan.run, ("Chart.yaml", *KUSTOMIZATIONS)
        homes = [f for f in folders_above(self.path) if run.layout.files.first_in(f, *marks)]
        for resource in self._others(self.plan):
            # A release of the chart is rendered instead.
            targets = [self.path] if resource.type == "helm_release" else [self.path, *homes]
            endings = tuple(filter(None, map(posixpath.basename, targets)))
            texts = (each.data for each in resource.settings.walk() if isinstance(each.data, str))
            paths = (text for text in texts if text.rstrip("/").endswith(endings))
            if any(run.locate(path) in targets for path in paths):
                return resource.address
        return None

    @cached_property
    def _before(self) -> dict[str, Any]:
        return self._settings(self.plan)

    def _settings(self, plan: Plan) -> dict[str, Any]:
        return {each.address: each.settings.plain for each in self._others(plan)}

    def _others(self, plan: Plan) -> Iterator[Resource]:
        resources = plan.resources.values()
        return (e for e in resources if e.type not in _TEXTS and e.address != self.subject)


def words_of_readers(files: Files, path: str, text: str) -> tuple[str, ...]:
    """A root needs one of these to be changed by this new text. Many may share a variable file."""
    if not path.endswith(".tfvars"):
        return ("",)
    old, new = (
        {(entry.word, entry.text) for entry in parse_file(Source(path, each)).entries}
        for each in (files.read(path), text)
    )
    return tuple(sorted({f"var.{name}" for name, _ in old ^ new}))


def readers_of(owner: Owner, path: str, words: tuple[str, ...]) -> Iterator[Reader]:
    """The owner's own root first. One by one, since the first that moves rules an edit out."""
    own = _watching(owner.plan, path)
    yield Reader(next(own), path, owner.resource.address)
    peers = (plan for plan in owner.plans if plan is not owner.plan)
    plans = chain(peers, bystanders_of(owner.plan.root.layout, path, words))
    others = (each for plan in plans if _may_lead_to(plan, path) for each in _watching(plan, path))
    yield from filter(_is_reader, (Reader(plan, path) for plan in chain(own, others)))


def _watching(plan: Plan, path: str) -> Iterator[Plan]:
    """What is now opened may tell more workspaces apart."""
    root = replace(plan.root, watched=path)
    yield (watching := root.plan({}))
    if root.workspace == OTHER_WORKSPACE:
        for name in sorted(watching.run.workspaces - plan.run.workspaces - {OTHER_WORKSPACE}):
            yield replace(root, workspace=name).plan({})


def _may_lead_to(plan: Plan, path: str) -> bool:
    layout, run = plan.root.layout, plan.run
    if plan.may_read(path) or ".tfvars" in path:
        return plan.may_read(path)
    folder = plan.root.folder if run.module is None else run.module
    units = (layout.files.read(each) for each in run.reads if each.endswith(".hcl"))
    return layout.leads_to(folder, path) or any(may_name(text, path) for text in units)


def _is_reader(reader: Reader) -> bool:
    return bool(reader.plan.failure or reader.path in reader.plan.run.reads or reader.passed_to)
