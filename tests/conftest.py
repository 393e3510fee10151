import gc
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Set before anything imports boto3, and inherited by the processes that tests start.
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    GOGC="400",  # Kubernetes' programs start faster
    KUBECONFIG=os.devnull,
    PATH=os.pathsep.join([str(Path(__file__).parents[1] / ".tools/bin"), os.environ["PATH"]]),
)

gc.set_threshold(20_000)  # imports and reviews make many objects and few cycles

_LACKS_SHARED = re.compile(r"Skipped: \.\./shared/\S+ is absent")


@pytest.fixture(scope="session", autouse=True)
def _skip_for_want_of_a_renderer():
    """Skip a test when nodeopt looks for a helm or a kustomize that the machine lacks."""
    from bot.sources.formats.sandbox import programs
    from tests.support.outside import program

    absent = {name for name in ("helm", "kustomize") if not shutil.which(name)}

    def which(name):
        return program(name) if name in absent else shutil.which(name)

    with mock.patch.object(programs, "shutil", SimpleNamespace(which=which)):
        yield


@pytest.fixture(scope="session")
def postgres():
    """One for each test process: a test crashes it, so two cannot use it at once."""
    from tests.support.server import running_postgres

    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def control_plane():
    """One for each test process: tests clear its nodes and pods, so two cannot use it at once."""
    from tests.support.control_plane import running_control_plane

    with running_control_plane() as plane:
        yield plane


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="count a skipped test as failed")
    parser.addoption(
        "--without-shared",
        action="store_true",
        help="with --fail-on-skip, still let a test skip for want of a file in ../shared",
    )


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every imported module


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        reason = report.longrepr[2]
        if not (item.config.getoption("--without-shared") and _LACKS_SHARED.fullmatch(reason)):
            report.outcome = "failed"
            report.longrepr = f"{reason} (and --fail-on-skip is set)"
    return report
