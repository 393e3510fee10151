"""The layers of a release's values."""

from dataclasses import dataclass

from bot.sources.inputs import Input


@dataclass(frozen=True)
class Values:
    """Like `--values`. The input is a mapping, or a string of YAML that holds one."""

    source: Input
    under: tuple[str, ...] = ()  # keys to nest it under


@dataclass(frozen=True)
class Parameters:
    """Like `--set`, so they beat every `Values`. The input is a list of `{name, value}`.

    `forceString: true` or `type: string` in an entry makes it a `--set-string`.
    """

    source: Input
    as_strings: bool = False


Layer = Values | Parameters
