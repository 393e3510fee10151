import asyncio
from datetime import UTC, date, datetime, timedelta, timezone

from bot.store.store import Holdings

NOON = datetime(2026, 12, 25, 12, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
OCTOBER, NOVEMBER, DECEMBER = (date(2026, month, 1) for month in (10, 11, 12))


async def test_an_empty_store_holds_nothing(store):
    assert await store.stored_inputs("shop", "main") == Holdings(0, None, None, None)
    assert await store.report("shop", NOON) is None
    assert await store.last_run("shop") is None


async def test_a_report_sent_many_times_at_once_is_stored_once(store):
    sent = [store.add_report("shop", NOON, b"report", NOON) for _ in range(4)]

    assert sorted(await asyncio.gather(*sent)) == [False, False, False, True]
    assert (await store.stored_inputs("shop", None)).reports == 1


async def test_a_late_report_does_not_become_the_newest(store):
    tokyo = timezone(9 * HOUR)
    await store.add_report("shop", NOON, b"newer", NOON)
    await store.add_report("shop", (NOON - HOUR).astimezone(tokyo), b"older", NOON + HOUR)

    assert await store.report("shop", NOON) == b"newer"
    assert await store.stored_inputs("shop", None) == Holdings(2, NOON - HOUR, NOON, None)


async def test_repeating_a_report_does_not_undo_its_correction(store):
    for hours, body in enumerate([b"first", b"corrected", b"first"]):
        await store.add_report("shop", NOON, body, NOON + hours * HOUR)

    assert await store.report("shop", NOON) == b"corrected"


async def test_clusters_and_bills_are_kept_apart(store):
    await store.add_report("shop", NOON, b"report", NOON)
    await store.replace_bill_months("main", {DECEMBER: b"bill"}, NOON)

    assert await store.stored_inputs("lab", "other") == Holdings(0, None, None, None)
    assert await store.stored_inputs("lab", "main") == Holdings(0, None, None, DECEMBER)
    assert await store.newest_bill_months("other", 3) == []


async def test_pruning_spares_the_chosen_reports_and_any_that_came_since(store):
    for cluster, days in [
        ("shop", 20),
        ("shop", 3),
        ("shop", 2),
        ("shop", 1),
        ("shop", 0),
        ("lab", 30),
    ]:
        await store.add_report(cluster, NOON - days * DAY, b"report", NOON)

    assert await store.prune_reports("shop", {NOON - 3 * DAY, NOON - DAY}) == 2
    assert await store.stored_inputs("shop", None) == Holdings(3, NOON - 3 * DAY, NOON, None)
    assert (await store.stored_inputs("lab", None)).reports == 1


async def test_writers_of_one_history_lose_none_of_each_others_changes(store):
    async def append(letter):
        async def change(before):
            return (before or b"") + letter

        await store.update_history("shop", change)

    await asyncio.gather(*map(append, [b"a", b"b", b"c", b"d"]))

    assert sorted(await store.history("shop")) == list(b"abcd")


async def test_a_restated_month_replaces_only_itself(store):
    await store.replace_bill_months("main", {OCTOBER: b"oct", NOVEMBER: b"nov"}, NOON)
    await store.replace_bill_months("main", {DECEMBER: b"dec", NOVEMBER: b"restated"}, NOON)

    assert await store.newest_bill_months("main", 3) == [b"oct", b"restated", b"dec"]
    assert await store.newest_bill_months("main", 2) == [b"restated", b"dec"]


async def test_a_failed_run_keeps_the_last_review(store):
    await store.save_review("shop", b"review")
    await store.save_run("shop", b"failed")

    assert await store.last_run("shop") == b"failed"
    assert await store.last_review("shop") == b"review"


async def test_each_of_many_writers_of_a_month_is_checked_against_what_it_replaces(store):
    async def write(size):
        seen = []

        async def check(stored):
            seen.append(stored.get(DECEMBER))

        await store.replace_bill_months("main", {DECEMBER: bytes(size)}, NOON, check)
        return seen[-1]

    replaced = await asyncio.gather(*map(write, range(1, 9)))

    [last] = await store.newest_bill_months("main", 1)
    assert {*replaced, last} == {None, *map(bytes, range(1, 9))}


async def test_what_a_clock_dated_in_the_future_is_left_out(store):
    for at in (NOON, NOON + 30 * DAY):
        await store.add_report("shop", at, b"report", at)
        await store.replace_bill_months("main", {at.date().replace(day=1): str(at).encode()}, at)

    assert await store.stored_inputs("shop", "main", NOON) == Holdings(1, NOON, NOON, DECEMBER)
    assert await store.newest_report_times(NOON) == {"shop": NOON}
    assert await store.bill_push_times(NOON) == {"main": NOON}
    assert await store.newest_bill_months("main", 3, NOON) == [str(NOON).encode()]
    assert await store.prune_reports("shop", {NOON + 30 * DAY}, NOON) == 0


async def test_a_replica_whose_last_beat_is_in_the_future_is_silent(store, engine):
    for name in ("ahead", "alive"):
        await store.note_replica(name)
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "UPDATE replicas SET seen_epoch_seconds = 9e9 WHERE id = 'ahead'"
        )

    assert await store.forget_silent_replicas(600) == ["ahead"]


async def test_of_summaries_swapped_at_once_only_one_is_saved(store):
    names = ("a", "b", "c", "d")
    swaps = (
        store.swap_summary(name, b"mine", {other: None for other in names if other != name})
        for name in names
    )

    assert sorted(await asyncio.gather(*swaps)) == [False, False, False, True]
    [winner] = await store.summaries(names)
    assert await store.swap_summary("e", b"later", {winner: b"mine"})
