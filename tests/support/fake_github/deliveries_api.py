"""The App's log of deliveries, and sending one again."""

import contextlib
import functools

from aiohttp import web

from tests.support.fake_github.calls import one, operation
from tests.support.fake_github.shapes import stamp

DELIVERIES = "/app/hook/deliveries"


def _attempt_json(attempt, log):
    first = next(each for each in log if each.delivery.guid == attempt.delivery.guid)
    code = attempt.status_code
    failure = f"Invalid HTTP Response: {code}" if code else "timed out"
    return {
        "id": attempt.id,
        "guid": attempt.delivery.guid,
        "event": attempt.delivery.headers["X-GitHub-Event"],
        "delivered_at": stamp(attempt.at),
        "redelivery": attempt is not first,
        "status": "OK" if 200 <= code < 300 else failure,
        "status_code": code,
    }


@operation("apps/list-webhook-deliveries", f"GET {DELIVERIES}")
def list_deliveries(call):
    log, cursor = call.github.attempts, call.query.get("cursor")
    older = [each for each in reversed(log) if not cursor or each.id < int(cursor[3:])]
    page = older[: call.page_size]
    if len(page) < len(older):
        call.link_next(cursor=f"v1_{page[-1].id}")
    return [_attempt_json(each, log) for each in page]


@operation("apps/redeliver-webhook-delivery", f"POST {DELIVERIES}/{{id}}/attempts")
def redeliver(call):
    attempt = one(each for each in call.github.attempts if each.id == int(call["id"]))
    call.afterwards = functools.partial(_send_again, call.github, attempt.delivery)
    return web.Response(status=202)


def _send_again(github, delivery):
    if github.webhook_url is None:
        github.lose(delivery)
        return
    with contextlib.suppress(OSError):  # the log has it as a failure
        delivery.send()
