"""A fleet for the terminal, as Markdown, JSON and CSV, and as a GitHub issue."""

import csv
import io
from collections import defaultdict
from decimal import Decimal
from typing import Any

import msgspec

from bot.model.board import Board, Status
from bot.model.edits import Edit, Refusal
from bot.model.fleet import Fleet, FleetCluster, FleetPullRequest, Progress
from bot.model.review import Savings
from bot.model.text import code, count, money, names, visible, whole_code
from renderers import charts, document, markdown, pools, terminal
from renderers.document import Block, Bullets, Folded, Section, Table
from renderers.edit import diff, shown_diff
from renderers.page import PagePart, fitted

_MOST_ROWS = 50
_MOST_ROWS_IN_ISSUE = 500
_FORMULA_STARTS = ("=", "+", "-", "@")
_CSV_HEADER = (
    *("cluster", "stage", "currency", "node_monthly", "possible_monthly", "possible_percent"),
    *("proposed_monthly", "proposed_percent", "waits_for", "next_action", "error"),
)


_NEXT_STEPS = (
    ((Status.OPEN, Status.EDITED), "Merge {}"),
    ((Status.UNAPPROVED,), "Approve {}"),
    ((Status.FAILED, Status.HELD), "See what holds {}"),
    ((Status.STOPPED,), "Its rollout is stopped"),
    ((Status.STAGED,), "Wait for earlier clusters"),
    ((Status.QUEUED,), "Wait in the queue"),
    ((Status.REFUSED,), "Make {} by hand"),
)
_MEANINGS = {
    "Possible": "Still to be saved, with nothing in the way",
    "Proposed": "The part of that which today's settings allow",
    "Open": "Predicted by open pull requests",
    "Merged": "Predicted, and not yet measured",
    "Realised": "Measured on the bill",
}


def as_text(fleet: Fleet, everything: bool = False) -> str:
    blocks = [*_summary(fleet), _clusters(fleet), *_remarks(fleet)]
    pages = [document.as_text(blocks, None if everything else _MOST_ROWS)]
    for pull in fleet.pull_requests:
        pages.append(document.as_text([Section(_heading(pull), _account(pull, fleet))]))
        if isinstance(pull.result, Edit):
            pages.append(terminal.verbatim(shown_diff(pull.result)).rstrip("\n"))
    return markdown.join(pages)


def as_markdown(fleet: Fleet, everything: bool = False) -> str:
    blocks = [*_summary(fleet), _clusters(fleet), *_remarks(fleet)]
    for pull in fleet.pull_requests:
        edit = pull.result
        patch = markdown.fence(shown_diff(edit), "diff") if isinstance(edit, Edit) else None
        blocks.append(Section(_heading(pull), [*_account(pull, fleet), patch]))
    page = document.as_markdown(blocks, None if everything else _MOST_ROWS)
    return markdown.join(["# Fleet", page])


def as_issue(fleet: Fleet) -> str:
    """Return the body of the issue for a repository's clusters, within GitHub's limit."""
    return fitted(
        [
            PagePart(_summary(fleet), weight=4),
            PagePart([Section("Clusters", [_clusters(fleet)])], weight=8, most=_MOST_ROWS_IN_ISSUE),
            PagePart([_chart(fleet)]),
            PagePart([Section("By month", [_months(fleet)])]),
            PagePart([Folded("Notes", _remarks(fleet))]),
        ]
    )


def next_step(board: Board) -> str:
    """Say what a cluster of the App needs next, going by its dashboard. Blank for nothing."""
    for change in board.merged:
        if change.follow_up.revert == "open":
            pulls = change.url.rpartition("/")[0]
            return f"[Decide on a revert]({pulls}/{change.follow_up.revert_number})"
    if board.problems:
        return "See the problem on its dashboard"
    if any(change.follow_up.stage == "overdue" for change in board.merged):
        return "Deploy what was merged"
    # A pool's other proposals wait for its merged change, which asks nothing of the reader.
    measuring = {change.prediction.pool for change in board.merged if change.follow_up.is_pending}
    waiting = (Status.HELD, Status.STAGED, Status.STOPPED)
    rows = [row for row in board.pools if not (row.pool in measuring and row.outcome in waiting)]
    for statuses, words in _NEXT_STEPS:
        if urls := [row.url for row in rows if row.outcome in statuses]:
            step = words.format(count(len(urls), "change"))
            return f"[{step}]({urls[0]})" if len(urls) == 1 and urls[0] else step
    return "Wait for the bill" if measuring else ""


