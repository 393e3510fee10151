"""Holds requests to GitHub's OpenAPI description, on machines that have it."""

import functools
import json
import re

from tests.support.outside import ROOT

DESCRIPTION = ROOT.parent / "shared/data/github/openapi-subset.json"
UNDESCRIBED = {"graphql"}


@functools.cache
def _description():
    return json.loads(DESCRIPTION.read_bytes()) if DESCRIPTION.exists() else None


def problems(operation_id, method, path, query, body):
    description = _description()
    if description is None or operation_id in UNDESCRIBED:
        return []
    for template, methods in description["paths"].items():
        described = methods.get(method.lower(), {})
        if described.get("operationId") == operation_id:
            if not re.fullmatch(re.sub(r"{\w+}", ".+", template), path):
                return [f"the path is not {template}"]
            return [*_query_problems(described, query), *_body_problems(described, body)]
    return ["GitHub has no such operation"]


def _query_problems(described, query):
    parameters = map(_resolved, described.get("parameters", ()))
    schemas = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
    for name, value in query.items():
        if name not in schemas:
            yield f"unknown query parameter {name}"
        elif schemas[name].get("type") == "integer" and value.isdecimal():
            yield from _errors(schemas[name], int(value))
        else:
            yield from _errors(schemas[name], value)


def _body_problems(described, body):
    request = described.get("requestBody")
    if request is None:
        return [] if body is None else ["this operation takes no body"]
    if body is None and not request.get("required"):
        return []
    schema = _resolved(request["content"]["application/json"]["schema"])
    if len(schema.get("oneOf", ())) == 1:
        (schema,) = schema["oneOf"]
    # The description allows unknown keys, so a misspelt optional one would pass.
    return _errors(schema | {"additionalProperties": False}, body)


def _errors(schema, value):
    from openapi_schema_validator import OAS30Validator  # slow to import

    validator = OAS30Validator(schema | {"components": _description()["components"]})
    return [error.message[:200] for error in validator.iter_errors(value)]


def _resolved(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return _description()["components"][kind][name]
