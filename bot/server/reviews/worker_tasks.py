"""The parts of a job that run in a worker. Documents arrive as they are stored."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from bot.billing.list_prices import prices_for
from bot.follow_up import OtherChanges, follow
from bot.github.markers import digest
from bot.model import wire
from bot.model.answers import Answers
from bot.model.bill import BillSummary
from bot.model.blockers import Explanation
from bot.model.board import Board, Status
from bot.model.commitments import Freed
from bot.model.edits import Changeset, Checkout, Proposal, RepositoryName, WorkloadSources
from bot.model.history import History, as_of
from bot.model.images import RegistryAccess, RegistryAnswers
from bot.model.plan import Plan
from bot.model.predictions import FollowUp, Prediction
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.review import Review
from bot.model.samples import samples, worth_keeping
from bot.model.settings import Settings
from bot.model.text import names
from bot.pull_requests.desired import DesiredState, desired_state_of
from bot.pull_requests.joint import gist_of
from bot.pull_requests.lifecycle import NoProposal
from bot.review.explain import explain
from bot.review.plan import plan_for
from bot.review.run import review_cluster
from bot.server.reviews.status import MissingInput
from bot.server.reviews.summaries import Figures, figures_of
from bot.simulation.cluster import Cluster
from bot.simulation.missing_kinds import DEPLOYER_KINDS, describe_gaps, gaps_in
from bot.sources.deployers.revisions import deployed_revisions
from bot.sources.diff.sides import difference_made_by
from bot.sources.fleet_proposals import propose_jointly
from bot.sources.mapping import SETTINGS_FILE
from bot.sources.proposals import Declared, declared_in, proposals_in, propose
from bot.sources.reach import EditScope, scope_of
from bot.sources.registries import ask_registries
from renderers import dashboard
from renderers.joint_pull_request import ClusterAdvice
from renderers.names import branch_for, topic_of
from renderers.pull_request import prediction_of

_NOT_ON_THE_BILL = (
    "The bill has no hours of the cluster's instance types in its region, so the figures rest on "
    "list prices. Push the cluster's own bill, or set its `allow_list_prices`."
)


class StoredInputs(Record):
    name: str
    reports: Sequence[bytes]  # the samples, oldest first
    reported_at: datetime  # of the last
    history: bytes
    bill_months: Sequence[bytes]
    now: datetime
    allows_list_prices: bool = False
    registries: RegistryAccess | None = None
    answers: Answers | None = None  # of people
    freed_elsewhere: Freed = ()

    def cluster(
        self,
        settings: Settings,
        newest: ClusterReport | None = None,
        answers: RegistryAnswers | None = None,
    ) -> Cluster:
        report = newest or _named(self.reports[-1], self.name)
        bill = decode_bill(self.bill_months)
        price_list = prices_for(None, bill, report.region)
        return Cluster(
            report, _history(self.history), bill, settings, self.now, price_list, answers
        )


class PullRequestSides(Record):
    checkouts: Sequence[Checkout]  # all the cluster's
    base: Checkout
    changeset: Changeset


class Outline(Record):
    """What another cluster's report says of where its objects come from."""

    report: ClusterReport  # without its pods, which are most of its size
    deployed: Mapping[RepositoryName, set[str]]
    gap: str | None


def find_samples(history: bytes) -> list[datetime]:
    return samples(_history(history))


def find_reports_to_keep(history: bytes) -> set[datetime]:
    return worth_keeping(_history(history))


def find_deployed(report: bytes) -> dict[RepositoryName, set[str]]:
    return deployed_revisions(_report(report))


def read_declared(name: str, report: bytes, checkouts: Sequence[Checkout]) -> Declared:
    declared = declared_in(_named(report, name), checkouts)
    return replace(declared, settings=declared.settings.for_cluster(name))


def identify_settings(home: Checkout) -> str:
    """Return a digest of the settings file, which all the repository's clusters share."""
    file = (home.root / SETTINGS_FILE).resolve()  # it may be a link to another of its files
    is_there = file.is_relative_to(home.root.resolve()) and file.is_file()
    return digest(file.read_bytes() if is_there else None)


def study(
    inputs: StoredInputs, declared: Declared, checkouts: Sequence[Checkout] | None
) -> tuple[bytes, Figures, DesiredState, tuple[MissingInput, ...]]:
    """Return the review as JSON, its figures, the pull requests it wants, and its input's gaps.

    With a gap, or without `checkouts`, every pull request is to stay as it is.
    """
    reports = [_named(body, inputs.name) for body in inputs.reports]
    history, bill = _history(inputs.history), decode_bill(inputs.bill_months)
    settings = declared.settings
    region = reports[-1].region
    prices, answers = prices_for(None, bill, region), ask_registries(reports, inputs.registries)

    def review_with(sources: WorkloadSources) -> Review:
        known = (inputs.name, reports, history, bill, settings, inputs.now, declared.groups)
        return review_cluster(
            *known,
            price_list=prices,
            sources=sources,
            registry_answers=answers,
            answers=inputs.answers,
            freed_elsewhere=inputs.freed_elsewhere,
        )

    review = review_with({})
    gaps = []
    if kinds := list(gaps_in(reports[-1], history)):
        gaps.append(MissingInput("kinds", describe_gaps(kinds, reports[-1])))
    if review.bill_warning:
        gaps.append(MissingInput("own-bill", review.bill_warning))
    elif bill and not inputs.allows_list_prices and _prices_no_node(bill, reports[-1], history):
        gaps.append(MissingInput("own-bill", _NOT_ON_THE_BILL))
    outcomes = None
    if checkouts is not None and not gaps:
        review, outcomes = propose(review, reports[-1], checkouts, review_with)
    desired_state = desired_state_of(review, settings, outcomes)
    return msgspec.json.encode(review), figures_of(review), desired_state, tuple(gaps)


