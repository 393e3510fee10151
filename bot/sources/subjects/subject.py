"""What every kind of object must tell, to be found in a source and edited there."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from bot.cluster.dump import report_of
from bot.model.errors import InputError
from bot.model.gitops import ARGO_TRACKING_ID, DeployMarks
from bot.model.patches import Path, Target
from bot.model.pods import Owner
from bot.model.report import ClusterReport
from bot.model.requests import FieldChange
from bot.model.text import code
from bot.sources.documents import Object, dig
from bot.sources.fields import holds
from bot.sources.patterns import PLACEHOLDER, UNKNOWN
from bot.sources.refusals import Code, Refused, described

Facts = dict[Path, Any]  # values by their fields, each in one spelling
Changes = Sequence[FieldChange]


class Subject(ABC):
    """A live object. A report holds only some of its fields, so only those are compared."""

    group = ""  # of its API

    def __init__(
        self, report: ClusterReport, target: Target, marks: DeployMarks, owner: Owner | None = None
    ) -> None:
        self.report, self.target, self.name = report, target, target.name
        self.marks = self._without_copied_marks(marks)
        self.owner = owner  # the object that a controller makes it from

    def __str__(self) -> str:
        return described(self.target)

    def is_it(self, found: Object) -> bool:
        """Tell whether a rendered object is this one. Its deployer may supply the namespace."""
        namespace = dig(found, "metadata", "namespace")
        return (
            (found.get("kind"), dig(found, "metadata", "name")) == (self.target.kind, self.name)
            and str(found.get("apiVersion")).startswith(f"{self.group}/")
            and (
                not (namespace and self.target.namespace)
                or namespace == self.target.namespace
                or is_unknown(namespace)
            )
        )

    def drift(self, found: Object, changes: Changes, is_named: bool) -> list[str]:
        """List the fields in which a source and the live object differ.

        A field that the source already changes is none of them: that may be merged and not yet
        deployed. `is_named` says that more than equal values shows the source to be this one's.
        """
        done = [change.path for change in changes if holds(found, change)]
        paths = self.differing(found, changes, is_named)
        return [
            FieldChange(path, None).field
            for path in paths
            if not any(meet(path, changed) for changed in done)
        ]

    @abstractmethod
    def differing(self, found: Object, changes: Changes, is_named: bool) -> Iterator[Path]:
        """Yield the fields that differ. Raises `Refused` if the source cannot be read."""

    def faults(self, changes: Changes) -> Iterator[str]:
        """Yield what is wrong with the changes, whatever the source is."""
        return iter(())

    def why_needed(self) -> str | None:
        """Say what would break if it were deleted."""
        return None

    def faults_after(self, before: Object, after: Object) -> Iterator[str]:
        """Yield why the API server would reject the edited object."""
        return iter(())

    def as_written(self, found: Object, changes: Changes) -> list[FieldChange]:
        """Return the changes that this source still needs, as it must spell them."""
        return [change for change in changes if not holds(found, change)]

    def in_values(self, chart: Object, changes: Changes) -> list[list[FieldChange]]:
        """Return the changes to an unrendered chart's values, for each place that may be this."""
        return []

    @property
    def release(self) -> object:
        """What is equal for the objects of one release."""
        annotations, labels = self.marks.annotations, self.marks.labels
        tracked = annotations.get(ARGO_TRACKING_ID, "").partition(":")[0]
        name = annotations.get("meta.helm.sh/release-name") or tracked
        return self.target.namespace, name or labels.get("app.kubernetes.io/instance")

    def _without_copied_marks(self, marks: DeployMarks) -> DeployMarks:
        """Drop a tracking id that names another object. It was copied here, and proves nothing."""
        own = re.escape(f"{self.group}/{self.target.kind}") + f":[^/]*/{re.escape(self.name)}"
        tracked = marks.annotations.get(ARGO_TRACKING_ID)
        if tracked is None or re.fullmatch(f"[^:]+:{own}", tracked):
            return marks
        kept = {key: text for key, text in marks.annotations.items() if key != ARGO_TRACKING_ID}
        return DeployMarks(kept, marks.labels, marks.managers)


def parsed(found: Object) -> ClusterReport:
    """Read a manifest with the parser of live objects, so that both get the same defaults."""
    try:
        return report_of([found], "The source")
    except (InputError, ValueError) as error:
        cause = f"Its definition is not a valid {found.get('kind')}: {code(str(error))}."
        raise Refused(Code.UNREADABLE, cause) from error


def is_unknown(value: object) -> bool:
    """Tell whether it holds something that is filled in only when the source is deployed."""
    text = str(value)
    return UNKNOWN in text or bool(PLACEHOLDER.search(text))


def meet(one: Path, other: Path) -> bool:
    """Tell whether one field is, or holds, the other."""
    return all(mine == theirs for mine, theirs in zip(one, other, strict=False))
