"""The difference that applying one manifest would make."""

import re
from pathlib import Path

import msgspec

from bot.cluster.documents import documents
from bot.model.difference import Difference, Lines
from bot.model.encoding import decode_text
from bot.model.errors import InputError
from bot.model.report import ClusterReport
from bot.sources.diff.objects import against_live, by_name, name_of
from bot.sources.diff.spans import located
from bot.sources.documents import Object, items, objects_among, objects_in
from renderers.yaml_splice import YamlError


def difference_from(report: ClusterReport, file: Path) -> Difference:
    """Return what applying a file would change.

    A live object that the file lacks is unchanged.
    """
    try:
        text = decode_text(file.read_bytes(), str(file))
        objects = _objects(text, file)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except YamlError as error:
        cause = f"{file} cannot be read: {error}, at line {error.line}."
        raise InputError(cause + (" Render a template first." if "{{" in text else "")) from error
    names = [name for name in map(name_of, objects) if name]
    if not names:
        raise InputError(f"{file} holds no NodePool or EC2NodeClass.")
    for name, last in by_name(objects).items():
        if any(name_of(found) == name and found != last for found in objects):
            raise InputError(f"{file} defines the {name.kind} {name.name!r} twice. Keep one.")
    whole = [Lines(str(file), 1, len(text.splitlines()))]
    return located(against_live(objects, report), dict.fromkeys(names, whole), lambda _: text)


def _objects(text: str, file: Path) -> list[Object]:
    """Parse YAML, which may have anchors, or JSON: an array, or several outputs in a row."""
    if not re.match(r'[\s\[]*\{\s*"', text):
        return list(objects_in(text).values())
    values = map(msgspec.json.decode, documents(text.encode(), str(file)))
    return list(objects_among(one for value in values for one in items(value) or [value]).values())
