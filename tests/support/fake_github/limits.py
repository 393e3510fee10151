"""Each installation's rate limits."""

import math
import time
from dataclasses import dataclass, field

from tests.support.fake_github.calls import Refused

LIMIT = 5000


@dataclass
class Quota:
    remaining: int = LIMIT
    resets: float = field(default_factory=lambda: time.time() + 3600)

    @property
    def headers(self):
        return {
            "X-RateLimit-Limit": str(LIMIT),
            "X-RateLimit-Remaining": str(self.remaining),
            "X-RateLimit-Reset": str(math.ceil(self.resets)),
        }

    def spend(self):
        if self.resets <= time.time():
            self.remaining, self.resets = LIMIT, time.time() + 3600
        if self.remaining == 0:
            raise Refused(403, "API rate limit exceeded for installation.")
        # A test plays many days within one real hour, so only a test may empty the quota.
        self.remaining = max(self.remaining - 1, 1)
