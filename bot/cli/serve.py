from pathlib import Path
from typing import Annotated

import typer


def serve(
    config: Annotated[
        Path,
        typer.Option(metavar="FILE", envvar="NODEOPT_CONFIG", help="The server's configuration."),
    ],
    data_dir: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            envvar="NODEOPT_DATA_DIR",
            help="Where the SQLite files go. $NODEOPT_DATABASE_URL selects PostgreSQL instead.",
        ),
    ] = Path("nodeopt-data"),
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", envvar="NODEOPT_HOST", help="Where to listen.")
    ] = "127.0.0.1",
    port: Annotated[
        int,
        # No NODEOPT_PORT: Kubernetes sets that to a URL wherever a Service is named nodeopt.
        typer.Option(min=0, max=65535, help="The port to listen on. 0 takes a free one."),
    ] = 8080,
) -> None:
    """Take pushed reports and bills, review every cluster daily, and keep its pull requests."""
    from bot.server.run import run

    run(config, data_dir, host, port)
