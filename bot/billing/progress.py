"""One line on stderr that says what a long read is at. It is wiped when the read ends."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

from bot.model.text import visible

Progress = Callable[[str], None]

QUIET_SECONDS = 1.0


@contextmanager
def on_terminal(quiet_seconds: float = QUIET_SECONDS) -> Iterator[Progress]:
    """Show progress if stderr is a terminal and the read outlasts `quiet_seconds`."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return

    from rich import progress
    from rich.console import Console

    line = progress.Progress(
        progress.SpinnerColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = line.add_task("Reading the bill", total=None)
    # A timer, since one large file is a single step.
    timer = Timer(quiet_seconds, line.start)
    timer.start()
    try:
        yield lambda step: line.update(task, description=visible(step))
    finally:
        timer.cancel()
        timer.join()
        if line.live.is_started:
            line.stop()
