"""Each setting is declared here once, with its default, its bounds and the schema's help."""

from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, get_args

from msgspec import UNSET, Meta, defstruct
from msgspec.structs import asdict, fields, force_setattr, replace

from bot.model.labels import Labels
from bot.model.nodes import pool_identity
from bot.model.record import ConfigSection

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
    """Constrain text by a pattern that means the same in Python and JavaScript.

    `wanted` completes "It must be ...".
    """
    return Meta(pattern=rf"^(?:{pattern})$(?!\n)", description=wanted)


PoolPattern = Annotated[
    str,
    _text(
        r"(?:[A-Za-z0-9_.*-]{1,100}/)?[A-Za-z0-9_.*-]{1,253}",
        "POOL or CLUSTER/POOL, where * stands for any text",
    ),
]
NamePattern = Annotated[
    str, _text(r"[A-Za-z0-9_.*-]{1,253}", "a name, where * stands for any text")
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


class Settings(ConfigSection):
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

    def for_cluster(self, cluster: str) -> Self:
        """Return the settings that hold in the cluster. Only a repository's have overrides."""
        return self

    def for_pool(self, pool: str | None) -> Self:
        """Return those that hold for a pool, from those that `for_cluster` returned."""
        return self

    def ignores(self, cluster: str, pool: str) -> bool:
        entries = (entry.rpartition("/") for entry in self.ignore_pools)
        return any(
            fnmatchcase(cluster, of_cluster or "*") and fnmatchcase(name, of_pool)
            for of_cluster, _, of_pool in entries
            for name in (pool, pool_identity(pool))
        )

    def allows(self, kind: str) -> bool:
        """Tell whether a kind of change is allowed. One with no name in `allowed_changes` is."""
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


class SourceMapping(ConfigSection):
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


class PullRequestSettings(ConfigSection):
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
        force_setattr(self, "reviewers", tuple(name.removeprefix("@") for name in self.reviewers))


class PlanSettings(ConfigSection):
    advisory: Annotated[bool, Meta(description="Make the check neutral where it would fail.")] = (
        False
    )


class RolloutSettings(ConfigSection):
    stages: Annotated[
        tuple[tuple[NamePattern, ...], ...],
        Meta(
            max_length=20,
            description="The clusters of each stage, the earliest first. The rest come last.",
        ),
    ] = ()
    soak_days: Annotated[
        int,
        Meta(ge=0, le=90, description="How long a change is live and healthy before it goes on."),
    ] = 3

    def stage_of(self, cluster: str) -> int:
        """Return the first stage that names the cluster, from 1. The rest come after them all."""
        stages = enumerate(self.stages, start=1)
        named = (number for number, patterns in stages if _matches(patterns, cluster))
        return next(named, len(self.stages) + 1)


class _Overridable(Settings):
    """Every setting but `overrides` itself."""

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
    rollout: Annotated[
        RolloutSettings, Meta(description="The order in which clusters get a kind of change.")
    ] = RolloutSettings()

    @property
    def least_proposed(self) -> Decimal:
        return Decimal(str(self.pull_requests.min_monthly_saving))


class _Selector(ConfigSection):
    clusters: Annotated[
        tuple[NamePattern, ...], Meta(max_length=500, description="The clusters that it is for.")
    ] = ("*",)
    pools: Annotated[
        tuple[NamePattern, ...], Meta(max_length=200, description="The pools that it is for.")
    ] = ("*",)


def _partial(
    kind: type[ConfigSection], name: str, base: type[ConfigSection] = ConfigSection
) -> Any:
    """Derive a section with the same keys and no defaults, so that each key is declared once."""
    keys = []
    for key in fields(kind):
        declared = key.type
        if isinstance(key.default, ConfigSection):
            inner = type(key.default)
            declared = Annotated[
                _partial(inner, f"{inner.__name__}Override"), get_args(declared)[1]
            ]
        keys.append((key.name, declared, UNSET))
    # Pickle finds a class by its name, when settings go to a worker process.
    globals()[name] = defstruct(name, keys, bases=(base,), module=__name__)
    return globals()[name]


if TYPE_CHECKING:
    Override = _Selector
else:
    Override = _partial(_Overridable, "Override", _Selector)

_NOT_FOR_A_POOL = ("dashboard", "plan", "sources", "rollout")


class RepositorySettings(_Overridable):
    """`.github/nodeopt.yml`."""

    overrides: Annotated[
        tuple[Override, ...],
        Meta(max_length=500, description="Settings for some clusters or pools. Later entries win."),
    ] = ()

    def for_cluster(self, cluster: str) -> Self:
        own = [entry for entry in self.overrides if _matches(entry.clusters, cluster)]
        for_every_pool = [entry for entry in own if "*" in entry.pools]
        # `for_pool` needs them all, since a cluster's entry wins over an earlier one for a pool.
        left = (
            () if own == for_every_pool else tuple(replace(entry, clusters=("*",)) for entry in own)
        )
        return replace(_overridden(self, for_every_pool), overrides=left)

    def for_pool(self, pool: str | None) -> Self:
        if not (pool and self.overrides):
            return self
        own = (
            entry
            for entry in self.overrides
            if "*" in entry.clusters and _matches(entry.pools, pool, pool_identity(pool))
        )
        return replace(_overridden(self, own), overrides=())

    def patterns_without(self, clusters: Collection[str]) -> list[str]:
        """List the patterns of stages and overrides that name none of the clusters."""
        lists = (*self.rollout.stages, *(entry.clusters for entry in self.overrides))
        patterns = dict.fromkeys(pattern for own in lists for pattern in own)
        return [pattern for pattern in patterns if not _matches([pattern], *clusters)]

    def mistakes(self) -> Iterator[tuple[tuple[str | int, ...], str]]:
        yield from self._mistakes_in_stages()
        for index, entry in enumerate(self.overrides):
            place, given = ("overrides", index), _given(entry)
            for key in ("clusters", "pools"):
                if not getattr(entry, key):
                    yield (*place, key), "is empty. Name some, or leave it out to mean all."
            if not given:
                yield place, "sets nothing. Put its settings beside `clusters` and `pools`."
            for key in _NOT_FOR_A_POOL:
                if key in given and "*" not in entry.pools:
                    yield (
                        (*place, key),
                        "is for a whole cluster. Move it to an entry with no pools.",
                    )
            if "rollout" in given and "stages" in _given(given["rollout"]):
                yield (
                    (*place, "rollout", "stages"),
                    "is for all clusters. Move it to the top level.",
                )

    def _mistakes_in_stages(self) -> Iterator[tuple[tuple[str | int, ...], str]]:
        for index, stage in enumerate(self.rollout.stages):
            if not stage:
                yield ("rollout", "stages", index), "names no cluster. Name one, or remove it."
            for position, pattern in enumerate(stage):
                # An earlier pattern that matches this one's text matches every name that it does.
                if (first := self.rollout.stage_of(pattern)) <= index:
                    yield (
                        ("rollout", "stages", index, position),
                        f"has no effect, since stage {first} already takes all that it names. A "
                        "cluster is in the first stage that names it, so narrow the earlier one.",
                    )


_Section = TypeVar("_Section", bound=ConfigSection)


def _overridden(settings: _Section, entries: Iterable[ConfigSection]) -> _Section:
    """Apply the entries in turn. A list replaces a list, and a section is merged key by key."""
    for entry in entries:
        values = {
            key: _overridden(getattr(settings, key), [value])
            if isinstance(value, ConfigSection)
            else value
            for key, value in _given(entry).items()
        }
        settings = type(settings)(**(asdict(settings) | values))
    return settings


def _given(entry: ConfigSection) -> dict[str, Any]:
    return {
        key: value
        for key, value in asdict(entry).items()
        if value is not UNSET and key not in _Selector.__struct_fields__
    }


def _matches(patterns: Iterable[str], *names: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)