def _prices_no_node(bill: BillSummary, report: ClusterReport, history: History) -> bool:
    """Return whether the cluster has nodes, and the bill has hours of none of the week's types.

    A merged change may bring new types, which the bill shows only days later.
    """
    types = {node.instance_type for node in report.nodes}
    types.update(life.instance_type for life in history.nodes)
    billed = {row.instance_type for row in bill.usage() if row.region == report.region}
    return bool(report.nodes) and billed.isdisjoint(types)


def find_deployer_gap(inputs: StoredInputs) -> str | None:
    """Say why the newest report cannot tell where its pools are deployed from, if it cannot."""
    report = _report(inputs.reports[-1])
    kinds = [kind for kind in gaps_in(report, _history(inputs.history)) if kind in DEPLOYER_KINDS]
    return describe_gaps(kinds, report) if kinds else None


def find_scope(proposal: Proposal) -> EditScope:
    return scope_of(proposal.edit, proposal.prediction.kind, proposal.prediction.changes)


class StoredMember(Record):
    """What is stored of a cluster that offers a proposal for a joint pull request."""

    review: bytes
    report: bytes
    gist: str  # of the offer


def join(
    leader: str, topic: str, stored: Mapping[str, StoredMember], checkouts: Sequence[Checkout]
) -> Proposal | NoProposal | None:
    """Return the joint proposal, or None if the `leader` can share a line with none of the rest."""
    members = {}
    for name, own in stored.items():
        review = msgspec.json.decode(own.review, type=Review)
        for pool, advice in proposals_in(review):
            is_meant = topic_of(branch_for(name, pool, advice)) == topic
            if is_meant and gist_of(prediction_of(review, pool, advice)) == own.gist:
                members[name] = ClusterAdvice(review, pool, advice)
    if changing := stored.keys() - members.keys():
        return NoProposal(Status.HELD, f"It waits for the review of {names(changing)} to finish.")
    reports = {name: _named(own.report, name) for name, own in stored.items()}
    return propose_jointly(leader, members, reports, checkouts)


def outline(
    name: str, body: bytes, history: bytes | None, scope: EditScope, now: datetime
) -> Outline | None:
    """Outline another cluster's report, or return None if it has nothing within `scope`."""
    report = _named(body, name)
    if not scope.meets(report):
        return None
    needed = {kind for kind, is_read in DEPLOYER_KINDS.items() if is_read(report)}
    if any(node.node_pool for node in report.nodes):
        needed.add("NodePool")
    of_workloads = scope.workload_kinds
    needed |= set(filter(report.failed_to_list, of_workloads))
    gaps = []
    if absent := needed.difference(report.kinds):
        past = as_of(_history(history), now) if history else History()
        gaps = [kind for kind in gaps_in(report, past) if kind in absent]
    gap = describe_gaps(gaps, report) if gaps else None
    small = replace(report, pods=(), containers=(), restarts=(), events=(), claims=(), volumes=())
    deployed = (found for found in report.workloads if of_workloads and found.pod_template)
    small = replace(small, workloads=tuple(deployed))
    return Outline(small, deployed_revisions(report), gap)


def plan(
    inputs: StoredInputs, declared: Declared, change: PullRequestSides, stale_after: timedelta
) -> Plan | None:
    """Return the change's plan, or None if it leaves the pools and the pods' places alone."""
    report = _named(inputs.reports[-1], inputs.name)
    difference = difference_made_by(change.changeset, change.base, change.checkouts, report)
    if not difference:
        return None
    earlier = [_named(body, inputs.name) for body in inputs.reports[:-1]]
    answers = ask_registries([*earlier, report], inputs.registries)
    cluster = inputs.cluster(declared.settings, report, answers)
    return plan_for(inputs.name, difference, cluster, stale_after, earlier, declared.groups)


def follow_all(
    inputs: StoredInputs,
    settings: Settings,
    merged: Sequence[tuple[Prediction, FollowUp]],
    elsewhere: OtherChanges,
) -> list[FollowUp]:
    return follow(merged, inputs.cluster(settings), elsewhere)


def explain_node(inputs: StoredInputs, node: str) -> Explanation:
    return explain(node, inputs.cluster(Settings()))


def draw_dashboard(board: Board, review: bytes | None) -> str:
    with suppress(msgspec.ValidationError):  # an earlier release's, until a review succeeds
        return dashboard.body(board, msgspec.json.decode(review or b"null", type=Review | None))
    return dashboard.body(board, None)


def _report(body: bytes) -> ClusterReport:
    return wire.decode(body, ClusterReport, "The stored report")


def _named(body: bytes, name: str) -> ClusterReport:
    """Decode a report, and give it the cluster's name, which chooses among environments."""
    report = _report(body)
    return replace(report, cluster=report.cluster or name)


def _history(body: bytes) -> History:
    return wire.decode(body, History, "The stored history")


def decode_bill(bodies: Sequence[bytes]) -> BillSummary | None:
    bills = [wire.decode(body, BillSummary, "The stored bill") for body in bodies]
    if not bills:
        return None
    # Months from before a change of currency cannot be added to those after it.
    currency = bills[-1].currency
    months = (month for bill in bills if bill.currency == currency for month in bill.months)
    return BillSummary(currency, tuple(months))
