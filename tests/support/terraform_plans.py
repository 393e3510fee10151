"""From a change to Terraform's text to its plan."""

from tempfile import mkdtemp

from bot.review.plan import plan_for
from tests.review.plan.plans import STALE_AFTER, week_of
from tests.support.terraform import difference


def planned(tmp_path, before, after, *objects):
    cluster, reports = week_of(list(objects))
    found = difference(tmp_path / mkdtemp(dir=tmp_path), cluster.report, before, after)
    return plan_for("prod", found, cluster, STALE_AFTER, reports)


def effects(plan):
    return {effect.code: effect.detail for pool in plan.pools for effect in pool.effects}
