"""Change one value of a YAML or JSON text, and leave every other byte as it is."""

from renderers.yaml_splice.checks import SharedValueError
from renderers.yaml_splice.data import Data, with_value
from renderers.yaml_splice.nested import drop, duplicate, put, value_at, walk
from renderers.yaml_splice.nodes import documents, line_of, load
from renderers.yaml_splice.splice import append_item, remove_key, set_value
from renderers.yaml_splice.tree import KeyPath, YamlError

__all__ = [
    "Data",
    "KeyPath",
    "SharedValueError",
    "YamlError",
    "append_item",
    "documents",
    "drop",
    "duplicate",
    "line_of",
    "load",
    "put",
    "remove_key",
    "set_value",
    "value_at",
    "walk",
    "with_value",
]
