import pytest

from bot.cluster.validity import faults_of
from bot.model.report import Autoscaler
from tests.support.dry_run import DryRun, public_crds
from tests.support.validity_cases import CASES

# Those of the public CRDs.
VERSIONS = {"v1": "1.14.1", "v1beta1": "0.37.0"}


@pytest.fixture(scope="module")
def server(control_plane):
    return DryRun(control_plane, public_crds())


def test_our_verdict_is_that_of_a_strict_dry_run(server):
    differences = []
    for found, is_valid, before in CASES:
        version = VERSIONS[found["apiVersion"].rpartition("/")[2]]
        ours = faults_of(found, before, Autoscaler("kube-system", "karpenter", version))
        theirs = server.rejection(found, before)
        if not (is_valid == (not ours) == (not theirs)):
            differences.append((found, ours, theirs))
    assert differences == []
