"""Options that several commands share. Commands import heavy libraries only when they run."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
_CLUSTER = typer.Option(
    "--cluster",
    metavar="PATH",
    help="`kubectl get` output or a report: a file, a folder or -. Repeatable.",
)
ClusterOption = Annotated[list[Path], _CLUSTER]
OptionalClusterOption = Annotated[list[Path] | None, _CLUSTER]
NameOption = Annotated[
    str | None, typer.Option("--name", metavar="CLUSTER", help="The EKS cluster's name.")
]
BillOption = Annotated[
    list[str] | None,
    typer.Option("--bill", metavar="SOURCE", help="A bill, as for `bill show`. Repeatable."),
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Review settings, in YAML.")
]
NowOption = Annotated[
    str | None,
    typer.Option("--now", metavar="TIME", help="ISO 8601. Default: the newest report's time."),
]
ContextOption = Annotated[
    str | None,
    typer.Option(
        "--context", metavar="NAME", help="Read the live cluster of this kubeconfig context."
    ),
]
PrometheusOption = Annotated[
    str | None,
    typer.Option("--prometheus", metavar="URL", help="With --context: where volume usage is."),
]

SERVER_CONFIG = Path("server.yml")
ServerConfigOption = Annotated[
    Path,
    typer.Option(
        "--config", metavar="FILE", envvar="NODEOPT_CONFIG", help="The server's configuration."
    ),
]
DATA_DIR = Path("nodeopt-data")
DataDirOption = Annotated[
    Path,
    typer.Option(
        metavar="DIR",
        envvar="NODEOPT_DATA_DIR",
        help="Where the SQLite files go. $NODEOPT_DATABASE_URL selects PostgreSQL instead.",
    ),
]
