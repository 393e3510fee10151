"""Where a person should start looking when an edit is refused. A guess, and never edited."""

import re

from bot.model.gitops import ArgoApplication
from bot.model.nodes import pool_identity
from bot.model.report import ClusterReport
from bot.sources.deployers.marks import deployers_of
from bot.sources.files import HCL_SUFFIXES, Files, clean, folders_above
from bot.sources.refusals import Place


def nearest(report: ClusterReport, name: str, repositories: list[Files]) -> Place | None:
    """Of the files that make pools: one that the Application reads, then one with the name."""
    pool = report.node_pool(name)
    deployers = deployers_of(pool.marks, report) if pool else []
    applications = [each for each in deployers if isinstance(each, ArgoApplication)]
    folders = {clean(s.path) for application in applications for s in application.sources if s.path}
    naming = re.compile(rf"(?<![\w./-]){re.escape(pool_identity(name))}(?![\w./-])")
    word = "NodePool" if pool else "instance_types"
    ranked = []
    for files in repositories:
        texts = files.declaring(word) if pool else dict(files.containing(word, HCL_SUFFIXES))
        for path, text in texts.items():
            named = naming.search(text)
            place = Place.at(path, text, named.start() if named else text.find(word))
            ranked.append((folders.isdisjoint(folders_above(path)), not named, path, place.line))
    return Place(*min(ranked)[2:]) if ranked else None
