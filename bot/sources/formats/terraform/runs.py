"""What one evaluation of one root knows of the repository, and learns on the way."""

import posixpath
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from bot.sources.files import too_large
from bot.sources.formats.terraform.layout import Layout, is_code
from bot.sources.formats.terraform.syntax import Source, SyntaxNode
from bot.sources.formats.terraform.values import Unknown, Value, unknown
from bot.sources.formats.units import Edited, text_of
from bot.sources.patterns import UNKNOWN_MARK
from bot.sources.refusals import Code, Refused
from bot.sources.unreadable import encoding_fault, line_end_fault

CHECKOUT = "/checkout"  # where Terraform's absolute paths seem to start
OTHER_WORKSPACE = "any-other-workspace"

_MOST_STEPS = 1_000_000
_START = re.compile(rf"^({CHECKOUT}/)?(.*\.\./)?(\./|/)*")


@dataclass
class TerraformRun:
    layout: Layout
    edited: Edited
    workspace: str = OTHER_WORKSPACE
    folder: str = ""
    watched: str | None = None  # a file that is to be edited, if its readers are sought
    reads: set[str] = field(default_factory=set)
    workspaces: set[str] = field(default_factory=set)  # those that the source tells apart
    module: str | None = None  # the folder that a Terragrunt unit applies
    source: str = ""  # of that module, as written
    unset: set[str] = field(default_factory=set)  # variables that come from outside
    # Those of the root's variables that are in force, each with its variable's name.
    defaults: dict[SyntaxNode, str] = field(default_factory=dict)
    moves: list[tuple[str, str]] = field(default_factory=list)  # of addresses in the state
    doubts_defaults: bool = False
    has_switched_off: bool = False  # a default leaves a block with no instance
    uses_workspace: bool = False
    steps: int = 0

    def locate(self, path: str) -> str | None:
        """Return a path from the repository's root, or None if it leads outside."""
        inside = posixpath.relpath(posixpath.join(CHECKOUT, self.folder, path), CHECKOUT)
        return self.layout.files.resolve(inside)

    def read(self, path: str) -> Source:
        files = self.layout.files
        path = files.links.get(path, path)
        self.reads.add(path)
        if path in files.oversized:
            raise too_large(path)
        # The comments of Terraform's own files may be in any 8-bit encoding.
        if fault := encoding_fault(files, path, "Terraform", allow_8_bit=is_code(path)):
            raise fault
        if is_code(path) and (fault := line_end_fault(files, path)):
            raise fault
        return Source(path, text_of(files, path, self.edited))

    def read_if_meant(self, path: Value) -> Value:
        """Return the watched file's text, if a path that is partly unknown may end at it."""
        if self.watched and not is_code(self.watched) and isinstance(path.data, Unknown):
            ending = posixpath.normpath(_START.sub("", path.data.sketch))
            pattern = Unknown(unknown().data.sketch + ending)
            if UNKNOWN_MARK.sub("", ending).strip("/") and pattern.may_be(self.watched):
                return Value(self.read(self.watched).text)
        return path

    def opens(self, folder: str) -> bool:
        """Tell whether a module is evaluated. Any other is known by its inputs."""
        return folder in self.layout.relevant or self.watches(folder)

    def watches(self, folder: str) -> bool:
        path = self.watched
        return bool(path and ".tfvars" not in path and self.layout.leads_to(folder, path))

    def matching(self, pattern: str) -> list[str]:
        folder, name = posixpath.split(pattern)
        inside = self.locate(folder)
        paths = (path for path in self.layout.files.paths if posixpath.dirname(path) == inside)
        return sorted(path for path in paths if fnmatchcase(posixpath.basename(path), name))

    def spend(self, steps: int, node: SyntaxNode) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise Refused(Code.UNREADABLE, "The Terraform takes too long to evaluate.", node.place)
