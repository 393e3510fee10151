import tempfile
import zipfile

import pytest

from bot.billing import zips
from tests.support.bills import on_demand, write_bill
from tests.support.exports import OLD_RUN, deliver, files_of, hours_by_month, refusal, write_zip


@pytest.fixture
def report(tmp_path):
    return write_bill(tmp_path / "b.csv", [on_demand()]).read_bytes()


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_a_zipped_bucket_is_read_through_its_manifests(tmp_path, slash):
    deliver(tmp_path, "zipped", [100], run=OLD_RUN)
    deliver(tmp_path, "zipped", [1, 2])
    members = {key.replace("/", slash): data for key, data in files_of(tmp_path).items()}
    members |= {"__MACOSX/._main-1.csv": b"\0\5", "notes.txt": b"Hello"}
    assert hours_by_month(write_zip(tmp_path / "bucket.zip", members)) == {9: 3}


@pytest.mark.parametrize("name", ["../../escaped.csv", "{folder}/escaped.csv", "no suffix"])
def test_a_members_name_is_only_text(tmp_path, monkeypatch, report, name):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    archive = write_zip(tmp_path / "b.zip", {name.format(folder=tmp_path): report})
    before = set(tmp_path.rglob("*"))
    assert hours_by_month(archive) == {9: 1}
    assert set(tmp_path.rglob("*")) == before


def test_a_fault_in_a_member_names_the_member(tmp_path):
    archive = write_zip(tmp_path / "b.zip", {"in/b.csv": b'{"kind": "List"}'})
    assert refusal(archive).startswith(f"{archive}/in/b.csv is JSON")


def test_a_zip_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(zips, "ALWAYS_ALLOWED_BYTES", 1000)
    archive = write_zip(tmp_path / "b.zip", {"b.csv": bytes(1_000_000)})
    assert "to 1,000,000 bytes" in refusal(archive)


def test_zips_nest_only_so_deep(tmp_path, report):
    archive = write_zip(tmp_path / "b.zip", {"b.csv": report})
    for _ in range(2):
        write_zip(archive, {"b.zip": archive.read_bytes()})
    assert "too deep" in refusal(archive)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: data.replace(b"i-0a", b"i-0b")]
)
def test_a_damaged_zip_is_refused(tmp_path, report, damage):
    archive = write_zip(tmp_path / "b.zip", {"b.csv": report}, zipfile.ZIP_STORED)
    archive.write_bytes(damage(archive.read_bytes()))
    assert refusal(archive).startswith(f"{archive} is a truncated or damaged zip")


@pytest.mark.parametrize(
    ("members", "method", "cause"),
    [
        ({"[Content_Types].xml": "", "xl/workbook.xml": ""}, zipfile.ZIP_DEFLATED, "workbook"),
        ({"b.csv": "a"}, zipfile.ZIP_BZIP2, "not packed with deflate"),
        ({"a/b.csv": "a", "a\\b.csv": "b"}, zipfile.ZIP_DEFLATED, "two files of one name"),
        ({}, zipfile.ZIP_DEFLATED, "holds no .csv"),
    ],
)
def test_a_zip_that_is_no_bill_is_refused(tmp_path, members, method, cause):
    assert cause in refusal(write_zip(tmp_path / "b.zip", members, method))
