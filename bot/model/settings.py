"""Each setting is declared here once, with its default, its bounds and the schema's help."""

from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Literal, get_args

from msgspec import Meta
from msgspec.structs import force_setattr

from bot.model.labels import Labels
from bot.model.nodes import pool_identity
from bot.model.record import Section

ChangeKind = Literal[
    "sizes",
    "families",
    "spot",
    "arm64",
    "consolidation",
    "spot-to-spot",
    "scale-down",
    "pdb",
    "safe-to-evict",
    "requests",
    "node-group-replacement",
]
CHANGE_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)

OPT_IN_LABEL = "nodeopt/recommendations"  # of a namespace
STALE_AFTER_HOURS = 6  # of a report, unless the server or the command is told otherwise


def _text(pattern: str, wanted: str) -> Meta:
    """`wanted` completes "It must be ...". The pattern means the same in Python and JavaScript."""
    return Meta(pattern=rf"^(?:{pattern})$(?!\n)", description=wanted)


PoolPattern = Annotated[
    str,
    _text(
        r"(?:[A-Za-z0-9_.*-]{1,100}/)?[A-Za-z0-9_.*-]{1,253}",
        "POOL or CLUSTER/POOL, where * stands for any text",
    ),
]
FamilyPattern = Annotated[
    str,
    _text(r"[a-z*][a-z0-9*-]{0,29}", "a family in lower case and with no size, such as m5 or c6*"),
]
NamespacePattern = Annotated[
    str, _text(r"[a-z0-9*-]{1,63}", "a namespace, where * stands for any text")
]
Label = Annotated[
    str,
    _text(r"(?! )[^\x00-\x1f,]{1,50}", "a label of 1 to 50 characters with no comma, as text"),
]
Reviewer = Annotated[
    str,
    _text(
        r"@?[A-Za-z0-9][A-Za-z0-9_-]{0,38}(?:/[A-Za-z0-9][A-Za-z0-9_.-]{0,99})?",
        "a login such as octocat, or a team as ORGANIZATION/TEAM",
    ),
]


class Settings(Section):
    """What a user may tune in the review."""

    ignore_pools: Annotated[
        tuple[PoolPattern, ...],
        Meta(max_length=200, description="Pools that keep their findings and get no change."),
    ] = ()
    allowed_changes: Annotated[
        tuple[ChangeKind, ...], Meta(description="The kinds of change that nodeopt may propose.")
    ] = CHANGE_KINDS
    exclude_families: Annotated[
        tuple[FamilyPattern, ...],
        Meta(max_length=200, description="Instance families of which no edit lets in a type."),
    ] = ()
    allow_burstable: Annotated[
        bool, Meta(description="Let an edit bring in burstable families, such as t3.")
    ] = False
    allow_flex: Annotated[
        bool, Meta(description="Let an edit bring in flex families, such as m7i-flex.")
    ] = False
    # One big node carries one set of DaemonSets, and takes more pods with it when it goes.
    allow_larger_nodes: Annotated[
        bool,
        Meta(description="Let edits and the fit use more vCPUs than today's largest node has."),
    ] = False
    max_spot_percent: Annotated[
        int,
        Meta(
            ge=0,
            le=100,
            description="The most of a NodePool's requested CPU that may go to Spot. A change "
            "that adds Spot pins further workloads to On-Demand, to stay within it.",
        ),
    ] = 100
    opt_in_namespaces: Annotated[
        tuple[NamespacePattern, ...],
        Meta(
            max_length=200,
            description="Namespaces whose workloads get recommendations, besides those that are "
            f"labelled {OPT_IN_LABEL}=true.",
        ),
    ] = ()
    headroom_percent: Annotated[
        int,
        Meta(
            ge=0,
            le=90,
            description="Propose no edit that would cut a pool's unrequested CPU or memory to "
            "less than this. It reserves nothing.",
        ),
    ] = 0
    node_fee_hourly: Annotated[
        float,
        Meta(
            ge=0,
            le=1000,
            description="Licences and agents that are charged by the node, in the bill's currency.",
        ),
    ] = 0

    def ignores(self, cluster: str, pool: str) -> bool:
        entries = (entry.rpartition("/") for entry in self.ignore_pools)
        return any(
            fnmatchcase(cluster, of_cluster or "*") and fnmatchcase(name, of_pool)
            for of_cluster, _, of_pool in entries
            for name in (pool, pool_identity(pool))
        )

    def allows(self, kind: str) -> bool:
        """A kind of change that `allowed_changes` has no name for is allowed."""
        return kind in self.allowed_changes or kind not in CHANGE_KINDS

    def opts_in(self, namespace: str, labels: Labels) -> bool:
        """Tell whether a namespace asks for recommendations about its workloads."""
        is_listed = any(fnmatchcase(namespace, pattern) for pattern in self.opt_in_namespaces)
        return is_listed or labels.get(OPT_IN_LABEL) == "true"

    @property
    def least_proposed(self) -> Decimal:
        """The least monthly saving that gets a pull request."""
        return Decimal(str(PullRequestSettings().min_monthly_saving))

    def excludes(self, family: str) -> bool:
        return any(fnmatchcase(family, pattern) for pattern in self.exclude_families)


class SourceMapping(Section):
    """Where a cluster's objects come from, when their marks do not settle it."""

    cluster: Annotated[str, Meta(description="The cluster's name.")]
    path: Annotated[
        str, Meta(description="A folder of manifests, a chart, an overlay or a Terraform root.")
    ]
    pools: Annotated[
        tuple[str, ...],
        Meta(description="The pools that the entry is for; all, if it names nothing."),
    ] = ()
    objects: Annotated[
        tuple[str, ...],
        Meta(description="Other objects that the entry is for, each as KIND/NAMESPACE/NAME."),
    ] = ()
    value_files: Annotated[
        tuple[str, ...], Meta(description="Helm's, from the repository's root, the weakest first.")
    ] = ()
    var_files: Annotated[tuple[str, ...], Meta(description="Terraform's variable files.")] = ()
    workspace: Annotated[str | None, Meta(description="Terraform's workspace.")] = None
    environment: Annotated[str | None, Meta(description="helmfile's environment.")] = None


class PullRequestSettings(Section):
    max_open: Annotated[
        int, Meta(ge=0, le=100, description="The most that are open at once. 0 opens none.")
    ] = 5
    max_new_per_day: Annotated[
        int, Meta(ge=0, le=100, description="The most that are opened in a day. 0 opens none.")
    ] = 3
    min_monthly_saving: Annotated[
        float,
        Meta(ge=0, le=10**9, description="The least saving that gets one, in the bill's currency."),
    ] = 10
    labels: Annotated[
        tuple[Label, ...], Meta(max_length=20, description="Labels for each pull request.")
    ] = ()
    # GitHub takes no more than 15 requests for review on a pull request.
    reviewers: Annotated[
        tuple[Reviewer, ...], Meta(max_length=15, description="Who is asked to review each one.")
    ] = ()
    draft: Annotated[bool, Meta(description="Open every pull request as a draft.")] = False
    require_approval: Annotated[
        bool, Meta(description="Open one only when its box on the dashboard is ticked.")
    ] = False

    def __post_init__(self) -> None:
        force_setattr(self, "reviewers", tuple(each.removeprefix("@") for each in self.reviewers))


class PlanSettings(Section):
    advisory: Annotated[bool, Meta(description="Make the check neutral where it would fail.")] = (
        False
    )


class RepositorySettings(Settings):
    """`.github/nodeopt.yml`."""

    dashboard: Annotated[bool, Meta(description="Keep a dashboard issue for each cluster.")] = True
    pull_requests: Annotated[
        PullRequestSettings, Meta(description="When and how pull requests are opened.")
    ] = PullRequestSettings()
    plan: Annotated[PlanSettings, Meta(description="The plan check on pull requests.")] = (
        PlanSettings()
    )
    sources: Annotated[
        tuple[SourceMapping, ...],
        Meta(description="Where a cluster's pools come from, when two sources fit."),
    ] = ()

    @property
    def least_proposed(self) -> Decimal:
        return Decimal(str(self.pull_requests.min_monthly_saving))
