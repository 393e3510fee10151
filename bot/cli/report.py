"""`nodeopt report write`."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from bot.cli.options import NameOption, OptionalClusterOption, PrometheusOption
from bot.model import wire
from bot.model.errors import InputError
from bot.model.report import ClusterReport
from bot.model.text import count, listed, visible


def write_report(
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="Where the report goes, as gzipped JSON.")
    ],
    context: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A kubeconfig's context. Default: the current one."),
    ] = None,
    cluster: OptionalClusterOption = None,
    name: NameOption = None,
    prometheus: PrometheusOption = None,
) -> None:
    """Write a cluster's report to a file. It holds no env values or arguments."""
    if cluster and (context or prometheus):
        raise InputError("--context and --prometheus-url are for a live cluster, not --cluster.")
    report = _of_dump(cluster) if cluster else _of_live_cluster(context, prometheus)
    save_report(replace(report, cluster=name or report.cluster), output)


def save_report(report: ClusterReport, file: Path) -> None:
    """Write the report for its owner alone, and say what it lacks."""
    try:
        _write_privately(file, wire.encode(report))
    except OSError as error:
        raise InputError(f"Cannot write the report to {file}: {error.strerror}.") from error
    sizes = f"{count(len(report.nodes), 'node')}, {count(len(report.pods), 'pod')}"
    print(f"Wrote {file}: {sizes}.", file=sys.stderr)
    if report.not_installed:
        print(f"Not installed: {', '.join(report.not_installed)}.", file=sys.stderr)
    by_reason: dict[str, list[str]] = {}
    for kind, reason in report.unread.items():
        if kind not in report.not_installed:
            by_reason.setdefault(reason, []).append(kind)
    for reason, kinds in by_reason.items():
        print(f"Not read: {listed(kinds, 3)}: {visible(reason).rstrip('.')}.", file=sys.stderr)


def _of_dump(paths: list[Path]) -> ClusterReport:
    from bot.cluster.dump import read_reports

    reports = read_reports(paths)
    if len(reports) > 1:
        raise InputError(
            f"The inputs show the cluster at {len(reports)} moments, and a report holds one. "
            "Write each moment to a file of its own."
        )
    return reports[0]


def _of_live_cluster(context: str | None, prometheus: str | None) -> ClusterReport:
    from bot.agent.collect import collect_once
    from bot.agent.credentials import current_context

    if not context:
        context = current_context()
        print(f"Reading the current context, {context!r}.", file=sys.stderr)
    return collect_once(context, prometheus)


def _write_privately(file: Path, content: bytes) -> None:
    """Replace the file whole, with mode 0600, so that a failure leaves the old one."""
    if file.exists() and not file.is_file():  # such as /dev/stdout
        file.write_bytes(content)
        return
    target = Path(os.path.realpath(file))
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".nodeopt-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
