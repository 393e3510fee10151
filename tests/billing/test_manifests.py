"""Folders that hold several deliveries of an export."""

import json
import shutil

import pytest

from tests.support.bills import on_demand, write_bill
from tests.support.exports import LAYOUTS, NEW_RUN, OLD_RUN, deliver, hours_by_month, refusal

DAY_SECONDS = 86_400


def drop_manifests(folder):
    for path in list(folder.rglob("*Manifest.json")):
        path.unlink()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_restated_month_replaces_the_old_one_and_joins_the_next(tmp_path, layout):
    deliver(tmp_path, layout, [100, 100, 100], run=OLD_RUN)
    deliver(tmp_path, layout, [1, 2])
    deliver(tmp_path, layout, [5], month=10)
    assert hours_by_month(tmp_path) == hours_by_month(tmp_path / "cur/main") == {9: 3, 10: 5}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_missing_chunk_is_refused_by_name(tmp_path, layout):
    deliver(tmp_path, layout, [100, 100], run=OLD_RUN)
    manifest, chunks = deliver(tmp_path, layout, [1, 2])
    chunks[1].unlink()
    message = refusal(tmp_path)
    assert message.startswith(f"{manifest} lists ")
    assert f"{chunks[1].name}', which is missing" in message


def test_a_local_folder_is_read_whole(tmp_path):
    for month in (7, 8, 9):
        deliver(tmp_path, "export", [1], month=month)
    assert list(hours_by_month(tmp_path, months=1)) == [7, 8, 9]


def test_a_months_folder_is_followed_under_any_name(tmp_path):
    deliver(tmp_path, "versioned", [100], run=OLD_RUN)
    manifest, _ = deliver(tmp_path, "versioned", [1, 2])
    renamed = manifest.parent.rename(tmp_path / "bill")
    assert hours_by_month(renamed) == {9: 3}
    assert hours_by_month(renamed / OLD_RUN) == {9: 100}


def test_chunks_downloaded_beside_their_manifest_join_other_bills(tmp_path):
    manifest, chunks = deliver(tmp_path, "export-new", [1, 2])
    downloads = write_bill(tmp_path / "downloads/may.csv", [on_demand(day="2026-05-01")]).parent
    for path in (manifest, *chunks):
        shutil.copy(path, downloads)
    assert hours_by_month(downloads) == {5: 1, 9: 3}


def test_a_manifest_cannot_lead_out_of_the_folder(tmp_path):
    outside = write_bill(tmp_path / "outside.csv", [on_demand()])
    manifest, _ = deliver(tmp_path / "bucket", "overwrite", [1])
    for key in (str(outside), "../../../../outside.csv"):
        manifest.write_text(json.dumps({"reportKeys": [key]}))
        assert "which is missing" in refusal(tmp_path / "bucket")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"reportKeys": ["a', "is a damaged manifest"),
        ('{"dataFiles": [{"uri": "a"}]}', "is a damaged manifest"),
        ("{}", "has neither reportKeys nor dataFiles"),
    ],
)
def test_a_damaged_manifest_is_refused_not_passed_over(tmp_path, text, cause):
    manifest, _ = deliver(tmp_path, "overwrite", [1])
    manifest.write_text(text)
    assert refusal(tmp_path).startswith(f"{manifest} {cause}")


def test_a_manifest_as_the_source_is_answered_with_its_folder(tmp_path):
    manifest, _ = deliver(tmp_path, "overwrite", [1])
    assert "Give the export's folder" in refusal(manifest)


def test_two_exports_of_one_month_are_refused(tmp_path):
    deliver(tmp_path / "legacy", "overwrite", [1])
    deliver(tmp_path / "new", "export", [1])
    assert "are both exports of 2026-09" in refusal(tmp_path)


class TestWithoutManifests:
    def test_the_time_in_a_folders_name_tells_the_newest(self, tmp_path):
        deliver(tmp_path, "export-new", [1], run=f"2026-09-03T01:00:00.337Z-{NEW_RUN}")
        deliver(tmp_path, "export-new", [100], run=f"2026-09-02T13:00:00.337Z-{OLD_RUN}")
        drop_manifests(tmp_path)
        assert hours_by_month(tmp_path) == {9: 1}

    def test_else_the_time_of_writing_does(self, tmp_path):
        deliver(tmp_path, "versioned", [1], written=2 * DAY_SECONDS)
        deliver(tmp_path, "versioned", [100], run=OLD_RUN, written=DAY_SECONDS)
        drop_manifests(tmp_path)
        assert hours_by_month(tmp_path) == {9: 1}

    def test_deliveries_copied_at_one_time_are_refused(self, tmp_path):
        deliver(tmp_path, "versioned", [1], written=DAY_SECONDS)
        deliver(tmp_path, "versioned", [100], run=OLD_RUN, written=DAY_SECONDS + 2)
        drop_manifests(tmp_path)
        assert "nothing tells which is newer" in refusal(tmp_path)

    def test_folders_that_aws_did_not_name_all_count(self, tmp_path):
        for account in ("prod", "dev"):
            write_bill(
                tmp_path / f"20260901-20261001/{account}/b.csv", [on_demand(resource=account)]
            )
        assert hours_by_month(tmp_path) == {9: 2}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_manifest_is_read_however_it_was_saved(tmp_path, encoding):
    manifest, _ = deliver(tmp_path, "versioned", [1, 2])
    manifest.write_text(manifest.read_text(), encoding)
    assert hours_by_month(tmp_path) == {9: 3}
