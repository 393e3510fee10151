import subprocess
import sys

NODEOPT = [sys.executable, "-m", "bot.cli"]


def nodeopt(*args, **options):
    """Run the command as a user would."""
    words = [*NODEOPT, *map(str, args)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def refusal(result):
    """The one message of a command that was given bad input."""
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr
