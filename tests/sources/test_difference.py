"""What a person's change to a repository does to one cluster's pools."""

import json
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace

from bot.cluster.dump import report_of
from bot.model.difference import Difference, Lines
from bot.sources.diff import difference_of
from tests.sources import cases
from tests.sources.cases import (
    TRACKING_ID,
    application,
    application_set,
    folder,
)
from tests.sources.units import CHART
from tests.support.repositories import ORIGIN

NOTHING = Difference()
CLASS_REF = "group: karpenter.k8s.aws\n        kind: EC2NodeClass\n        name: standard"
POOL, WIDENED = (text.replace("name: standard", CLASS_REF) for text in (cases.POOL, cases.WIDENED))
live_pool = partial(cases.live_pool, POOL)
GPU = POOL.replace("general", "gpu")
CLASS = """\
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: standard
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@v20260101}]
  subnetSelectorTerms: [{tags: {use: nodes}}]
  securityGroupSelectorTerms: [{tags: {use: nodes}}]
"""
WEB = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 1}\n"
BROKEN = POOL.replace("[4xlarge]", "[4xlarge")
UNMARKED = [live_pool(marks={})]

RANGE = POOL.replace("general", "{{ $name }}").replace("[4xlarge]", "{{ toJson $pool.sizes }}")
POOLS = {
    "chart/Chart.yaml": CHART,
    "chart/templates/pools.yaml": "{{- range $name, $pool := .Values.pools }}\n---\n"
    + RANGE
    + "{{- end }}\n",
    "chart/values.yaml": "pools: {}\n",
}
VALUES = "pools:\n  general:\n    sizes: [4xlarge]\n"
WIDER = VALUES.replace("4xlarge", "4xlarge, 2xlarge")


@pytest.fixture
def plan(tmp_path, programs):
    """`changes` has each file's new text, or None for one that is deleted."""

    def run(files, changes, live=None, cluster="orchard-prod", branch="main", others=()):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        after = {path: text for path, text in (files | changes).items() if text is not None}
        base, head = (folder(root / n, each, branch) for n, each in (("a", files), ("b", after)))
        objects = [live_pool(), application()] if live is None else live
        report = replace(report_of(objects, "test"), cluster=cluster)
        return difference_of(report, [*others, base], [*others, head], list(changes))

    return run


def actions(found, doubts=0):
    assert len(found.unknown) == doubts, found.unknown
    verbs = {(True, True): "change", (False, True): "create", (True, False): "delete"}
    return {c.name: verbs[bool(c.before), bool(c.after)] for c in (*found.pools, *found.classes)}


def doubt(found):
    assert not found.pools
    assert len(found.unknown) == 1, found.unknown
    (cause,) = found.unknown
    return cause


def pruning(app):
    return app | {"spec": app["spec"] | {"syncPolicy": {"automated": {"prune": True}}}}


def flux(kind, name, **spec):
    group = {"Kustomization": "kustomize", "HelmRelease": "helm"}.get(kind, "source")
    metadata = {"name": name, "namespace": "flux-system"}
    version = f"{group}.toolkit.fluxcd.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def flux_pool(controller):
    labels = {"name": "capacity", "namespace": "flux-system"}
    labels = {f"{controller}.toolkit.fluxcd.io/{key}": value for key, value in labels.items()}
    return live_pool(marks={"labels": labels})


@pytest.mark.parametrize("live", [None, UNMARKED], ids=["argocd", "unmarked"])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"prod/pool.yaml": WIDENED}, {"general": "change"}),
        ({"prod/gpu.yaml": GPU}, {"gpu": "create"}),
        ({"prod/class.yaml": CLASS}, {"standard": "create"}),
        ({"prod/pool.yaml": None, "prod/general.yaml": POOL}, {}),
        ({"prod/pool.yaml": "\ufeff# Note\r\n" + POOL.replace("\n", "\r\n")}, {}),
        ({"prod/pool.yaml": POOL.replace("1h", "60m")}, {}),
        ({"staging/pool.yaml": WIDENED, "staging/gpu.yaml": GPU}, {}),
        ({"prod/web.yaml": WEB, "README.md": POOL, "examples/gpu.yaml": GPU}, {}),
    ],
)
def test_plain_manifests(plan, live, changes, expected):
    files = {"prod/pool.yaml": POOL, "staging/pool.yaml": POOL}
    assert actions(plan(files, changes, live)) == expected


