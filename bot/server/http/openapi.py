"""`/openapi.json`. The schemas come from the records that the routes read and write."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from aiohttp import web

from bot.model.bill import BillSummary
from bot.model.report import ClusterReport
from bot.model.review import Review
from bot.server.http.answers import Message, json_response
from bot.server.http.api import ClusterStatus

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/{name}"
_REFUSALS = {
    400: "The body is not valid. The message says where.",
    401: "The token or the signature is missing or wrong.",
    403: "The token is another cluster's.",
    408: "The body came too slowly. Send it again.",
    409: "The push would drop stored days or instances. The message names them.",
    413: "The body is past a limit.",
    429: "The token is over its rate, or has a push under way. Try again.",
    503: "The server cannot take it now. Try again.",
}
_OF_ANY_PUSH = (400, 401, 408, 413, 429, 503)
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}


def routes() -> list[web.RouteDef]:
    return [web.get("/openapi.json", _show)]


async def _show(request: web.Request) -> web.Response:
    return json_response(describe())


@cache
def describe() -> Json:
    records = [Message, ClusterStatus, Review, ClusterReport, BillSummary]
    _, schemas = msgspec.json.schema_components(records, ref_template=_SCHEMAS)
    # The route passes the review on as it is stored, so the record does not name its type.
    schemas["ClusterStatus"]["properties"]["review"] = {"anyOf": [_ref(Review), {"type": "null"}]}
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "nodeopt", "version": version("nodeopt")},
        "paths": _data_paths() | _operator_paths(),
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                **dict.fromkeys(("clusterToken", "billToken", "metricsToken"), bearer),
                "signature": {"type": "apiKey", "in": "header", "name": "X-Hub-Signature-256"},
            },
        },
    }


def _data_paths() -> Json:
    push_report = {
        "operationId": "pushReport",
        "summary": "Store a report of the token's cluster. Safe to repeat.",
        "security": [{"clusterToken": []}],
        "requestBody": _push_of(ClusterReport),
        "responses": _said(
            {200: "It was already stored.", 201: "It is stored."}, *_OF_ANY_PUSH, 403
        ),
    }
    push_bill = {
        "operationId": "pushBill",
        "summary": "Replace some months of the token's bill. Safe to repeat.",
        "security": [{"billToken": []}],
        "parameters": [
            {
                "name": "force",
                "in": "query",
                "description": "Replace the months even if stored days or instances are lost.",
                "schema": {"type": "boolean", "default": False},
            }
        ],
        "requestBody": _push_of(BillSummary),
        "responses": _said({200: "They are stored."}, *_OF_ANY_PUSH, 409),
    }
    get_review = {
        "operationId": "getReview",
        "summary": "Read a cluster's status and its latest review.",
        "security": [{"clusterToken": []}],
        "parameters": [_parameter("cluster", "path")],
        "responses": {"200": _answer("Its status.", _ref(ClusterStatus))}
        | _said({}, 401, 403, 429, 503),
    }
    deliver = {
        "operationId": "deliverWebhook",
        "summary": "Take a delivery from GitHub.",
        "security": [{"signature": []}],
        "parameters": [_parameter(f"X-GitHub-{name}", "header") for name in ("Event", "Delivery")],
        "requestBody": {"required": True, "content": _content({"type": "object"})},
        "responses": _said(
            {200: "There is nothing to do.", 202: "A job is queued."}, 400, 401, 408, 413, 503
        ),
    }
    return {
        "/v1/reports": {"post": push_report},
        "/v1/bills": {"post": push_bill},
        "/v1/clusters/{cluster}/review": {"get": get_review},
        "/webhooks/github": {"post": deliver},
    }


def _operator_paths() -> Json:
    alive = {
        "operationId": "getHealth",
        "summary": "Ask whether the process is alive.",
        "responses": _said({200: "It is."}),
    }
    ready = {
        "operationId": "getReadiness",
        "summary": "Ask whether the server can take requests.",
        "responses": _said({200: "It can."}, 503),
    }
    metrics = {
        "operationId": "getMetrics",
        "summary": "Read the metrics.",
        "security": [{"metricsToken": []}],
        "responses": {"200": _answer("For Prometheus.", {"type": "string"}, "text/plain")}
        | _said({}, 401),
    }
    description = {
        "operationId": "getOpenApi",
        "summary": "Read this description.",
        "responses": {"200": _answer("OpenAPI 3.1.", {"type": "object"})},
    }
    return {
        "/healthz": {"get": alive},
        "/readyz": {"get": ready},
        "/metrics": {"get": metrics},
        "/openapi.json": {"get": description},
    }


def _push_of(kind: type[ClusterReport | BillSummary]) -> Json:
    fields = {
        "format": {"const": kind.FORMAT},
        "version": {"type": "integer", "minimum": 1, "maximum": kind.VERSION},
        "data": _ref(kind),
    }
    envelope = {"type": "object", "properties": fields, "required": list(fields)}
    return {
        "description": "The JSON, gzipped or not.",
        "required": True,
        "content": _content(envelope) | {"application/gzip": {}},
    }


def _said(successes: dict[int, str], *refusals: int) -> Json:
    """Describe the answers that are one message."""
    meanings = successes | {status: _REFUSALS[status] for status in refusals}
    return {
        str(status): _answer(meaning, _ref(Message))
        | ({"headers": _RETRY_AFTER} if status in (429, 503) else {})
        for status, meaning in meanings.items()
    }


def _answer(meaning: str, schema: Json, media_type: str = "application/json") -> Json:
    return {"description": meaning, "content": _content(schema, media_type)}


def _content(schema: Json, media_type: str = "application/json") -> Json:
    return {media_type: {"schema": schema}}


def _parameter(name: str, place: str) -> Json:
    return {"name": name, "in": place, "required": True, "schema": {"type": "string"}}


def _ref(record: type) -> Json:
    return {"$ref": _SCHEMAS.format(name=record.__name__)}
