import pytest
from msgspec.structs import replace

from bot.model.patches import NODE_POOL, Target
from bot.model.requests import EditRequest, FieldChange
from bot.sources.checkout import open_checkout
from bot.sources.edit import Editor
from bot.sources.edit.shared import Ask, shared_edits
from tests.fleet.estate import CLUSTERS, objects_of, repository
from tests.support.objects import report

POOL = Target(NODE_POOL, "general")
POLICY = FieldChange(("spec", "disruption", "consolidationPolicy"), "WhenEmptyOrUnderutilized")
SOON, LATE = (
    FieldChange(("spec", "disruption", "consolidateAfter"), wait) for wait in ("5m", "9h")
)


def files_by_clusters(root, changes):
    checkouts = [open_checkout(root)]
    asks = {
        name: Ask(
            Editor(replace(report(objects_of(name)), cluster=name), checkouts, [POOL]),
            [EditRequest(POOL, tuple(own))],
        )
        for name, own in changes.items()
    }
    return {
        clusters: [change.path for change in edit.files]
        for clusters, edit in shared_edits(asks).items()
    }


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({name: [POLICY] for name in CLUSTERS}, {CLUSTERS: ["common.yaml"]}),
        (
            {"dev-a": [POLICY], "dev-b": [POLICY, SOON], "prod-a": [POLICY]},
            {("dev-a", "dev-b"): ["clusters/dev-b.yaml", "env/dev.yaml"]},
        ),
        ({"dev-a": [SOON], "dev-b": [LATE]}, {}),
        ({"dev-a": [POLICY], "prod-a": [POLICY]}, {}),
    ],
    ids=["all agree", "one asks for more", "they differ", "others read the line"],
)
def test_a_line_is_shared_only_if_it_suits_all_that_read_it(tmp_path, changes, expected):
    assert files_by_clusters(repository(tmp_path), changes) == expected


def test_a_cluster_that_overrides_the_line_is_left_out(tmp_path):
    root = repository(tmp_path, **{"clusters/dev-b.yaml": "policy: WhenEmpty\n"})
    assert files_by_clusters(root, {"dev-a": [POLICY], "dev-b": [POLICY]}) == {}
