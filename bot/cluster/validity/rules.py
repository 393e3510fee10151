"""The building blocks of the rules. A rule takes a value, and yields its problems."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from bot.cluster.validity.release import V1, KarpenterRelease, Version, dotted
from bot.model.record import Record
from bot.model.text import code

INT32, INT64 = 2**31 - 1, 2**63 - 1
_LONGEST_NAME = 100  # beyond which nothing is a misspelling


class Violation(NamedTuple):
    field: str
    message: str
    is_sure: bool = True  # or a Karpenter that we do not know may accept it
    is_malformed: bool = False  # so that no rule may look inside


class FieldPlace(NamedTuple):
    path: str
    release: KarpenterRelease

    def child(self, name: str) -> "FieldPlace":
        return FieldPlace(f"{self.path}.{name}" if self.path else name, self.release)

    def item(self, index: int) -> "FieldPlace":
        return FieldPlace(f"{self.path}[{index}]", self.release)

    def problem(self, message: str, *, is_sure: bool = True) -> Violation:
        return Violation(self.path, message, is_sure)

    def malformed(self, message: str) -> Violation:
        return Violation(self.path, message, is_malformed=True)


Rule = Callable[[Any, FieldPlace], Iterable[Violation]]


def anything(_value: object, _at: FieldPlace) -> Iterable[Violation]:
    return ()


def all_of(*rules: Rule) -> Rule:
    """Chain rules. Each may count on the types and required fields that earlier ones asked for."""

    def check(value: object, at: FieldPlace) -> Iterator[Violation]:
        for rule in rules:
            problems = list(rule(value, at))
            yield from problems
            if any(problem.is_malformed for problem in problems):
                return

    return check


def must(holds: Callable[[Any], object], cure: str, field: str | None = None) -> Rule:
    def check(value: object, at: FieldPlace) -> Iterator[Violation]:
        if not holds(value):
            yield (at.child(field) if field else at).problem(cure)

    return check


def by_release(version: Version, *, older: Rule = anything, since: Rule = anything) -> Rule:
    return lambda value, at: (older if at.release.version < version else since)(value, at)


def refused(cure: str) -> Rule:
    return lambda _, at: [at.problem(cure)]


class _Added(Record):
    version: Version
    rule: Rule

    def __call__(self, value: object, at: FieldPlace) -> Iterable[Violation]:
        if at.release.version < self.version:
            return [too_new("This field", self.version, at)]
        return () if value is None else self.rule(value, at)


def added_in(version: Version, rule: Rule) -> Rule:
    """Make a field that older releases reject, even when it is null."""
    return _Added(version, rule)


def too_new(what: str, version: Version, at: FieldPlace) -> Violation:
    return at.problem(
        f"{what} needs Karpenter {dotted(version)} or later, and {at.release} does not have it. "
        "Upgrade Karpenter and its CRDs first."
    )


def meant(name: str, known: Iterable[str]) -> str | None:
    """Return what `name` is a misspelling of."""
    spellings = {spelling.lower(): spelling for spelling in known}
    close = get_close_matches(name.lower()[:_LONGEST_NAME], spellings, 1, cutoff=0.8)
    return spellings[close[0]] if close else None


def _of_type(kind: type, cure: str) -> Rule:
    return lambda value, at: [] if type(value) is kind else [at.malformed(cure)]


FLAG = _of_type(bool, "Write `true` or `false`, without quotes.")
_MAPPING = _of_type(dict, "This must be a mapping. Check its indentation.")
_LIST = _of_type(list, "This must be a list, with a dash before each item.")


def string(value: object, at: FieldPlace) -> Iterator[Violation]:
    if isinstance(value, int | float):
        yield at.malformed("This must be a string. Put it in quotes.")
    elif not isinstance(value, str):
        yield at.malformed("This must be a string.")


FILLED = all_of(string, must(bool, "This may not be empty. Give it a value."))


def text(pattern: str, form: str) -> Rule:
    def check(value: str, at: FieldPlace) -> Iterator[Violation]:
        if not re.fullmatch(pattern, value, re.ASCII):
            yield at.problem(f"{code(value) if value else 'Nothing'} is not {form}.")

    return all_of(string, check)


def number(least: int = -INT32 - 1, most: int = INT32) -> Rule:
    def check(value: object, at: FieldPlace) -> Iterator[Violation]:
        if not isinstance(value, int) or isinstance(value, bool):
            yield at.malformed("This must be a whole number, without quotes.")
        elif not least <= value <= most:
            bound = f"at least {least}" if value < least else f"at most {most}"
            yield at.problem(f"This must be {bound}.")

    return check


def choice(*always: str, **later: Version) -> Rule:
    def check(value: str, at: FieldPlace) -> Iterator[Violation]:
        offered = [*always, *(name for name, since in later.items() if since <= at.release.version)]
        if value in offered:
            return
        if value in later:
            yield too_new(code(value), later[value], at)
        else:
            yield at.problem(
                f"{code(value)} is not allowed. Use one of {', '.join(map(code, offered))}.",
                is_sure=not at.release.is_newer,
            )

    return all_of(string, check)


def at_most(most: int) -> Rule:
    return must(lambda entries: len(entries) <= most, f"This may have at most {most} entries.")


def list_of(item: Rule, *rules: Rule) -> Rule:
    def check(values: list[object], at: FieldPlace) -> Iterator[Violation]:
        for index, value in enumerate(values):
            yield from item(value, at.item(index))

    return all_of(_LIST, check, *rules)


def map_of(key: Rule, value: Rule, *rules: Rule) -> Rule:
    def check(entries: dict[str, object], at: FieldPlace) -> Iterator[Violation]:
        for name, entry in entries.items():
            if entry is not None:
                yield from key(name, at.child(name))
                yield from value(entry, at.child(name))

    return all_of(_MAPPING, check, *map(_without_nulls, rules))


def fields(
    known: Mapping[str, Rule],
    *rules: Rule,
    required: Collection[str] = (),
    homes: Mapping[str, str] | None = None,
) -> Rule:
    """Make a rule for a mapping. `homes` says where a commonly misplaced field belongs."""

    def check(entries: dict[str, object], at: FieldPlace) -> Iterator[Violation]:
        for name, value in entries.items():
            if name not in known:
                yield _unknown(name, known, (homes or {}).get(name), at.child(name))
            elif value is not None or isinstance(known[name], _Added):
                yield from known[name](value, at.child(name))
        for name in required:
            if entries.get(name) is None:
                yield at.child(name).malformed(f"{code(name)} is required. Add it.")

    return all_of(_MAPPING, check, *map(_without_nulls, rules))


def _without_nulls(rule: Rule) -> Rule:
    """Apply a rule without the null entries, which the API server drops before it validates."""
    return lambda entries, at: rule(present(entries), at)


def present(entries: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (entries or {}).items() if value is not None}


def _unknown(name: str, known: Iterable[str], home: str | None, at: FieldPlace) -> Violation:
    start = f"There is no field {code(name)} here."
    if home and at.release.version >= V1:
        return at.problem(f"{start} It belongs in {home}.")
    if close := meant(name, known):
        return at.problem(f"{start} Did you mean {code(close)}?", is_sure=not at.release.is_newer)
    is_sure = at.release.is_known and not at.release.is_newer
    return at.problem(f"{start} Remove it, or check its indentation.", is_sure=is_sure)
