import json
import subprocess
import sys

import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError, NoCredentialsError
from moto import mock_aws
from typer.testing import CliRunner

from bot.cli.main import app
from tests.support.bills import on_demand, write_bill
from tests.support.exports import LAYOUTS, OLD_RUN, deliver, files_of, hours_by_month, refusal

EXPORT = "s3://bills/cur/main"


@pytest.fixture
def s3():
    with mock_aws():
        client = boto3.client("s3")
        client.create_bucket(Bucket="bills")
        yield client


@pytest.fixture
def upload(s3, tmp_path):
    def upload():
        for key, data in files_of(tmp_path).items():
            s3.put_object(Bucket="bills", Key=key, Body=data)

    return upload


@pytest.fixture
def before(monkeypatch):
    """Run `hook` with the parameters of each call of an operation, before moto answers it."""

    def before(wanted, hook):
        call = BaseClient._make_api_call

        def hooked(client, operation, parameters):
            if operation == wanted:
                hook(parameters)
            return call(client, operation, parameters)

        monkeypatch.setattr(BaseClient, "_make_api_call", hooked)

    return before


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_newest_delivery_of_the_newest_two_months_is_read(tmp_path, upload, layout):
    deliver(tmp_path, layout, [100], month=8)
    deliver(tmp_path, layout, [100, 100, 100], run=OLD_RUN)
    deliver(tmp_path, layout, [1, 2])
    deliver(tmp_path, layout, [5], month=10)
    upload()
    assert hours_by_month(EXPORT) == {9: 3, 10: 5}


def test_months_sets_the_window_and_nothing_else_is_downloaded(tmp_path, upload, before):
    deliver(tmp_path, "versioned", [100], month=8)
    deliver(tmp_path, "versioned", [100], run=OLD_RUN)
    manifest, chunks = deliver(tmp_path, "versioned", [1])
    upload()
    downloaded = []
    before("GetObject", lambda call: downloaded.append(tmp_path / call["Key"]))
    shown = CliRunner().invoke(app, ["bill", "show", EXPORT, "--months", "1", "--format", "json"])
    assert json.loads(shown.stdout)["months"] == ["2026-09"]
    assert downloaded == [manifest, *chunks]


def test_an_address_is_a_bucket_a_whole_folder_name_or_one_object(tmp_path, upload):
    write_bill(tmp_path / "cur/b.csv", [on_demand()])
    write_bill(tmp_path / "cur-old/b.csv", [on_demand(day="2026-08-01")])
    upload()
    assert hours_by_month("s3://bills") == {8: 1, 9: 1}
    assert hours_by_month("s3://bills/cur") == hours_by_month("s3://bills/cur/b.csv") == {9: 1}
    assert "holds no .csv" in refusal("s3://bills/cu")
    assert "is not an S3 address" in refusal("s3:///cur")


def test_a_key_is_only_text_and_a_fault_names_it(s3, tmp_path):
    key = f"cur/../../..{tmp_path}/escaped.csv"
    s3.put_object(Bucket="bills", Key=key, Body=b"[]")
    assert refusal("s3://bills/cur").startswith(f"s3://bills/{key} is JSON")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("layout", ["overwrite", "versioned"])
def test_a_month_delivered_during_the_read_is_read_again(tmp_path, upload, before, layout):
    deliver(tmp_path, layout, [5], month=8)
    deliver(tmp_path, layout, [100, 100], run=OLD_RUN)
    upload()
    redelivered = []

    def redeliver(call):
        if "00002" in call["Key"] and not redelivered:
            redelivered.append(deliver(tmp_path, layout, [1, 2, 3]))
            upload()

    before("GetObject", redeliver)
    assert hours_by_month(EXPORT) == {8: 5, 9: 6}


def test_an_export_that_never_settles_is_refused(tmp_path, upload, before):
    hours = iter(range(1, 100))

    def redeliver(_):
        deliver(tmp_path, "overwrite", [next(hours)])
        upload()

    before("ListObjectsV2", redeliver)
    assert "kept changing" in refusal(EXPORT)


@pytest.mark.usefixtures("s3")
def test_an_absent_bucket_is_named():
    assert "s3://absent/cur: there is no such bucket" in refusal("s3://absent/cur")


def answer(code):
    return ClientError({"Error": {"Code": code, "Message": "No"}}, "Operation")


@pytest.mark.parametrize(
    ("operation", "error", "cure"),
    [
        ("ListObjectsV2", NoCredentialsError(), "aws sso login"),
        ("ListObjectsV2", answer("ExpiredToken"), "wrong or expired"),
        ("ListObjectsV2", answer("AccessDenied"), "Allow s3:ListBucket"),
        ("GetObject", answer("AccessDenied"), "Allow s3:GetObject"),
        ("GetObject", answer("SlowDown"), "Try again in a few minutes"),
        ("GetObject", answer("Unheard"), "(Unheard)"),
    ],
)
def test_each_refusal_by_aws_comes_with_its_cure(tmp_path, upload, before, operation, error, cure):
    deliver(tmp_path, "overwrite", [1])
    upload()

    def refuse(_):
        raise error

    before(operation, refuse)
    assert cure in refusal(EXPORT)


def test_local_sources_do_not_import_boto3():
    check = "import sys, bot.billing.read; print('boto3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
