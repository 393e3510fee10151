import pytest

from bot.github.throttle import WRITES_PER_MINUTE, Throttle, rate_limit_delay


class Clock:
    seconds = 0

    def now(self):
        return self.seconds

    async def sleep(self, seconds):
        self.seconds += seconds


@pytest.mark.parametrize(
    ("status", "headers", "message", "delay"),
    [
        (403, {"retry-after": "30", "x-ratelimit-remaining": "0"}, "", 30),
        (429, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1500"}, "", 500),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "900"}, "", 1),
        (403, {"x-ratelimit-remaining": "9"}, "You have exceeded a secondary rate limit", 60),
        (429, {}, "", 60),
        (403, {"x-ratelimit-remaining": "9"}, "Resource not accessible by integration", None),
        (503, {"retry-after": "30"}, "", None),
    ],
)
def test_the_wait_is_the_one_that_github_asks_for(status, headers, message, delay):
    assert rate_limit_delay(status, headers, message, now=1000) == delay


async def test_a_burst_of_writes_waits_for_the_next_minute_and_reads_do_not():
    clock = Clock()
    throttle = Throttle(clock.now, clock.sleep)
    for _ in range(WRITES_PER_MINUTE):
        await throttle.wait(write=True)
    await throttle.wait(write=False)
    assert clock.seconds == 0

    await throttle.wait(write=True)
    assert clock.seconds == 60


async def test_each_replica_takes_its_share_of_the_writes():
    clock = Clock()
    throttle = Throttle(clock.now, clock.sleep, replicas=lambda: 3)
    for _ in range(WRITES_PER_MINUTE // 3):
        await throttle.wait(write=True)
    assert clock.seconds == 0

    await throttle.wait(write=True)
    assert clock.seconds == 60


async def test_the_longest_hold_counts():
    clock = Clock()
    throttle = Throttle(clock.now, clock.sleep)
    throttle.hold(45)
    throttle.hold(5)
    await throttle.wait(write=False)
    assert clock.seconds == 45


def test_only_the_rest_quota_is_remembered():
    throttle = Throttle()
    throttle.observe({"x-ratelimit-remaining": "7"})
    throttle.observe({"x-ratelimit-remaining": "4999", "x-ratelimit-resource": "graphql"})
    throttle.observe({})
    assert throttle.remaining == 7