def test_a_cluster_without_a_telling_name_is_told_from_its_neighbour(plan):
    files = {"clusters/alder/pool.yaml": POOL, "clusters/birch/pool.yaml": POOL}
    for cluster, expected in (("alder", {"gpu": "create"}), ("birch", {})):
        found = plan(files, {"clusters/alder/more/gpu.yaml": GPU}, UNMARKED, cluster)
        assert actions(found) == expected


def test_a_class_is_found_beside_its_pool(plan):
    files = {"a/pool.yaml": POOL, "a/class.yaml": CLASS, "b/class.yaml": CLASS}
    live, newer = [*UNMARKED, cases.live_pool(CLASS, {})], CLASS.replace("0101", "0202")
    assert actions(plan(files, {"a/class.yaml": newer}, live)) == {"standard": "change"}
    assert plan(files, {"b/class.yaml": newer}, live) == NOTHING


def test_a_drifted_source_is_still_planned(plan):
    files = {"prod/pool.yaml": POOL.replace("1h", "2h")}
    assert actions(plan(files, {"prod/pool.yaml": WIDENED}, UNMARKED)) == {"general": "change"}


def test_a_rename_says_whether_the_old_pool_is_pruned(plan):
    renamed = {"general": "delete", "gpu": "create"}
    found = plan({"prod/pool.yaml": POOL}, {"prod/pool.yaml": GPU})
    assert actions(found, doubts=1) == renamed
    assert "until it is pruned" in found.unknown[0]
    files = {"prod/pool.yaml": POOL, "apps/capacity.yaml": pruning(application())}
    assert actions(plan(files, {"prod/pool.yaml": GPU})) == renamed


def test_applications_come_and_go(plan):
    root = application("root", path="apps")
    files = {"prod/pool.yaml": POOL, "gpu/pool.yaml": GPU, "apps/capacity.yaml": application()}
    files["root.yaml"] = root
    live = [live_pool(), application(), root]
    added = {"apps/gpu.yaml": application("gpu", path="gpu")}
    assert actions(plan(files, added, live)) == {"gpu": "create"}
    far = {"apps/gpu.yaml": application("gpu", destination={"name": "birch"}, path="gpu")}
    assert plan(files, far, live) == NOTHING
    gone = plan(files, {"apps/capacity.yaml": None}, live)
    assert actions(gone, doubts=1) == {"general": "delete"}
    moved = {"apps/capacity.yaml": None, "apps/nodes.yaml": application()}
    assert plan(files, moved, live) == NOTHING
    turned = plan(files, {"apps/capacity.yaml": pruning(application(path="gpu"))}, live)
    assert actions(turned) == {"general": "delete", "gpu": "create"}
    broken = {"apps/capacity.yaml": json.dumps(application())[:-1]}
    assert "apps/capacity.yaml" in doubt(plan(files, broken, live))


def test_a_pool_can_be_added_to_any_live_application(plan):
    live = [live_pool(), application(), application("web", path="web")]
    files = {"prod/pool.yaml": POOL, "web/web.yaml": WEB}
    assert actions(plan(files, {"web/gpu.yaml": GPU}, live)) == {"gpu": "create"}
    assert plan(files, {"prod/pool.yaml": None, "web/pool.yaml": POOL}, live) == NOTHING
    assert "two definitions" in plan(files, {"web/pool.yaml": WIDENED}, live).unknown[0]


