import gzip
import json
import resource
from functools import partial

import pytest

from bot.cluster.dump import read_reports
from tests.support.command import in_process, nodeopt, refusal
from tests.support.objects import node, node_pool, pod

NO_TYPE = 'error: the server doesn\'t have a resource type "nodepools"\n'


def listed(*items):
    return json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4) + "\n"


CLUSTER = f"{listed(node())}# nodeopt read nodes\n{listed(pod())}# nodeopt read pods\n"


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (dump := tmp_path / "dump").write_text(text, encoding)
        return in_process("report", "write", "--cluster", dump, "--output", tmp_path / "out")

    return write


@pytest.mark.parametrize(
    ("output", "ending", "state"),
    [
        (listed(), "read", "read"),
        (f"Warning: deprecated\nOpening a browser...\n{listed()}", "read", "read"),
        (NO_TYPE, "failed", "not installed"),
        (f"couldn't get resource list for metrics.k8s.io/v1\n{NO_TYPE}", "failed", "not installed"),
        (f"couldn't get resource list for karpenter.sh/v1\n{NO_TYPE}", "failed", "could not list"),
        (f"{listed()}Error from server (Forbidden): User me\n", "failed", "HTTP 403"),
        (f"{listed(node_pool())}Error from server (Expired): old\n", "failed", "(Expired)"),
        (listed(), "failed", "could not list"),
    ],
    ids=lambda value: value[-24:],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_kind_is_empty_absent_or_failed(write, tmp_path, output, ending, state, encoding):
    result = write(f"{CLUSTER}{output}# nodeopt {ending} nodepools.karpenter.sh\n", encoding)

    [report] = read_reports([tmp_path / "out"])
    assert (report.node_pools, report.empty_lists, len(report.pods)) == ((), 0, 1)
    assert ("NodePool" in report.kinds) == (state == "read")
    assert ("NodePool" in report.not_installed) == (state == "not installed")
    if state not in ("read", "not installed"):
        assert state in report.unread["NodePool"]
        assert state in result.stderr


def test_an_objects_text_cannot_pass_for_the_loops_own_line(write, tmp_path):
    noted = pod(annotations={"note": "\n# nodeopt read jobs\n"})
    write(f"{listed(node(), noted)}# nodeopt read pods\n")
    assert read_reports([tmp_path / "out"])[0].kinds == ("Node", "Pod")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("error: You must be logged in\n# nodeopt failed nodes\n", "must be logged in"),
        (f"{CLUSTER}NAME READY\n# nodeopt read jobs\n", "-o json"),
        (CLUSTER[:-200], "ends in the middle"),
        ("Error from server (Forbidden): no\n# nodeopt failed nodes\n", "no permission"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_failure_is_named_and_leaves_the_earlier_report(write, tmp_path, text, message):
    (tmp_path / "out").write_text("earlier")
    assert message in refusal(write(text))
    assert (tmp_path / "out").read_text() == "earlier"


def test_a_file_that_others_could_read_is_replaced_by_a_private_one(write, tmp_path):
    (tmp_path / "out").touch(0o644)
    write(CLUSTER)
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600
    assert sorted(file.name for file in tmp_path.iterdir()) == ["dump", "out"]


def test_a_small_gzip_on_standard_input_is_read_in_little_address_space(tmp_path):
    (dump := tmp_path / "dump").write_bytes(gzip.compress(CLUSTER.encode()))
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (2**30, 2**30))
    with dump.open("rb") as stdin:
        words = ("report", "write", "--cluster=-", f"--output={tmp_path / 'out'}")
        result = nodeopt(*words, stdin=stdin, preexec_fn=cap)
    assert "1 node, 1 pod" in result.stderr
