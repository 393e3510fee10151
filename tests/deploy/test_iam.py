"""The bill's policies, under moto's enforcement of actions and resources."""

import json
from contextlib import contextmanager
from fnmatch import fnmatchcase

import boto3
import pytest
from botocore.client import BaseClient
from moto import mock_aws
from moto.core import enable_iam_authentication

from tests.support.exports import deliver, files_of, hours_by_month, refusal
from tests.support.outside import ROOT

EXPORT = "s3://bills/cur/main"


def statements(name):
    text = (ROOT / f"deploy/bill/iam/{name}.json").read_text()
    text = text.replace("BUCKET", "bills").replace("PREFIX/EXPORT", "cur/main")
    return json.loads(text)["Statement"]


@pytest.fixture
def granted(tmp_path, monkeypatch):
    """Act as a user who has only these statements. moto cannot judge a condition on S3."""

    @contextmanager
    def granted(statements):
        bare = [{k: v for k, v in each.items() if k != "Condition"} for each in statements]
        policy = json.dumps({"Version": "2012-10-17", "Statement": bare})
        iam.put_user_policy(UserName="bill", PolicyName="bill", PolicyDocument=policy)
        with enable_iam_authentication():
            yield

    with mock_aws(config={"core": {"mock_credentials": False}}):
        iam, s3 = boto3.client("iam"), boto3.client("s3")
        s3.create_bucket(Bucket="bills")
        deliver(tmp_path, "export", [3])
        for key, data in files_of(tmp_path).items():
            s3.put_object(Bucket="bills", Key=key, Body=data)
            s3.put_object(Bucket="bills", Key=f"other/{key}", Body=data)
        iam.create_user(UserName="bill")
        key = iam.create_access_key(UserName="bill")["AccessKey"]
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key["AccessKeyId"])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key["SecretAccessKey"])
        yield granted


def test_the_s3_policy_reads_its_export_alone_and_needs_each_statement(granted):
    listing, getting = statements("s3")
    with granted([listing, getting]):
        assert hours_by_month(EXPORT) == {9: 3}
        assert "Allow s3:GetObject" in refusal("s3://bills/other/cur/main")
    with granted([listing]):
        assert "Allow s3:GetObject" in refusal(EXPORT)
    with granted([getting]):
        assert "Allow s3:ListBucket" in refusal(EXPORT)


def test_the_condition_allows_the_listings_of_an_export_that_is_still_empty(monkeypatch):
    prefixes = []

    def answer(client, operation, parameters):
        prefixes.append(parameters["Prefix"])
        return {}

    monkeypatch.setattr(BaseClient, "_make_api_call", answer)
    refusal(EXPORT)

    allowed = statements("s3")[0]["Condition"]["StringLike"]["s3:prefix"]
    matches = [[each for each in allowed if fnmatchcase(prefix, each)] for prefix in prefixes]
    assert sorted(matches) == [[each] for each in allowed]


def test_the_cost_explorer_policy_is_enough_and_needed(granted):
    with granted(statements("cost-explorer")):
        assert "has no EC2 usage" in refusal("cost-explorer")  # moto answers with an empty page
    with granted(statements("s3")):
        assert "ce:GetCostAndUsage" in refusal("cost-explorer")
