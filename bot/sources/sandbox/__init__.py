"""Run Helm and Kustomize on what a repository holds, which is not trusted."""

from bot.sources.sandbox.output import documents_of, objects_of
from bot.sources.sandbox.programs import run
from bot.sources.sandbox.trees import as_files, files_under

__all__ = ["as_files", "documents_of", "files_under", "objects_of", "run"]
