"""Try edits, and keep the first whose only effect in any root is the wanted one."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import islice

from bot.model.edits import Edit
from bot.model.text import code, count
from bot.sources.owners.generated import check_handwritten
from bot.sources.refusals import Code, Place, Refused
from bot.sources.terraform.owners import Owner
from bot.sources.terraform.resources import Resource
from bot.sources.terraform.rewrites import Rewrite
from bot.sources.terraform.roots import Plan, bystanders_of
from bot.sources.terraform.runs import OTHER_WORKSPACE
from bot.sources.terraform.values import Kind
from bot.sources.units import Edited, file_changes

_MOST_TRIALS = 60
# These matter only through the resources that use them.
_TEXTS = ("data.template_file", "data.kubectl_file_documents", "data.kubectl_path_documents")


class Trials:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self.files = owner.plan.root.layout.files
        self._bystanders = cache(partial(bystanders_of, owner.plan.root.layout))
        self.edited: Edited = {}
        self.resource = owner.resource  # as it is with the edits so far

    def make(
        self, field: str, rewrites: Iterable[Rewrite], is_wanted: Callable[[Resource], bool]
    ) -> None:
        obstacle: Refused | None = None
        for site, text in islice(rewrites, _MOST_TRIALS):
            if site.kind is Kind.REFERENCE and not obstacle:
                continue  # a variable gives way to a literal only because it is shared
            edited = {**self.edited, site.node.source.path: text}
            plan = self._owner.plan.root.plan(edited)
            resource = plan.resources.get(self.resource.address)
            if resource is None or not is_wanted(resource):
                continue
            if found := self._obstacle(plan, edited, site.node.place):
                obstacle = obstacle or found
                continue
            check_handwritten(self.files, site.node.place)
            self.edited, self.resource = edited, resource
            return
        cause = f"No single edit to the Terraform changes {code(field)} as wanted and nothing else."
        raise obstacle or Refused(Code.UNSUPPORTED, cause, self.resource.place)

    def adopt(self, path: str, text: str) -> None:
        """Take an edit that was proved on a chart, unless more Terraform reads its file."""
        edited, place = {**self.edited, path: text}, Place(path)
        if path in self.edited:
            raise Refused(Code.UNSUPPORTED, "Two edits would meet in one file.", place)
        if obstacle := self._obstacle(self._owner.plan.root.plan(edited), edited, place):
            raise obstacle
        check_handwritten(self.files, place)
        self.edited = edited

    def edit(self, rendered: str = "", verified: bool = True) -> Edit:
        files = file_changes(self.files, self.edited)
        others = len(self._readers(self.edited))
        elsewhere = f" or in {count(others, 'other configuration')} with the same files"
        proof = (
            "Evaluated before the edit, it agrees with the cluster. Evaluated after, it differs by "
            f"exactly this change, and nothing else differs in that root{elsewhere * bool(others)}."
        )
        limits = (
            "Terraform was not run, so state, providers and variables from outside the repository "
            "were not evaluated: read the plan before you apply."
        )
        account = rendered or (proof if files else "It already has these values.")
        return Edit(self.files.checkout, files, verified, f"{self._owner.how} {account} {limits}")

    def _readers(self, edited: Edited) -> list[Plan]:
        others = (plan for plan in self._owner.plans if plan is not self._owner.plan)
        bystanders = {plan.root: plan for path in edited for plan in self._bystanders(path)}
        return [p for p in (*others, *bystanders.values()) if any(map(p.may_read, edited))]

    def _obstacle(self, own: Plan, edited: Edited, place: Place) -> Refused | None:
        if address := _moved(self._owner.plan, own, self.resource.address):
            return Refused(Code.SHARED, f"The same line also sets {code(address)}.", place)
        for plan in self._readers(edited):
            if plan.failure or _moved(plan, plan.root.plan(edited)):
                is_any = plan.run.uses_workspace and plan.root.workspace == OTHER_WORKSPACE
                reader = f"{'other workspaces of ' * is_any}{plan.root}"
                return Refused(Code.SHARED, f"The same line also serves {reader}.", place)
        return None


def _moved(before: Plan, after: Plan, subject: str | None = None) -> str | None:
    """The address of a resource, other than the subject, that differs."""
    old, new = (
        {a: each.settings.plain for a, each in plan.resources.items() if each.type not in _TEXTS}
        for plan in (before, after)
    )
    return next((a for a in old | new if a != subject and old.get(a) != new.get(a)), None)