def test_a_shared_value_file_reaches_two_clusters_and_an_own_file_one(plan):
    clusters = ("orchard-prod", "orchard-staging")
    generator = {"list": {"elements": [{"name": name} for name in clusters]}}
    helm = {"valueFiles": ["../common.yaml", "../{{name}}.yaml"]}
    files = POOLS | {"common.yaml": VALUES} | {f"{name}.yaml": "{}\n" for name in clusters}
    files["set.yaml"] = application_set([generator], path="chart", helm=helm)

    def reached(changes):
        for name in clusters:
            tracked = f"capacity-{name}:karpenter.sh/NodePool:karpenter/general"
            live = [live_pool(marks={"annotations": {TRACKING_ID: tracked}})]
            yield actions(plan(files, changes, live, name))

    assert [*reached({"common.yaml": WIDER})] == [{"general": "change"}] * 2
    assert [*reached({"orchard-staging.yaml": WIDER})] == [{}, {"general": "change"}]


def test_each_entry_of_a_values_map_gets_its_own_lines(plan):
    files = POOLS | {"chart/values.yaml": VALUES}
    changes = {"chart/values.yaml": WIDER + "  gpu:\n    sizes: [xlarge]\n"}
    found = plan(files, changes, [live_pool(), application(path="chart")])
    assert actions(found) == {"general": "change", "gpu": "create"}
    assert [pool.lines for pool in found.pools] == [
        (Lines("chart/values.yaml", 3, 3),),
        (Lines("chart/values.yaml", 4, 5),),
    ]


def test_a_fault_is_narrowed_to_its_line(plan):
    after = WIDENED.replace("WhenEmpty", "Sometimes")
    (pool,) = plan({"prod/pool.yaml": POOL}, {"prod/pool.yaml": after}).pools
    assert [fault.lines for fault in pool.faults] == [Lines("prod/pool.yaml", 17, 17)]
    assert pool.lines == (Lines("prod/pool.yaml", 15, 15), Lines("prod/pool.yaml", 17, 17))


@pytest.mark.parametrize("more", [{}, {"prod/kustomization.yaml": "resources: [pool.yaml]\n"}])
def test_a_pool_that_no_longer_parses_is_invalid_and_its_repair_is_planned(plan, more):
    (pool,) = plan({"prod/pool.yaml": POOL} | more, {"prod/pool.yaml": BROKEN}).pools
    assert (pool.after, pool.faults[0].lines.path) == (None, "prod/pool.yaml")
    repair = plan({"prod/pool.yaml": BROKEN} | more, {"prod/pool.yaml": WIDENED})
    assert actions(repair) == {"general": "change"}


def test_only_what_a_kustomization_lists_is_deployed(plan):
    listing = "prod/kustomization.yaml"
    files = {"prod/pool.yaml": POOL, "prod/web.yaml": WEB, listing: "resources: [pool.yaml]\n"}
    assert plan(files, {"prod/gpu.yaml": GPU}) == NOTHING
    found = plan(files, {listing: "resources: [web.yaml]\n"})
    assert actions(found, doubts=1) == {"general": "delete"}
    assert "is missing" in doubt(plan(files, {listing: "resources: [typo.yaml]\n"}))


def test_an_overlay_that_cannot_be_built_is_doubted_only_for_its_pools(plan):
    listing = "resources: [pool.yaml, web.yaml, 'https://example.org/base']\n"
    files = {"prod/pool.yaml": POOL, "prod/web.yaml": WEB, "prod/kustomization.yaml": listing}
    assert "remote reference" in doubt(plan(files, {"prod/pool.yaml": WIDENED}))
    scaled = plan(files, {"prod/web.yaml": WEB.replace("1}", "2}")})
    assert (scaled.unknown, len(scaled.unread)) == ((), 1)


def test_what_is_not_deployed_is_no_change(plan, tmp_path):
    files, changes = {"prod/pool.yaml": POOL}, {"prod/pool.yaml": WIDENED}
    main = [folder(tmp_path / "main", files)]
    for live in (None, UNMARKED):
        assert plan(files, changes, live, branch="next", others=main) == NOTHING
    following = [live_pool(), application(targetRevision="next")]
    assert plan(files, changes, following) == NOTHING
    assert plan(files, changes, following, branch="next", others=main).pools
    pinned = application(targetRevision="v1")
    files["app.yaml"] = pinned
    assert plan(files, changes, [live_pool(), pinned]) == NOTHING
    moved = {"app.yaml": application(targetRevision="v2")}
    assert "pinned" in doubt(plan(files, moved, [live_pool(), pinned]))


def test_a_chart_from_elsewhere_is_doubted_only_if_it_makes_pools(plan):
    def chart(name, version, **values):
        source = {"repoURL": "https://charts.example.org", "path": "", "chart": name}
        return application(name, **source, targetRevision=version, helm={"valuesObject": values})

    selector = {"nodeSelector": {"karpenter.sh/nodepool": "general"}}
    files = {"apps/pools.yaml": chart("capacity", "1.0"), "apps/web.yaml": chart("web", "1.0")}
    live = [live_pool(), *files.values()]
    for changed in (chart("capacity", "1.1"), chart("capacity", "1.0", spot=True)):
        assert "from elsewhere" in doubt(plan(files, {"apps/pools.yaml": changed}, live))
    assert plan(files, {"apps/web.yaml": chart("web", "2.0", **selector)}, live) == NOTHING
    extra = chart("web", "1.0", extraObjects=[cases.live_pool(GPU, {})])
    assert "from elsewhere" in doubt(plan(files, {"apps/web.yaml": extra}, live))


def test_a_dependency_is_doubted_unless_the_chart_itself_makes_the_pools(plan):
    umbrella = CHART + "dependencies: [{name: nodes, version: 1.2.0, repository: 'oci://x/y'}]\n"
    live, bump = [live_pool(), application(path="chart")], umbrella.replace("1.2.0", "1.3.0")
    files = {"chart/Chart.yaml": umbrella}
    assert "`nodes`" in doubt(plan(files, {"chart/Chart.yaml": bump}, live))
    files["chart/templates/pool.yaml"] = POOL
    assert plan(files, {"chart/Chart.yaml": bump}, live) == NOTHING


def test_flux_versions_are_doubted(plan):
    def release(version):
        source = {"kind": "HelmRepository", "name": "charts"}
        chart = {"spec": {"chart": "pools", "version": version, "sourceRef": source}}
        return flux("HelmRelease", "capacity", chart=chart)

    live = [flux_pool("helm"), release("1.0")]
    assert "`pools`" in doubt(plan({"r.yaml": release("1.0")}, {"r.yaml": release("1.1")}, live))
    source = {"kind": "GitRepository", "name": "infra"}
    overlay = flux("Kustomization", "capacity", path="prod", sourceRef=source)
    old, new = (flux("GitRepository", "infra", url=ORIGIN, ref={"tag": tag}) for tag in "12")
    files = {"prod/pool.yaml": POOL, "flux/k.yaml": overlay, "flux/git.yaml": old}
    found = plan(files, {"flux/git.yaml": new}, [flux_pool("kustomize"), overlay, old])
    assert "moves a revision" in doubt(found)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"plugin": {"name": "own"}}, "plugin"),
        ({"helm": {"values": "a: b"}}, "cannot render"),  # and the Application is not in Git
    ],
)
def test_an_application_that_cannot_be_rendered_is_doubted(plan, source, cause):
    live = [live_pool(), application(path="chart", **source)]
    files = POOLS | {"chart/values.yaml": VALUES}
    assert cause in doubt(plan(files, {"chart/values.yaml": WIDER}, live))
    assert plan(files, {"web/web.yaml": WEB, "chart/README.md": "Pools"}, live) == NOTHING


def test_a_chart_that_fails_or_a_missing_helm_is_doubted(plan, monkeypatch):
    live, files = [live_pool(), application(path="chart")], POOLS | {"chart/values.yaml": VALUES}
    assert "After the change" in doubt(plan(files, {"chart/values.yaml": "pools: ["}, live))
    monkeypatch.setenv("PATH", "")
    for each in (live, UNMARKED):
        assert "not installed" in doubt(plan(files, {"chart/values.yaml": WIDER}, each))
    assert plan(files, {"web/web.yaml": WEB}, live) == NOTHING


