"""`nodeopt report push` and `nodeopt bill push`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from bot.cli.options import (
    ClusterOption,
    MonthsOption,
    ServerOption,
    SourcesArgument,
    TokenFileOption,
)
from bot.model.bill import BillSummary
from bot.model.errors import InputError
from bot.model.report import ClusterReport


def push_report(
    cluster: ClusterOption, server: ServerOption, token_file: TokenFileOption = None
) -> None:
    """Send a cluster's report to the server. Env values and arguments stay here."""
    from bot.cluster.dump import read_reports

    token = read_token(token_file)
    _send(server, token, read_reports(cluster))


def push_bill(
    sources: SourcesArgument,
    server: ServerOption,
    token_file: TokenFileOption = None,
    months: MonthsOption = None,
) -> None:
    """Send a bill's summary to the server. Each of its months replaces the stored one."""
    from bot.billing.read import read_bill

    token = read_token(token_file)
    _send(server, token, [read_bill(sources, months=months)])


def read_token(file: Path | None) -> str:
    try:
        token = file.read_text("utf-8-sig", "replace") if file else os.getenv("NODEOPT_TOKEN", "")
    except OSError as error:
        raise InputError(f"Cannot read the token from {file}: {error.strerror}.") from error
    if not token.strip():
        raise InputError(
            "There is no token. Set NODEOPT_TOKEN, or give --token-file a file that holds it."
        )
    return token.strip()


def _send(server: str, token: str, documents: Sequence[ClusterReport | BillSummary]) -> None:
    import asyncio

    from aiohttp import ClientSession

    from bot.push import push

    async def send() -> None:
        async with ClientSession() as session:
            for document in documents:
                print(await push(session, server, token, document), file=sys.stderr)

    asyncio.run(send())
