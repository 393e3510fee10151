"""Where GitHub sends its events, and whether they arrive."""

from datetime import datetime, timedelta
from http import HTTPStatus

from yarl import URL

from bot.doctor.notes import Checker, Notes
from bot.github.app import GitHubApp
from bot.github.deliveries import DeliveryAttempt, attempts_since, never_arrived
from bot.github.registration import Webhook, read_webhook
from bot.github.webhooks import WEBHOOK_PATH
from bot.model.text import count

_RECENT = timedelta(days=1)
_CURES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Give the App's settings the same webhook secret as the server.",
    HTTPStatus.NOT_FOUND: f"Check that the ingress routes {WEBHOOK_PATH} to the server.",
}
_UNREACHED = "Check that the server runs, and that GitHub can reach it: DNS, TLS and firewalls."
_AGAIN = "You can redeliver them in the App's settings, under Advanced."


async def check_webhook(notes: Notes, github: GitHubApp, now: datetime) -> None:
    with notes.check("webhook") as check:
        _judge_settings(check, await read_webhook(github))
    with notes.check("deliveries") as check:
        _judge_deliveries(check, await attempts_since(github, now - _RECENT))


def _judge_settings(check: Checker, webhook: Webhook) -> None:
    url = URL(webhook.url)
    shown = url.with_user(None).with_query(None) if url.absolute else "not set"
    if not url.path.endswith(WEBHOOK_PATH):
        check.fail(
            f"Its URL is {shown}. In the App's settings, make the webhook active, with the URL "
            f"https://YOUR-SERVER{WEBHOOK_PATH}."
        )
    elif webhook.content_type == "form":
        check.fail("It sends forms. Set its content_type to json, with PATCH /app/hook/config.")
    elif url.scheme != "https" or str(webhook.insecure_ssl) == "1":
        check.warn(
            f"Events travel to {shown} unprotected. In the App's settings, use https and enable "
            "SSL verification."
        )
    else:
        check.ok(f"It goes to {shown}.")


def _judge_deliveries(check: Checker, newest_first: list[DeliveryAttempt]) -> None:
    if not newest_first:
        check.note("skipped", "GitHub sent none in the last day. Comment on an issue to cause one.")
        return
    last, lost = newest_first[0], never_arrived(newest_first)
    total = count(len({attempt.guid for attempt in newest_first}), "delivery", "deliveries")
    if not last.arrived:
        check.fail(
            f"The last one failed ({last.status}), and {len(lost)} of the last day's {total} never "
            f"arrived. {_CURES.get(last.status_code, _UNREACHED)} {_AGAIN}"
        )
    elif lost:
        check.warn(
            f"They arrive now, but {len(lost)} of the last day's {total} never did. {_AGAIN}"
        )
    else:
        check.ok(f"The last day's {total} arrived.")
