"""`nodeopt report push` and `nodeopt bill push`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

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

    token = _token_for(server, token_file)
    _send(server, token, read_reports(cluster))


def push_bill(
    sources: SourcesArgument,
    server: ServerOption,
    token_file: TokenFileOption = None,
    months: MonthsOption = None,
    prices: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|aws[:REGION,...]",
            help="Send list prices too. Default: the server's built-in table of us-east-1.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the months even if days or instances are lost.")
    ] = False,
) -> None:
    """Send a bill's summary to the server. It may restate stored days, but not drop them."""
    from bot.billing.list_prices import with_prices
    from bot.billing.read import read_bill

    token = _token_for(server, token_file)
    _send(server, token, [with_prices(read_bill(sources, months=months), prices)], force=force)


def read_token(file: Path | None) -> str:
    from bot.config_file.secret import secret_in_file, secret_in_variable

    what = "the token"
    token = secret_in_file(file, what) if file else secret_in_variable("NODEOPT_TOKEN", what)
    if not token:
        raise InputError(
            "There is no token. Set NODEOPT_TOKEN, or give --token-file a file that holds it."
        )
    return token


def _token_for(server: str, file: Path | None) -> str:
    """Read the token and check the URL before the input, which can take minutes to read."""
    from bot.push import parse_server

    parse_server(server)
    return read_token(file)


def _send(
    server: str,
    token: str,
    documents: Sequence[ClusterReport | BillSummary],
    *,
    force: bool = False,
) -> None:
    import asyncio

    from aiohttp import ClientSession

    from bot.push import push

    async def send() -> None:
        async with ClientSession() as session:
            for document in documents:
                print(await push(session, server, token, document, force=force), file=sys.stderr)

    asyncio.run(send())
