"""Apply each layout's right edit, and find exactly that change again."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from ruamel.yaml import YAML

from bot.cluster.dump import report_of
from bot.model.changes import apply_changes, change_to, comparable
from bot.sources.diff import difference_of
from tests.sources.cases import folder
from tests.support.repositories import git

LAYOUTS = Path(__file__).parents[3] / "shared" / "layouts"
NOT_RENDERED = 12  # its chart is from elsewhere

pytestmark = [
    pytest.mark.usefixtures("programs"),
    pytest.mark.skipif(not LAYOUTS.exists(), reason="../shared/layouts is absent"),
]


def round_trip(number, root):
    home = next(LAYOUTS.glob(f"{number:02}-*"))
    case = YAML(typ="safe").load(home / "case.yaml")
    base, head = (folder(shutil.copytree(home / "repo", root / s), {}) for s in ("base", "head"))
    git(head.root, "apply", str(next(home.glob("ex*.diff"))))
    report = replace(report_of(case["live"], "test"), cluster=case["cluster"])
    return case, report, difference_of(report, [base], [head], case["expect"]["files"])


@pytest.mark.parametrize("number", range(1, 19))
def test_the_difference_of_an_edit_is_its_change(number, tmp_path):
    case, report, found = round_trip(number, tmp_path)
    live = report.node_pools[0]
    if number == NOT_RENDERED:
        assert not found.pools
        assert [f"`{live.name}`" in cause for cause in found.unknown] == [True]
        return
    assert (found.unknown, found.classes, found.groups) == ((), (), ())
    (pool,) = found.pools
    wanted = {r["key"]: tuple(r["values"]) for r in case["change"].get("requirements", ())}
    wanted |= case["change"].get("disruption", {})
    after = apply_changes(live.spec, [change_to(live.spec, *each) for each in wanted.items()])
    assert (pool.name, pool.faults) == (live.name, ())
    assert comparable(pool.before.spec) == comparable(live.spec)
    assert comparable(pool.after.spec) == comparable(after)
    assert sorted({lines.path for lines in pool.lines}) == case["expect"]["files"]
