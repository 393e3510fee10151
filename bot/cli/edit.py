import sys
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import ClusterOption, Format, FormatOption, NameOption
from bot.model.errors import InputError


def edit(
    pool: Annotated[str, typer.Argument(metavar="POOL", help="A NodePool's or node group's name.")],
    cluster: ClusterOption,
    repo: Annotated[
        Path, typer.Option(metavar="DIR", help="A git checkout; its origin names the repository.")
    ],
    settings: Annotated[
        list[str],
        typer.Option(
            "--set",
            metavar="FIELD=V1,V2",
            help="A requirement's key, consolidationPolicy or consolidateAfter; of a node group, "
            "instance_types or capacity_type. Repeatable.",
        ),
    ],
    name: NameOption = None,
    write: Annotated[bool, typer.Option("--write", help="Change the files too.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Find the file that defines a pool, and show a proved edit to it."""
    from msgspec.structs import replace

    from bot.cluster.dump import read_reports
    from bot.model.changes import Change, change_to
    from bot.model.edits import Refusal
    from bot.model.text import code, names
    from bot.sources.checkout import open_checkout, write_edit
    from bot.sources.fields import parse_assignments
    from bot.sources.pools import edit_pool
    from renderers import edit as views

    values = parse_assignments(settings)
    checkout = open_checkout(repo)
    report = read_reports(cluster)[-1]
    report = replace(report, cluster=name or report.cluster)
    pools = {each.name for each in report.node_pools}
    pools |= {node.node_group for node in report.nodes if node.node_group}
    if pool not in pools:
        cure = f"Its pools are {names(pools)}." if pools else "Add `nodepools` to the dump."
        raise InputError(f"The cluster's input has no pool {code(pool)}. {cure}")
    live = report.node_pool(pool)
    changes = [
        change_to(live.spec, field, value) if live else Change(field, None, value)
        for field, value in values.items()
    ]
    result = edit_pool(report, pool, changes, [checkout])
    if write and not isinstance(result, Refusal):
        write_edit(result)
        for change in result.files:
            print(f"Wrote {code(change.path)}.", file=sys.stderr)
    view = output.choose(views.as_text, views.as_markdown, views.as_json)
    sys.stdout.write(view(result))
    if isinstance(result, Refusal):
        raise typer.Exit(1)
