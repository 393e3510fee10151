"""The JSON Schema of a configuration file, for editors."""

from typing import Any

import msgspec

from bot.model.record import ConfigSection


def schema_of(kind: type[ConfigSection], title: str) -> dict[str, Any]:
    [root], sections = msgspec.json.schema_components([kind], ref_template="{name}")
    schema = _as_read(root, sections)
    schema["properties"]["$schema"] = {"description": "For editors. nodeopt does not read it."}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": title, **schema}


def _as_read(schema: dict[str, Any], sections: dict[str, Any]) -> dict[str, Any]:
    """With sections written in place, and leave to be empty where the parser gives it."""
    schema = dict(schema)
    if name := schema.pop("$ref", None):
        schema = sections[name] | schema
        for key in ("title", "default"):  # a class's name, and what its fields already say
            schema.pop(key, None)
        schema["properties"] = {
            key: _as_read(each, sections) for key, each in schema["properties"].items()
        }
    if "items" in schema:
        schema["items"] = _as_read(schema["items"], sections)
    if schema.get("type") in ("object", "array") and not schema.get("required"):
        schema.pop("required", None)
        schema["type"] = [schema["type"], "null"]
    return schema
