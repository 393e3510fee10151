"""Where a chart from elsewhere is, and whether it may be pulled from there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from yarl import URL

from bot.model import chart_hosts, plain_http
from bot.model.text import code

IN_GIT = (
    "It is in Git, in a repository or at a revision that nodeopt has no checkout of. "
    "Publish it to a chart repository, or keep it beside its values."
)

_SEMVER = r"v?\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?"
_EXACT = re.compile(rf"=? *({_SEMVER})|(?:[\w.+-]+@)?(sha256:[0-9a-f]{{64}})", re.ASCII)
_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_GIT = re.compile(r"(git|ssh)[@:+].*|.*\.git/?|https://github\.com/[^/]+/[^/]+/?")
_BARE_REGISTRY = re.compile(r"(localhost|[\w-]+[.:][\w.:-]+)(/.*)?")


class NotPulled(Exception):
    """Its text is Markdown: the reason, and the cure."""


class Unlisted(NotPulled):
    """The settings do not allow a call to the host."""

    def __init__(self, lead: str, host: str) -> None:
        super().__init__(
            f"{lead} {code(host)}, which is not a listed chart host. "
            "Add it to the server's `chart_hosts`, or give it to `--chart-host`."
        )
        self.host = host


@dataclass(frozen=True)
class ChartAddress:
    repository: URL  # http, https or oci, without credentials
    name: str
    version: str  # exact, or a manifest's digest

    @classmethod
    def parse(cls, repository: str, name: str, version: str) -> "ChartAddress":
        """Read a deployer's spelling. Raises `NotPulled`."""
        url = _repository_url(repository)
        if url.scheme == "oci" and name in ("", "."):  # the URL is the chart's own
            url, name = url.parent, url.name
        if not _NAME.fullmatch(name):
            raise NotPulled(f"{code(name)} is not a chart's name. Write the name out in Git.")
        if not (exact := exact_version(version)):
            stated = (
                f"Its version, {code(version)}, is not exact" if version else "It has no version"
            )
            raise NotPulled(f"{stated}. Pin one, such as `1.2.3`, so that it can be pulled.")
        return cls(url, name, exact)

    @property
    def is_oci(self) -> bool:
        return self.repository.scheme == "oci"

    @property
    def web_url(self) -> URL:
        return self.repository.with_scheme("https") if self.is_oci else self.repository


def exact_version(version: str) -> str | None:
    """Return the one version or digest that a constraint allows, or None for a range."""
    found = _EXACT.fullmatch(version.strip())
    return (found[1] or found[2]) if found else None


def host_of(url: URL) -> str:
    """Spell a URL's host as it would be listed."""
    return str(url.raw_host) if url.is_default_port() else f"{url.raw_host}:{url.port}"


def check_allowed(url: URL, hosts: Sequence[str], lead: str = "It comes from") -> None:
    """Raise `NotPulled` unless the URL may be called."""
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise NotPulled(f"{lead} a URL that is not HTTP or HTTPS, which nodeopt cannot pull.")
    host, usual_port = code(host_of(url)), 443 if url.scheme == "https" else 80
    if plain_http.is_exposed(url.scheme, url.raw_host):
        raise NotPulled(f"{lead} {host} over plain HTTP. Use `https://`.")
    if not chart_hosts.is_listed(url.raw_host, url.port or 0, usual_port, hosts):
        raise Unlisted(lead, host_of(url))


def _repository_url(repository: str) -> URL:
    if _GIT.fullmatch(repository):
        raise NotPulled(IN_GIT)
    # Argo CD and helmfile write a registry without a scheme.
    spelled = f"oci://{repository}" if _BARE_REGISTRY.fullmatch(repository) else repository
    try:
        url = URL(spelled.rstrip("/"))
        if url.scheme in ("http", "https", "oci") and url.raw_host:
            return url.with_user(None).with_fragment(None)
    except ValueError:
        pass
    raise NotPulled(
        "Git gives no HTTP or OCI URL for its repository. Declare one there, without variables."
    )
