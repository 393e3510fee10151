import bz2
import gzip
import json
import lzma

import pytest
import yaml

from bot.cluster.dump import read_reports
from bot.model import wire
from bot.model.errors import InputError
from tests.support.objects import NOW, ago, event, node, node_pool, pod, report

OBJECTS = [node(), pod(labels={"team": "café"}), node_pool()]
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List"}
JSON = json.dumps(LIST, indent=4, ensure_ascii=False)
YAML = yaml.safe_dump(json.loads(JSON), allow_unicode=True)


def typed_list(item):
    bare = {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}
    return json.dumps(
        {"kind": f"{item['kind']}List", "apiVersion": item["apiVersion"], "items": [bare]}
    )


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]


LOGS = "\n==== START logs for container a ====\n{oops\n==== END logs for container a ====\n"
FORMS = {
    "json": JSON,
    "yaml": YAML,
    "yaml with bare times": YAML.replace(f"'{ago(days=2)}'", ago(days=2)),
    "yaml documents": "---\n".join(yaml.safe_dump(item) for item in OBJECTS),
    "gzip": gzip.compress(JSON.encode()),
    "powershell": JSON.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": YAML.encode("utf-16-be"),
    "byte-order mark": JSON.encode("utf-8-sig"),
    "utf-32": JSON.encode("utf-32"),
    "gzip in two members": gzip.compress(JSON[:99].encode()) + gzip.compress(JSON[99:].encode()),
    "array": json.dumps(OBJECTS),
    "one object a line": "\n".join(map(json.dumps, OBJECTS)),
    "typed lists": "".join(map(typed_list, OBJECTS)),
    "cluster-info dump": LOGS.join(map(typed_list, OBJECTS)),
    "twice": JSON + JSON,
    "a report": wire.encode(report(OBJECTS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_gives_the_same_report(tmp_path, form):
    assert read_reports(save(tmp_path, {"dump": FORMS[form]})) == [report(OBJECTS)]


def test_a_dump_is_dated_by_its_newest_heartbeat():
    assert report(OBJECTS).taken_at == NOW


def test_a_folder_is_one_moment_and_its_other_files_are_passed_over(tmp_path):
    files = {f"deep/{item['kind']}.json": typed_list(item) for item in OBJECTS}
    save(tmp_path, files | {"logs.txt": "{", "version.yaml": "major: 1", "._Node.json": "\0\5"})
    assert read_reports([tmp_path]) == [report(OBJECTS)]


def test_an_empty_typed_list_says_that_there_are_none(tmp_path):
    none = json.dumps({"kind": "PodDisruptionBudgetList", "apiVersion": "policy/v1", "items": None})
    assert "PodDisruptionBudget" in read_reports(save(tmp_path, {"dump": JSON + none}))[0].kinds


def test_dumps_of_two_moments_stay_apart_oldest_first(tmp_path):
    earlier = json.dumps([node(), pod("old-0")]).replace(ago(seconds=0), ago(hours=1))
    files = {
        "a.json": json.dumps([node(), pod("new-0")]),
        "b.json": earlier,
        "pools.json": json.dumps(node_pool()),
    }
    reports = read_reports(save(tmp_path, files))
    assert [(r.pods[0].name, len(r.node_pools)) for r in reports] == [("old-0", 1), ("new-0", 1)]


def test_pods_go_with_the_nodes_in_their_own_folder(tmp_path):
    for day in ("mon", "tue"):
        save(
            tmp_path,
            {f"{day}/nodes.json": json.dumps(node()), f"{day}/ns/pods.json": json.dumps(pod(day))},
        )
    assert [[p.name for p in r.pods] for r in read_reports([tmp_path])] == [["mon"], ["tue"]]


def test_pods_that_could_belong_to_either_moment_are_refused(tmp_path):
    save(
        tmp_path,
        {
            "1.json": json.dumps(node()),
            "2.json": json.dumps(node()),
            "pods.json": json.dumps(pod()),
        },
    )
    with pytest.raises(InputError, match="folder of their own"):
        read_reports([tmp_path])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JSON[:900], r"ends in the middle of its JSON at line \d+"),
        (YAML[: YAML.index("- apiVersion: karpenter")], "may be cut short"),
        (gzip.compress(JSON.encode(), mtime=0)[:200], "truncated or damaged gzip"),
        (gzip.compress(JSON.encode(), mtime=0)[:20] + b"\xff" * 200, "truncated or damaged gzip"),
        (bz2.compress(JSON.encode()), "not with gzip"),
        (lzma.compress(JSON.encode()), "not with gzip"),
        (JSON[:-2] + ",\n}", "is not valid JSON"),
        (YAML + YAML, "without a `---` line"),
        ("Error from server: forbidden\n" + JSON, "kubectl's errors kept out"),
        ("", "holds no Kubernetes objects"),
        ("NAME STATUS\nnode-a Ready\n", "holds no Kubernetes objects"),
        ('{"kind": "Secret", "apiVersion": "v1"}', "no nodes, pods or NodePools"),
        (b"PAR1\xff\xfe\x00\x80", "not UTF-8"),
        (JSON.replace("100m", "lots"), "Pod 'default/web-0' .* 'lots' is not a quantity"),
        (JSON.replace('"Running"', "7"), r"\$\.status\.phase"),
        (JSON.replace('"Pod"', '"pod "'), "Spell it 'Pod'"),
        ("a: &a [1]\nb: *a", "alias at line 2"),
        ("a: " + "[" * 200 + "]" * 200, "levels deep"),
        ("[" * 100_000, "nested deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_by_name_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_reports(save(tmp_path, {"dump.json": content}))
    assert "dump.json" in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*gone\.json: No such file"):
        read_reports([tmp_path / "gone.json"])


def test_times_in_another_zone_date_the_report_in_utc():
    elsewhere = json.loads(JSON.replace(ago(seconds=0), "2026-09-08T17:30:00+05:30"))
    assert str(report(elsewhere).taken_at) == str(NOW)


@pytest.mark.parametrize(
    "content",
    [
        "kind: Pod\n~: 1",
        f"kind: Pod\nsize: {'9' * 5000}",
        "kind: Pod\nready: !!bool perhaps",
        '{"kind": "Pod", "note": "\\ud800"}',
        '{"kind": "Pod", "metadata": {"name": 1e999999}}',
        json.dumps(pod(cpu="9" * 5000)),
        json.dumps(pod(priority="high", deep="@")).replace('"@"', "[" * 600 + "]" * 600),
        json.dumps(pod(status={"startTime": "9999-12-31T23:59:59Z"})),
    ],
    ids=lambda content: content[-30:],
)
def test_a_value_that_no_cluster_holds_is_refused_in_a_line(tmp_path, content):
    with pytest.raises(InputError, match=r"odd\.json.{20,600}$"):
        read_reports(save(tmp_path, {"odd.json": content}))


def test_an_event_dated_at_the_end_of_time_is_left_out():
    found = report(
        node(), event("SpotInterrupted") | {"lastTimestamp": "9999-12-31T23:59:59-01:00"}
    )
    assert (found.events, found.taken_at) == ((), NOW)


AHEAD = ago(minutes=-30)


def created_ahead(item):
    return item | {"metadata": item["metadata"] | {"creationTimestamp": AHEAD}}


@pytest.mark.parametrize(
    "strays",
    [
        [created_ahead(event("Pulled")) | {"lastTimestamp": AHEAD}],
        [event("Pulled") | {"lastTimestamp": ago(days=-30, minutes=n)} for n in range(20)],
        [pod("early-0", status={"startTime": AHEAD})],
        [created_ahead(node_pool("early"))],
        [json.loads(json.dumps(node("fast")).replace(ago(seconds=0), AHEAD))],
    ],
    ids=["an event", "many events", "a pod's start", "a creation", "a node's clock"],
)
def test_a_stray_time_in_the_future_does_not_date_the_dump(strays):
    assert report(OBJECTS, strays).taken_at == NOW


def test_a_time_soon_after_the_heartbeats_dates_the_dump():
    late = pod("late-0", status={"startTime": ago(minutes=-4)})
    assert f"{report(OBJECTS, late).taken_at:%FT%TZ}" == ago(minutes=-4)


def test_a_dump_with_no_nodes_is_not_dated_by_a_stray_either():
    pods = [pod(f"web-{n}", status={"startTime": ago(minutes=n)}) for n in range(3)]
    assert report(pods, event("Pulled") | {"lastTimestamp": AHEAD}).taken_at == NOW


def test_empty_lists_that_name_no_kind_are_counted(tmp_path):
    empty = json.dumps(LIST | {"items": []})
    typed = json.dumps({"kind": "JobList", "apiVersion": "batch/v1", "items": []})
    [found] = read_reports(save(tmp_path, {"a": JSON + empty + typed, "b": empty}))
    assert found.empty_lists == 2


NOT_OBJECTS = {
    "auth-cani-list/default.json": json.dumps([{"verbs": ["get"], "resources": ["pods"]}]),
    "pods-errors.json": json.dumps(["forbidden"]),
    "definitions.json": json.dumps({"items": [{"metadata": {"resourceVersion": "1"}}]}),
    "analysis.json": json.dumps([{"involvedObject": {"apiVersion": "v1", "kind": "Pod"}}]),
    "engines.yaml": "- apiVersion: longhorn.io/v1beta1\n  ip: ***HIDDEN***",
    "tree.json": json.dumps({"kind": "node"}),
    "log.json": '{"level": "info"}\npanic: oops',
    "settings.yaml": "a: &a 1\nb: *a",
    "notes.yaml": "# caf\xe9".encode("cp1252"),
}


def test_a_support_bundles_other_files_are_passed_over(tmp_path):
    save(tmp_path, NOT_OBJECTS | {"cluster.json": JSON})
    assert read_reports([tmp_path]) == [report(OBJECTS)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("more.json", JSON[:900]),
        ("more.json", JSON.encode("utf-16")[:901]),
        ("more.json", json.dumps([pod(), {"metadata": {}}])),
        ("more.yaml", YAML[: YAML.index("- apiVersion: karpenter")]),
        ("more.json.gz", gzip.compress(JSON.encode(), mtime=0)[:200]),
        ("report.json", gzip.decompress(wire.encode(report(OBJECTS)))[:200]),
        ("pods.json", '{"it'),
        ("pods/shop.json", json.dumps([{"metadata": {"name": "web-0"}}])),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_damaged_dump_in_a_folder_is_still_refused(tmp_path, name, content):
    save(tmp_path, {"cluster.json": JSON, name: content})
    with pytest.raises(InputError, match=name):
        read_reports([tmp_path])
