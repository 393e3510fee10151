"""What went wrong in a review that carried on regardless."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from bot.github.errors import GitHubError
from bot.model.errors import InputError
from bot.server.workers import WorkerError
from bot.store.store import DiskFull, StoreUnavailable

log = structlog.get_logger(__name__)


def is_transient(error: BaseException) -> bool:
    return (
        error.transient if isinstance(error, GitHubError) else isinstance(error, StoreUnavailable)
    )


class ReviewErrors:
    def __init__(self, *, is_lasting: bool = False) -> None:
        self.is_lasting = is_lasting  # earlier tries have failed too
        self.messages: list[str] = []
        self.transient: Exception | None = None  # the first that is worth another try
        self.has_put_off = False  # a pool's pull request, which says so in its own outcome

    @property
    def may_pass(self) -> bool:
        """Tell whether to try again before anyone is told."""
        return self.transient is not None and not self.is_lasting

    @property
    def leave_work_undone(self) -> bool:
        return self.transient is not None or self.has_put_off

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Record an exception of the block, and carry on after it."""
        try:
            yield
        except Exception as error:
            if (message := _explain(error)) not in self.messages:
                self.messages.append(message)
            if self.transient is None and is_transient(error):
                self.transient = error


def _explain(error: Exception) -> str:
    if isinstance(error, GitHubError | InputError | WorkerError | DiskFull):
        return str(error)
    if isinstance(error, StoreUnavailable):
        return "The database did not answer."
    log.error("unexpected error", exc_info=error)
    return f"The review met an unexpected {type(error).__name__}. The server's log has the details."
