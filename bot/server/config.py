"""The server's configuration file. Each setting is declared here once, with its bounds."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field

from bot.config_file import Mistake, read_file, suggest
from bot.github.app import Repository
from bot.model import chart_hosts, plain_http
from bot.model.errors import InputError
from bot.model.record import ConfigSection
from bot.model.settings import STALE_AFTER_HOURS
from bot.model.text import code

# A description completes the sentence "It must be ...", in the message for a bad value.
Name = Annotated[
    str,
    Meta(
        pattern=r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,99}\Z",
        description="a name of letters, digits, - and _",
    ),
]
TokenHash = Annotated[
    str,
    Meta(
        pattern=r"\A[0-9a-f]{64}\Z",
        description='the 64 hex digits that `printf %s "$TOKEN" | sha256sum` prints',
    ),
]
FullName = Annotated[
    str,
    Meta(
        pattern=r"\A[A-Za-z0-9][A-Za-z0-9_-]*/(?!\.+\Z)[A-Za-z0-9._-]+(?<!\.git)\Z",
        description="a repository as OWNER/NAME, such as example-org/infra",
    ),
]
HttpUrl = Annotated[
    str,
    Meta(
        pattern=r"\Ahttps?://[A-Za-z0-9.-]+(:[0-9]{1,5})?(/[A-Za-z0-9/._-]*)?\Z",
        description="a URL such as https://github.example.com/api/v3",
    ),
]
ChartHost = Annotated[str, Meta(pattern=chart_hosts.PATTERN, description=chart_hosts.DESCRIPTION)]
TimeOfDay = Annotated[
    str,
    Meta(pattern=r"\A([01][0-9]|2[0-3]):[0-5][0-9]\Z", description="a time in UTC, such as 03:17"),
]


class ClusterConfig(ConfigSection):
    token_sha256: TokenHash
    bill: Name | None = None
    repositories: tuple[FullName, ...] = ()  # the first is the cluster's home
    # A pull request shows the cluster's costs and the names of its workloads.
    allow_public_repositories: bool = False
    # Without a bill, a saving knows of no discount or commitment, and is never checked.
    allow_list_prices: bool = False
    # For clusters that share a name in different accounts or regions.
    eks_name: Name | None = None

    def why_not_write(self, repository: Repository) -> str | None:
        if repository.archived:
            return f"{code(repository.full_name)} is archived."
        if repository.private or self.allow_public_repositories:
            return None
        return (
            f"{code(repository.full_name)} is {repository.visibility}, and a pull request shows "
            "costs and workloads. To allow that, set the cluster's `allow_public_repositories`."
        )


class BillConfig(ConfigSection):
    token_sha256: TokenHash


class GitHubConfig(ConfigSection):
    app_id: Annotated[int, Meta(gt=0)]
    private_key_file: str | None = None
    webhook_secret_file: str | None = None
    api_url: HttpUrl = "https://api.github.com"


class ReviewsConfig(ConfigSection):
    daily_at: TimeOfDay = "03:17"
    # A report and a bill that arrive together lead to one review.
    after_push_seconds: Annotated[int, Meta(ge=0, le=3600)] = 10
    timeout_minutes: Annotated[int, Meta(ge=1, le=720)] = 30
    workers: Annotated[int, Meta(ge=1, le=64)] = 2


class JobsConfig(ConfigSection):
    # The first wait. Each is three times the one before.
    retry_seconds: Annotated[int, Meta(ge=1, le=600)] = 10
    catch_up_seconds: Annotated[int, Meta(ge=1, le=3600)] = 600
    takeover_seconds: Annotated[int, Meta(ge=2, le=3600)] = 60


class ReportsConfig(ConfigSection):
    # No more than a week is kept.
    min_history_hours: Annotated[int, Meta(ge=0, le=144)] = 24
    stale_after_hours: Annotated[int, Meta(ge=1, le=8760)] = STALE_AFTER_HOURS


class LimitsConfig(ConfigSection):
    """The rate of requests for each token, on each replica."""

    requests_per_minute: Annotated[int, Meta(ge=1, le=1_000_000)] = 60
    # After an outage an agent sends up to a week of hourly reports.
    burst: Annotated[int, Meta(ge=1, le=1_000_000)] = 200


class Config(ConfigSection):
    clusters: dict[Name, ClusterConfig] = field(default_factory=dict)
    bills: dict[Name, BillConfig] = field(default_factory=dict)
    github: GitHubConfig | None = None
    chart_hosts: tuple[ChartHost, ...] = ()  # never a repository's to set
    image_hosts: tuple[ChartHost, ...] = ()  # nor these
    reviews: ReviewsConfig = ReviewsConfig()
    reports: ReportsConfig = ReportsConfig()
    limits: LimitsConfig = LimitsConfig()
    jobs: JobsConfig = JobsConfig()

    def clusters_billed_by(self, bill: str | None) -> list[str]:
        return [name for name, cluster in self.clusters.items() if bill and cluster.bill == bill]

    def clusters_deployed_from(self, names: Iterable[str]) -> list[str]:
        """List the clusters that are bound to a repository, given all its names."""
        wanted = set(map(str.lower, names))
        return [
            name
            for name, cluster in self.clusters.items()
            if not wanted.isdisjoint(map(str.lower, cluster.repositories))
        ]

    def clusters_at_home_in(self, names: Iterable[str]) -> list[str]:
        """List the clusters whose home is a repository, given all its names."""
        wanted = set(map(str.lower, names))
        return [
            name
            for name, cluster in self.clusters.items()
            if cluster.repositories and cluster.repositories[0].lower() in wanted
        ]


def read_config(path: Path) -> Config:
    if not os.path.lexists(path):
        raise InputError(
            f"There is no {path}. `nodeopt setup` or `nodeopt token` makes it, "
            "and --config names another."
        )
    return read_file(path, Config, _check_bills, _check_tokens, _check_github)


def _check_github(config: Config) -> None:
    if config.github:
        url = urlsplit(config.github.api_url)
        if plain_http.is_exposed(url.scheme, url.hostname):
            problem = f"would carry the App's tokens unencrypted. {plain_http.RULE}"
            raise Mistake(("github", "api_url"), problem)


def _check_bills(config: Config) -> None:
    for name, cluster in config.clusters.items():
        if cluster.bill and cluster.bill not in config.bills:
            cure = suggest(cluster.bill, config.bills) if config.bills else "Add it there."
            raise Mistake(("clusters", name, "bill"), f"is not one of `bills`. {cure}")


def _check_tokens(config: Config) -> None:
    holders: dict[tuple[str, str], ClusterConfig | BillConfig] = {
        **{("clusters", name): cluster for name, cluster in config.clusters.items()},
        **{("bills", name): bill for name, bill in config.bills.items()},
    }
    first_holder: dict[str, tuple[str, str]] = {}
    for place, holder in holders.items():
        if (first := first_holder.setdefault(holder.token_sha256, place)) != place:
            raise Mistake(
                (*place, "token_sha256"), f"repeats that of {'.'.join(first)}. Make it a new token."
            )