def as_json(fleet: Fleet) -> str:
    whole = msgspec.to_builtins(msgspec.structs.replace(fleet, pull_requests=()))
    whole |= _percents(fleet.savings, fleet.node_monthly)
    for fields, cluster in zip(whole["clusters"], fleet.clusters, strict=True):
        fields |= _percents(cluster.savings, cluster.node_monthly)
        fields["next_action"] = _next_action(cluster, fleet)
    return document.as_json(whole | {"pull_requests": list(map(_pull_json, fleet.pull_requests))})


def as_csv(fleet: Fleet) -> str:
    """Return a row for each cluster, and no total, so that columns can be summed."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(_CSV_HEADER)
    for cluster in fleet.clusters:
        spend, savings = cluster.node_monthly, cluster.savings
        amounts = (savings.possible_monthly, savings.proposed_monthly)
        action = _next_action(cluster, fleet).replace("`", "")
        writer.writerow(
            [
                _as_text(cluster.name),
                cluster.stage,
                _as_text(fleet.currency or ""),
                spend,
                *(figure for amount in amounts for figure in (amount, _percent(amount, spend))),
                *map(_as_text, (" ".join(cluster.waits_for), action, cluster.error or "")),
            ]
        )
    return output.getvalue().removesuffix("\n")


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking the cell for a formula."""
    line = visible(cell)
    return f"'{line}" if line.lstrip().startswith(_FORMULA_STARTS) else line


def _summary(fleet: Fleet) -> list[Block]:
    reviewed = [cluster for cluster in fleet.clusters if not cluster.error]
    spend, currency = fleet.node_monthly, fleet.currency
    opening = f"The nodes of {count(len(reviewed), 'cluster')} have no price."
    if spend is not None:
        priced = count(sum(cluster.node_monthly is not None for cluster in reviewed), "cluster")
        opening = f"The nodes of {priced} cost {money(spend, currency, 0)} a month."
    if failed := [cluster.name for cluster in fleet.clusters if cluster.error]:
        opening += f" The figures leave out {names(failed)}, which could not be reviewed."
    earlier = _earlier_spend(spend, fleet.progress)
    if earlier != spend:
        opening += (
            f" Shares are of {money(earlier, currency, 0)}, which adds back the merged and "
            "realised savings."
        )
    rows = [
        [name, _amount(name, amount, currency), _share(amount, earlier), _MEANINGS[name]]
        for name, amount in _savings(fleet.savings, fleet.progress).items()
    ]
    return [
        opening,
        Table(("Savings", "A month", "Share", "What it is"), rows, right=(1, 2)),
        pools.held_back(fleet.held_back, currency),
    ]


def _earlier_spend(spend: Decimal | None, progress: Progress | None) -> Decimal | None:
    """Return the spend that shares are of. Against today's, a saving could be over 100%."""
    if spend is None or progress is None:
        return spend
    deployed = progress.merged_monthly - progress.undeployed_monthly
    return spend + deployed + (progress.realised_monthly or 0)


def _amount(name: str, amount: Decimal | None, currency: str | None) -> str:
    return "-" if amount is None and name == "Realised" else money(amount, currency, 0)


def _savings(savings: Savings, progress: Progress | None) -> dict[str, Decimal | None]:
    if progress is None:
        return {"Possible": savings.possible_monthly, "Proposed": savings.proposed_monthly}
    return {
        "Possible": savings.possible_monthly,
        "Open": progress.open_monthly,
        "Merged": progress.merged_monthly,
        "Realised": progress.realised_monthly,
    }


def _clusters(fleet: Fleet) -> Table:
    has_stages = any(cluster.stage for cluster in fleet.clusters)
    lead = ["Cluster", "Stage"] if has_stages else ["Cluster"]
    figures = ["Spend", *_savings(fleet.savings, fleet.progress)]
    rows = []
    for cluster in fleet.clusters:
        name = f"[{code(cluster.name)}]({cluster.url})" if cluster.url else code(cluster.name)
        stage = [str(cluster.stage)] if has_stages else []
        progress = (cluster.progress or Progress()) if fleet.progress else None
        cells = _figures(cluster.node_monthly, cluster.savings, progress, fleet.currency)
        rows.append([name, *stage, *cells, _next_action(cluster, fleet)])
    return Table([*lead, *figures, "Next"], rows, right=range(1, len(lead) + len(figures)))


def _months(fleet: Fleet) -> Table:
    rows = []
    for month in reversed(fleet.months):
        savings = Savings(None, month.possible_monthly)
        cells = _figures(month.node_monthly, savings, month.progress, fleet.currency)
        rows.append([f"{month.month:%Y-%m}", *cells])
    return Table(["Month", "Spend", *_savings(Savings(), Progress())], rows, right=range(1, 6))


