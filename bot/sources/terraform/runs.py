"""What one evaluation of one root knows of the repository, and learns on the way."""

import posixpath
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from bot.sources.refusals import Code, Refused
from bot.sources.terraform.layout import Layout
from bot.sources.terraform.syntax import Node, Source
from bot.sources.units import Edited, text_of

CHECKOUT = "/checkout"  # where Terraform's absolute paths seem to start
OTHER_WORKSPACE = "any-other-workspace"

_MOST_STEPS = 1_000_000


@dataclass
class Run:
    layout: Layout
    edited: Edited
    workspace: str = OTHER_WORKSPACE
    folder: str = ""
    reads: set[str] = field(default_factory=set)
    workspaces: set[str] = field(default_factory=set)  # those that the source tells apart
    module: str | None = None  # the folder that a Terragrunt unit applies
    source: str = ""  # of that module, as written
    unset: set[str] = field(default_factory=set)  # variables that come from outside
    defaults: set[Node] = field(default_factory=set)  # of the root's variables, where in force
    moves: list[tuple[str, str]] = field(default_factory=list)  # of addresses in the state
    doubts_defaults: bool = False
    has_switched_off: bool = False  # a default leaves a block with no instance
    uses_workspace: bool = False
    steps: int = 0

    def locate(self, path: str) -> str | None:
        """From the repository's root; None if it leads outside."""
        inside = posixpath.relpath(posixpath.join(CHECKOUT, self.folder, path), CHECKOUT)
        return self.layout.files.resolve(inside)

    def read(self, path: str) -> Source:
        path = self.layout.files.links.get(path, path)
        self.reads.add(path)
        return Source(path, text_of(self.layout.files, path, self.edited))

    def matching(self, pattern: str) -> list[str]:
        folder, name = posixpath.split(pattern)
        inside = self.locate(folder)
        paths = (path for path in self.layout.files.paths if posixpath.dirname(path) == inside)
        return sorted(path for path in paths if fnmatchcase(posixpath.basename(path), name))

    def spend(self, steps: int, node: Node) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise Refused(Code.UNREADABLE, "The Terraform takes too long to evaluate.", node.place)
