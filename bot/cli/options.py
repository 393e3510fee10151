"""Options that several commands share. Commands import heavy libraries only when they run."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

T = TypeVar("T")


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"

    def choose(self, text: T, markdown: T, json: T) -> T:
        return {Format.TEXT: text, Format.MARKDOWN: markdown, Format.JSON: json}[self]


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
PricesOption = Annotated[
    str | None,
    typer.Option(
        "--prices",
        metavar="FILE|aws|none",
        help="List prices, for what the bill lacks. Default: a built-in table of us-east-1.",
    ),
]
ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Settings, as in .github/nodeopt.yml."),
]
ShownRepoOption = Annotated[
    Path | None,
    typer.Option(
        "--repo", metavar="DIR", help="A git checkout: show the pull requests. Writes nothing."
    ),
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
    typer.Option(
        "--prometheus-url",
        metavar="URL",
        help="With --context: ask it for containers' and volumes' usage.",
    ),
]
ChartHostOption = Annotated[
    list[str] | None,
    typer.Option(
        "--chart-host",
        metavar="HOST",
        help="Pull pinned Helm charts from this host, or from *.DOMAIN. Repeatable.",
    ),
]
ImageHostOption = Annotated[
    list[str] | None,
    typer.Option(
        "--image-host",
        metavar="HOST",
        help="Ask this registry, or *.DOMAIN, whether images are built for arm64. Repeatable.",
    ),
]

SourcesArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE",
        help="A bill's file, zip or folder, s3://BUCKET/PREFIX, or cost-explorer[:REGION,...].",
    ),
]
MonthsOption = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="Read the newest N months of S3 or Cost Explorer. Default: 2."
    ),
]
ServerOption = Annotated[
    str, typer.Option(metavar="URL", envvar="NODEOPT_SERVER", help="Where `nodeopt serve` runs.")
]
# No option takes the token itself: arguments show in process lists and shell histories.
TokenFileOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A file that holds the token. Default: $NODEOPT_TOKEN."),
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
