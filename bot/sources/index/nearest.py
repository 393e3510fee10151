"""Where a person should start looking when an edit is refused. A guess, and never edited."""

import re

from bot.model.gitops import ArgoApplication
from bot.model.node_groups import INSTANCE_TYPES
from bot.model.nodes import pool_identity
from bot.model.patches import NODE_GROUP
from bot.sources.files import HCL_SUFFIXES, clean, folders_above
from bot.sources.index.source_index import SourceIndex
from bot.sources.refusals import Place
from bot.sources.subjects import Subject


def nearest(subject: Subject, index: SourceIndex) -> Place | None:
    """Return the likeliest definition: in a file that the Application reads, or with the name."""
    deployers = index.live_deployers(subject.marks)
    applications = [deployer for deployer in deployers if isinstance(deployer, ArgoApplication)]
    folders = {
        clean(source.path)
        for application in applications
        for source in application.sources
        if source.path
    }
    kind = subject.owner.kind if subject.owner else subject.target.kind
    name = subject.owner.name if subject.owner else pool_identity(subject.name)
    naming = re.compile(rf"(?<![\w./-]){re.escape(name)}(?![\w./-])")
    word = INSTANCE_TYPES if kind == NODE_GROUP else kind
    ranked = []
    for files in index.repositories:
        texts = (
            files.containing(word, HCL_SUFFIXES)
            if kind == NODE_GROUP
            else files.declaring(kind).items()
        )
        for path, text in texts:
            named, is_apart = naming.search(text), folders.isdisjoint(folders_above(path))
            if named or not is_apart or not subject.target.namespace:
                place = Place.at(path, text, named.start() if named else text.find(word))
                ranked.append((is_apart, not named, path, place.line))
    return Place(*min(ranked)[2:]) if ranked else None
