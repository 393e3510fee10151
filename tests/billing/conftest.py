from functools import cache

import botocore.session
import pytest

from bot.billing.read import read_bill
from tests.support.bills import write_bill

_shared_loader = cache(botocore.session.create_loader)


@pytest.fixture(autouse=True)
def _load_aws_models_once(monkeypatch):
    """Each boto3 session would load them again, which costs more than most tests do."""
    monkeypatch.setattr(botocore.session, "create_loader", _shared_loader)


@pytest.fixture
def read(tmp_path):
    """The summary of some rows, by way of a file of that name."""
    return lambda *rows, name="b.csv": read_bill([str(write_bill(tmp_path / name, rows))])