def test_an_app_of_apps_that_cannot_be_rendered_is_doubted(plan, monkeypatch):
    child = application(path="chart", helm={"valuesObject": {"pools": {"general": "SIZES"}}})
    template = json.dumps(child).replace('"SIZES"', "{{ toJson .Values.general }}")
    files = POOLS | {"apps/Chart.yaml": CHART, "apps/templates/capacity.yaml": template}
    files["apps/values.yaml"] = "general: {sizes: [4xlarge]}\n"
    child["metadata"]["annotations"] = {TRACKING_ID: "root:argoproj.io/Application:argocd/capacity"}
    live = [live_pool(), child, application("root", path="apps")]
    changes = {"apps/values.yaml": "general: {sizes: [xlarge]}\n"}
    assert actions(plan(files, changes, live)) == {"general": "change"}
    assert "After the change" in doubt(plan(files, {"apps/values.yaml": "general: ["}, live))
    monkeypatch.setenv("PATH", "")
    assert "not installed" in doubt(plan(files, changes, live))


def test_two_owners_are_doubted_unless_they_change_alike(plan):
    files = {"a/pool.yaml": POOL, "b/pool.yaml": POOL}
    assert "`sources:`" in doubt(plan(files, {"a/pool.yaml": WIDENED}, UNMARKED))
    assert actions(plan(files, dict.fromkeys(files, WIDENED), UNMARKED)) == {"general": "change"}
    files[".github/nodeopt.yml"] = "sources: [{cluster: orchard-prod, path: b}]\n"
    assert plan(files, {"a/pool.yaml": WIDENED}, UNMARKED) == NOTHING
    assert actions(plan(files, {"b/gpu.yaml": GPU}, UNMARKED)) == {"gpu": "create"}


def test_a_program_that_makes_pools_is_doubted(plan):
    program = "{apiVersion: 'karpenter.sh/v1', kind: 'NodePool', metadata: {name: 'general'}}"
    for live in (None, UNMARKED):
        found = plan({"prod/p.jsonnet": program}, {"prod/p.jsonnet": program + " + {}"}, live)
        assert "p.jsonnet" in doubt(found)


def test_a_new_pool_for_no_known_cluster_is_doubted(plan):
    found = plan({"prod/pool.yaml": POOL}, {"extras/gpu.yaml": GPU}, UNMARKED)
    assert "nothing shows" in doubt(found)


def test_a_link_that_is_turned_changes_the_pool(plan):
    files = {"all/a.yaml": POOL, "all/b.yaml": WIDENED, "prod/pool.yaml": Path("../all/a.yaml")}
    assert actions(plan(files, {"prod/pool.yaml": Path("../all/b.yaml")})) == {"general": "change"}


HELMFILE = POOLS | {
    "helmfile.yaml": "environments: {prod: {}, staging: {}}\n---\n"
    "releases:\n  - {name: pools, chart: ./chart, values: [values.yaml.gotmpl]}\n",
    "values.yaml.gotmpl": VALUES,
}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ('ne .Environment.Name "prod"', {}),
        ('eq .Environment.Name "staging" "prod"', {"gpu": "create"}),
        (
            'and (ne .Environment.Name "dev") (not (eq .Environment.Name "staging"))',
            {"gpu": "create"},
        ),
    ],
)
def test_a_helmfile_condition_picks_the_environment(plan, condition, expected):
    more = "{{ if " + condition + " }}\n  gpu:\n    sizes: [xlarge]\n{{ else }}\n# No\n{{ end }}\n"
    assert actions(plan(HELMFILE, {"values.yaml.gotmpl": VALUES + more}, UNMARKED)) == expected


def test_what_only_helmfile_knows_is_doubted(plan):
    more = '{{ if env "GPU" }}\n  gpu:\n    sizes: [xlarge]\n{{ end }}\n'
    found = plan(HELMFILE, {"values.yaml.gotmpl": VALUES + more}, UNMARKED)
    assert "only helmfile" in found.unknown[0]
    old, new = (VALUES.replace("4xlarge", '{{ env "' + name + '" }}') for name in "AB")
    found = plan(HELMFILE | {"values.yaml.gotmpl": old}, {"values.yaml.gotmpl": new}, UNMARKED)
    assert "filled in only" in found.unknown[0]
    assert not any(pool.faults for pool in found.pools)


RELEASE = HELMFILE["helmfile.yaml"].replace("values.yaml.gotmpl", "one.yaml")
PLAIN_HELMFILE = POOLS | {"helmfile.yaml": RELEASE, "one.yaml": VALUES, "two.yaml": WIDER}


def test_a_helmfile_release_gets_another_value_file(plan):
    found = plan(PLAIN_HELMFILE, {"helmfile.yaml": RELEASE.replace("one.", "two.")}, UNMARKED)
    assert actions(found) == {"general": "change"}
    assert found.pools[0].lines == (Lines("helmfile.yaml", 4, 4),)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"one.yaml": None}, "A file of values is missing"),
        ({"helmfile.yaml": RELEASE.replace("]}", "], condition: a.enabled}")}, "`condition`"),
    ],
)
def test_what_helmfile_would_do_otherwise_is_doubted(plan, changes, cause):
    assert cause in doubt(plan(PLAIN_HELMFILE, changes, UNMARKED))


def test_only_the_values_that_alter_a_pool_are_annotated(plan):
    old, new = "tag: 1\n" + VALUES, "tag: 2\n" + WIDER
    (pool,) = plan(PLAIN_HELMFILE | {"one.yaml": old}, {"one.yaml": new}, UNMARKED).pools
    assert pool.lines == (Lines("one.yaml", 4, 4),)


@pytest.mark.parametrize("kind", ["HelmRelease", "Kustomization"])
def test_line_ends_and_other_deployers_are_not_annotated(plan, kind):
    files = {"prod/pool.yaml": POOL, "prod/web.json": flux(kind, "web", interval="1m")}
    changes = {
        "prod/pool.yaml": "\ufeff" + WIDENED.replace("\n", "\r\n"),
        "prod/web.json": flux(kind, "web", interval="2m"),
    }
    assert plan(files, changes).pools[0].lines == (Lines("prod/pool.yaml", 15, 15),)


def test_a_pool_that_moves_out_of_its_deployers_reach_is_removed(plan):
    found = plan({"prod/pool.yaml": POOL}, {"prod/pool.yaml": None, "orchard-prod/pool.yaml": POOL})
    assert actions(found, doubts=1) == {"general": "delete"}


def test_another_destination_is_doubted(plan):
    files = {"prod/pool.yaml": POOL, "app.yaml": application()}
    elsewhere = application(destination={"server": "https://other.example"})
    assert "another destination" in doubt(plan(files, {"app.yaml": elsewhere}))


def test_a_change_in_a_fork_is_doubted(plan):
    live = [live_pool(), application(repoURL="https://github.com/upstream/infra")]
    files = {"prod/pool.yaml": POOL}
    assert "In a fork" in doubt(plan(files, {"prod/pool.yaml": WIDENED}, live))
    assert plan(files, {"prod/pool.yaml": f"# A note\n{POOL}"}, live) == NOTHING


def test_a_field_that_nothing_knows_is_doubted(plan):
    more = POOL + "  bogus: 1\n"
    assert "`spec.bogus`" in doubt(plan({"prod/pool.yaml": POOL}, {"prod/pool.yaml": more}))


def test_another_api_version_is_doubted(plan):
    beta = POOL.replace("sh/v1", "sh/v1beta1")
    assert "conversion" in doubt(plan({"prod/pool.yaml": beta}, {"prod/pool.yaml": POOL}))


@pytest.mark.parametrize(
    ("files", "changes"),
    [
        ({".gitmodules": '[submodule "prod"]\n\tpath = prod\n'}, {"prod": None}),
        ({"prod/pool.jsonnet": json.dumps(live_pool())}, {"lib/sizes.libsonnet": "[]"}),
    ],
)
def test_a_submodule_or_a_library_that_may_make_a_pool_is_doubted(plan, files, changes):
    assert "may make the NodePool `general`" in doubt(plan(files, changes))


