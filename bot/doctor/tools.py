"""The programs that render pools. The server reads repositories without git."""

import shutil

from bot.doctor.notes import Notes
from bot.sources.formats.sandbox import programs
from bot.sources.refusals import Place, Refused

_VERSION_ARGUMENTS = {"helm": ("version", "--short"), "kustomize": ("version",)}


def check_tools(notes: Notes) -> None:
    for program, arguments in _VERSION_ARGUMENTS.items():
        with notes.check("tool", program) as check:
            if not shutil.which(program):
                check.warn(
                    "It is not installed, so a pool that needs it gets no pull request. Put it on "
                    "the server's PATH."
                )
                continue
            try:
                check.ok(programs.run(program, arguments, {}, Place(program)).strip())
            except Refused as refusal:
                check.fail(
                    f"A trial run failed. {refusal} Install the program itself, not a shim: it is "
                    "run with no PATH or home."
                )
