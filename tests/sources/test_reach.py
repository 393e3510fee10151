import pytest

from bot.model.edits import Edit, FileChange
from bot.sources import reach
from tests.sources.cases import POOL, WIDENED, application, folder, live_pool, report_of
from tests.support.repositories import reach_in

OTHER = POOL.replace("name: general", "name: other")


@pytest.mark.parametrize(
    ("before", "after", "names"),
    [
        (POOL, WIDENED, {"general"}),
        (POOL, None, {"general"}),
        (f"{POOL}---\n{OTHER}", OTHER, {"general"}),
        (None, POOL, None),
        (POOL, f"{WIDENED}---\n{OTHER}", None),
    ],
)
def test_a_deleted_pool_is_in_scope_and_a_new_one_may_reach_any_cluster(
    tmp_path, before, after, names
):
    change = FileChange("pool.yaml", before and before.encode(), after and after.encode())
    edit = Edit(folder(tmp_path, {}), (change,), True, "")
    assert reach.scope_of(edit, "nodepool").names == names


@pytest.mark.parametrize(
    ("change", "pools"),
    [
        (FileChange("prod/other.yaml", None, OTHER.encode()), ("other",)),
        (FileChange("staging/other.yaml", None, OTHER.encode()), ()),
        (FileChange("prod/pool.yaml", POOL.encode(), None), ("general",)),
    ],
)
def test_a_new_or_deleted_file_reaches_the_cluster_that_reads_its_folder(tmp_path, change, pools):
    base = folder(tmp_path, {"prod/pool.yaml": POOL})
    edit, report = Edit(base, (change,), True, ""), report_of([live_pool(), application()], "test")
    scope = reach.scope_of(edit, "nodepool")
    assert scope.meets(report)
    assert reach_in(report, edit, scope, base).pools == pools
