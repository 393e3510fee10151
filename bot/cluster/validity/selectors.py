"""How an EC2NodeClass selects AMIs, subnets, security groups and the like."""

from collections.abc import Iterator, Mapping
from typing import Any

from bot.cluster.validity.release import V1
from bot.cluster.validity.rules import (
    FILLED,
    FieldPlace,
    Rule,
    Violation,
    added_in,
    all_of,
    at_most,
    by_release,
    choice,
    fields,
    list_of,
    map_of,
    must,
    present,
    string,
    text,
)
from bot.model.text import code

_TAGS = map_of(FILLED, FILLED, at_most(20))
_SOME = must(bool, "Add at least one term.")
_FAMILY = choice("al2", "al2023", "bottlerocket", "windows2019", "windows2022", windows2025=(1, 9))


def _id(prefix: str, around: str = "(?s:.*)") -> Rule:
    """Make a rule for an id. Most of the CRD's patterns match anywhere in it."""
    return text(f"{around}{prefix}-[0-9a-z]+{around}", f"an id that starts with `{prefix}-`")


def _term(known: Mapping[str, Rule], *rules: Rule, narrowing: str = "") -> Rule:
    selecting = [name for name in known if name != narrowing]
    cure = f"A term needs one of {', '.join(map(code, selecting))}."
    # A field that we do not know may be a newer way to select.
    return fields(known, must(lambda term: term.keys() - {narrowing}, cure), *rules)


def _alone(name: str, *others: str) -> Rule:
    return must(
        lambda term: name not in term or not term.keys() & others,
        f"{code(name)} stands alone in its term. Remove the other fields.",
    )


def _alone_somewhere(name: str, *others: str) -> Rule:
    """Require one term with `name` alone: the CRD objects only when every term mixes them."""
    return must(
        lambda terms: any(
            name not in term or not term.keys() & others for term in map(present, terms)
        ),
        f"Give at least one term, and keep {code(name)} alone in its term.",
    )


def _alias(alias: str, at: FieldPlace) -> Iterator[Violation]:
    family, _, version = alias.partition("@")
    if not version or "\n" in version or len(alias) > 30:
        yield at.problem("An alias is `family@version` in 30 characters, such as `al2023@latest`.")
        return
    yield from _FAMILY(family, at)
    if family.startswith("windows") and version.partition("@")[0] != "latest":
        yield at.problem("A Windows alias can only be `@latest`.")


def _has_an_alias(terms: list[dict[str, Any]]) -> bool:
    return any(term.get("alias") is not None for term in terms)


_AMI = _term(
    {
        "alias": added_in(V1, all_of(string, _alias)),
        "id": _id("ami"),
        "name": string,
        "owner": string,
        "tags": _TAGS,
        "ssmParameter": added_in((1, 4), string),
    },
    _alone("id", "alias", "tags", "name", "owner"),
    _alone("alias", "tags", "name", "owner"),
    narrowing="owner",
)
AMIS = list_of(
    _AMI,
    at_most(30),
    by_release(V1, since=_SOME),
    must(
        lambda terms: len(terms) == 1 or not _has_an_alias(terms),
        "An `alias` must be the only term. Remove the others.",
    ),
)
SUBNETS = list_of(
    _term({"id": _id("subnet"), "tags": _TAGS}), at_most(30), _alone_somewhere("id", "tags")
)
SECURITY_GROUPS = list_of(
    _term({"id": _id("sg"), "name": string, "tags": _TAGS}),
    at_most(30),
    _alone_somewhere("id", "tags", "name"),
    _alone_somewhere("name", "tags", "id"),
)
_RESERVATION = _term(
    {
        "id": _id("cr", around=""),
        "tags": _TAGS,
        "ownerID": text(r"\d{12}", "an AWS account id of 12 digits"),
        "instanceMatchCriteria": added_in((1, 8), choice("open", "targeted")),
    },
    narrowing="ownerID",
)
RESERVATIONS = list_of(
    _RESERVATION, at_most(30), _alone_somewhere("id", "tags", "ownerID", "instanceMatchCriteria")
)
PLACEMENT_GROUP = _term({"id": _id("pg", around=""), "name": FILLED}, _alone("id", "name"))