def _figures(
    spend: Decimal | None, savings: Savings, progress: Progress | None, currency: str | None
) -> list[str]:
    """Return the cells of a row: the spend, and then each saving with its share."""
    cells, earlier = [money(spend, currency, 0)], _earlier_spend(spend, progress)
    for name, amount in _savings(savings, progress).items():
        share = f" ({_share(amount, earlier)})" if amount and earlier else ""
        cells.append(_amount(name, amount, currency) + share)
    return cells


def _chart(fleet: Fleet) -> str | None:
    """Split the spend that the shares are of, so that no amount is in two slices."""
    progress, nothing = fleet.progress or Progress(), Decimal(0)
    possible = max(fleet.savings.possible_monthly or nothing, progress.open_monthly)
    held_back = fleet.held_back.monthly if fleet.held_back else nothing
    once_deployed = (fleet.node_monthly or nothing) - progress.undeployed_monthly
    amounts = {
        "Realised": progress.realised_monthly or nothing,
        "Merged": progress.merged_monthly,
        "Open": progress.open_monthly,
        "Possible and not open": possible - progress.open_monthly,
        "Held back by commitments": held_back,
        "Still needed": once_deployed - possible - held_back,
    }
    slices = [(name, amount) for name, amount in amounts.items() if amount >= 1]
    return charts.pie("Savings as a share of node spend", slices) if len(slices) > 1 else None


def _remarks(fleet: Fleet) -> list[Block]:
    errors = [
        f"{code(cluster.name)}: {whole_code(cluster.error)}"
        for cluster in fleet.clusters
        if cluster.error
    ]
    clusters_by_note: dict[str, list[str]] = defaultdict(list)
    for cluster in fleet.clusters:
        for note in cluster.notes:
            clusters_by_note[note].append(cluster.name)
    notes = [f"{names(clusters)}: {note}" for note, clusters in clusters_by_note.items()]
    return [Section("Not reviewed", [Bullets(errors)]), Bullets([*fleet.notes, *notes])]


def _next_action(cluster: FleetCluster, fleet: Fleet) -> str:
    if cluster.next_action:
        return cluster.next_action
    if cluster.error:
        return "Correct its input"
    pulls = [pull for pull in fleet.pull_requests if cluster.name in pull.clusters]
    ready = sum(isinstance(pull.result, Edit) and not pull.waits_for for pull in pulls)
    if ready:
        return f"Merge {count(ready, 'pull request')}"
    if cluster.ready:
        return f"Make {count(cluster.ready, 'change')}" + (" by hand" if pulls else "")
    if cluster.waits_for:
        return f"Wait for {names(cluster.waits_for, 2)}"
    worthwhile = [item for item in cluster.opportunities if (item.monthly_saving or 0) >= 1]
    if step := pools.next_step(worthwhile, fleet.currency):
        return f"{step[0].upper()}{step[1:]}"
    if fleet.progress and (cluster.savings.possible_monthly or 0) >= 1:
        return "See its dashboard for more"
    return "Wait for commitments to end" if cluster.is_held_back else "Nothing to do"


def _heading(pull: FleetPullRequest) -> str:
    if isinstance(pull.result, Refusal):
        return f"No pull request ({pull.result.code}): {pull.title}"
    return f"Pull request: {pull.title}"


def _account(pull: FleetPullRequest, fleet: Fleet) -> list[Block]:
    most = len(fleet.clusters)
    waits = f" It waits for {names(pull.waits_for, most)}." if pull.waits_for else ""
    is_plain = isinstance(pull.result, Edit) and pull.result.verified
    return [
        f"{names(pull.levers)} in {names(pull.clusters, most)}.{waits}",
        None if is_plain else pull.result.message,
    ]


def _pull_json(pull: FleetPullRequest) -> dict[str, Any]:
    fields = msgspec.structs.asdict(pull)
    result = fields.pop("result")
    edit = result if isinstance(result, Edit) else None
    return fields | {
        "refused": None if edit else result.code,
        "message": result.message,
        "verified": bool(edit and edit.verified),
        "files": [change.path for change in edit.files] if edit else [],
        "diff": diff(edit) if edit else "",
    }


def _percents(savings: Savings, spend: Decimal | None) -> dict[str, Decimal | None]:
    return {
        "possible_percent": _percent(savings.possible_monthly, spend),
        "proposed_percent": _percent(savings.proposed_monthly, spend),
    }


def _percent(amount: Decimal | None, spend: Decimal | None) -> Decimal | None:
    return round(100 * amount / spend, 1) if spend and amount is not None else None


def _share(amount: Decimal | None, spend: Decimal | None) -> str:
    percent = _percent(amount, spend)
    return "-" if percent is None else f"{percent:.0f}%"