def test_a_release_is_not_planned_without_the_patch_that_its_overlay_lost(plan):
    source = {"kind": "GitRepository", "name": "flux-system"}
    release = flux(
        "HelmRelease", "capacity", chart={"spec": {"chart": "chart", "sourceRef": source}}
    )
    patch = flux("HelmRelease", "capacity", values={"pools": {"general": {"sizes": ["4xlarge"]}}})
    files = POOLS | {
        "prod/kustomization.yaml": "resources: [release.yaml]\npatches: [{path: patch.yaml}]\n",
        "prod/release.yaml": release,
        "prod/patch.yaml": patch,
    }
    found = plan(files, {"prod/patch.yaml": None}, [flux_pool("helm")])
    assert "`prod/patch.yaml`, which is missing" in doubt(found)


def test_a_variable_from_a_secret_is_doubted_and_is_no_fault(plan):
    given = {"substitute": {"delay": "1h"}, "substituteFrom": [{"kind": "Secret", "name": "s"}]}
    source = {"kind": "GitRepository", "name": "infra"}
    overlay = flux("Kustomization", "capacity", path="prod", sourceRef=source, postBuild=given)
    files = {"prod/pool.yaml": POOL, "flux/k.yaml": overlay}
    changes = {
        "prod/pool.yaml": WIDENED.replace("WhenEmpty", "${policy}"),
        "prod/class.yaml": CLASS.replace("{alias: al2023@v20260101}", "{alias: '${image}'}"),
    }
    found = plan(files, changes, [flux_pool("kustomize"), overlay])
    assert actions(found, doubts=2) == {"general": "change", "standard": "create"}
    assert [each.faults for each in (*found.pools, *found.classes)] == [(), ()]
    assert found.pools[0].after.spec.consolidation_policy == "WhenEmpty"


def test_one_folder_can_hold_a_file_for_each_cluster(plan):
    files = {"pools/alder.yaml": POOL, "pools/birch.yaml": POOL}
    for changes in ({"pools/birch.yaml": WIDENED}, {"pools/cedar.yaml": WIDENED}):
        assert plan(files, changes, UNMARKED, "alder") == NOTHING
    assert plan({"pools/a.yaml": POOL}, {"pools/staging.yaml": GPU}, UNMARKED) == NOTHING


def test_an_application_set_over_clusters_that_git_does_not_list(plan):
    generated = application_set([{"clusters": {}}], path="clusters/{{name}}")
    files = {"set.yaml": generated} | {f"clusters/{n}/pool.yaml": POOL for n in ("alder", "birch")}
    tracked = "capacity-alder:karpenter.sh/NodePool:karpenter/general"
    live = [live_pool(marks={"annotations": {TRACKING_ID: tracked}})]
    assert actions(plan(files, {"clusters/alder/gpu.yaml": GPU}, live, "alder")) == {
        "gpu": "create"
    }
    for other in ("birch", "cedar"):
        assert plan(files, {f"clusters/{other}/gpu.yaml": GPU}, live, "alder") == NOTHING


def test_values_in_another_repository_than_the_chart(plan, tmp_path):
    url = ORIGIN + "-charts"
    charts = [folder(tmp_path / "charts", POOLS, origin=url)]
    chart = {"repoURL": url, "path": "chart", "helm": {"valueFiles": ["$own/values.yaml"]}}
    app = application()
    app["spec"] |= {"source": None, "sources": [chart, {"repoURL": ORIGIN, "ref": "own"}]}
    files, changes, live = {"values.yaml": VALUES}, {"values.yaml": WIDER}, [live_pool(), app]
    assert actions(plan(files, changes, live, others=charts)) == {"general": "change"}
    assert doubt(plan(files, changes, live))


def test_the_first_pool_of_a_cluster(plan):
    found = plan({"prod/web.yaml": WEB}, {"prod/pool.yaml": POOL}, [application()])
    assert actions(found) == {"general": "create"}


def test_a_class_with_an_application_of_its_own(plan):
    tracked = "classes:karpenter.k8s.aws/EC2NodeClass:karpenter/standard"
    live = [live_pool(), application(), application("classes", path="classes")]
    live.append(cases.live_pool(CLASS, {"annotations": {TRACKING_ID: tracked}}))
    files = {"prod/pool.yaml": POOL, "classes/standard.yaml": CLASS}
    found = plan(files, {"classes/standard.yaml": CLASS.replace("0101", "0202")}, live)
    assert actions(found) == {"standard": "change"}
