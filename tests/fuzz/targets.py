"""Every target, with its number of cases in the tests and in the benchmark."""

from contextlib import ExitStack, contextmanager
from functools import cache
from typing import NamedTuple

from tests.fuzz import comments, files, routes, scalars, splices, terraform


class Cases(NamedTuple):
    quick: int
    full: int


CASES = {
    "quantities": Cases(500, 30_000),
    "durations": Cases(500, 30_000),
    "commands": Cases(100, 3000),
    "markers": Cases(100, 3000),
    "seals": Cases(100, 5000),
    "ticks": Cases(100, 5000),
    "yaml-splices": Cases(150, 6000),
    "hcl-splices": Cases(150, 6000),
    "terraform": Cases(30, 1200),
    "configuration": Cases(30, 1000),
    "dumps": Cases(8, 400),
    "reports": Cases(8, 400),
    "bills": Cases(8, 300),
    "webhooks": Cases(20, 500),
}


@contextmanager
def all_targets():
    with ExitStack() as stack:
        yield {
            "quantities": scalars.QUANTITIES,
            "durations": scalars.DURATIONS,
            "commands": comments.COMMENTS,
            "markers": comments.MARKERS,
            "seals": comments.SEALS,
            "ticks": comments.TICKS,
            "yaml-splices": splices.YAML_SPLICES,
            "hcl-splices": splices.HCL_SPLICES,
            "terraform": terraform.TERRAFORM,
            "configuration": files.CONFIGURATIONS,
            "dumps": files.DUMPS,
            **routes.targets(cache(lambda: stack.enter_context(routes.running_server()))),
        }
