"""Try edits, and keep the first whose only effect in any root is the wanted one."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cache
from itertools import islice, tee

from bot.model.edits import Edit
from bot.model.text import code, count
from bot.sources.edit.generated import check_handwritten
from bot.sources.formats.terraform.owners import Owner
from bot.sources.formats.terraform.readers import Reader, readers_of, words_of_readers
from bot.sources.formats.terraform.recreation import destroys, rekeyed
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.rewrites import Rewrite
from bot.sources.formats.terraform.roots import Plan
from bot.sources.formats.terraform.runs import OTHER_WORKSPACE
from bot.sources.formats.terraform.values import Kind
from bot.sources.formats.units import Edited, file_changes
from bot.sources.refusals import Code, Place, Refused, recreates

_MOST_TRIALS = 60


class Trials:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self.files = owner.plan.root.layout.files
        self._readers_of = cache(lambda path, words: tee(readers_of(owner, path, words), 1)[0])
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
            if self._rekeys(plan, is_wanted):
                obstacle = recreates("the pool", rekeyed(self.resource), self.resource.place)
                continue
            if resource is None or not is_wanted(resource):
                continue
            if found := self._obstacle(edited, site.node.place):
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
        if obstacle := self._obstacle(edited, place):
            raise obstacle
        check_handwritten(self.files, place)
        self.edited = edited

    def edit(self, rendered: str = "", verified: bool = True) -> Edit:
        files = file_changes(self.files, self.edited)
        others = len(
            {str(each.plan.root) for each in self._readers(self.edited) if not each.subject}
        )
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

    def _rekeys(self, plan: Plan, is_wanted: Callable[[Resource], bool]) -> bool:
        """Tell whether the edit works, but leaves the pool under another `for_each` key."""
        own = self.resource
        kin = [other for other in plan.resources.values() if other.type == own.type]
        if not destroys(own) or any(other.state_address == own.state_address for other in kin):
            return False
        return any(map(is_wanted, kin))

    def _readers(self, edited: Edited) -> Iterator[Reader]:
        """A copy of a `tee` replays the readers found so far, and then finds more."""
        for path, text in edited.items():
            yield from copy(self._readers_of(path, words_of_readers(self.files, path, text)))

    def _obstacle(self, edited: Edited, place: Place) -> Refused | None:
        for reader in self._readers(edited):
            plan = reader.plan
            if plan.failure:
                where = f" See {plan.failure.place}." if plan.failure.place else ""
                cause = f"A part of {plan.root} may read the line, and cannot be evaluated."
                return Refused(Code.SHARED, f"{cause} {plan.failure}{where}", place)
            if address := reader.moved_by(edited):
                is_any = plan.run.uses_workspace and plan.root.workspace == OTHER_WORKSPACE
                other = f"serves {'other workspaces of ' * is_any}{plan.root}"
                does = f"sets {code(address)}" if reader.subject else other
                return Refused(Code.SHARED, f"The same line also {does}.", place)
        return None
