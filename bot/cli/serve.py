"""`nodeopt serve`."""

from typing import Annotated

import typer

from bot.cli.options import DATA_DIR, SERVER_CONFIG, DataDirOption, ServerConfigOption


def serve(
    config: ServerConfigOption = SERVER_CONFIG,
    data_dir: DataDirOption = DATA_DIR,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", envvar="NODEOPT_HOST", help="Where to listen.")
    ] = "127.0.0.1",
    port: Annotated[
        int,
        # No NODEOPT_PORT: Kubernetes sets that to a URL wherever a Service is named nodeopt.
        typer.Option(
            metavar="N", min=0, max=65535, help="The port to listen on. 0 takes a free one."
        ),
    ] = 8080,
) -> None:
    """Run the server. It takes reports and bills, reviews daily, and keeps pull requests."""
    from bot.server.run import run

    run(config, data_dir, host, port)
