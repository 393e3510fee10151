"""`nodeopt edit`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import ChartHostOption, ClusterOption, Format, FormatOption, NameOption


def edit(
    pool: Annotated[
        str,
        typer.Argument(
            metavar="TARGET",
            help="KIND/NAMESPACE/NAME, KIND/NAME, or a NodePool's or node group's name alone.",
        ),
    ],
    cluster: ClusterOption,
    repo: Annotated[
        Path, typer.Option(metavar="DIR", help="A git checkout; its origin names the repository.")
    ],
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="FIELD=VALUE",
            help="A path in the manifest. For a NodePool also a requirement's key with its values, "
            "consolidationPolicy or consolidateAfter; for a node group, an argument such as "
            "instance_types. Repeatable.",
        ),
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="A field to remove. Repeatable.")
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="SIBLING", help="Create the target, as a copy of this live object."),
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the target.")] = False,
    name: NameOption = None,
    chart_hosts: ChartHostOption = None,
    write: Annotated[bool, typer.Option("--write", help="Change the files too.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show a proved edit to the file that defines an object."""
    from msgspec.structs import replace

    from bot.cli.inputs import with_chart_hosts
    from bot.cluster.dump import read_reports
    from bot.model.edits import Refusal
    from bot.model.text import code
    from bot.sources.checkout import open_checkout, write_edit
    from bot.sources.edit import Editor
    from bot.sources.subjects.requests import parse_request
    from renderers import edit as views

    checkout = with_chart_hosts(open_checkout(repo), chart_hosts)
    report = read_reports(cluster)[-1]
    report = replace(report, cluster=name or report.cluster)
    request = parse_request(report, pool, settings or (), unset or (), like, delete)
    result = Editor(report, [checkout], [request.like or request.target]).edit(request)
    if write and not isinstance(result, Refusal):
        write_edit(result)
        for change in result.files:
            print(f"{'Wrote' if change.after else 'Deleted'} {code(change.path)}.", file=sys.stderr)
    view = output.choose(views.as_text, views.as_markdown, views.as_json)
    sys.stdout.write(view(result))
    if isinstance(result, Refusal):
        raise typer.Exit(1)
