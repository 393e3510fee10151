import io
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

from bot.cli.main import main

NODEOPT = [sys.executable, "-m", "bot.cli"]


def nodeopt(*args, **options):
    """Run the command as a user would."""
    words = [*NODEOPT, *map(str, args)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def in_process(*args):
    """As `nodeopt`, less the imports, which cost more than most commands do."""
    words, status = ["nodeopt", *map(str, args)], 0
    out, err = io.StringIO(), io.StringIO()
    with patch.object(sys, "argv", words), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as ended:
            status = ended.code
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def refusal(result):
    """The one message of a command that was given bad input."""
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr
