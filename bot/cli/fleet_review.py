"""Read a fleet's clusters, and review them in their order of call on the bill."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bot.billing.list_prices import prices_for
from bot.billing.read import read_bill
from bot.cli.inputs import CommandInputs, inputs_of, parse_time, reports_from, with_image_hosts
from bot.config_file import read_file
from bot.fleet.allowance import freed_before, in_order_of_call, member_of
from bot.fleet.view import Rollout, fleet_of
from bot.model.edits import Checkout
from bot.model.errors import InputError
from bot.model.fleet import Fleet, Member
from bot.model.settings import RepositorySettings
from bot.model.text import count, visible
from bot.sources.files import Files
from bot.sources.fleet_proposals import ClusterProposals, propose_for_fleet
from bot.sources.mapping import settings_in

_SUFFIXES = re.compile(r"(?:\.(?:jsonl?|ya?ml|txt))?(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)


class Origin(NamedTuple):
    """Where one cluster's reports come from."""

    name: str
    paths: Sequence[Path] = ()
    context: str | None = None


def origins_of(folder: Path | None, contexts: Sequence[str]) -> list[Origin]:
    """List the clusters. A context and files of one name are the same cluster."""
    if not (folder or contexts):
        raise InputError("Name the clusters: --clusters FOLDER, or --context NAME for each.")
    origins = {name: Origin(name, paths) for name, paths in _paths_by_cluster(folder).items()}
    for context in dict.fromkeys(contexts):
        name = _cluster_of(context)
        known = origins.get(name, Origin(name))
        if known.context:  # clusters in two accounts or regions may have one name
            name, known = context, Origin(context)
        origins[name] = known._replace(context=context)
    return list(origins.values())


def _paths_by_cluster(folder: Path | None) -> dict[str, list[Path]]:
    paths: dict[str, list[Path]] = defaultdict(list)
    try:
        for path in sorted(folder.iterdir()) if folder else ():
            if not (path.name.startswith(".") or path.suffix == ".md"):
                paths[path.name if path.is_dir() else _SUFFIXES.sub("", path.name)].append(path)
    except OSError as error:
        raise InputError(f"Cannot list the clusters in {folder}: {error.strerror}.") from error
    if folder and not paths:
        raise InputError(f"{folder} is empty. Put in a file or a folder named after each cluster.")
    return paths


def _cluster_of(context: str) -> str:
    """Return the cluster's name in a context as the AWS CLI or eksctl names it."""
    named = re.fullmatch(r"arn:.*:cluster/(.+)|.*@([^.]+)\.[^.]+\.eksctl\.io", context)
    return named[1] or named[2] if named else context


class FleetReview:
    def __init__(
        self,
        bills: Sequence[str],
        prices: str | None,
        config: Path | None,
        now: str | None,
        checkout: Checkout | None,
    ) -> None:
        """Read what all clusters share. A fault in that stops the command."""
        self._now, self._checkout = parse_time(now) if now else None, checkout
        self._settings = RepositorySettings()
        if config:
            self._settings = read_file(config, RepositorySettings)
        elif checkout:
            self._settings = settings_in(Files(checkout))
        self._bill = read_bill(bills) if bills else None
        self._prices_in = cache(partial(prices_for, prices, self._bill))
        self._errors: dict[str, str] = {}

    def run(
        self, origins: Sequence[Origin], prometheus: str | None, image_hosts: Sequence[str] | None
    ) -> Fleet:
        clusters = self._read(origins, prometheus)
        proposed = self._review([with_image_hosts(inputs, image_hosts) for inputs in clusters])
        if not (reviews := [cluster.review for cluster in proposed]):
            raise InputError("No cluster could be reviewed. Correct the inputs named above.")
        now = max(review.now for review in reviews)
        rollout = Rollout(list(map(member_of, reviews)), self._settings, now, list(self._errors))
        fleet = fleet_of(reviews, self._errors, self._bill, self._settings, rollout)
        if self._checkout is None:
            return fleet
        _say(f"Joining the edits of {count(len(proposed), 'cluster')}")
        pulls = propose_for_fleet(proposed, [self._checkout], rollout)
        return replace(fleet, pull_requests=tuple(pulls))

    def _read(self, origins: Sequence[Origin], prometheus: str | None) -> list[CommandInputs]:
        clusters, seen = [], dict[str, str]()
        for number, (name, paths, context) in enumerate(origins, start=1):
            _say(f"Reading {name} ({number} of {len(origins)})")
            with self._on_its_own(name):
                reports = reports_from(paths, context, prometheus if context else None)
                instances = [node.instance_id for node in reports[-1].nodes if node.instance_id]
                if twin := next(
                    (seen[instance] for instance in instances if instance in seen), None
                ):
                    raise InputError(f"It has the same nodes as {twin}. Give each cluster once.")
                seen |= dict.fromkeys(instances, name)
                shared = (self._bill, self._settings, self._now, self._prices_in)
                clusters.append(inputs_of(reports, name, *shared))
        return clusters

    def _review(self, clusters: Sequence[CommandInputs]) -> list[ClusterProposals]:
        by_name, rollout = {inputs.name: inputs for inputs in clusters}, self._settings.rollout
        members = []
        for name, inputs in by_name.items():
            with self._on_its_own(name):
                members.append(Member(name, inputs.cluster().node_monthly))
        proposed, settled = [], list[Member]()
        for number, member in enumerate(in_order_of_call(members, rollout), start=1):
            _say(f"Reviewing {member.name} ({number} of {len(members)})")
            with self._on_its_own(member.name):
                freed = freed_before(member.name, settled, rollout)
                inputs = replace(by_name[member.name], freed_elsewhere=freed)
                review, outcomes = inputs.review(self._checkout)
                proposed.append(ClusterProposals(inputs.report, review, outcomes))
                settled.append(member_of(review))
        return proposed

    @contextmanager
    def _on_its_own(self, cluster: str) -> Iterator[None]:
        """Keep one cluster's bad input from holding up the others."""
        try:
            yield
        except InputError as error:
            self._errors[cluster] = str(error)
            _say(f"nodeopt: {cluster}: {error}")


def _say(line: str) -> None:
    print(visible(line), file=sys.stderr, flush=True)
