import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.support.command import in_process

HEAVY = {"aiohttp", "boto3", "dbos", "duckdb", "highspy", "kubernetes_asyncio", "numpy", "rich"}
HEAVY |= {"gidgethub", "lark", "ruamel", "sqlalchemy", "structlog", "yaml"}


def test_the_version_is_printed():
    result = in_process("--version")
    assert (result.returncode, result.stdout) == (0, f"nodeopt {version('nodeopt')}\n")


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bot.cli", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & HEAVY


@pytest.mark.parametrize("group", [[], ["token"], ["bill"], ["config"], ["report"]])
def test_no_command_is_summed_up_in_half_a_sentence(group):
    commands = in_process(*group, "--help").stdout.partition("Commands:\n")[2]
    assert commands
    assert "..." not in commands
