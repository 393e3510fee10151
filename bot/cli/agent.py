"""`nodeopt agent`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import NameOption, ServerOption, TokenFileOption
from bot.cli.push import read_token
from bot.cli.report import save_report
from bot.model.errors import InputError
from bot.model.report import ClusterReport


def agent(
    server: ServerOption = "",
    token_file: TokenFileOption = None,
    name: NameOption = None,
    context: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A kubeconfig's context. Default: the ServiceAccount."),
    ] = None,
    prometheus_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="NODEOPT_PROMETHEUS_URL",
            help="Read containers' and volumes' usage from here.",
        ),
    ] = None,
    kubelet_stats: Annotated[
        bool,
        typer.Option(
            "--kubelet-stats", help="Ask the kubelets for volume usage if Prometheus gives none."
        ),
    ] = False,
    interval: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="The time between reports.")
    ] = 3600,
    once: Annotated[bool, typer.Option("--once", help="Take one report and exit.")] = False,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write one report, as gzipped JSON, and push nothing."),
    ] = None,
) -> None:
    """Watch a cluster, and report it to the server every hour. It only reads."""
    if not output:
        if not server:
            raise InputError("Give --server to push reports, or --output to write one to a file.")
        read_token(token_file)

    import asyncio

    from aiohttp import ClientSession

    from bot.agent.api import connect
    from bot.agent.containers import ContainerMeter
    from bot.agent.run import Agent
    from bot.agent.volumes import VolumeMeter
    from bot.logs import configure_logs
    from bot.push import push

    async def send(report: ClusterReport) -> str:
        async with ClientSession() as session:
            # Read each time, since a mounted Secret changes under a running pod.
            return await push(session, server, read_token(token_file), report)

    async def run() -> None:
        meter = VolumeMeter(prometheus_url, kubelets=kubelet_stats)
        async with connect(context) as api:
            reporter = Agent(api, meter, name, ContainerMeter(prometheus_url))
            if output:
                save_report(await reporter.report(), output)
            elif once:
                print(await send(await reporter.report()), file=sys.stderr)
            else:
                configure_logs()
                await reporter.run(send, interval)

    asyncio.run(run())
