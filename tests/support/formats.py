"""What a kept format holds, as today's code reads it."""

import msgspec

from bot.github.events import GitHubEvent
from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.history import History
from bot.model.ledger import Ledger, Request
from bot.model.report import ClusterReport
from bot.server.reviews.status import LastReview
from bot.server.reviews.summaries import Summary
from tests.support.outside import ROOT

FORMATS = ROOT / "tests/data/formats"
REPORTS = FORMATS / "reports"  # by the report's own version
CLUSTER, BILL = "prod", "main"


def spelled_out(value):
    """As JSON with every field, since a default that is left out belongs to the format too."""
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.fields(value)
        return {each.encode_name: spelled_out(getattr(value, each.name)) for each in fields}
    if isinstance(value, dict):
        return {key: spelled_out(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(spelled_out, value))
    if isinstance(value, set | frozenset):
        return sorted(map(spelled_out, value))
    return msgspec.to_builtins(value)


def spelled_event(event: GitHubEvent):
    return {"kind": event.__struct_config__.tag, **spelled_out(event)}


def differences(then, now, path=""):
    """A field that has been added since is none."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(value, now.get(key, "<absent>"), f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif then != now:
        yield f"{path}: {then!r:.100} is now {now!r:.100}"


async def contents(store):
    def decoded(bodies, kind):
        return [wire.decode(body, kind, "It") for body in bodies]

    [history] = decoded([await store.history(CLUSTER)], History)
    version, ledger = await store.ledger(CLUSTER)
    pulls = [pull for _, pull in decoded([ledger], Ledger)[0].pulls()]
    reports = [await store.report(CLUSTER, load.at) for load in history.loads]
    return spelled_out(
        {
            "holdings": await store.stored_inputs(CLUSTER, BILL),
            "reports": decoded(reports, ClusterReport),
            "history": history,
            "bill": decoded(await store.newest_bill_months(BILL, 3), BillSummary),
            "bill_pushed": await store.bill_push_times(),
            "ledger": [version, *decoded([ledger], Ledger)],
            "requests": [
                msgspec.json.decode(x, type=Request) for x in await store.requests(CLUSTER)
            ],
            "asked": await store.review_asked_times(),
            "run": msgspec.json.decode(await store.last_run(CLUSTER), type=LastReview),
            "review": msgspec.json.decode(await store.last_review(CLUSTER)),
            "summaries": {
                name: msgspec.json.decode(body, type=Summary)
                for name, body in (await store.summaries([CLUSTER])).items()
            },
            "repository": await store.names_of(pulls[0].repository_id),
            "replicas": len(await store.replicas()),
        }
    )
