"""Change one value of a YAML or JSON text, and leave every other byte as it is."""

from renderers.yaml_splice.nested import put, value_at, walk
from renderers.yaml_splice.nodes import KeyPath, YamlError, load
from renderers.yaml_splice.splice import (
    SharedValueError,
    append_item,
    line_of,
    remove_key,
    set_value,
    with_value,
)
from renderers.yaml_splice.writer import Data

__all__ = [
    "Data",
    "KeyPath",
    "SharedValueError",
    "YamlError",
    "append_item",
    "line_of",
    "load",
    "put",
    "remove_key",
    "set_value",
    "value_at",
    "walk",
    "with_value",
]
