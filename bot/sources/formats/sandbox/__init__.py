"""Run Helm and Kustomize on what a repository holds, which is not trusted."""

from bot.sources.formats.sandbox.output import documents_of, objects_of
from bot.sources.formats.sandbox.programs import as_files, files_under, run

__all__ = ["as_files", "documents_of", "files_under", "objects_of", "run"]
