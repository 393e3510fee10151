"""A manifest against the live objects."""

import json

import pytest

from bot.cluster.dump import report_of
from bot.model.difference import Difference, Lines
from bot.model.errors import InputError
from bot.sources.diff import difference_from
from tests.sources.cases import live_pool
from tests.sources.test_difference import BROKEN, CLASS, GPU, POOL, WEB, WIDENED, actions

LIVE = [live_pool(POOL), live_pool(GPU), live_pool(CLASS)]


@pytest.fixture
def plan(tmp_path):
    def run(content):
        file = tmp_path / "pools.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return difference_from(report_of(LIVE, "test"), file)

    return run


@pytest.mark.parametrize(
    "content",
    [
        WIDENED,
        f"{WEB}---\n{CLASS}---\n{WIDENED}---\n",
        "\ufeff" + WIDENED.replace("\n", "\r\n"),
        WIDENED.encode("utf-16"),
        json.dumps({"kind": "List", "items": [live_pool(WIDENED)]}, indent="\t"),
        json.dumps([live_pool(WIDENED)]),
        json.dumps(live_pool(CLASS)) + "\n" + json.dumps(live_pool(WIDENED)),
        WIDENED + "status:\n  conditions:\n  - lastTransitionTime: 2026-01-01T00:00:00Z\n",
    ],
)
def test_only_what_the_file_holds_can_change(plan, content):
    found = plan(content)
    assert actions(found) == {"general": "change"}
    assert found.pools[0].after.spec.requirements[0].values == ("4xlarge", "2xlarge")


def test_the_live_objects_are_no_change(plan):
    assert plan(json.dumps({"kind": "List", "items": LIVE})) == Difference()


def test_new_objects_classes_and_faults(plan, tmp_path):
    new = POOL.replace("general", "batch").replace("WhenEmpty", "Sometimes")
    found = plan(new + "---\n" + CLASS.replace("0101", "0202"))
    assert actions(found) == {"batch": "create", "standard": "change"}
    assert Lines(str(tmp_path / "pools.yaml"), 17, 17) in [f.lines for f in found.pools[0].faults]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no NodePool or EC2NodeClass"),
        (WEB, "no NodePool or EC2NodeClass"),
        (BROKEN, "not valid YAML, at line"),
        (b"a: \xff", "not UTF-8"),
        (f"{POOL}---\n{WIDENED}", "twice"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(plan, content, cause):
    with pytest.raises(InputError, match=f"pools.yaml.*{cause}"):
        plan(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        difference_from(report_of(LIVE, "test"), tmp_path / "absent.yaml")
