import json
from datetime import timedelta

import pytest
from msgspec.structs import replace

from bot.agent import journal as limits
from bot.agent.backlog import Backlog
from bot.agent.journal import NODE, Journal
from bot.cluster.inventory import Inventory
from bot.cluster.kinds import kind_of
from bot.model import keys, wire
from bot.model.report import ClusterReport
from bot.push import ServerUnavailable
from tests.agent.fakes import event
from tests.support.objects import NOW, node, resource

HOUR = timedelta(hours=1)


def see(journal, *objects, at=NOW, deleted=False):
    for item in objects:
        kind = kind_of(item["kind"], item["apiVersion"])
        journal.saw(kind, json.dumps(item).encode(), at, deleted=deleted)


def take_report(journal, meanwhile=lambda: None, at=NOW):
    inventory = Inventory()
    inventory.kinds.add("Event")
    journal.add_events_to(inventory)
    meanwhile()
    return journal.close(inventory.report(), at)


def test_events_and_departures_are_reported_once():
    see(journal := Journal(), node(), event(node(), count=1), event(node(), count=2))
    see(journal, node(), deleted=True)

    first, second = take_report(journal), take_report(journal)

    assert [(each.count, each.pool) for each in first.events] == [(2, "general")]
    assert [(each.name, each.deleted_at) for each in first.departed] == [("a", NOW)]
    assert (second.events, second.departed) == ((), ())


def test_what_happens_while_a_report_is_taken_goes_into_the_next():
    def interruption():
        see(journal, event(node()))
        see(journal, node(), at=NOW + timedelta(seconds=1), deleted=True)

    journal = Journal()
    first, second = take_report(journal, interruption), take_report(journal, at=NOW + HOUR)

    assert (first.events, first.departed) == ((), ())
    assert (len(second.events), len(second.departed)) == (1, 1)


def test_an_event_on_a_claim_that_went_before_the_last_report_names_its_node_and_pool():
    claim = resource(
        "karpenter.sh/v1",
        "NodeClaim",
        "renamed",
        metadata={"labels": {keys.NODE_POOL: "spot"}},
        spec={},
        status={"nodeName": "a"},
    )
    see(journal := Journal(), claim, deleted=True)
    take_report(journal)
    see(journal, event(claim))

    assert [(each.node, each.pool) for each in take_report(journal).events] == [("a", "spot")]


def test_a_node_that_went_or_was_replaced_between_watches_has_departed():
    see(journal := Journal(), node("gone"), node("reused", pool="old"), node("kept"))
    see(journal, node("reused", pool="new", age=HOUR), node("kept"))
    journal.listed(NODE, {"reused", "kept"}, NOW)

    departed = {each.name: each.pool for each in take_report(journal).departed}
    assert departed == {"gone": "general", "reused": "old"}


def test_a_flood_of_events_keeps_the_latest(monkeypatch):
    monkeypatch.setattr(limits, "MOST_EVENTS", 2)
    see(journal := Journal(), *(event(node(name)) for name in "abc"))

    assert [each.name for each in take_report(journal).events] == ["b", "c"]


async def drained(backlog):
    names = []

    async def send(report):
        names.append(report.cluster)

    await backlog.drain(send)
    return names


SIZE = len(wire.encode(ClusterReport(cluster="a")))


@pytest.mark.parametrize(
    ("bound", "kept"),
    [
        ({"most_reports": 2}, ["d", "c"]),
        ({"most_bytes": SIZE * 7 // 2}, ["d", "c", "b"]),
        ({"most_bytes": 1}, ["d"]),
    ],
)
async def test_a_full_backlog_drops_its_oldest_report(bound, kept):
    backlog = Backlog(**bound)
    for name in "abcd":
        backlog.add(replace(ClusterReport(), cluster=name))

    assert await drained(backlog) == kept


async def test_a_report_stays_in_the_backlog_until_it_is_stored():
    async def fail(_):
        raise ServerUnavailable

    (backlog := Backlog()).add(ClusterReport(cluster="a"))
    with pytest.raises(ServerUnavailable):
        await backlog.drain(fail)

    assert (await drained(backlog), await drained(backlog)) == (["a"], [])
