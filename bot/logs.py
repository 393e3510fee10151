"""One log on stderr, for us and our libraries: plain for a terminal, JSON lines otherwise."""

import logging
import sys

import structlog
from aiohttp.http import HttpProcessingError
from structlog.typing import Processor

log = structlog.get_logger(__name__)


def configure_logs() -> None:
    details: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        # Plain tracebacks: the richer kinds print local variables, and so tokens.
        structlog.processors.format_exc_info,
    ]
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer(default=str)
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=details)
    )
    structlog.configure(
        processors=[*details, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("bot").setLevel(logging.INFO)
    # The job engine adds a handler of its own to a logger that has none.
    logging.getLogger("dbos").addHandler(logging.NullHandler())
    logging.getLogger("aiohttp.server").addFilter(_without_the_request)


def _without_the_request(record: logging.LogRecord) -> bool:
    """Replace an error about malformed HTTP: it quotes the line at fault, maybe with a token."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        log.warning("malformed request", cause=type(error).__name__)
        return False
    return True
